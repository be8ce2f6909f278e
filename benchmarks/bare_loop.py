"""flowmodes' own model, data, steps and validations in a plain loop, without Lightning.

python benchmarks/bare_loop.py RUN_FOLDER
"""

import json
import sys
import time

import torch

from flowmodes.machine import tune_process
from flowmodes.models.schedule import Progress
from flowmodes.runs.building import build_data, build_model
from flowmodes.runs.folder import RunFolder

tune_process()
config = RunFolder(sys.argv[1]).config()
start = time.perf_counter()
data = build_data(config)
model = build_model(config, data)
model.progress = Progress.start(config["trainer"]["max_epochs"])
optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, model.recipe.beta2), fused=True)
batches, stepping, seen = data.train_dataloader(), 0.0, 0
while not model.progress.done:
    began = time.perf_counter()
    for index, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = model.progress.rate(model.recipe, index, len(batches))
        optimizer.zero_grad()
        model.loss(batch).backward()
        optimizer.step()
        seen += len(batch)
    stepping += time.perf_counter() - began
    model.progress.epoch += 1
    if (
        model.progress.done
        or model.progress.epoch % config["trainer"]["check_val_every_n_epoch"] == 0
    ):
        with torch.no_grad():
            for batch in data.val_dataloader():
                model.assess(batch)
print(json.dumps({"seconds": time.perf_counter() - start, "rate": seen / stepping}))
