"""What a finished run, a forecaster and an estimator have in common."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import torch
import xarray as xr
from torch import Tensor

from flowmodes.classes import require_trust
from flowmodes.data.layout import Layout
from flowmodes.data.samples import PIECE_VALUES
from flowmodes.data.scaling import Scaling
from flowmodes.data.store import Sources
from flowmodes.formats import checkpoints
from flowmodes.runs.folder import RunFolder


class Finished:
    """The settings, scores and best checkpoint of a run folder."""

    task: ClassVar[str]  # the command that makes such a folder
    dataset: Sources | None = None  # the data in memory, if it has just been fitted to any

    def __init__(
        self, path: str | Path, trust: bool = False, draft: RunFolder | None = None
    ) -> None:
        """`draft` holds results that have yet to move into the folder."""
        self.path = RunFolder(path).path
        self.config = RunFolder(path).config(self.task)
        require_trust(self.config, self.path, trust)
        self.folder = draft or RunFolder(path)
        self.folder.require_results()
        self.metrics = self.folder.metrics()
        # Read now, so that the object stays whole if the run trains on or its folder is moved.
        self._checkpoint = checkpoints.load(self.folder.best)
        self.layout = Layout.from_state(self._checkpoint["data"]["layout"])
        self.scaling = Scaling(**self._checkpoint["data"]["scaling"])
        self.history: list[dict[str, float]] = self._checkpoint.get("training", {}).get(
            "history", []
        )
        self._piece = max(1, PIECE_VALUES // 2 // math.prod(self.layout.shape))

    def _fields(
        self, decode: Callable[[Tensor], Tensor], rows: Tensor, like: xr.DataArray, mean: bool
    ) -> xr.Dataset:
        """Decoded `rows` in the user's units, labelled as all but the last axis of `like`."""
        # float32 would round small fluctuations away from a large mean.
        level = self.scaling.mean.nan_to_num(0).abs().flatten(1).amax(1) / self.scaling.scale
        dtype = torch.float64 if mean and level.max() > 1000 else self.scaling.dtype
        fields = torch.empty(len(rows), *self.layout.shape, dtype=dtype)
        offset = self.scaling.mean.to(dtype) if mean else torch.zeros(())
        for out, z in zip(fields.split(self._piece), rows.split(self._piece), strict=True):
            torch.add(self.scaling.fluctuation(decode(z)), offset, out=out)
        shaped = fields.view(*like.shape[:-1], *self.layout.shape).numpy()
        labelled = self.layout.label(shaped, [str(dim) for dim in like.dims[:-1]])
        given = {
            name: coord.variable
            for name, coord in like.coords.items()
            if like.dims[-1] not in coord.dims and name not in labelled.coords
        }
        return self.layout.unfold(labelled.assign_coords(given), mean)
