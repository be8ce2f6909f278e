"""What POD, ICA and the autoencoders have in common."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn

from flowmodes.metrics.independence import ACTIVE_VARIANCE


def only(latents: Tensor, keep: Sequence[int] | None) -> Tensor:
    """The latents with all but `keep` at zero."""
    if keep is None:
        return latents
    mask = latents.new_zeros(latents.shape[1])
    mask[list(keep)] = 1
    return latents * mask


class Decomposition(nn.Module):
    """Maps scaled samples (sample, channel, *features) to latents (sample, latent) and back."""

    ranked: ClassVar[bool] = True  # whether the latents come in their own order
    variational: ClassVar[bool] = False
    latent_dim: int

    def encode(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def decode(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        """Reconstruct from the latents in `keep`, by default all of them."""
        raise NotImplementedError

    def finalise(self, latents: Tensor) -> None:
        """A last adjustment, given the latents of train and val. Most models need none."""

    def active(self, latents: Tensor) -> Tensor:
        """(latent,): which latents carry information."""
        return latents.var(0, correction=0) > (ACTIVE_VARIANCE if self.variational else 0)
