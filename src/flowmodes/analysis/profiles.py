"""What a linear model's modes say about a channel: step 6 of Wu and He, as labelled results."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.analysis.pod import training_pod
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.grid import is_uniform
from flowmodes.data.layout import Layout
from flowmodes.data.splits import TRAIN
from flowmodes.linear.pod import Pod
from flowmodes.metrics import wall
from flowmodes.models.linear import LinearModel

MAX_POD_MODES = 512
GROUPS = ("inner", "outer", "to_streak", "above_streak")
INNER_HEIGHT = 0.3  # of the half height: the usual end of the logarithmic layer
Y_OVER_HEIGHT = np.linspace(0, 4, 161)

Arrays = dict[str, Any]


def whole_pod(data: FlowDataModule) -> Pod:
    return training_pod(data, min(math.prod(data.layout.shape), MAX_POD_MODES))


def families(layout: Layout) -> list[list[int]]:
    """The channels whose energies add up: the velocity components, and each other one alone."""
    names = list(layout.variables)
    velocity = [names.index(name) for name in layout.components]
    alone = [[c] for c in range(len(names)) if c not in velocity]
    return [velocity, *alone] if velocity else alone


def leading_variable(layout: Layout) -> str:
    """The variable whose statistics carry no suffix: the streamwise velocity, if it is there."""
    return next(iter(layout.components or layout.variables))


def suffix(layout: Layout, variable: str) -> str:
    return "" if variable == leading_variable(layout) else f"_{variable}"


def spanwise_axis(layout: Layout) -> str | None:
    """The sample axis along which correlations can be taken, if there is one."""
    for axis in layout.sample_axes:
        if axis.lower() in ("z", "y") or axis.lower().startswith("span"):
            points = layout.grid[axis].values
            return axis if len(points) > 3 and is_uniform(points) else None
    return None


def _means(model: LinearModel, data: FlowDataModule, latents: Tensor, pod: Pod) -> Arrays:
    """Means over the training samples, in the samples' own units, leaving out missing values."""
    rows, basis = data.rows(TRAIN), torch.from_numpy(pod.modes)
    sums: dict[str, Any] = {}
    start = 0
    for x in data.samples.pieces(rows):
        z, start = latents[rows[start : start + len(x)]], start + len(x)
        filled, present = x.nan_to_num(0), (~x.isnan()).float()
        by_channel, seen = filled.transpose(0, 1), present.transpose(0, 1)
        terms = {
            "products": by_channel.mT @ by_channel,
            "pairs": seen.mT @ seen,
            "cubes": filled.pow(3).sum(0),
            "errors": (x - model.decode(z)).square().nansum(0),
            "latent_squares": z.square().sum(0),
            "latent_cubes": z.pow(3).sum(0),
            "pod_cubes": (filled.flatten(1) @ basis.T).pow(3).sum(0),
        }
        sums = {name: sums.get(name, 0) + term.double() for name, term in terms.items()}
    counts = sums["pairs"].diagonal(dim1=1, dim2=2)
    divisors = {"products": sums.pop("pairs"), "cubes": counts, "errors": counts}
    return {name: (sum_ / divisors.get(name, len(rows))).numpy() for name, sum_ in sums.items()}


def _spanwise(data: FlowDataModule, latents: Tensor, axis: str) -> np.ndarray:
    """(mode, lag): the correlation coefficient of each latent along `axis`."""
    layout = data.layout
    shape, position = (len(data.split), *layout.sample_shape, -1), layout.sample_axes.index(axis)

    def products(values: Tensor) -> np.ndarray:
        snapshots = values.view(shape).movedim(1 + position, -1).numpy()
        total = np.zeros(())
        for time in np.flatnonzero(data.split == TRAIN):
            lines = snapshots[time].reshape(-1, *snapshots.shape[-2:])
            total = total + wall.lagged_products(lines, axis in layout.periodic)
        return total

    pairs = products((~data.survey.empty).float()).round()
    covariance = products(latents * ~data.survey.empty[:, None]) / np.where(
        pairs > 0, pairs, np.nan
    )
    return covariance / covariance[:, :1]


class _Results:
    """Collects arrays and figures, and gives every length its twin in wall units."""

    def __init__(self, layout: Layout) -> None:
        assert layout.fold
        self.layout, self.axis = layout, layout.fold.axis
        self.distance, self.half_height = np.array(layout.fold.distance), layout.fold.half_height
        self.arrays: Arrays = {}
        self.figures: dict[str, Any] = {}

    def _twins(self, name: str, values: Any) -> list[tuple[str, Any, dict[str, str]]]:
        attrs = self.layout.grid[self.axis].attrs
        found = [(name, values, {"units": attrs["units"]} if "units" in attrs else {})]
        if self.layout.re_tau:
            found.append((f"{name}_plus", values * self.layout.re_tau / self.half_height, {}))
        return found

    def add_lengths(self, name: str, dim: str, values: np.ndarray) -> None:
        twins = self._twins(name, values)
        self.arrays |= {key: (dim, array, attrs) for key, array, attrs in twins}

    def add_length(self, name: str, value: float) -> None:
        self.figures |= {key: float(each) for key, each, _ in self._twins(name, value)}

    def add_moments(self, moments: Arrays, label: str, variable: str, *leading: str) -> None:
        units = self.layout.variables[variable].get("units", "")
        units = units if units.isidentifier() or not units else f"({units})"
        for name, values in moments.items():
            dims = [*leading, self.axis, *([f"{self.axis}2"] if name == "correlation" else [])]
            attrs = {"units": f"{units}^{3 if name == 'third_moment' else 2}"} if units else {}
            attrs["variable"] = variable
            self.arrays[f"{name}{label}{suffix(self.layout, variable)}"] = (dims, values, attrs)

    def add_shapes(self, prefix: str, modes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Heights and sizes of modes (mode, channel, y) that hold the root of the cell width."""
        height, size = wall.height_and_size(np.square(modes).sum(1), self.distance)
        self.add_lengths(f"{prefix}height", f"{prefix}mode", height)
        self.add_lengths(f"{prefix}size", f"{prefix}mode", size)
        return height, size

    def add_streaks(
        self,
        data: FlowDataModule,
        latents: Tensor,
        height: np.ndarray,
        modes: np.ndarray,
        peak: int,
    ) -> int:
        """Add the spanwise correlations, and return the index of the streak mode.

        That is the mode of the buffer layer, around the rms `peak`, whose fast and slow parts
        alternate most clearly; failing that, the one of `modes` (mode, y) that is largest there.
        """
        streak = int(np.abs(modes[:, peak]).argmax())
        if axis := spanwise_axis(self.layout):
            correlation, points = _spanwise(data, latents, axis), self.layout.grid[axis].values
            step = abs(points[-1] - points[0]) / (len(points) - 1)
            minimum = step * np.array([wall.first_minimum(curve) for curve in correlation])
            buffer = (height <= 2 * self.distance[peak]) & np.isfinite(minimum)
            if buffer.any():
                streak = int(np.where(buffer, np.nanmin(correlation, 1), np.inf).argmin())
            self.arrays["spanwise_correlation"] = (("mode", "separation"), correlation)
            self.add_lengths("separation", "separation", step * np.arange(correlation.shape[1]))
            self.add_lengths("spanwise_minimum", "mode", minimum)
            self.add_length("streak_minimum", minimum[streak])
            self.add_length("streak_spacing", 2 * minimum[streak])
        self.arrays["is_streak"] = ("mode", np.arange(len(modes)) == streak)
        self.figures["streak_mode"] = streak + 1
        self.add_length("streak_height", height[streak])
        return streak


def profile_findings(
    model: LinearModel, data: FlowDataModule, latents: Tensor, summed_as: str | None = None
) -> tuple[dict[str, Any], Arrays]:
    """The additions to metrics.json and modes.zarr; none unless the samples are profiles.

    Sums over the model's modes, and over groups of them, are added under the name `summed_as`.
    """
    layout = data.layout
    if not layout.is_profiles:
        return {}, {}
    out, pod = _Results(layout), whole_pod(data)
    means = _means(model, data, latents, pod)
    variance, energies = means["latent_squares"], pod.energies[: len(pod.modes)]
    skewness, pod_skewness = (
        means["latent_cubes"] / variance**1.5,
        means["pod_cubes"] / energies**1.5,
    )
    modes = (model.synthesis.numpy() * np.sqrt(variance)[:, None]).reshape(-1, *layout.shape)
    pod_modes = (pod.modes * np.sqrt(energies)[:, None]).reshape(-1, *layout.shape)
    height, size = out.add_shapes("", modes)
    out.add_shapes("pod_", pod_modes[: model.latent_dim])

    energy = means["products"].diagonal(axis1=1, axis2=2)
    error = 100 * wall.local_share(means["errors"], energy, families(layout))
    unit = data.survey.scaling.fluctuation(torch.ones(layout.shape, dtype=torch.float64)).numpy()
    lead = list(layout.variables).index(leading_variable(layout))
    peak = int(np.nanargmax(energy[lead] * unit[lead] ** 2))
    streak = out.add_streaks(data, latents, height, modes[:, lead], peak)
    inner, low = height <= INNER_HEIGHT * out.half_height, height <= height[streak]
    groups = np.array([inner, ~inner, low, ~low])

    for c, variable in enumerate(layout.variables):
        ours = modes[:, c] * unit[c]
        measured = {
            "second_moment": energy[c] * unit[c] ** 2,
            "third_moment": means["cubes"][c] * unit[c] ** 3,
            "correlation": means["products"][c] * np.outer(unit[c], unit[c]),
        }
        each = {"second_moment": ours**2, "third_moment": ours**3 * skewness[:, None]}
        out.add_moments(each, "", variable, "mode")
        sums = {
            "data": measured,
            "pod": wall.summed_moments(pod_modes[:, c] * unit[c], pod_skewness),
        }
        if summed_as:
            sums[summed_as] = wall.summed_moments(ours, skewness)
            parts = [wall.summed_moments(ours[group], skewness[group]) for group in groups]
            stacked = {name: np.array([part[name] for part in parts]) for name in parts[0]}
            out.add_moments(stacked, "_group", variable, "group")
        for name, moments in sums.items():
            out.add_moments(moments, f"_{name}", variable)
            if c == lead:
                turn = wall.sign_change(moments["third_moment"], out.distance)
                out.add_length(f"sign_change_{name}", turn)

    shapes = wall.rescaled(modes[:, lead] * unit[lead], out.distance, height, Y_OVER_HEIGHT)
    out.arrays |= {
        f"{out.axis}2": (f"{out.axis}2", out.distance, layout.coordinates([out.axis])[out.axis][2]),
        "variance": ("mode", variance),
        "skewness": ("mode", skewness),
        "error_percent": (out.axis, error),
        "y_over_height": ("y_over_height", Y_OVER_HEIGHT),
        "rescaled_profile": (("mode", "y_over_height"), shapes),
    }
    if summed_as:
        flags = {"flag_values": list(range(len(GROUPS))), "flag_meanings": " ".join(GROUPS)}
        out.arrays["group"] = ("group", np.arange(len(GROUPS)), flags)
        out.arrays["in_group"] = (("group", "mode"), groups)
    correlation, exponent = wall.power_law(height, size)
    out.figures |= {
        "max_error_percent": float(np.nanmax(error)),
        "max_variance": float(variance.max()),
        "size_height_correlation": correlation,
        "size_height_exponent": exponent,
    }
    return {"profiles": out.figures}, out.arrays
