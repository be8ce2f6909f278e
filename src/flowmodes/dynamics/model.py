"""What the forecaster and the estimator share: a run's frozen model, and the state of the flow.

A snapshot's state is the run's active latents, in rank order, followed by POD coefficients. The
coefficients give the field as far as they reach, and the run's decoder adds what lies beyond them.
"""

import copy
import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xarray as xr
from pytorch_lightning import Callback
from torch import Tensor

from flowmodes.checks import number, one_of, whole_number
from flowmodes.classes import Factory, require_trust
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.samples import PIECE_VALUES, spread_evenly
from flowmodes.data.splits import SPLITS, TEST, TRAIN, VAL
from flowmodes.dynamics.clock import Clock
from flowmodes.dynamics.mirrors import images, mirrors, true_mirrors
from flowmodes.dynamics.windows import Timeline, Windows, known_rows
from flowmodes.errors import FlowmodesError
from flowmodes.formats import checkpoints
from flowmodes.formats.upgrade import completed
from flowmodes.linear.pod import pod_of_blocks
from flowmodes.metrics.autocorrelation import autocorrelation
from flowmodes.metrics.energy import sum_of_squares
from flowmodes.models.decomposition import Assessment, Decomposition, restored_model
from flowmodes.models.trained import TrainedModel
from flowmodes.reporting.scores import UNCORRELATED
from flowmodes.runs.case_scores import OwnMeans
from flowmodes.settings import Config
from flowmodes.training.best import BestWeights, History
from flowmodes.training.epochs import Epochs

SETTINGS = ("model", "network", "optimizer", "sensors", "source", "seed", "config_dir")
MAX_HISTORY, MAX_MODES = 256, 1024
MIN_WINDOWS = 20
# The linear controls may use this many POD modes, which come from about this many samples.
BASIS_MODES, BASIS_SAMPLES = 128, 1500
# The record is judged by this many of them.
LEADING = 10
# Val is like train if they hold at least this share there of what they hold of train.
FAMILIAR = 0.7
# The number of training snapshots, with their mirror images, for which `optimizer.steps` stands,
# and the least and most that other records get, relative to that.
USUAL_LENGTH, EFFORTS = 3000, (2 / 3, 4)


class StateModel(TrainedModel):
    """`encode` gives states, and `decode` takes states with any number of coefficients.

    `chosen` holds all that `prepare` has found, as plain values and tensors.
    """

    growth = 1.26  # training takes steps in proportion to this power of the record's length
    without_time = ""  # ends the advice for a record that is not time-resolved

    def __init__(
        self,
        source: dict[str, Any],
        network: Factory,
        pod_modes: int,
        history: int,
        val_fraction: float,
        mirror: bool,
        **base: Any,
    ) -> None:
        super().__init__(**base)
        self.pod_modes = whole_number("model.pod_modes", pod_modes, 0, MAX_MODES)
        self.memory = whole_number("model.history", history, 1, MAX_HISTORY)
        self.val_fraction = number("model.val_fraction", val_fraction, 0.01, 0.5)
        self.mirror = one_of("model.mirror", str(mirror).lower(), ("true", "false")) == "true"
        self._network, self._source = network, source
        # In a list, so that Lightning neither trains, moves nor saves it.
        self._frozen = [restored_model(source).eval().requires_grad_(False)]
        self.piece = max(1, PIECE_VALUES // 2 // math.prod(self.shape))
        self.chosen: dict[str, Any] = {}

    @property
    def source(self) -> Decomposition:
        return self._frozen[0]

    @property
    def clock(self) -> Clock:
        return Clock(**self.chosen["clock"])

    @property
    def effort(self) -> float:  # type: ignore[override]
        """A short record is learnt in fewer steps, and a long one repays more."""
        length = (self.timeline.split == TRAIN).sum() * len(self.states)
        return float(np.clip((length / USUAL_LENGTH) ** self.growth, *EFFORTS))

    @property
    def needs_time(self) -> bool:
        """Whether the snapshots must be evenly spaced and follow from one another."""
        return True

    def encode(self, x: Tensor) -> Tensor:
        latents = (self.source.encode(x) - self.chosen["centre"])[:, self.chosen["active"]]
        return torch.cat([latents, x.nan_to_num(0).flatten(1) @ self.chosen["basis"].T], 1)

    def from_pod(self, coefficients: Tensor) -> Tensor:
        basis = self.chosen["basis"][: coefficients.shape[1]]
        return (coefficients @ basis).view(-1, *self.shape)

    def decode(self, latents: Tensor, keep: Any = None) -> Tensor:
        ours, coefficients = latents[:, : self.latent_dim], latents[:, self.latent_dim :]
        if not self.chosen["decoder"]:
            return self.from_pod(coefficients)
        whole = self.chosen["centre"].repeat(len(ours), 1)
        whole[:, self.chosen["active"]] += ours
        x = self.source.decode(whole)
        held = x.flatten(1) @ self.chosen["basis"][: coefficients.shape[1]].T
        return x + self.from_pod(coefficients - held)

    def layout_read(self, data: FlowDataModule) -> Layout:
        """With every variable that the model reads."""
        return self.layout

    def _images(self, data: FlowDataModule, x: Tensor) -> Iterator[Tensor]:
        return images(x, mirrors(self.layout, self.chosen["mirrors"]), data.survey.scaling)

    def _rows(self, data: FlowDataModule, *splits: int) -> np.ndarray:
        return np.flatnonzero(np.isin(self.timeline.split, splits) & ~data.survey.empty.numpy())

    def _choose_basis(self, data: FlowDataModule) -> None:
        copies, values = 1 + len(self.chosen["mirrors"]), math.prod(self.shape)
        count = max(BASIS_SAMPLES, 2 * PIECE_VALUES // values) // copies
        rows = spread_evenly(self._rows(data, TRAIN), count)

        def blocks() -> Iterator[np.ndarray]:
            for x in data.samples.pieces(rows):
                yield from (each.flatten(1).numpy() for each in self._images(data, x.nan_to_num(0)))

        # Not the run's own POD, which has seen the val block.
        shape = len(rows) * copies, values
        wanted = max(BASIS_MODES, self.pod_modes + self.source.latent_dim)
        fits = 4 * math.prod(shape) <= data.budget
        pod = pod_of_blocks(blocks, shape, wanted, exact=LEADING, fits=fits, spectrum=False)
        pieces = data.samples.pieces(rows, self.piece)
        latents = torch.cat([self.source.encode(x) for x in pieces])
        active = self.source.active(latents)
        self.chosen |= {
            "basis": torch.from_numpy(pod.modes),
            "centre": latents.mean(0),
            "active": [index for index in self._source["ranking"] if active[index]],
        }
        if not self.chosen["active"]:
            raise FlowmodesError("The run has no active latent. Train it with a lower model.beta.")

    def _meet(self, data: FlowDataModule) -> None:
        """Find the `states` (copy, row, value), NaN where unknown, and each row's `energy`."""
        self.latent_dim = len(self.chosen["active"])
        count, size = len(self.timeline.split), self.latent_dim + len(self.chosen["basis"])
        self.states = torch.full((1 + len(self.chosen["mirrors"]), count, size), math.nan)
        self.energy, rows, done = torch.zeros(count), np.flatnonzero(~data.survey.empty), 0
        for x in data.samples.pieces(rows, self.piece):
            part, done = rows[done : done + len(x)], done + len(x)
            self.energy[part] = sum_of_squares(x)
            trains = (self.timeline.split[part] == TRAIN).any()
            for index, image in enumerate(self._images(data, x) if trains else [x]):
                self.states[index, part] = self.encode(image)

    @property
    def leading(self) -> Tensor:
        """(row, mode): the POD coefficients by which the record is judged."""
        return self.states[0, :, self.latent_dim :][:, :LEADING].nan_to_num(0)

    def autocorrelation(self, data: FlowDataModule) -> np.ndarray:
        return autocorrelation(*data.fitted_series(self.leading.numpy()))

    def _judge_record(self, data: FlowDataModule) -> None:
        # Several lags, since a wave that is sampled four times a period has none at the first.
        correlation = np.abs(self.autocorrelation(data)[1:5]).max()
        if self.needs_time and correlation < UNCORRELATED:
            raise FlowmodesError(
                f"Successive snapshots are uncorrelated ({correlation:.2f}), so the past says "
                f"nothing about the present. Use a time-resolved record{self.without_time}."
            )
        train, val = (
            self.leading[rows].square().sum() / self.energy[rows].sum()
            for rows in (self._rows(data, TRAIN), self._rows(data, VAL))
        )
        # The run has trained on the val block. Where that is unlike the rest, it has learnt it by
        # heart, and val would credit its decoder with what it cannot do later.
        by_heart = self.source.trained and bool(val < FAMILIAR * train)
        self.chosen["decoder"] = not (by_heart and self.pod_modes)

    def window_ends(self, values: Tensor, split: int, length: int, targets: int = 1) -> np.ndarray:
        """As `Timeline.ends`, through all the copies in `values`. Too few are refused."""
        ends = [self.timeline.ends(split, known_rows(each), length, targets) for each in values]
        found = len(np.unique(ends[0] // self.timeline.per_time))
        if found < (needed := MIN_WINDOWS if split == TRAIN else 1):
            name = next(name for name, each in SPLITS.items() if each == split)
            raise FlowmodesError(
                f"The record is too short: its {name} part has {found} unbroken stretches of "
                f"{length} snapshots, and needs {needed}. Use a longer one, or lower model.history."
            )
        return np.concatenate([each + index * values.shape[1] for index, each in enumerate(ends)])

    @property
    def scored_split(self) -> int:
        return TEST if (self.timeline.split == TEST).any() else VAL

    def scored_energy(self, data: FlowDataModule) -> np.ndarray:
        """(row,). Differences between the means of cases earn no credit."""
        return OwnMeans(data).energy if all(data.study.cases) else self.energy.numpy()

    @torch.no_grad()
    def prepare(self, data: FlowDataModule) -> None:
        """A resumed model has its choices already, and only reads the data again."""
        self.timeline = Timeline.of(data, self.val_fraction)
        if self.chosen:
            self._meet(data)
            return
        time = xr.Dataset(coords=data.study.coords)["time"]
        clock = Clock.of(time) if self.needs_time else None
        self.chosen["clock"] = asdict(clock or Clock(1, "snapshot"))
        known = torch.where(data.survey.empty, math.nan, 0)[None, :, None]
        for split in (TRAIN, VAL, self.scored_split):
            self.window_ends(known, split, self.memory + self.needs_time)
        train = self.timeline.split[:: self.timeline.per_time] == TRAIN
        layout = self.layout_read(data)
        self.chosen["mirrors"] = true_mirrors(data, layout, train) if self.mirror else {}
        self._choose_basis(data)
        self._meet(data)
        self._judge_record(data)
        self.choose(data)
        self.make_networks()

    def choose(self, data: FlowDataModule) -> None:
        """Add to `chosen` what `make_networks` needs."""
        raise NotImplementedError

    def make_networks(self) -> None:
        raise NotImplementedError

    def loaders(self, data: FlowDataModule) -> Windows:
        raise NotImplementedError

    def loss(self, batch: Tensor) -> Tensor:
        """(window,)."""
        raise NotImplementedError

    def training_step(self, batch: Tensor, index: int) -> Tensor:
        return self.loss(batch).mean()

    def validation_step(self, batch: Tensor, index: int) -> None:
        loss = self.loss(batch).float()
        self._seen[index:] = [Assessment(loss, loss, loss, loss)]

    def _log_scores(self, split: str) -> None:
        loss = self.trainer.strategy.broadcast(float(self.assessment.loss.mean()))
        self.log(f"{split}/loss", loss)

    def configure_callbacks(self) -> list[Callback]:
        return [Epochs(), History(), BestWeights()]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint |= {"source": self._source, "chosen": self.chosen}

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, *, trust: bool = False
    ) -> "StateModel":
        """On the CPU. A class from outside flowmodes needs `trust`."""
        checkpoint = checkpoints.load(Path(checkpoint_path))
        require_trust(checkpoint["hyper_parameters"], Path(checkpoint_path), trust)
        return restored(checkpoint["hyper_parameters"], checkpoint)


def from_source(config: Config, source: dict[str, Any]) -> StateModel:
    """`source` is the run's checkpoint. Its classes are the config's, which have been trusted."""
    folder = config["config_dir"]
    model = Factory("model", config["model"], folder)(
        source=source | {"hyper_parameters": completed(config["source"])},
        layout=Layout.from_state(source["data"]["layout"]),
        network=Factory("network", config["network"], folder),
        optimizer=config["optimizer"],
        sensors=config.get("sensors"),
        seed=config["seed"],
        config_dir=folder,
    )
    model.data_state = source["data"]
    model.save_hyperparameters({k: copy.deepcopy(config[k]) for k in SETTINGS if k in config})
    return model


def restored(config: Config, checkpoint: dict[str, Any]) -> Any:
    with torch.random.fork_rng(devices=[]):
        model = from_source(config, checkpoint["source"])
        model.chosen = dict(checkpoint["chosen"])
        model.latent_dim = len(model.chosen["active"])
        model.make_networks()
    model.on_load_checkpoint(checkpoint)
    model.load_state_dict(checkpoint["state_dict"])
    return model
