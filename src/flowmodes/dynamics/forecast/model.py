"""The forecaster, and the controls that are fitted beside it."""

from collections.abc import Iterator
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
from flowmodes.dynamics.forecast.stepper import Stepper
from flowmodes.dynamics.model import BASIS_MODES, MIN_WINDOWS, StateModel
from flowmodes.dynamics.regression import Regression, affine
from flowmodes.dynamics.windows import Windows, known_rows

# The linear control is the best on val of these, within a number of inputs.
MODES, DELAYS, RIDGES, MOST_INPUTS = (
    (8, 16, 32, 64, 128),
    (1, 2, 4, 8, 16, 32),
    (1e-6, 1e-3, 1e-1),
    1024,
)
FITTED_WINDOWS, VAL_STARTS = 10_000, 128
START_RIDGE, MIN_GAIN = 1e-2, 0.3
# Modes beyond this share of what the basis holds are left out: they are rounding and noise.
ENOUGH = 0.9995
BOX = 2  # a forecast stays within this many times the largest value of the training snapshots
# For this share of the epochs, training predicts only this many steps in a row.
SHORT_SHARE, SHORT_ROLLOUT = 0.75, 2


class ForecastModel(StateModel):
    """Trains two networks alike: its own, and a control on as many POD coefficients."""

    def __init__(self, rollout: int, noise: float, **base: Any) -> None:
        super().__init__(**base)
        self.rollout = whole_number("model.rollout", rollout, 1, 256)
        self.noise = number("model.noise", noise, 0, 1)

    def _pairs(self, values: Tensor, history: int) -> Iterator[tuple[Tensor, Tensor]]:
        """From values (copy, row, value): each history in training, flat, and its next step."""
        ends = spread_evenly(self.window_ends(values, TRAIN, history + 1), FITTED_WINDOWS)
        for part in torch.from_numpy(ends).split(2048):
            windows = self.timeline.windows(values.flatten(0, 1), part, history + 1)
            yield windows[:, :-1].flatten(1), windows[:, -1]

    def _training(self, first: int, last: int) -> Tensor:
        values = self.states[:, self.timeline.split == TRAIN, first:last].flatten(0, 1)
        return values[known_rows(values)]

    def _start(self, first: int, last: int) -> dict[str, Any]:
        """The arguments of a `Stepper` that a network corrects."""
        training, latents = self._training(first, last), max(0, self.latent_dim - first)
        spread = training.square().mean(0).sqrt()
        values = self.states[..., first:last] / spread
        linear = Regression(self._pairs(values, self.memory)).solve(START_RIDGE)
        misses = torch.cat([y - affine(x, linear) for x, y in self._pairs(values, self.memory)])
        # A coefficient counts by its size, and a latent as a middling coefficient.
        weight = spread.clone()
        weight[:latents] = spread[latents:].median() if len(spread) > latents else 1
        return {"first": first, "last": last, "history": self.memory} | {
            "spread": spread,
            "limit": BOX * training.abs().amax(0) / spread,
            "linear": linear,
            "gain": misses.std(0).clamp(min=MIN_GAIN),
            "weight": weight / weight.sum(),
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
        trial, found = Trial(truth, self.energy.numpy(), timeline, starts), []
        for modes in sorted({min(each, BASIS_MODES, coefficients.shape[1]) for each in MODES}):
            usable = [each for each in delays if each * modes <= MOST_INPUTS]
            sums = Regression(self._pairs(self.states[..., d : d + modes], usable[-1]))
            shared = {"first": d, "last": d + modes, "spread": torch.ones(modes)}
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

    def choose(self, data: FlowDataModule) -> None:
        d, size = self.latent_dim, self.states.shape[2]
        shares = self._training(d, size).square().sum(0).cumsum(0)
        modes = min(self.pod_modes, int((shares < ENOUGH * shares[-1]).sum()) + 1)
        rollout = max(1, min(self.rollout, self.timeline.longest(VAL) // 2))
        known, timeline = known_rows(self.states[0]), self.timeline
        while rollout > 1 and (
            len(timeline.ends(TRAIN, known, self.memory + rollout))
            < MIN_WINDOWS * timeline.per_time
            or not len(timeline.ends(VAL, known, self.memory + rollout, rollout))
        ):
            rollout -= 1
        self.chosen |= {
            "rollout": rollout,
            "network": self._start(0, d + modes),
            "pod": self._start(d, min(2 * d + modes, size)),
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
        rollout = self.chosen["rollout"]
        length, values = self.memory + rollout, self.states[..., : self.chosen["pod"]["last"]]
        ends = self.window_ends(values[:1], VAL, length, rollout)
        val = Windows.for_val(self.timeline, values[0], ends, length)
        return Windows(data, self.timeline, values, self.window_ends(values, TRAIN, length), val)

    def loss(self, batch: Tensor) -> Tensor:
        steps, progress = self.chosen["rollout"], self.progress
        if self.training and progress.epoch < SHORT_SHARE * progress.first_plan:
            steps = min(steps, SHORT_ROLLOUT)
        losses = []
        for stepper in self.network:
            values = stepper.scaled(batch[:, : self.memory + steps])
            past, future = values[:, : self.memory], values[:, self.memory :]
            # Noise teaches it to return to the attractor, which keeps long forecasts on it.
            past = past + self.noise * torch.randn_like(past) if self.training else past
            misses = stepper.roll(past, range(1, steps + 1)) - future
            losses.append((misses.square() @ stepper.weight).mean(1))
        return torch.stack(losses).mean(0)
