"""The estimator, and linear stochastic estimation beside it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.samples import spread_evenly
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.dynamics.mirrors import mirrors
from flowmodes.dynamics.model import StateModel
from flowmodes.dynamics.regression import Regression, affine
from flowmodes.dynamics.sense.placement import Sensors, Survey
from flowmodes.dynamics.sense.probes import Probes, blocks, bridged, layout_for
from flowmodes.dynamics.windows import Windows, for_val
from flowmodes.errors import FlowmodesError
from flowmodes.settings import Config

# Placement considers this many POD modes, at this many times of the history.
PLACING_MODES, PLACING_LAGS, PLACING_WINDOWS = 64, 12, 4096
MOST_INPUTS = 4096
RIDGES = (1e-8, 1e-4, 1e-3, 1e-2, 1e-1, 1, 10)  # beside the sensors' noise; val chooses one


class Estimate(nn.Module):
    """The scaled state from scaled readings: a linear map, and a network's correction to it."""

    linear: Tensor
    weight: Tensor  # each column's share in the loss

    def __init__(self, network: Any, linear: Tensor, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("linear", linear[:, : len(weight)], persistent=False)
        self.register_buffer("weight", weight, persistent=False)
        self.correction = network(inputs=len(linear) - 1, outputs=len(weight))

    def forward(self, readings: Tensor) -> Tensor:
        return affine(readings, self.linear) + self.correction(readings)


class SensorModel(StateModel):
    """A row of a batch holds the scaled readings of a window, and then its last scaled state."""

    growth = 0.5
    without_time = ", or estimate from one instant with model.history=1"

    def __init__(self, sensors: Config, **base: Any) -> None:
        super().__init__(**base)
        self.sensors = Sensors(self.layout, **sensors)
        if self.sensors.count * self.memory > MOST_INPUTS:
            raise FlowmodesError(
                f"At most {MOST_INPUTS:,} readings fit. Lower sensors.count or model.history."
            )
        self._signals: Tensor | None = None

    @property
    def needs_time(self) -> bool:
        return self.memory > 1

    @property
    def probes(self) -> Probes:
        return Probes(Layout.from_state(self.chosen["sensor_layout"]), self.chosen["spots"])

    def layout_read(self, data: FlowDataModule) -> Layout:
        names = dict.fromkeys([*self.layout.variables, *self.sensors.variables])
        return layout_for(self.layout, data.study.records[0], list(names))

    def signals(self, data: FlowDataModule) -> Tensor:
        """(copy, row, sensor), in the user's units."""
        if self._signals is None:
            probes, study = self.probes, data.study
            images = mirrors(probes.layout, self.chosen["mirrors"])
            read = probes.read(study.records, study.times, images)
            self._signals = bridged(read, self.timeline)
        return self._signals

    def scaled(self, signals: Tensor) -> Tensor:
        return ((signals - self.chosen["signal_mean"]) / self.chosen["signal_rms"]).float()

    def noisy(self, scaled: Tensor) -> Tensor:
        """With the same noise in every run, so that scores can be compared."""
        noise = torch.randn(scaled.shape, generator=torch.Generator().manual_seed(0))
        return scaled + self.sensors.noise * noise

    def _place(self, data: FlowDataModule) -> None:
        study, d = data.study, self.latent_dim
        layout = layout_for(self.layout, study.records[0], self.sensors.variables)
        training = torch.from_numpy(self.timeline.split == TRAIN)[:, None]
        coefficients = self.states[0, :, d : d + PLACING_MODES].where(training, math.nan)
        coefficients = (coefficients - coefficients.nanmean(0)).double()
        energies = coefficients.square().nanmean(0)
        coefficients /= energies.sqrt().clamp(min=1e-30)
        survey = Survey.of(blocks(layout, study.records, study.times), coefficients)
        ends = self.window_ends(coefficients[None], TRAIN, self.memory)
        lags = spread_evenly(np.arange(self.memory), PLACING_LAGS) * self.timeline.per_time
        past = coefficients[spread_evenly(ends, PLACING_WINDOWS)[:, None] - lags]
        lagged = torch.einsum("wlk,wmj->lkmj", past, past) / len(past)
        spots = self.sensors.spots(layout, survey, lagged, energies)
        self.chosen |= {"sensor_layout": layout.state(), "spots": spots}

    def ends(self, data: FlowDataModule, split: int) -> np.ndarray:
        """The rows that have a state and a whole history. Only train has mirror images."""
        sums = self.signals(data).sum(2, keepdim=True)
        ends = self.window_ends(sums if split == TRAIN else sums[:1], split, self.memory)
        return ends[self.states[..., 0].flatten().isfinite().numpy()[ends]]

    def _cutter(self, signals: Tensor, size: int) -> Callable[[Any], Tensor]:
        """From the last rows of windows to a batch, with the first `size` values of the state."""
        states = (self.states / self.chosen["spread"])[..., :size].flatten(0, 1)

        def cut(ends: Any) -> Tensor:
            readings = self.timeline.windows(signals, ends, self.memory).flatten(1)
            return torch.cat([readings, states[ends]], 1)

        return cut

    def _windows(self, data: FlowDataModule, size: int) -> Windows:
        signals = self.scaled(self.signals(data))
        val = self._cutter(self.noisy(signals[0]), size)(for_val(self.ends(data, VAL)))
        return Windows(data, self.ends(data, TRAIN), self._cutter(signals.flatten(0, 1), size), val)

    def _pair(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.sensors.count * self.memory
        return batch[:, :inputs], batch[:, inputs:]

    def choose(self, data: FlowDataModule) -> None:
        self._place(data)
        d, training = self.latent_dim, self.timeline.split == TRAIN
        signals = self.signals(data)[0, training]
        mean, spread = signals.nanmean(0), self.states[0, training].square().nanmean(0).sqrt()
        rms = (signals - mean).square().nanmean(0).sqrt()
        self.chosen |= {"signal_mean": mean, "signal_rms": rms, "spread": spread}
        windows = self._windows(data, len(spread))
        sums = Regression(self._pair(windows.cut(part)) for part in windows.train.split(1024))
        x, y = self._pair(windows.val)
        fits = (sums.solve(self.sensors.noise**2 + ridge) for ridge in RIDGES)
        linear = min(fits, key=lambda fit: float(((affine(x, fit) - y) * spread)[:, d:].norm()))
        # The loss is the field's error. A latent counts as an average coefficient does.
        weight = spread[: d + self.pod_modes].square()
        weight[:d] = weight[d:].sum() / max(len(weight) - d, 10 * d) if self.pod_modes else 1
        self.chosen |= {"linear": linear, "weight": weight / weight.sum()}

    def make_networks(self) -> None:
        self.networks.append(Estimate(self._network, self.chosen["linear"], self.chosen["weight"]))

    def loaders(self, data: FlowDataModule) -> Windows:
        return self._windows(data, len(self.chosen["weight"]))

    def loss(self, batch: Tensor) -> Tensor:
        x, y = self._pair(batch)
        x = x + self.sensors.noise * torch.randn_like(x) if self.training else x
        return (self.network(x) - y).square() @ self.network.weight

    def estimate(self, windows: Tensor) -> Tensor:
        """Samples from scaled signals (window, time, sensor)."""
        state = self.network(windows.flatten(1))
        return self.decode(state * self.chosen["spread"][: state.shape[1]])

    def estimate_linearly(self, windows: Tensor) -> Tensor:
        state = affine(windows.flatten(1), self.chosen["linear"]) * self.chosen["spread"]
        return self.from_pod(state[:, self.latent_dim :])
