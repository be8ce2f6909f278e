"""From the `sensors` settings to points of the grid."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.checks import number, one_of, whole_number
from flowmodes.data.layout import Layout
from flowmodes.dynamics.sense.probes import places
from flowmodes.errors import FlowmodesError

DEFAULT_COUNT, MAX_SENSORS = 3, 256
# Placement assumes noise of this share of a variable's largest rms, or it would choose the quiet
# far field, whose signal is clean in a simulation and lost in an experiment.
NOISE_FLOOR = 0.02
# A point may lack this share of readings more than the most complete one, and still be chosen.
MORE_GAPS = 0.02
CANDIDATES = 4096  # the most points that are compared
# Each sensor is moved this often, unless that takes more updates: among many, no one matters much.
SWEEPS, MOST_UPDATES = 2, 64


@dataclass(frozen=True)
class Survey:
    """For each value of a flat sample, over the training snapshots."""

    present: Tensor  # the share of them in which it is not missing
    variance: Tensor
    covariance: Tensor  # (mode, value): with each POD coefficient

    @classmethod
    def of(cls, blocks: Iterable[Tensor], coefficients: Tensor) -> "Survey":
        """`coefficients` (row, mode) have unit variance, and are NaN in the rows to leave out."""
        used, done = coefficients.isfinite().all(1), 0
        count = total = squares = cross = torch.zeros(())
        level = None
        for block in blocks:
            rows, done = slice(done, done + len(block)), done + len(block)
            if len(x := block.flatten(1)[used[rows]]):
                # Centred, so that small fluctuations on a large mean survive their squares.
                level = x.nanmean(0).nan_to_num(0, 0, 0) if level is None else level
                count, x = count + x.isfinite().sum(0), x.sub_(level).nan_to_num_(0, 0, 0)
                total, squares = total + x.sum(0), squares + x.square().sum(0)
                cross = cross + coefficients[rows][used[rows]].T.double() @ x
        present, count = count / used.sum(), count.clamp(min=1)
        return cls(present, (squares / count - (total / count) ** 2).clamp(min=0), cross / count)


@dataclass(frozen=True)
class Unknown:
    """The covariances that are left once the histories of some sensors are known.

    A candidate reads the modes' coefficients times its `gains`, with unit noise.
    """

    gains: Tensor  # (mode, candidate)
    lagged: Tensor  # (lag, mode, lag, mode): of the coefficients, from the present back
    own: Tensor  # (candidate, lag, lag): of each candidate's history
    cross: Tensor  # (candidate, lag, mode): of that history with the present coefficients

    @classmethod
    def of(cls, gains: Tensor, lagged: Tensor) -> "Unknown":
        own = torch.stack([((row @ gains) * gains[:, None]).sum(0).T for row in lagged], 1)
        cross = (lagged[0] @ gains).permute(2, 1, 0).contiguous()
        return cls(gains, lagged, own + torch.eye(len(lagged)), cross)

    def given(self, sensor: int) -> "Unknown":
        whitening = torch.linalg.cholesky(self.own[sensor]).inverse().T
        told = self.lagged @ self.gains[:, sensor] @ whitening
        shared = torch.einsum("kp,lkj->plj", self.gains, told)
        lagged = self.lagged - torch.einsum("lkj,mij->lkmi", told, told)
        own, cross = self.own - shared @ shared.mT, self.cross - shared @ told[0].T
        return Unknown(self.gains, lagged, own, cross)

    def best(self, energies: Tensor, taken: list[int]) -> int:
        """The candidate that explains the most energy."""
        explained = (self.cross * torch.linalg.solve(self.own, self.cross)).sum(1) @ energies
        explained[taken] = -1
        return int(explained.argmax())


def most_telling(gains: Tensor, lagged: Tensor, energies: Tensor, count: int) -> list[int]:
    """Add the best candidate, one by one. Then move each sensor to its best place, given the rest.

    Pivoted QR knows neither noise nor history, so it puts sensors in each other's wake.
    """
    start = left = Unknown.of(gains, lagged)
    chosen: list[int] = []
    for _ in range(count):
        chosen.append(left.best(energies, chosen))
        left = left.given(chosen[-1])
    for _ in range(min(SWEEPS * count, MOST_UPDATES // count)):
        others = chosen[1:]
        chosen = [*others, reduce(Unknown.given, others, start).best(energies, others)]
    return chosen


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


class Sensors:
    """The `sensors` settings, which conf/sense.yaml explains."""

    def __init__(
        self, layout: Layout, count: Any, positions: Any, variables: Any, region: Any, noise: Any
    ) -> None:
        self.noise, self.region = number("sensors.noise", noise, 0, 10), region
        self.named = [str(name) for name in _listed(variables)]
        self.located = places(layout)
        self.given = self._given(_listed(positions), list(layout.variables))
        if self.given and (region or count not in (None, len(self.given))):
            raise FlowmodesError("Give either sensors.positions, or sensors.count and any region.")
        count = len(self.given) or (DEFAULT_COUNT if count is None else count)
        self.count = whole_number("sensors.count", count, 1, MAX_SENSORS)
        self.variables = [name for name, _ in self.given] or self.named or list(layout.variables)

    def _given(self, positions: list[Any], decomposed: list[str]) -> list[tuple[str, list[float]]]:
        """Each sensor's variable and coordinates."""
        axes, named, found = list(self.located), self.named, []
        if positions and len(named) not in (0, 1, len(positions)):
            raise FlowmodesError("sensors.variables needs one name, or one for each position.")
        for index, position in enumerate(positions):
            names = [named[index % len(named)]] if named else decomposed
            if isinstance(position, dict):
                names = [str(position["variable"])] if "variable" in position else names
                whole = set(position) - {"variable"} == set(axes)
                position = [position[axis] for axis in axes] if whole else []
            if len(point := _listed(position)) != len(axes):
                example = [[0.5] * len(axes), [2] * len(axes)]
                raise FlowmodesError(
                    f"Each of sensors.positions needs its {' and '.join(axes)}, as in {example}."
                )
            point = [number("A sensor's coordinate", x, -math.inf) for x in point]
            found += [(name, point) for name in names]
        return found

    def _inside(self) -> Tensor:
        inside = np.ones(len(next(iter(self.located.values()))), bool)
        if not isinstance(region := self.region or {}, dict):
            raise FlowmodesError("sensors.region takes ranges by axis, as in {x:[2,10]}.")
        for axis, ends in region.items():
            at = self.located[one_of("Each axis of sensors.region", axis, self.located)]
            if len(_listed(ends)) != 2:
                raise FlowmodesError(f"sensors.region needs [low,high] for {axis}, not {ends}.")
            low, high = sorted(
                open_end if end is None else number(f"sensors.region.{axis}", end, -math.inf)
                for end, open_end in zip(ends, (-math.inf, math.inf), strict=True)
            )
            slack = 1e-6 * np.nanmax(np.abs(at))  # 29 × 0.1 is a little over 2.9
            inside &= (at >= low - slack) & (at <= high + slack)
        return torch.from_numpy(inside)

    def _nearest(self, point: list[float]) -> int:
        for (axis, at), value in zip(self.located.items(), point, strict=True):
            steps = np.unique(at[np.isfinite(at)])
            slack = np.diff(steps).max(initial=0) / 2
            if not steps[0] - slack <= value <= steps[-1] + slack:
                raise FlowmodesError(
                    f"A sensor at {axis} = {value:g} lies outside the field, which spans "
                    f"{steps[0]:g} to {steps[-1]:g}."
                )
        offsets = np.column_stack(list(self.located.values())) - point
        return int(np.nanargmin((offsets**2).sum(1)))

    def spots(self, layout: Layout, survey: Survey, lagged: Tensor, energies: Tensor) -> list[int]:
        """Indices into a flat sample of `layout`. `energies` are those of the modes."""
        names, points = list(layout.variables), math.prod(layout.shape[1:])
        strongest = survey.variance.view(len(names), -1).amax(1).repeat_interleave(points)
        alive = (survey.present >= 0.5) & (survey.variance > 1e-12 * strongest)
        found: list[int] = []
        for name, point in self.given:
            spot = names.index(name) * points + self._nearest(point)
            if not alive[spot]:
                raise FlowmodesError(
                    f"{name} is missing or constant at {point}, as in a solid. Move that sensor."
                )
            if spot in found:
                raise FlowmodesError(f"Two sensors read {name} at the grid point nearest {point}.")
            found.append(spot)
        if found:
            return found
        allowed = alive & self._inside().repeat(len(names))
        if allowed.sum() < self.count:
            raise FlowmodesError(
                f"Only {int(allowed.sum())} points can take a sensor, not {self.count}. "
                "Widen sensors.region, or lower sensors.count."
            )
        fullest = survey.present[allowed].topk(self.count).values[-1]
        allowed &= survey.present >= fullest - MORE_GAPS
        signal = survey.covariance.square().sum(0)
        noise = (survey.variance - signal).clamp(min=0)  # what the modes do not hold
        noise += self.noise**2 * survey.variance + NOISE_FLOOR**2 * strongest
        # A random choice is spread out, where the clearest signals alone would all be neighbours.
        chance = torch.rand(len(signal), generator=torch.Generator().manual_seed(0))
        merit = (chance * signal / (signal + noise)).where(allowed, -1)
        candidates = merit.topk(min(CANDIDATES, int(allowed.sum()))).indices
        gains = survey.covariance[:, candidates] / noise[candidates].sqrt()
        return candidates[most_telling(gains, lagged, energies, self.count)].tolist()
