"""The order, colours and names of a run's cases."""

import matplotlib as mpl
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from flowmodes.checks import one_of
from flowmodes.errors import FlowmodesError
from flowmodes.metrics.cases import case_slices
from flowmodes.metrics.reading import case_order, test_cases
from flowmodes.plots.margins import key_bar
from flowmodes.plots.results import Results
from flowmodes.plots.style import BLUE, COLOURS, literal

MOST_NAMES = 10  # in a legend
# Without its yellow end, which a thin line would lose on white.
ORDERED = ListedColormap(mpl.colormaps["viridis"](np.linspace(0, 0.85, 256)))


class Cases:
    """In the order of a numeric attribute such as Re, if there is one. A record is one case."""

    def __init__(self, run: Results) -> None:
        parts, self.test = case_slices(run.modes), set(test_cases(run.metrics))
        self.several = len(parts) > 1
        self.attribute, names = case_order(run.metrics) if self.several else ("", list(parts))
        self.parts = {name: parts[name] for name in names}
        self.values = {name: float(number) for number, name in enumerate(names, start=1)}
        if self.attribute:
            self.values = {n: run.metrics["cases"][n]["attributes"][self.attribute] for n in names}
        values = list(self.values.values())
        self.scale = ScalarMappable(Normalize(min(values), max(values)), ORDERED)
        if len(names) > MOST_NAMES:
            self.colours = self.scale.to_rgba(np.array(values))
        elif self.attribute or len(names) > len(COLOURS):  # evenly, so that neighbours differ
            self.colours = ORDERED(np.linspace(0, 1, len(names)))
        else:
            self.colours = mpl.colors.to_rgba_array(COLOURS[: len(names)] if self.several else BLUE)

    def chosen(self, case: str | None) -> str:
        """By default the first test case, or else the one in the middle."""
        names = list(self.parts)
        if case is None:
            return next(filter(self.test.__contains__, names), names[len(names) // 2])
        if not all(names):
            raise FlowmodesError(f"This run has a single record, and so no case {case}.")
        return one_of("case", str(case), names)

    def title(self, name: str, width: int = 20, between: str = ", ") -> str:
        value = [f"{literal(self.attribute, 6)} = {self.values[name]:.4g}"] * bool(self.attribute)
        return between.join([literal(name, width), *value])

    def key(self, figure: Figure) -> None:
        """Say which colour is which case."""
        if len(self.parts) > MOST_NAMES:
            name = literal(self.attribute or "case number")
            key_bar(figure, self.scale, name)
        elif self.several:
            names = [self.title(name) + " (test)" * (name in self.test) for name in self.parts]
            lines = [Line2D([], [], color=colour, linewidth=2) for colour in self.colours]
            figure.legend(lines, names, loc="outside right upper")
