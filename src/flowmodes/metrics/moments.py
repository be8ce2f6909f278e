"""Means and variances of a record that is read in blocks."""

from typing import Any


class Moments:
    """Running counts, sums and sums of squares at each point, in numpy arrays or in tensors.

    Samples are given less `centre`, a first guess of the mean, so that the sums keep their digits.
    """

    def __init__(self, centre: Any) -> None:
        self.centre, self.samples = centre, 0
        self.count, self.sum, self.squares = (centre * 0 for _ in range(3))

    def add(self, centred: Any, missing: Any = None) -> None:
        """Add samples (sample, ...), which this overwrites."""
        self.samples += len(centred)
        self.count += len(centred)
        if missing is not None:
            self.count -= missing.sum(0)
            centred[missing] = 0
        self.sum += centred.sum(0)
        centred *= centred
        self.squares += centred.sum(0)

    def squares_about(self, offset: Any) -> Any:
        """The sums of squares about `centre` + `offset`."""
        return self.squares - 2 * offset * self.sum + self.count * offset**2
