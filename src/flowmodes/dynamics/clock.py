"""The time step: that it is even, that it is the one that was learnt, and the times to come."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from flowmodes.data.record import naming
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import case_slices
from flowmodes.metrics.sampling import UNEVEN, numeric_time


def _even_step(time: xr.DataArray) -> float:
    steps = np.diff(numeric_time(time).values)
    # Late in a long record, float32 rounds the times by more than they are uneven.
    rounding = np.spacing(np.abs(time.values).max()) if time.dtype.kind == "f" else 0
    usual = steps.mean()
    if not steps.min() > 0 or np.abs(steps - usual).max() > UNEVEN * usual + rounding:
        raise FlowmodesError(
            f"The snapshots are unevenly spaced: their steps range from {steps.min():.4g} to "
            f"{steps.max():.4g}. Use an even stretch, or interpolate them to even times."
        )
    return float(usual)


@dataclass(frozen=True)
class Clock:
    step: float  # in seconds, for dates
    units: str

    def __str__(self) -> str:
        return f"{self.step:.6g} {self.units}".strip()

    def matches(self, other: "Clock") -> bool:
        named = {clock.units for clock in (self, other)} - {""}
        return len(named) < 2 and abs(other.step - self.step) <= UNEVEN * self.step

    @classmethod
    def of(cls, time: xr.DataArray) -> "Clock | None":
        """The step that all the cases share. None if no case has two snapshots."""
        found: dict[str, Clock] = {}
        for name, case in case_slices(time).items():
            with naming(name):
                if len(part := time[case]) > 1:
                    found[name] = cls(_even_step(part), numeric_time(part).attrs["units"])
        first = next(iter(found), "")
        for name, clock in found.items():
            if not found[first].matches(clock):
                raise FlowmodesError(
                    f"Case {name} has a time step of {clock}, but {first} of {found[first]}. "
                    "A model learns one step, so give the cases the same."
                )
        return found.get(first)

    def require(self, time: xr.DataArray, what: str) -> None:
        if (found := self.of(time)) and not self.matches(found):
            raise FlowmodesError(
                f"The time step of {what} is {found}, but the model has learnt one of {self}. "
                "Thin or interpolate to that step."
            )

    def after(self, time: xr.DataArray, steps: int) -> xr.Variable:
        """The times that follow these. Labels, such as file names, are counted on."""
        ahead, kind = self.step * np.arange(1, steps + 1), time.dtype.kind
        if kind in "mM":
            values = time.values[-1] + (1e9 * ahead).round().astype("m8[ns]")
        elif kind in "iuf":
            whole = kind != "f" and self.step.is_integer()
            values = time.values[-1].item() + (ahead.astype(int) if whole else ahead)
        else:
            values = len(time) + np.arange(steps)
        return xr.Variable("time", values, time.attrs)
