"""Dense networks on POD coefficients: `network=pod_mlp`, and the middle of the compact CNN."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from flowmodes.analysis.basis import choose_basis
from flowmodes.checks import number, whole_number
from flowmodes.data.coefficients import Coefficients
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.networks.noise import choose_noise, with_noise
from flowmodes.networks.operations import Linear


def _correction(inputs: int, outputs: int, width: int, depth: int) -> nn.Sequential:
    """A perceptron whose output starts at zero."""
    layers: list[nn.Module] = []
    for index in range(depth):
        layer = Linear(width if index else inputs, width)
        nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
        nn.init.normal_(layer.bias, std=0.0 if index else 0.5)
        layers += [layer, nn.SiLU()]
    last = Linear(width, outputs)
    nn.init.zeros_(last.weight)
    nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, last)


class DensePair(nn.Module):
    """An encoder and a decoder that start as POD and learn a non-linear correction to it.

    They read and write `modes` coefficients (batch, modes) in order of falling energy. Before
    training, latent i is coefficient i scaled to unit variance.
    """

    spread: Tensor
    into: Tensor
    back: Tensor
    gain: Tensor
    size: Tensor

    def __init__(self, modes: int, code_dim: int, latent_dim: int, width: int, depth: int) -> None:
        super().__init__()
        width, depth = (
            whole_number("network.width", width, 1),
            whole_number("network.depth", depth, 1),
        )
        self.modes, self.code_dim, self.latent_dim = modes, code_dim, latent_dim
        self.linear = min(latent_dim, modes)
        self.encoder = _correction(modes, code_dim, width, max(1, depth - 2))
        self.decoder = _correction(latent_dim, modes, width, depth)
        self.register_buffer("spread", torch.ones(modes))
        self._derive()
        self.register_load_state_dict_post_hook(DensePair._derive)

    def _derive(self, _keys: object = None) -> None:
        """The constants that follow from `spread`, so that no step has to compute them."""
        spread, leading = self.spread, torch.arange(self.linear)
        into = spread.new_zeros(self.modes, self.code_dim)
        back = spread.new_zeros(self.latent_dim, self.modes)
        into[leading, leading], back[leading, leading] = 1 / spread[leading], spread[leading]
        # Between equal steps for all coefficients and steps in proportion to each one's size.
        gain = (spread / spread.sum()).sqrt() * spread.norm()
        derived = {"into": into, "back": back, "gain": gain, "size": spread.square().mean().sqrt()}
        for name, value in derived.items():
            self.register_buffer(name, value, persistent=False)

    def initialise(self, coefficients: Tensor) -> None:
        spread = coefficients.square().mean(0).sqrt()
        # A floor, so that a coefficient beyond the data's rank is not blown up into a latent.
        self.spread = spread.clamp(min=1e-3 * float(spread.max()))
        self._derive()

    def encode(self, coefficients: Tensor) -> Tensor:
        return self.encoder(coefficients / self.size).addmm(coefficients, self.into)

    def decode(self, latents: Tensor) -> Tensor:
        return (self.decoder(latents) * self.gain).addmm(latents, self.back)


class PodMlp(DensePair):
    """Dense networks on the leading POD coefficients of the whole field.

    It is given the vectors of `linear.projection.project`, whose last entry it cannot rebuild.
    """

    def __init__(
        self,
        shape: Sequence[int],
        code_dim: int,
        latent_dim: int,
        modes: int,
        windows: int,
        noise: float,
        width: int,
        depth: int,
    ) -> None:
        # `modes` and `windows` chose the basis; `shape` has the size that it got.
        super().__init__(shape[0] - 1, code_dim, latent_dim, width, depth)
        self.noise = number("network.noise", noise, 0, 1)

    @staticmethod
    def choose_basis(
        data: FlowDataModule, latent_dim: int, **settings: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        """The basis (mode, feature), and the values of the settings that may be `auto`."""
        basis, windows = choose_basis(data, latent_dim, settings["modes"], settings["windows"])
        if (noise := settings["noise"]) == "auto":
            settings |= {
                "shape": (len(basis) + 1,),
                "code_dim": latent_dim,
                "latent_dim": latent_dim,
            }
            noise = choose_noise(
                lambda level: PodMlp(**dict[str, Any](settings, noise=level)),
                Coefficients(data, basis),
            )
        return basis, {"windows": windows, "noise": noise}

    def initialise(self, coefficients: Tensor) -> None:
        super().initialise(coefficients[:, :-1])

    def augment(self, batch: Tensor) -> Tensor:
        return with_noise(batch, functional.pad(self.spread, (0, 1)), self.noise)

    def encode(self, coefficients: Tensor) -> Tensor:
        return super().encode(coefficients[:, :-1])

    def decode(self, latents: Tensor) -> Tensor:
        return functional.pad(super().decode(latents), (0, 1))
