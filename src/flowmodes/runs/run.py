"""A finished run: its results, and its model for encoding and decoding."""

import math
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import xarray as xr

from flowmodes.checks import whole_number
from flowmodes.classes import require_trust
from flowmodes.data.alignment import align
from flowmodes.data.layout import Layout
from flowmodes.data.reader import BLOCK_BYTES, Reader
from flowmodes.data.samples import PIECE_VALUES
from flowmodes.data.scaling import Scaling
from flowmodes.data.store import Source, open_store, open_zarr
from flowmodes.data.survey import streamed_samples
from flowmodes.errors import FlowmodesError
from flowmodes.formats import checkpoints
from flowmodes.formats.upgrade import MODEL_SETTINGS
from flowmodes.models.decomposition import Decomposition, restored_model
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.process import in_float32


class Run:
    """Takes and returns labelled arrays in the user's units. Modes are numbered from 1, by rank."""

    def __init__(
        self, path: str | Path, trust: bool = False, draft: RunFolder | None = None
    ) -> None:
        """`draft` holds results that have yet to move into the folder."""
        self.path = RunFolder(path).path
        self.config = RunFolder(path).config()
        require_trust(self.config, self.path, trust)
        self.folder = draft or RunFolder(path)
        self.metrics = self.folder.metrics()
        if "E_k" not in self.metrics:
            raise FlowmodesError(
                f"{self.path} has no results: its status is {self.folder.status()}. "
                "`flowmodes resume` continues it."
            )
        # Read now, so that the object stays whole if the run trains on or its folder is moved.
        self._checkpoint = checkpoints.load(self.folder.best)
        self.modes: xr.Dataset = open_zarr(self.folder.modes).load()
        self.layout = Layout.from_state(self._checkpoint["data"]["layout"])
        self.scaling = Scaling(**self._checkpoint["data"]["scaling"])
        self.history: list[dict[str, float]] = self._checkpoint.get("training", {}).get(
            "history", []
        )
        self._ranking: list[int] = self._checkpoint["ranking"]
        self._piece = max(1, PIECE_VALUES // 2 // math.prod(self.layout.shape))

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

    @in_float32()
    def encode(self, data: Source) -> xr.DataArray:
        """Latents (time, *other sample axes, mode) of any snapshots on the run's grid."""
        dataset, layout = open_store(data), self.layout
        stored = align(dataset, open_store(data, packed=True), layout)
        reader = Reader(stored, layout, np.arange(dataset.sizes["time"]))
        samples = streamed_samples(reader, reader.spans(64 * BLOCK_BYTES), self.scaling, gaps=True)
        pieces = samples.pieces(np.arange(samples.edges[-1]), self._piece)
        # Small results kept between large blocks would fragment the heap until it held the record.
        latents, start = np.empty((samples.edges[-1], len(self._ranking)), np.float32), 0
        for x in pieces:
            latents[start : start + len(x)] = self.model.encode(x)[:, self._ranking].numpy()
            start += len(x)
        time = xr.Variable("time", dataset["time"].values, dataset["time"].attrs)
        return xr.DataArray(
            latents.reshape(len(time), *layout.sample_shape, -1),
            dims=["time", *layout.sample_axes, "mode"],
            coords={"time": time, "mode": self.modes["mode"].values}
            | layout.coordinates(layout.sample_axes),
            name="latents",
        )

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
        # float32 would round small fluctuations away from a large mean.
        level = self.scaling.mean.nan_to_num(0).abs().flatten(1).amax(1) / self.scaling.scale
        dtype = torch.float64 if mean and level.max() > 1000 else torch.float32
        fields = torch.empty(len(full), *self.layout.shape, dtype=dtype)
        offset = self.scaling.mean.to(dtype) if mean else torch.zeros(())
        for out, z in zip(fields.split(self._piece), full.split(self._piece), strict=True):
            rebuilt = self.model.decode(z, None if len(keep) == d else keep)
            torch.add(self.scaling.fluctuation(rebuilt), offset, out=out)
        shaped = fields.view(*latents.shape[:-1], *self.layout.shape).numpy()
        labelled = self.layout.label(shaped, [str(dim) for dim in latents.dims[:-1]])
        given = {
            name: coord.variable
            for name, coord in latents.coords.items()
            if "mode" not in coord.dims and name not in labelled.coords
        }
        return self.layout.unfold(labelled.assign_coords(given))
