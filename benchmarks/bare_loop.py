"""flowmodes' own model, data, steps and validations in a plain loop, without Lightning.

python benchmarks/bare_loop.py RUN_FOLDER
"""

import json
import sys
import time

import torch

from flowmodes.machine import tune_process
from flowmodes.runs.building import build
from flowmodes.runs.folder import RunFolder
from flowmodes.training.schedule import Progress

tune_process()
config = RunFolder(sys.argv[1]).config()
start = time.perf_counter()
model, fields = build(config)
data = model.loaders(fields)
model.progress = Progress.start(config["trainer"]["max_epochs"])
optimizer = torch.optim.Adam(model.parameters(), betas=(0.9, model.recipe.beta2), fused=True)
batches, stepping, seen = data.train_dataloader(), 0.0, 0
while not model.progress.done:
    began = time.perf_counter()
    for index, batch in enumerate(batches):
        model.progress.batch, model.progress.batches = index, len(batches)
        rate = config["optimizer"]["lr"] * model.progress.rate(model.recipe)
        optimizer.param_groups[0]["lr"] = rate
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
