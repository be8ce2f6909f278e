"""`fit` works whatever the program around it has set, and leaves that as it was."""

import os

import torch
from flows import fit, waves

from flowmodes.runs.process import changed

TINY = {"latent_dim": 2, "width": 16, "max_epochs": 2}


def test_the_users_torch_settings_neither_matter_nor_change(tmp_path):
    flow, environment = waves(30, (4, 6)), dict(os.environ)
    plain = fit(flow, tmp_path / "plain", **TINY)
    torch.set_default_dtype(torch.float64)
    try:
        with changed(torch.backends.cudnn.conv, "fp32_precision", "ieee"):
            run = fit(flow, tmp_path / "set", **TINY, trainer={"deterministic": True})
            assert torch.backends.cudnn.conv.fp32_precision == "ieee"
        assert run.decode(run.encode(flow)).equals(plain_again := plain.decode(plain.encode(flow)))
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert plain.decode(plain.encode(flow)).equals(plain_again)
    assert not torch.are_deterministic_algorithms_enabled()
    assert dict(os.environ) == environment
