"""The network that corrects a linear fit."""

from torch import nn

from flowmodes.checks import whole_number


class Mlp(nn.Sequential):
    """A perceptron from (batch, inputs) to (batch, outputs), whose output starts at zero."""

    def __init__(self, inputs: int, outputs: int, width: int, depth: int) -> None:
        whole_number("network.width", width, 1, 8192)
        layers: list[nn.Module] = []
        for index in range(whole_number("network.depth", depth, 1, 32)):
            layers += [nn.Linear(width if index else inputs, width), nn.SiLU()]
        last = nn.Linear(width, outputs)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
        super().__init__(*layers, last)
