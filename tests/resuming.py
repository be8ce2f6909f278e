"""Ways to stop a run, and to tell that two runs are the same."""

from pathlib import Path

import torch

from flowmodes.formats.checkpoints import load as load_checkpoint
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.runs import checkpoints
from flowmodes.runs.folder import RunFolder


def weights(path):
    return load_checkpoint(RunFolder(path).best)["state_dict"]


def assert_identical(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)
    metrics = [RunFolder(path).metrics() | {"fit_seconds": 0} for path in (first, second)]
    assert metrics[0] == metrics[1]


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def interrupt_at(monkeypatch, epoch, index, model=Autoencoder):
    step = model.training_step

    def stopping(self, batch, batch_index):
        if (self.current_epoch, batch_index) == (epoch, index):
            raise KeyboardInterrupt
        return step(self, batch, batch_index)

    monkeypatch.setattr(model, "training_step", stopping)
    monkeypatch.setattr(checkpoints, "SAVE_SPACING", 0)
