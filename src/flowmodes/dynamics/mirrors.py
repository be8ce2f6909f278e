"""The mirror image of a record obeys the same equations, so it is more data to learn from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from torch import Tensor

from flowmodes.data.alignment import aligned
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.layout import Layout
from flowmodes.data.probe import Probe
from flowmodes.data.reader import Reader
from flowmodes.data.scaling import Scaling
from flowmodes.data.symmetry import Mirror
from flowmodes.data.verdict import judge
from flowmodes.errors import FlowmodesError

Odd = dict[str, dict[str, float]]  # by axis, the variables that its mirror reverses: `Layout.odd`


def true_mirrors(data: FlowDataModule, layout: Layout, train: np.ndarray) -> Odd:
    """The declared mirrors that the `train` snapshots bear out in the variables of `layout`."""
    axes = [axis for axis in layout.mirror if axis in layout.feature_axes]
    if not axes or data.layout.stations is not None:
        return {}
    probe = Probe(layout, ["mirror"], train)
    reader = Reader(aligned(data.study.records, layout, "the run"), layout, data.study.times)
    for span in reader.spans(data.budget):
        if train[span].any():
            probe.add(span, reader.stored(span))
    try:
        found = judge(probe, data.survey.scaling.weight.amax(0).expand(layout.shape).numpy())
    except FlowmodesError:  # the grid is cropped on one side, which the run did not mind
        return {}
    return {axis: found.layout.odd[axis] for axis in axes if axis in found.used["mirrored"]}


def mirrors(layout: Layout, odd: Odd) -> list[Mirror]:
    return [Mirror.across(replace(layout, odd=odd), axis) for axis in odd]


def images(x: Tensor, mirrors: list[Mirror], scaling: Scaling) -> Iterator[Tensor]:
    """The samples, and then their images. A record's mean is never quite symmetric."""
    yield x
    for mirror in mirrors:
        offset = (mirror(scaling.mean) + mirror.levels - scaling.mean) * scaling.factor
        yield (mirror(x) + offset.nan_to_num(0).float()).masked_fill_(~scaling.valid, 0)
