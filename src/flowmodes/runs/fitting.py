"""Takes a run folder from its config to its results, from wherever it stands."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.store import Sources, write_store
from flowmodes.errors import FlowmodesError
from flowmodes.formats import checkpoints
from flowmodes.runs import settling
from flowmodes.runs.board import log_settings
from flowmodes.runs.evaluation import evaluate
from flowmodes.runs.finished import Finished
from flowmodes.runs.folder import RunFolder, plain
from flowmodes.runs.process import process_settings
from flowmodes.runs.ranks import Ranks
from flowmodes.runs.results import modes_dataset, summarise, wave_figures
from flowmodes.runs.trainer import trainer_for
from flowmodes.settings import Config
from flowmodes.tasks import step


def _saved_progress(folder: RunFolder) -> dict[str, Any] | None:
    if not folder.last.exists() and folder.has_results:
        raise FlowmodesError(f"{folder.last} is gone, so the run cannot train on.")
    return checkpoints.load(folder.last) if folder.last.exists() else None


def _begin(folder: RunFolder, config: Config, new: bool) -> None:
    # The status comes first: a finished run must never show a config that it has not reached.
    folder.set_status("running")
    folder.write_config(config)
    if new:
        log_settings(folder, config)


def write_results(
    model: Any, data: FlowDataModule, config: Config, draft: RunFolder, seconds: float
) -> None:
    model.eval().conclude(data)
    found = evaluate(model, data)
    figures, arrays = model.cpu().findings(data, found.ours.latents)
    metrics = {"status": "finished", "model": config["model"]["name"], "fit_seconds": seconds}
    modes = modes_dataset(found, data)
    draft.write_metrics(plain(metrics | summarise(found, data) | wave_figures(modes) | figures))
    write_store(modes.assign(arrays), draft.modes)
    best = model.best_checkpoint() | {"ranking": found.ours.ranking}
    for file in [draft.best] if model.trained else [draft.best, draft.last]:
        checkpoints.save(best, file)


def fit(
    folder: RunFolder,
    config: Config,
    ranks: Ranks,
    report: Callable[[Finished], None],
    source: Sources | None = None,
    cache: Path | None = None,
) -> Finished:
    """Fit the model of `config` in `folder`, which the caller has locked."""
    with folder.recording_failure(), process_settings(config["threads"], ranks.rank):
        last = _saved_progress(folder)
        started = time.perf_counter() - (last or {}).get("fit_seconds", 0)
        model: Any
        model, data = step(config, "build")(config, source, last, cache)
        config, steps = settling.for_data(config, data, model), None
        if model.trained:
            with trainer_for(config, model.stages, folder, last, started, ranks) as trainer:
                _begin(folder, config, not last)
                ranks.send(folder.path, config)
                trainer.fit(model, model.loaders(data), ckpt_path=folder.last if last else None)
            steps = trainer.global_step
            model.to(trainer.strategy.root_device)
        else:
            model.fit(data)
            _begin(folder, config, not last)
        with folder.new_results() as draft:
            step(config, "write_results")(model, data, config, draft, time.perf_counter() - started)
            run = step(config, "open")(folder.path, trust=True, draft=draft)
            report(run)
        run.folder = folder
        step(config, "log")(run, steps)
        return run


def follow(ranks: Ranks) -> None:
    """Train beside rank 0 of a distributed run."""
    path, config = ranks.receive()
    with process_settings(config["threads"], ranks.rank):
        folder, last = RunFolder(path), _saved_progress(RunFolder(path))
        model: Any
        model, data = step(config, "build")(config, last=last)
        with trainer_for(config, model.stages, folder, last, 0, ranks) as trainer:
            trainer.fit(model, model.loaders(data), ckpt_path=folder.last if last else None)
