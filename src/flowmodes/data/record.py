"""A record: one store, with its layout, the times that are used, and their split."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from flowmodes.data.reader import Reader
from flowmodes.data.splits import Split, select_times
from flowmodes.data.store import Source, open_store, store_path
from flowmodes.data.views import read_layout


class Record:
    """`view` holds the arguments of `read_layout`."""

    def __init__(
        self,
        source: Source,
        split: Split,
        time_range: Sequence[Any] | None,
        stride: int,
        **view: Any,
    ) -> None:
        dataset = open_store(source)
        self.store = store_path(source) if isinstance(source, str | Path) else None
        self.settings = split, time_range, stride, view
        self.layout = read_layout(dataset, **view)
        times = select_times(dataset, time_range, stride)
        self.time = dataset["time"].variable[times]
        self.split, self.blocked = split.labels(len(times)), split.split == "blocked"
        self.reader = Reader(open_store(source, packed=True), self.layout, times)
