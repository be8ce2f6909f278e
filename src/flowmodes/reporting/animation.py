"""A GIF of the truth, its reconstruction and POD's, side by side."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np
import torch
import xarray as xr

from flowmodes.checks import number, one_of, whole_number
from flowmodes.data.record import open_records
from flowmodes.data.sources import is_path, named_sources
from flowmodes.data.splits import select_times
from flowmodes.data.store import Sources
from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic
from flowmodes.metrics.cases import split_names
from flowmodes.names import counted, is_pod, model_name
from flowmodes.plots.cases import Cases
from flowmodes.plots.geometry import Plane, Window
from flowmodes.plots.movies import Frame, images
from flowmodes.plots.painting import Look
from flowmodes.plots.panels import Panel
from flowmodes.plots.quantities import (
    chosen_quantity,
    panels_of,
    quantity,
    saved_fields,
    snapshot_score,
    with_directions,
)
from flowmodes.plots.timeline import moment
from flowmodes.reporting.targets import checked_target
from flowmodes.runs.process import in_float32
from flowmodes.runs.run import Run

MOST_FRAMES, BLOCK_FRAMES = 1000, 16


def _own_snapshots(run: Run, case: str | None) -> tuple[xr.Dataset, np.ndarray, np.ndarray]:
    """One of the run's records, the places in it of the snapshots used, and their splits."""
    settings, cases, layout = run.config["data"], Cases(run), run.layout
    name, hint = cases.chosen(case), "Give the snapshots to show with --data STORE."
    if not settings["path"]:
        raise FlowmodesError(f"This run was trained on data in memory. {hint}")
    try:
        sources = named_sources(settings["path"])
        sources = {name: sources[name]} if name in sources else sources
        directions = list(map(layout.store_name, layout.axes))
        records = open_records(sources, settings["case_axis"], directions)
    except FlowmodesError as error:
        raise FlowmodesError(f"{error} {hint}") from error
    used = run.modes.isel(time=cases.parts[name])
    for dataset in (record.dataset for record in records if record.name == name):
        times = select_times(dataset, settings["time_range"], settings["stride"])
        times = times[: used.sizes["time"]]  # the store may have grown
        if np.array_equal(dataset["time"].values[times], used["time"].values):
            return dataset, times, np.char.add(f"{name}, " * bool(name), split_names(used))
    raise FlowmodesError(f"The run's store no longer has the times that it was trained on. {hint}")


def _other_snapshots(
    run: Run, data: Sources, case: str | None
) -> tuple[xr.Dataset, np.ndarray, np.ndarray]:
    directions = list(map(run.layout.store_name, run.layout.axes))
    records = {
        each.name: each.dataset for each in open_records(named_sources(data), None, directions)
    }
    name = next(iter(records)) if case is None or "" in records else one_of("case", case, records)
    times = select_times(records[name], None, 1)
    return records[name], times, np.full(len(times), name)


@torch.no_grad()
def _estimates(run: Run, dataset: xr.Dataset, modes: int | None) -> Iterator[xr.Dataset]:
    """Blocks (frame, estimate): each snapshot, or its first plane or profile, and its estimates."""
    snapshots, scaling = run.snapshots(dataset, False), run.scaling
    pod = run.scorer(snapshots).pod[:modes]
    keep = run.metrics["ranking"][:modes] if modes else None
    for block in snapshots.blocks():
        for x in block[:: run.layout.samples_per_time].split(BLOCK_FRAMES):
            with in_float32():
                rebuilt = run.model.decode(run.model.encode(x), keep)
            linear = (x.nan_to_num(0).flatten(1) @ pod.T @ pod).view_as(x)
            fields = scaling.fluctuation(torch.stack([x, rebuilt, linear], 1))
            yield with_directions(run.layout.label(fields.numpy(), ["_frame", "estimate"]), run)


def animate(
    run: Run,
    out: str | Path,
    variable: str | None = None,
    *,
    data: Sources | None = None,
    case: str | None = None,
    frames: int = 100,
    start: int | None = None,
    every: int = 1,
    fps: float = 12,
    n_modes: int | None = None,
    mean: bool = False,
    plane: Plane = None,
    zoom: Window | None = None,
    overwrite: bool = False,
    **look: Unpack[Look],
) -> Path:
    """Show `frames` snapshots from number `start` on: by default the last ones, where test lies.

    They come from the run's own store, or from any `data` on its grid.
    """
    if Path(out).suffix.lower() != ".gif":
        raise FlowmodesError(f"--out must end in .gif; not {out}.")
    variable, metrics = chosen_quantity(run, variable), run.metrics
    frames, every = whole_number("frames", frames, 1, MOST_FRAMES), whole_number("every", every, 1)
    fps = number("fps", fps, 0.1, 50)
    if n_modes is not None:
        whole_number("n_modes", n_modes, 1, metrics["latent_dim"])
    target = checked_target(out, overwrite, run, filter(is_path, named_sources(data).values()))
    found = _own_snapshots(run, case) if data is None else _other_snapshots(run, data, case)
    dataset, times, labels = found
    if start is None:
        shown = np.arange(len(times))[::-every][:frames][::-1]
    else:
        start = whole_number("start", start, 0, len(times) - 1)
        shown = np.arange(start, len(times), every)[:frames]
    stamps = xr.Dataset(coords={"time": dataset["time"].variable})
    dataset = dataset.isel(time=times[shown])
    counts = [
        min(count, n_modes or count) for count in (metrics["active"], metrics["pod"]["latent_dim"])
    ]
    names = ["truth", f"{model_name(metrics)}, {counted(counts[0])}", f"POD, {counted(counts[1])}"]
    names, weight = names[: 3 - is_pod(metrics)], run.modes["weight"].values

    # Where planes or profiles have means of their own, the first one's.
    means = saved_fields(run, "mean" if run.layout.stations is None else "station_mean")
    means = means.isel(dict.fromkeys(run.layout.sample_axes, 0), missing_dims="ignore")

    def with_mean(fields: xr.Dataset) -> xr.Dataset:
        sums = {name: each.values + means[name].values for name, each in fields.items()}
        return fields.copy(data=sums) if mean else fields

    def each_row() -> Iterator[list[Panel]]:
        # In blocks, since a derivative on a mesh costs little more for many fields than for one.
        for block in _estimates(run, dataset, n_modes):
            scored = quantity(block, variable, plane, _frame=0, estimate=0)
            block = with_mean(block)
            seen = quantity(block, variable, plane, _frame=0, estimate=0) if mean else scored
            block[name := str(seen.name)] = seen
            for frame, (true, *rebuilt) in enumerate(scored.values):
                scores = ["", *(snapshot_score(true, each, weight) for each in rebuilt)]
                titles = [title + score for title, score in zip(names, scores, strict=False)]
                yield panels_of(block.isel(_frame=frame), "estimate", titles, name, plane)

    def each_frame() -> Iterator[Frame]:
        for index, panels in zip(shown, each_row(), strict=True):
            parts = [labels[index], moment(stamps, times[index]), "fluctuations" * (not mean)]
            text = ", ".join(filter(None, parts))
            yield text, [replace(panel, behind=panels[0].field) for panel in panels]

    examples = quantity(with_mean(saved_fields(run, "example")), variable, plane, example=0)
    options = {"plane": plane, "zoom": zoom, "centred": not mean, "others": list(examples)}
    drawn = images(each_frame(), **options, **look)
    timing = {"duration": round(1000 / fps), "loop": 0}
    with atomic(target) as draft:
        next(drawn).save(draft, "GIF", save_all=True, append_images=drawn, optimize=False, **timing)
    return target
