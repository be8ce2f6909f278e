"""A finished estimator."""

import math
from typing import Any

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.data.record import joined_time, open_records
from flowmodes.data.sources import named_sources
from flowmodes.data.store import Sources
from flowmodes.dynamics.fitted import Fitted
from flowmodes.dynamics.sense.probes import bridged
from flowmodes.dynamics.windows import Timeline, known_rows
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import case_slices
from flowmodes.runs.process import in_float32


class Estimator(Fitted):
    """Takes signals and returns labelled fields, in the user's units."""

    task = "sense"

    def measure(self, data: Sources, case_axis: Any = None) -> xr.DataArray:
        """What the sensors read, without noise: (time, *other sample axes, sensor).

        The data needs only the sensors' variables, on the run's grid.
        """
        probes, layout = self.model.probes, self.layout
        axes = list(map(layout.store_name, layout.axes))
        records = open_records(named_sources(data), case_axis, axes)
        times = [np.arange(record.packed.sizes["time"]) for record in records]
        signals = probes.read(records, times)[0].view(-1, *layout.sample_shape, len(probes.spots))
        coords = joined_time(records, times) | layout.coordinates(layout.sample_axes)
        dims = ["time", *layout.sample_axes, "sensor"]
        return xr.DataArray(signals.numpy(), coords | probes.coords(), dims, "signals")

    def _labelled(self, signals: Any) -> xr.DataArray:
        dims, count = ["time", *self.layout.sample_axes, "sensor"], len(self.metrics["sensors"])
        if not isinstance(signals, xr.DataArray | xr.Dataset) and np.ndim(signals) == len(dims):
            signals = xr.DataArray(np.asarray(signals), dims=dims)
        is_array = isinstance(signals, xr.DataArray) and signals.dtype.kind in "iuf"
        if not is_array or set(signals.dims) != set(dims):
            raise FlowmodesError(
                f"Expected signals ({', '.join(dims)}), such as `measure` returns."
            )
        if signals.sizes["sensor"] != count:
            raise FlowmodesError(
                f"There are {signals.sizes['sensor']} signals, but {count} sensors."
            )
        ours = self.model.probes.coords()
        if set(signals["sensor"].values) == set(ours["sensor"].values):
            signals = signals.sortby("sensor")
        for key in (set(ours) - {"sensor"}) & set(signals.coords):
            given, wanted = signals[key].values, ours[key].values
            if not (np.allclose if wanted.dtype.kind == "f" else np.array_equal)(given, wanted):
                raise FlowmodesError(f"These signals are from other sensors: their {key} differs.")
        return signals.transpose(*dims)

    @in_float32()
    def predict(self, signals: xr.DataArray | np.ndarray) -> xr.Dataset:
        """The fields at each time, from the readings up to it; NaN where those are too few.

        A single missing reading is replaced by the one before it. Signals without times count as
        being at the learnt time step.
        """
        model, signals = self.model, self._labelled(signals)
        lengths = [case.stop - case.start for case in case_slices(signals).values()]
        if max(lengths) < model.memory:
            raise FlowmodesError(
                f"The history is too short: the signals have {max(lengths)} times, and an "
                f"estimate needs {model.memory}."
            )
        if model.needs_time and "time" in signals.coords:
            model.clock.require(signals["time"], "the signals")
        per_time = math.prod(signals.shape[1:-1])
        case = np.arange(len(lengths)).repeat(lengths).repeat(per_time)
        timeline = Timeline(np.zeros_like(case), case, per_time)
        values = torch.from_numpy(np.array(signals.values, float)).flatten(0, -2)
        scaled = model.scaled(bridged(values, timeline))
        ready = torch.from_numpy(timeline.depth(known_rows(scaled)) >= model.memory)

        def estimate(rows: Tensor) -> Tensor:
            windows = timeline.windows(scaled, rows.where(ready[rows], len(case) - 1), model.memory)
            fields = model.estimate(windows.nan_to_num(0))
            return fields.index_fill_(0, (~ready[rows]).nonzero()[:, 0], math.nan)

        return self._fields(estimate, torch.arange(len(case)), signals, mean=True)
