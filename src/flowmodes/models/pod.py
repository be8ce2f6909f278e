"""Proper orthogonal decomposition, the linear baseline."""

import torch
from torch import Tensor

from flowmodes.analysis.pod import training_pod
from flowmodes.analysis.profiles import profile_findings
from flowmodes.checks import whole_number
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.errors import FlowmodesError
from flowmodes.linear.pod import Pod
from flowmodes.models.decomposition import Findings
from flowmodes.models.linear import LinearModel


def require_rank(rank: int, wanted: int) -> None:
    if rank < wanted:
        raise FlowmodesError(
            f"The training data has rank {rank}, so it has no {wanted} POD modes. "
            f"Set model.latent_dim={rank} or less."
        )


class PodModel(LinearModel):
    """Latents are POD coefficients, scaled to unit variance on the training samples."""

    def __init__(self, layout: Layout, latent_dim: int) -> None:
        super().__init__(layout)
        self.wanted = whole_number("model.latent_dim", latent_dim, 1)

    def use(self, pod: Pod) -> "PodModel":
        """Take the leading modes of a finished POD, or as many as it has."""
        modes = torch.from_numpy(pod.modes[: self.wanted])
        spread = torch.from_numpy(pod.energies[: len(modes), None]).sqrt().float()
        self.set_matrices(modes / spread, modes * spread)
        return self

    def fit(self, data: FlowDataModule) -> None:
        require_rank(self.use(training_pod(data, self.wanted)).latent_dim, self.wanted)

    def findings(self, data: FlowDataModule, latents: Tensor) -> Findings:
        pod = training_pod(data, self.wanted)
        shares = 100 * pod.energies[: self.wanted] / pod.total
        figures, arrays = profile_findings(self, data, latents)
        return {"energy_percent": shares.tolist()} | figures, arrays
