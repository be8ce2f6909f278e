"""Reynolds stresses and wavenumber spectra of the truth and of its reconstructions."""

from itertools import combinations

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from flowmodes.analysis.wavenumbers import Wavenumbers
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.splits import SPLITS
from flowmodes.metrics.sampling import bracketed

ESTIMATES = ("truth", "model", "pod")


def _labels(dim: str, names: list[str]) -> xr.Variable:
    return xr.Variable(dim, np.array(names, object))


class Statistics:
    """What is gathered, and on which samples: val and test, or train if there are neither.

    The fields are the velocity components, or else the first variable. Fluctuations are about the
    run's mean or, with `own_means`, about each case's.
    """

    def __init__(self, data: FlowDataModule, own_means: bool) -> None:
        self.data, self.own_means, self.gaps = data, own_means, data.samples.gaps
        layout, everything = data.layout, list(data.layout.variables)
        self.names = list(layout.components) or everything[:1]
        self.channels = [everything.index(name) for name in self.names]
        numbers = range(len(self.names))
        self.pairs = [(i, i) for i in numbers] + list(combinations(numbers, 2))
        held_out = [name for name in ("val", "test") if len(data.rows(SPLITS[name]))]
        self.splits = held_out or ["train"]
        # Each sample's place in `splits`; one more for any other; -1 if it is left out.
        self.labels = np.where(data.survey.empty.numpy(), -1, len(self.splits))
        for index, name in enumerate(self.splits):
            self.labels[data.rows(SPLITS[name])] = index
        stops = [case.stop * layout.samples_per_time for case in data.study.cases.values()]
        self.stops = np.array(stops)
        self.weight = data.survey.scaling.weight[self.channels]
        common = self.weight.amin(0)
        self.wavenumbers = Wavenumbers.of(layout, common) if common.any() else None

    def result(self, gathered: list["Sums"]) -> xr.Dataset:
        """In the user's units, from the sums of each of the `ESTIMATES`."""
        layout, scaling = self.data.layout, self.data.survey.scaling
        first, second = map(list, zip(*self.pairs, strict=True))
        factor = scaling.factor[self.channels]
        units = (factor[first] * factor[second]).numpy()
        with np.errstate(divide="ignore", invalid="ignore"):
            means = [(sums.products / sums.counts).numpy() for sums in gathered]
            stress = np.where(units > 0, np.stack(means, 1) / units, np.nan)
        normal = stress[:, :, : len(self.names)]
        normal.clip(0, out=normal)  # moving to a case's mean can round a zero to below it
        weight = self.weight.amax(0).numpy()
        leading, given = ("statistics_split", "estimate"), layout.variables[self.names[0]]
        attrs = {"units": f"{bracketed(given['units'])}²"} if given.get("units") else {}
        dtype = torch.empty(0, dtype=scaling.dtype).numpy().dtype
        found = xr.Dataset(
            coords={
                "statistics_split": _labels("statistics_split", self.splits),
                "estimate": _labels("estimate", list(ESTIMATES)),
                "stress_pair": _labels(
                    "stress_pair", [f"{self.names[i]}′{self.names[j]}′" for i, j in self.pairs]
                ),
            }
        )
        maps = {"stress": (("stress_pair",), stress)}
        if layout.components:
            maps["tke"] = (), normal.sum(2) / 2  # type: ignore[assignment]
        for name, (dims, values) in maps.items():
            about = attrs | {"variables": self.names, "own_means": int(self.own_means)}
            found[name] = (*leading, *dims, *layout.feature_axes), values.astype(dtype), about
            found[f"{name}_kept"] = (*leading, *dims), _kept(values, weight), {"units": "%"}
        if self.wavenumbers:
            counts = np.bincount(self.labels + 1)[1 : len(self.splits) + 1, None, None]
            power = np.stack([sums.power.numpy() for sums in gathered], 1) / counts
            square = float(scaling.scale[self.channels[0]]) ** 2 / (2 if layout.components else 1)
            found.coords["wavenumber"] = self.wavenumbers.coordinate()
            if length := self.wavenumbers.axis.attrs.get("units"):
                attrs = {key: f"{value} {length}" for key, value in attrs.items()}
            density = square * self.wavenumbers.density(power)
            found["wavenumber_spectrum"] = (*leading, "wavenumber"), density, attrs
        return found


def _kept(maps: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each estimate's integral in percent of the truth's, both taken with the truth's sign.

    Without that sign, a shear stress would cancel across a wake or a jet.
    """
    space = tuple(range(-weight.ndim, 0))
    totals = np.nansum(maps * np.sign(maps[:, :1]) * weight, space)
    return 100 * totals / np.where(totals[:, :1] > 0, totals[:, :1], np.nan)


class Sums:
    """Is shown every sample of the truth, or of one reconstruction, in turn."""

    def __init__(self, plan: Statistics) -> None:
        self.plan, splits = plan, len(plan.splits)
        self.products = torch.zeros(splits, len(plan.pairs), *plan.weight.shape[1:])
        self.counts = torch.zeros(
            self.products.shape if plan.gaps else (splits, *[1] * plan.weight.ndim)
        )
        size = len(plan.wavenumbers.axis) // 2 + 1 if plan.wavenumbers else 0
        self.power = torch.zeros(splits, size, dtype=torch.float64)
        # For each label in the current case: the sum, and the numbers of values and of samples.
        self._case: dict[int, tuple[Tensor, Tensor | int, int]] = {}

    def add(self, start: int, x: Tensor, truth: Tensor) -> None:
        """Samples from row `start` on. What is missing in the truth is left out of x too."""
        plan, stop = self.plan, start + len(x)
        ends = plan.stops[(plan.stops > start) & (plan.stops < stop)].tolist()
        for low, high in zip([start, *ends], [*ends, stop], strict=True):
            labels = plan.labels[low:high]
            for label in range(len(plan.splits) + plan.own_means):
                if len(rows := np.flatnonzero(labels == label) + (low - start)):
                    own = self._chosen(x, rows)
                    if plan.gaps:
                        own = own.masked_fill(self._chosen(truth, rows).isnan(), torch.nan)
                    self._add(label, own)
            if plan.own_means and high in plan.stops:
                self._move_to_case_mean()

    def _chosen(self, x: Tensor, rows: np.ndarray) -> Tensor:
        unbroken = rows[-1] - rows[0] + 1 == len(rows)
        x = x[rows[0] : rows[-1] + 1] if unbroken else x[rows]
        channels = self.plan.channels
        return (x if channels == list(range(x.shape[1])) else x[:, channels]).cpu()

    def _add(self, label: int, x: Tensor) -> None:
        plan = self.plan
        if label < len(plan.splits):
            self._add_squares(label, x, 1, 1)
            if plan.gaps:
                there = ~x.isnan()
                for counts, (i, j) in zip(self.counts[label], plan.pairs, strict=True):
                    counts += (there[:, i] & there[:, j]).sum(0)
            else:
                self.counts[label] += len(x)
        if plan.own_means:
            total, values, samples = self._case.get(label, (0, 0, 0))
            new = len(x) - x.isnan().sum(0) if plan.gaps else len(x)
            self._case[label] = total + x.nansum(0), values + new, samples + len(x)

    def _add_squares(self, label: int, x: Tensor, values: Tensor | int, samples: int) -> None:
        """Add the products of x, `values` times at each point, and its power `samples` times."""
        plan = self.plan
        known = x.nan_to_num(0) if plan.gaps else x
        for products, (i, j) in zip(self.products[label], plan.pairs, strict=True):
            times = values if isinstance(values, int) else (values[i] + values[j]) / 2
            products += (known[:, i] * known[:, j]).sum(0) * times
        if plan.wavenumbers:
            self.power[label] += samples * plan.wavenumbers.power(x, plan.gaps)

    def _move_to_case_mean(self) -> None:
        """Σ (x − m)² = Σ x² + n (a − m)² − n a², for n samples of mean a in a case of mean m."""
        parts, self._case = self._case, {}
        if parts:
            mean = sum(part[0] for part in parts.values()) / sum(part[1] for part in parts.values())
        for label, (total, values, samples) in parts.items():
            if label < len(self.plan.splits):
                own = (total / values)[None]
                self._add_squares(label, own - mean, values, samples)
                self._add_squares(label, own, -values, -samples)
