"""Ridge regression on windows: the linear controls, and what each network starts from."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional


class Regression:
    """The sums for a fit of y (sample, output) to x (sample, input) and a constant."""

    def __init__(self, pairs: Iterable[tuple[Tensor, Tensor]]) -> None:
        gram, cross, count = torch.zeros(()), torch.zeros(()), 0
        for x, y in pairs:
            x = functional.pad(x, (0, 1), value=1).double()
            gram, cross, count = gram + x.T @ x, cross + x.T @ y.double(), count + len(x)
        self.gram, self.cross = gram / count, cross / count

    def solve(self, ridge: float, last: int = 0) -> Tensor:
        """(input + 1, output), for the `last` inputs or all.

        `ridge` acts as noise on the inputs would, and is its share of their mean square.
        """
        first = len(self.gram) - 1 - last if last else 0
        gram = self.gram[first:, first:].clone()
        gram.diagonal()[:-1] += ridge * gram.diagonal()[:-1].mean()
        return torch.linalg.solve(gram, self.cross[first:]).float()


def affine(x: Tensor, weights: Tensor) -> Tensor:
    return torch.addmm(weights[-1], x, weights[:-1])
