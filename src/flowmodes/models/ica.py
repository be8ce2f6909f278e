"""Independent component analysis of the leading POD coefficients."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from flowmodes.analysis.pod import training_pod
from flowmodes.analysis.profiles import families, profile_findings, whole_pod
from flowmodes.checks import number, one_of, whole_number
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.samples import spread_evenly
from flowmodes.data.splits import TRAIN, VAL
from flowmodes.errors import FlowmodesError
from flowmodes.linear import ica
from flowmodes.linear.gappy import fill_gaps, gappy_modes
from flowmodes.linear.pod import Blocks, Pod, fix_signs, pod_of_blocks
from flowmodes.linear.projection import project
from flowmodes.linear.refit import Profiles, Refit
from flowmodes.metrics.scoring import Scorer, rank_latents
from flowmodes.models.decomposition import Findings, only
from flowmodes.models.linear import LinearModel
from flowmodes.models.pod import require_rank

# FastICA sees at most this many coefficients, drawn at random from a longer record.
MAX_VALUES = 2**25
SAMPLES_PER_COMPONENT = 10
# When no start is sound, this share of the components is tried next.
RETREAT = 0.8
GAPPY_SAMPLES = 8000


@dataclass(frozen=True)
class _Record:
    """The samples that ICA is fitted to, and their POD."""

    blocks: Blocks
    samples: int
    pod: Pod

    def factors(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The matrices (component, feature) to white coefficients, and back."""
        modes, spread = self.pod.modes[:count], np.sqrt(self.pod.energies[:count, None])
        return modes / spread, modes * spread

    def coefficients(self, count: int, generator: np.random.Generator) -> np.ndarray:
        whitening = self.factors(count)[0].T.astype(np.float32)
        share = MAX_VALUES / (self.samples * count)
        parts = (block @ whitening for block in self.blocks())
        return np.concatenate([part[generator.random(len(part)) < share] for part in parts])


def _record(data: FlowDataModule, count: int) -> _Record:
    rows, profiles = data.rows(TRAIN), data.layout.is_profiles
    if not (profiles and data.survey.missing_in_fit):
        pod = whole_pod(data) if profiles else training_pod(data, count)
        return _Record(
            lambda: map(Tensor.numpy, data.training_matrix()), len(rows) * data.copies, pod
        )

    # A gap filled with zero is a spike, and among a profile's weak modes ICA would find it.
    modes = gappy_modes(data.samples.take(spread_evenly(rows, GAPPY_SAMPLES)).flatten(1))

    def filled() -> Iterator[np.ndarray]:
        return (fill_gaps(x.flatten(1), modes).numpy() for x in data.samples.pieces(rows))

    shape = len(rows), modes.shape[1]
    pod = pod_of_blocks(filled, shape, shape[1], exact=1, fits=False, spectrum=True)
    return _Record(filled, len(rows), pod)


class IcaModel(LinearModel):
    """On a channel's profiles, Wu and He's procedure. On other data, ICA ranked greedily by E_k.

    The arguments are the keys of conf/model/ica.yaml.
    """

    def __init__(
        self,
        layout: Layout,
        seed: int,
        *,
        latent_dim: int | None,
        energy_percent: float,
        max_components: int,
        field_components: int,
        starts: int,
        search: str,
        max_iter: int,
        tolerance: float,
        min_rho: float,
        refit: str,
        max_variance: float,
        error_percent: float,
    ) -> None:
        super().__init__(layout)
        self.seed, self.on_profiles = seed, layout.is_profiles
        self.wanted = 0 if latent_dim is None else whole_number("model.latent_dim", latent_dim, 1)
        self.energy = number("model.energy_percent", energy_percent, 1, 100) / 100
        self.max_components = whole_number("model.max_components", max_components, 1)
        self.field_components = whole_number("model.field_components", field_components, 1)
        self.starts = whole_number("model.starts", starts, 1)
        search = one_of("model.search", search, ("plain", "consensus"))
        self.consensus = self.on_profiles and search == "consensus"
        self.max_iter = whole_number("model.max_iter", max_iter, 2)
        self.tolerance = number("model.tolerance", tolerance, 1e-12, 0.1)
        self.min_rho = number("model.min_rho", min_rho, 0, 1)
        self.relative = one_of("model.refit", refit, ("plain", "relative")) == "relative"
        self.max_variance = number("model.max_variance", max_variance, 1)
        self.error = number("model.error_percent", error_percent, 0, 100) / 100
        self.figures: dict[str, Any] = {}
        self._by_mode: dict[str, np.ndarray] = {}

    def encode(self, x: Tensor) -> Tensor:
        # The weak modes of a profile would magnify a gap that was filled with zero.
        return super().encode(fill_gaps(x.flatten(1), self.synthesis) if self.on_profiles else x)

    def _signal(self, record: _Record, generator: np.random.Generator) -> np.ndarray:
        """The white POD coefficients that are worth unmixing."""
        if self.wanted:
            require_rank(len(record.pod.modes), self.wanted)
            return record.coefficients(self.wanted, generator)
        shares = record.pod.energies[: len(record.pod.modes)] / record.pod.total
        count = min(
            int(np.searchsorted(shares.cumsum(), self.energy)) + 1,
            len(shares),
            self.max_components if self.on_profiles else self.field_components,
            max(2, record.samples // SAMPLES_PER_COMPONENT),
        )
        coefficients = record.coefficients(count, generator)
        signal = ica.signal_count(coefficients, shares[:count])
        return coefficients[:, : signal or self.field_components]

    def _fit_starts(self, white: np.ndarray, generator: np.random.Generator) -> list[ica.Start]:
        """Converged ones first, then by falling agreement or contrast."""
        starts = [
            ica.fit_start(white, each, self.max_iter, self.tolerance, flat_first=self.consensus)
            for each in generator.spawn(self.starts)
        ]
        starts.sort(key=lambda start: -start.contrast)
        ranked = ica.by_agreement(starts) if self.consensus else starts
        return sorted(ranked, key=lambda start: not start.converged)

    def _best_sound(
        self, starts: list[ica.Start], mixing: np.ndarray, profiles: Profiles
    ) -> tuple[ica.Start, Refit] | None:
        fits = [
            (start, profiles.refit(start.rotation @ mixing, self.min_rho, self.relative))
            for start in starts
        ]
        sound = [fit for fit in fits if fit[1].variance <= self.max_variance]
        self.figures["sound_starts"] = len(sound)
        return min(
            sound, key=lambda fit: (not fit[0].converged, fit[1].error > self.error), default=None
        )

    def _greedy_order(self, data: FlowDataModule, pod: Pod, rotation: np.ndarray) -> list[int]:
        """Ranked on the POD coefficients, which give the full fields' E_k."""
        count = len(rotation)
        modes = torch.from_numpy(pod.modes[:count])
        pieces = data.samples.pieces(data.rows(TRAIN, VAL))
        short = torch.cat([project(x.nan_to_num(0).flatten(1), modes) for x in pieces])
        spread = np.sqrt(pod.energies[:count])
        sources = short[:, :-1] @ torch.from_numpy(rotation / spread).float().T
        mixing = torch.from_numpy(np.pad(rotation * spread, [(0, 0), (0, 1)])).float()
        scorer = Scorer(lambda z, keep: only(z, keep) @ mixing, lambda: [short])
        return rank_latents(scorer, sources, None)[0]

    def fit(self, data: FlowDataModule) -> None:
        generator = np.random.default_rng(self.seed)
        record = _record(data, self.wanted or self.field_components)
        coefficients = self._signal(record, generator)
        weight, profiles = data.survey.scaling.weight.numpy(), None
        if data.layout.fold and self.on_profiles:
            distance = np.array(data.layout.fold.distance)
            profiles = Profiles(record.pod, weight, distance, families(data.layout))

        while True:
            white, count = ica.whiten(coefficients), coefficients.shape[1]
            starts, (whitening, mixing) = self._fit_starts(white, generator), record.factors(count)
            if not profiles or self.wanted:
                best, self.figures["sound_starts"] = starts[0], len(starts)
                kept = (
                    profiles.by_height(best.rotation @ mixing)
                    if profiles
                    else np.array(self._greedy_order(data, record.pod, best.rotation))
                )
                analysis = best.rotation[kept] @ whitening
                break
            if found := self._best_sound(starts, mixing, profiles):
                best, kept, analysis = found[0], found[1].kept, found[1].analysis
                break
            if count == 1:
                raise FlowmodesError(
                    "No ICA fit is sound: none keeps a mode, or the refit is ill-conditioned. "
                    "Lower model.min_rho, or set model.latent_dim to keep every mode."
                )
            coefficients = coefficients[:, : int(RETREAT * count)]

        modes = best.rotation[kept] @ mixing
        physical = modes / np.sqrt(np.where(weight > 0, weight, 1)).ravel()
        signs = np.sign((fix_signs(physical) * physical).sum(1, keepdims=True))
        self.set_matrices(torch.from_numpy(analysis * signs), torch.from_numpy(modes * signs))
        samples = min(len(white), len(data.rows(TRAIN)))
        self._by_mode = {
            "stability": ica.stability(best, [s for s in starts if s is not best])[kept],
            "non_gaussian": ica.is_non_gaussian(white, best.rotation, samples)[kept],
        } | ({"rho": profiles.rho(modes)} if profiles else {})
        self.figures |= {
            "kept": len(kept),
            "components": count,
            "samples": len(white),
            "converged": best.converged,
            "iterations": best.iterations,
            "contrast": best.contrast,
            "starts": len(starts),
            "converged_starts": sum(start.converged for start in starts),
            "non_gaussian": int(self._by_mode["non_gaussian"].sum()),
            "median_stability": float(np.median(self._by_mode["stability"])),
        }

    def findings(self, data: FlowDataModule, latents: Tensor) -> Findings:
        figures, arrays = profile_findings(self, data, latents, summed_as="ica")
        error = figures["profiles"]["max_error_percent"] if figures else None
        arrays |= {name: ("mode", values) for name, values in self._by_mode.items()}
        return figures | {"ica": self.figures | {"max_error_percent": error}}, arrays
