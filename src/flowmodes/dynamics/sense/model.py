"""The estimator, and linear stochastic estimation beside it."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.dynamics.model import StateModel
from flowmodes.dynamics.regression import Regression, affine
from flowmodes.dynamics.sense.placement import Sensors, Survey
from flowmodes.dynamics.sense.probes import Probes, blocks, bridged, layout_for
from flowmodes.dynamics.windows import Windows
from flowmodes.errors import FlowmodesError
from flowmodes.settings import Config

PLACING_MODES = 32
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
    """A batch holds windows of the scaled signals, followed by the scaled state."""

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

    def signals(self, data: FlowDataModule) -> Tensor:
        """(copy, row, sensor), in the user's units."""
        if self._signals is None:
            # Nothing says how a mirror changes a variable that the run has not seen.
            known = set(self.sensors.variables) <= set(self.layout.variables)
            mirrored = data.symmetries.used["mirrored"] if known else []
            read = self.probes.read(data.study.records, data.study.times, mirrored)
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
        survey = Survey.of(blocks(layout, study.records, study.times), coefficients)
        spots = self.sensors.spots(layout, survey, coefficients.square().nanmean(0))
        self.chosen |= {"sensor_layout": layout.state(), "spots": spots}

    def _values(self, data: FlowDataModule) -> Tensor:
        """(copy, row, value): the scaled signals and state."""
        signals = self.scaled(self.signals(data))
        return torch.cat([signals, self.states[: len(signals)] / self.chosen["spread"]], 2)

    def _ends(self, values: Tensor, split: int) -> Any:
        return self.window_ends(values if split == TRAIN else values[:1], split, self.memory)

    def _pair(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The readings, flat, and the last state."""
        count = self.sensors.count
        return windows[..., :count].flatten(1), windows[:, -1, count:]

    def _val(self, values: Tensor) -> Tensor:
        count = self.sensors.count
        heard = torch.cat([self.noisy(values[0, :, :count]), values[0, :, count:]], 1)
        return Windows.for_val(self.timeline, heard, self._ends(values, VAL), self.memory)

    def choose(self, data: FlowDataModule) -> None:
        self._place(data)
        d, training = self.latent_dim, self.timeline.split == TRAIN
        signals = self.signals(data)[0, training]
        mean, spread = signals.nanmean(0), self.states[0, training].square().nanmean(0).sqrt()
        rms = (signals - mean).square().nanmean(0).sqrt()
        self.chosen |= {"signal_mean": mean, "signal_rms": rms, "spread": spread}
        values = self._values(data)
        parts = torch.from_numpy(self._ends(values, TRAIN)).split(1024)
        windows = (self.timeline.windows(values.flatten(0, 1), part, self.memory) for part in parts)
        sums, (x, y) = Regression(map(self._pair, windows)), self._pair(self._val(values))
        fits = (sums.solve(self.sensors.noise**2 + ridge) for ridge in RIDGES)
        linear = min(fits, key=lambda fit: float(((affine(x, fit) - y) * spread)[:, d:].norm()))
        # The loss is the field's error. A latent counts as an average coefficient does.
        weight = spread[: d + self.pod_modes].square()
        weight[:d] = weight[d:].sum() / max(len(weight) - d, 10 * d) if self.pod_modes else 1
        self.chosen |= {"linear": linear, "weight": weight / weight.sum()}

    def make_networks(self) -> None:
        self.networks.append(Estimate(self._network, self.chosen["linear"], self.chosen["weight"]))

    def loaders(self, data: FlowDataModule) -> Windows:
        values = self._values(data)[..., : self.sensors.count + len(self.chosen["weight"])]
        return Windows(data, self.timeline, values, self._ends(values, TRAIN), self._val(values))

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
