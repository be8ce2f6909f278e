"""The network that corrects a linear fit."""

from torch import Tensor, nn

from flowmodes.checks import whole_number


class ResidualMlp(nn.Module):
    """From (batch, inputs) to (batch, outputs), through `depth` blocks. It starts at zero."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, whole_number("network.width", width, 1, 4096))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 2 * width),
                nn.SiLU(),
                nn.Linear(2 * width, width),
            )
            for _ in range(whole_number("network.depth", depth, 1, 16))
        )
        self.last = nn.Linear(width, outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block in self.blocks:
            x = x + block(x)
        return self.last(x)
