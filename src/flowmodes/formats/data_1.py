"""What a checkpoint of format 1 says of its data, in today's form."""

from typing import Any

import numpy as np
import torch

from flowmodes.data.grid import is_symmetric


def _symmetries(layout: dict[str, Any], augment: Any) -> dict[str, Any]:
    """Every declared symmetry was used, unchecked."""
    kinds, fold, axis = np.atleast_1d(augment or []).tolist(), layout["fold"], layout["wall_axis"]
    periodic = [a for a in layout["feature_axes"] if a in layout["periodic"]]
    mirrored = [a for a in layout["mirror"] if not (fold and a == axis)]
    walls = "folded" if fold and len(fold["walls"]) == 2 else None
    if not fold and len(layout["walls"]) == 2 and axis in layout["axes"]:
        alike = is_symmetric(layout["grid"][axis][1].numpy(), sum(layout["walls"]) / 2)
        walls = "averaged" if alike else None
    return {
        "averaged": [a for a in layout["axes"] if a in periodic or a in layout["sample_axes"]],
        "shifted": periodic if "periodic" in kinds else [],
        "mirrored": mirrored if "mirror" in kinds else [],
        "walls": walls,
        "left_out": [],
    }


def data_state(checkpoint: dict[str, Any], config: dict[str, Any]) -> dict[str, Any]:
    """As `FlowDataModule.state` gives it."""
    layout = checkpoint["layout"]
    return {
        "layout": layout | {"radial_axis": None, "odd": {}, "stations": None, "renamed": {}},
        "scaling": checkpoint["scaling"],
        "symmetries": _symmetries(layout, config["data"]["augment"]),
        "fingerprint": checkpoint["fingerprint"],
        "keeps_sparse": True,
        "unit": torch.ones(len(layout["variables"]), dtype=torch.float64),
        "record": {"zero_is_missing": True, "meaning": {}},
    }
