"""The forecaster, and the controls that are fitted beside it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from flowmodes.checks import number, whole_number
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.samples import Samples, spread_evenly
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.dynamics.forecast.skill import Method, Trial, horizon, pooled
from flowmodes.dynamics.forecast.stepper import Stepper, summarised
from flowmodes.dynamics.model import BASIS_MODES, MIN_WINDOWS, StateModel
from flowmodes.dynamics.regression import Regression, affine
from flowmodes.dynamics.windows import Windows, for_val, known_rows

# The linear control is the best on val of these, within a number of inputs.
MODES, DELAYS, RIDGES, MOST_INPUTS = (
    (8, 16, 32, 64, 128),
    (1, 2, 4, 8, 16, 32),
    (1e-6, 1e-3, 1e-1),
    1024,
)
FITTED_WINDOWS, VAL_STARTS, SEARCH_LEAD = 10_000, 128, 160
START_RIDGE, MIN_GAIN = 1e-3, 0.3
# Modes beyond this share of what the basis holds are left out: they are rounding and noise.
ENOUGH = 0.9995
BOX = 2  # a forecast stays within this many times the largest value of the training snapshots
# For this share of the epochs, training predicts only this many steps in a row.
SHORT_SHARE, SHORT_ROLLOUT = 0.85, 2
# A step leaps over the snapshots that keep this share of the next one's correlation. One that
# went no further than its noise would learn only to damp that.
ALIKE, MAX_LEAP, MIN_LEAPS = 0.75, 16, {TRAIN: 40, VAL: 6}


class ForecastModel(StateModel):
    """Trains two networks alike: its own, and a control on as many POD coefficients."""

    def __init__(self, leap: int | str, rollout: int, noise: float, **base: Any) -> None:
        super().__init__(**base)
        self.leap = None if leap == "auto" else whole_number("model.leap", leap, 1, 64)
        self.rollout = whole_number("model.rollout", rollout, 1, 256)
        self.noise = number("model.noise", noise, 0, 1)

    @property
    def warmed_up(self) -> bool:
        """Earlier weights may do as well on val, but have not learnt to stay on the attractor."""
        return self.progress.epoch >= int(SHORT_SHARE * self.progress.first_plan)

    def _pairs(
        self, values: Tensor, history: int, leap: int = 1
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """From values (copy, row, value): what each step in training reads, and should give."""
        ends = spread_evenly(self.window_ends(values, TRAIN, history + leap), FITTED_WINDOWS)
        for part in torch.from_numpy(ends).split(2048 // leap):
            windows = self.timeline.windows(values.flatten(0, 1), part, history + leap)
            yield summarised(windows[:, :history], leap), windows[:, history:].flatten(1)

    def _training(self, first: int, last: int) -> Tensor:
        values = self.states[:, self.timeline.split == TRAIN, first:last].flatten(0, 1)
        return values[known_rows(values)]

    def _start(self, first: int, last: int, leap: int) -> dict[str, Any]:
        """The arguments of a `Stepper` that a network corrects."""
        training, latents = self._training(first, last), max(0, self.latent_dim - first)
        rms = training.square().mean(0).sqrt()
        # Coefficients keep their sizes, so that weak ones, which are mostly noise, are heard less.
        # A latent counts as a middling coefficient.
        size = rms.clone()
        size[:latents] = rms[latents:].median() if len(rms) > latents else 1
        size /= size.mean()
        values = self.states[..., first:last] / (unit := rms / size)
        pairs = partial(self._pairs, values, self.memory * leap, leap)
        linear = Regression(pairs()).solve(START_RIDGE)
        misses = torch.cat([y - affine(x, linear) for x, y in pairs()])
        return {"first": first, "last": last, "history": self.memory * leap, "leap": leap} | {
            "unit": unit,
            "limit": BOX * training.abs().amax(0) / unit,
            "linear": linear,
            "gain": misses.std(0).clamp(min=MIN_GAIN * size.repeat(leap)),
            # Weak modes hold little energy but steer the rest, so their errors count for more.
            "weight": size**-0.5 / len(size),
        }

    def method(self, stepper: Stepper, decode: Any) -> Method:
        def forecast(ends: np.ndarray, leads: Any) -> Tensor:
            return stepper(self.timeline.windows(self.states[0], ends, stepper.history), leads)

        return Method(forecast, decode)

    def _best_linear(self) -> dict[str, Any]:
        """The arguments of the `Stepper` with the longest horizon on val, and then the best E_k."""
        d, timeline, known = self.latent_dim, self.timeline, known_rows(self.states[0])
        coefficients = self.states[0, :, d:].nan_to_num(0)
        missed = (self.energy - coefficients.square().sum(1)).clamp(min=0).sqrt()
        truth = Samples.in_memory(torch.cat([coefficients, missed[:, None]], 1))
        # The history must leave most of the record to learn from, and something to score.
        enough = {
            TRAIN: max(MIN_WINDOWS * timeline.per_time, 0.6 * (timeline.split == TRAIN).sum())
        }
        enough |= {s: 0.6 * (timeline.split == s).sum() for s in (VAL, self.scored_split)}
        delays = [
            each
            for each in DELAYS
            if each <= self.memory
            or all(len(timeline.ends(s, known, each + 1)) >= n for s, n in enough.items())
        ]
        starts = spread_evenly(timeline.ends(VAL, known, delays[-1] + 1), VAL_STARTS)
        trial, found = Trial(truth, self.energy.numpy(), timeline, starts, SEARCH_LEAD), []
        for modes in sorted({min(each, BASIS_MODES, coefficients.shape[1]) for each in MODES}):
            usable = [each for each in delays if each * modes <= MOST_INPUTS]
            sums = Regression(self._pairs(self.states[..., d : d + modes], usable[-1]))
            shared = {"first": d, "last": d + modes, "unit": torch.ones(modes)}
            shared["limit"] = BOX * self._training(d, d + modes).abs().amax(0)

            def decode(x: Tensor) -> Tensor:
                return functional.pad(x, (0, truth.shape[0] - x.shape[1]))

            for history in usable:
                for ridge in RIDGES:
                    settings: Any = shared | {"history": history}
                    settings["linear"] = sums.solve(ridge, history * modes)
                    leads, scored = trial.curves({"": self.method(Stepper(**settings), decode)})
                    curve = pooled(scored[""].sum(0))
                    reached = int(horizon(leads, curve) or leads[-1] + 1)
                    early = np.nanmean(curve[np.array(leads) <= reached])
                    # Rounded, so that of two equals the smaller wins.
                    found.append(((reached, round(early, 1)), settings))
        return max(found, key=lambda each: each[0])[1]

    def _has_room(self, leap: int, rollout: int) -> bool:
        """Whether enough unbroken stretches hold so many steps."""
        timeline, known = self.timeline, known_rows(self.states[0])
        length = (self.memory + rollout) * leap
        enough = len(timeline.ends(TRAIN, known, length)) >= MIN_WINDOWS * timeline.per_time
        return enough and len(timeline.ends(VAL, known, length, rollout * leap)) > 0

    def _usual_leap(self, data: FlowDataModule) -> int:
        correlation = self.autocorrelation(data)[1 : MAX_LEAP + 1]
        alike = int((correlation >= ALIKE * abs(correlation[0])).cumprod().sum())
        leap = min(alike, *(self.timeline.longest(split) // n for split, n in MIN_LEAPS.items()))
        return next((each for each in range(leap, 1, -1) if self._has_room(each, 3)), 1)

    def choose(self, data: FlowDataModule) -> None:
        d, size = self.latent_dim, self.states.shape[2]
        shares = self._training(d, size).square().sum(0).cumsum(0)
        modes = min(self.pod_modes, int((shares < ENOUGH * shares[-1]).sum()) + 1)
        leap = self.leap or self._usual_leap(data)
        rollout = max(1, min(self.rollout, self.timeline.longest(VAL) // leap // 2))
        while rollout > 1 and not self._has_room(leap, rollout):
            rollout -= 1
        self.chosen |= {
            "rollout": rollout,
            "network": self._start(0, d + modes, leap),
            "pod": self._start(d, min(2 * d + modes, size), leap),
            "linear": self._best_linear(),
            "uses": "network",
        }

    def make_networks(self) -> None:
        pair = [Stepper(**self.chosen[name], network=self._network) for name in ("network", "pod")]
        self.networks.append(nn.ModuleList(pair))

    def stepper(self, name: str) -> tuple[Stepper, Any]:
        """The "network", or the control "pod" or "linear", and what decodes its forecasts."""
        if name == "linear":
            return Stepper(**self.chosen["linear"]), self.from_pod
        return (self.network[1], self.from_pod) if name == "pod" else (self.network[0], self.decode)

    def loaders(self, data: FlowDataModule) -> Windows:
        history, ahead = self.network[0].history, self.chosen["rollout"] * self.network[0].leap
        length, values = history + ahead, self.states[..., : self.chosen["pod"]["last"]]
        cut = partial(self.timeline.windows, values.flatten(0, 1), length=length)
        val = cut(for_val(self.window_ends(values[:1], VAL, length, ahead)))
        return Windows(data, self.window_ends(values, TRAIN, length), cut, val)

    def loss(self, batch: Tensor) -> Tensor:
        steps = self.chosen["rollout"]
        if self.training and not self.warmed_up:
            steps = min(steps, SHORT_ROLLOUT)
        losses = []
        for stepper in self.network:
            history, ahead = stepper.history, steps * stepper.leap
            past, future = stepper.scaled(batch[:, : history + ahead]).split([history, ahead], 1)
            # Noise teaches it to return to the attractor, which keeps long forecasts on it.
            past = past + self.noise * torch.randn_like(past) if self.training else past
            misses = stepper.roll(past, range(1, ahead + 1)) - future
            losses.append((misses.square() @ stepper.weight).mean(1))
        return torch.stack(losses).mean(0)
