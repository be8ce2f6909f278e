"""A finished forecaster."""

import math

import psutil
import torch
import xarray as xr

from flowmodes.checks import whole_number
from flowmodes.data.alignment import Snapshots
from flowmodes.data.store import Source, open_store
from flowmodes.dynamics.fitted import Fitted
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import case_slices
from flowmodes.names import counted
from flowmodes.runs.process import in_float32


class Forecaster(Fitted):
    """Takes and returns labelled fields in the user's units."""

    task = "forecast"

    @in_float32()
    def predict(self, history: Source, steps: int) -> xr.Dataset:
        """The fields of the `steps` snapshots that follow `history`, with their times.

        It reads the last `metrics["history"]` snapshots, which must be at the learnt time step.
        """
        model, layout, needed = self.model, self.layout, self.metrics["history"]
        snapshot_bytes = 8 * layout.samples_per_time * math.prod(layout.shape)
        whole_number("steps", steps, 1, psutil.virtual_memory().total // snapshot_bytes)
        record = open_store(history)
        if len(case_slices(record)) > 1:
            raise FlowmodesError("The history holds several cases. Forecast one at a time.")
        if record.sizes["time"] < needed:
            raise FlowmodesError(
                f"The history is too short: it has {counted(record.sizes['time'], 'snapshot')}, "
                f"and a forecast needs the last {needed}."
            )
        time = record["time"]
        model.clock.require(time[-max(2, needed) :], "the history")
        recent = record.isel(time=slice(-needed, None))
        x = torch.cat(list(Snapshots(recent, layout, self.scaling, False).blocks()))
        if self.scaling.unusable(x).any():
            raise FlowmodesError(
                f"One of the history's last {needed} snapshots is blank, mostly missing or "
                "infinite. Start from an unbroken stretch."
            )
        states = torch.cat([model.encode(part) for part in x.split(self._piece)])
        stepper, decode = model.stepper(self.metrics["uses"])
        past = states.view(needed, layout.samples_per_time, -1).transpose(0, 1)
        future = stepper(past, range(1, steps + 1)).transpose(0, 1).flatten(0, 1)
        like = xr.DataArray(
            future.view(steps, *layout.sample_shape, -1).numpy(),
            {"time": model.clock.after(time, steps)} | layout.coordinates(layout.sample_axes),
            ["time", *layout.sample_axes, "state"],
        )
        return self._fields(decode, future, like, mean=True)
