"""The hierarchical autoencoder, CNN-HAE."""

from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.decomposition import only


class HierarchicalAutoencoder(Autoencoder):
    """Subnetwork k adds latent k with its own encoder, and decodes latents 1 to k.

    Every subnetwork has room for all d latents and leaves the later ones unused. That lets it start
    from the weights of the one before. Latents of stages still to come are zero.
    """

    ranked: ClassVar[bool] = True
    effort: ClassVar[float] = 0.3

    @property
    def stages(self) -> int:
        return self.latent_dim

    def embed(self, batch: Tensor) -> Tensor:
        # Without gradients Adam skips the earlier encoders, so they stay as they are to the bit.
        frozen: list[Any] = [network.eval() for network in self.networks[: self.stage]]
        with torch.no_grad():
            columns = [network.encode(batch)[:, k] for k, network in enumerate(frozen)]
        columns.append(self.network.encode(batch)[:, self.stage])
        return functional.pad(torch.stack(columns, 1).float(), (0, self.latent_dim - len(columns)))

    def output(self, latents: Tensor, keep: Sequence[int] | None = None) -> Tensor:
        last = self.stage if keep is None else min(max(keep, default=0), self.stage)
        network: Any = self.networks[last]
        return network.decode(only(latents, keep))
