"""A finished run: its results, and its model for encoding and decoding."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr

from flowmodes.checks import whole_number
from flowmodes.data.alignment import Snapshots
from flowmodes.data.store import Sources, open_zarr
from flowmodes.errors import FlowmodesError
from flowmodes.formats.upgrade import MODEL_SETTINGS
from flowmodes.models.decomposition import Decomposition, restored_model
from flowmodes.runs.finished import Finished
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.process import in_float32
from flowmodes.runs.scoring import Scorer


class Run(Finished):
    """Takes and returns labelled arrays in the user's units. Modes are numbered from 1, by rank."""

    task = "train"

    def __init__(
        self, path: str | Path, trust: bool = False, draft: RunFolder | None = None
    ) -> None:
        super().__init__(path, trust, draft)
        self.modes: xr.Dataset = open_zarr(self.folder.modes).load()
        self._ranking: list[int] = self._checkpoint["ranking"]

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, model={self.metrics['model']}, d={len(self._ranking)})"

    @cached_property
    def model(self) -> Decomposition:
        """The best model, on the CPU. It works on scaled samples and in its own latent order."""
        # The config's classes are the ones that were found trustworthy.
        settings = {key: self.config[key] for key in MODEL_SETTINGS}
        with in_float32():
            model = restored_model(self._checkpoint | {"hyper_parameters": settings})
        return model.eval().requires_grad_(False)

    def snapshots(self, data: Sources, case_axis: Any = None) -> Snapshots:
        return Snapshots(data, self.layout, self.scaling, case_axis)

    def encode(self, data: Sources, case_axis: Any = None) -> xr.DataArray:
        """Latents (time, *other sample axes, mode) of any snapshots on the run's grid.

        They are NaN for a sample that is mostly missing, or infinite anywhere. Several cases
        follow one another, and the coordinate `case` tells them apart.
        """
        snapshots = self.snapshots(data, case_axis)
        # Small results kept between large blocks would fragment the heap until it held the record.
        latents, start = self.blank_latents(snapshots.coords).copy(), 0
        for block in self.encode_blocks(snapshots):
            latents.values[start : start + len(block)] = block
            start += len(block)
        return latents

    def score(self, data: Sources, case_axis: Any = None) -> dict[str, Any]:
        """E_k of the run's modes on any snapshots on its grid, and under "pod" that of POD's."""
        scorer = self.scorer(self.snapshots(data, case_axis))
        for _ in self.encode_blocks(scorer.snapshots, scorer):
            pass
        return scorer.scores()

    def scorer(self, snapshots: Snapshots) -> Scorer:
        saved = np.stack([self.modes[f"pod_mode_{name}"] for name in self.layout.variables], 1)
        modes = (torch.from_numpy(saved) * self.scaling.factor).nan_to_num(0).flatten(1)
        return Scorer(snapshots, torch.nn.functional.normalize(modes).float())

    def blank_latents(self, coords: dict[str, xr.Variable]) -> xr.DataArray:
        """The labels of `encode`'s result, on an array of NaN that takes no memory."""
        layout, modes = self.layout, self.modes["mode"].values
        shape = len(coords["time"]), *layout.sample_shape, len(modes)
        return xr.DataArray(
            np.broadcast_to(np.float32("nan"), shape),
            dims=["time", *layout.sample_axes, "mode"],
            coords=coords | {"mode": modes} | layout.coordinates(layout.sample_axes),
            name="latents",
        )

    def encode_blocks(
        self, snapshots: Snapshots, scorer: Scorer | None = None
    ) -> Iterator[np.ndarray]:
        """The values of `encode`'s result, some snapshots at a time."""
        for block in snapshots.blocks():
            with in_float32():
                latents = torch.cat([self._encoded(x, scorer) for x in block.split(self._piece)])
            yield latents.view(-1, *self.layout.sample_shape, latents.shape[1]).numpy()

    def _encoded(self, samples: torch.Tensor, scorer: Scorer | None) -> torch.Tensor:
        unusable = self.scaling.unusable(samples)
        samples[unusable] = 0
        latents = self.model.encode(samples)
        if scorer:
            scorer.add(samples, self.model.decode(latents), unusable)
        return latents[:, self._ranking].masked_fill(unusable[:, None], math.nan)

    def _labelled(self, latents: xr.DataArray | xr.Dataset | np.ndarray) -> xr.DataArray:
        if isinstance(latents, xr.Dataset) and "latents" in latents:
            latents = latents["latents"]
        if not isinstance(latents, xr.DataArray | xr.Dataset):
            values = np.asarray(latents, dtype=float)
            dims = ["time", *self.layout.sample_axes][: max(0, values.ndim - 1)]
            latents = xr.DataArray(
                values, dims=[*dims, "mode"] if len(dims) + 1 == values.ndim else None
            )
        if (
            isinstance(latents, xr.DataArray)
            and "mode" in latents.coords
            and not latents["mode"].ndim
        ):
            latents = latents.expand_dims("mode")
        if isinstance(latents, xr.Dataset) or "mode" not in latents.dims:
            raise FlowmodesError("Expected `latents` with a `mode` axis, such as `encode` returns.")
        if "mode" not in latents.coords:
            latents = latents.assign_coords(mode=np.arange(1, latents.sizes["mode"] + 1))
        if not np.isin(latents["mode"], self.modes["mode"]).all():
            raise FlowmodesError(
                f"The latents have the modes {latents['mode'].values.tolist()}, but this run's are "
                f"1 to {len(self._ranking)}. Were they encoded by another run?"
            )
        return latents.transpose(..., "mode")

    @in_float32()
    def decode(
        self,
        latents: xr.DataArray | xr.Dataset | np.ndarray,
        n_modes: int | None = None,
        *,
        mean: bool = True,
    ) -> xr.Dataset:
        """Fields from the first `n_modes` latents, by default from all that are given.

        Modes that are left out count as zero. With `mean=False`, the fluctuation alone.
        """
        latents, d = self._labelled(latents), len(self._ranking)
        limit = d if n_modes is None else whole_number("n_modes", n_modes, 1, d)
        latents = latents.isel(mode=latents["mode"].values <= limit)
        keep = [self._ranking[int(rank) - 1] for rank in latents["mode"].values]
        full = torch.zeros(math.prod(latents.shape[:-1]), d)
        full[:, keep] = torch.from_numpy(np.array(latents.values, np.float32)).reshape(
            len(full), len(keep)
        )
        chosen = None if len(keep) == d else keep
        return self._fields(lambda z: self.model.decode(z, chosen), full, latents, mean)
