"""Takes a run folder from its config to its results, from wherever it stands."""

import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from flowmodes.data.datamodule import FlowDataModule
from flowmodes.data.store import Source
from flowmodes.errors import FlowmodesError
from flowmodes.files import atomic, write_text
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.models.decomposition import Decomposition
from flowmodes.models.linear import LinearModel
from flowmodes.runs import checkpoints
from flowmodes.runs.board import log_results, log_settings
from flowmodes.runs.building import build_data, build_model
from flowmodes.runs.evaluation import evaluate
from flowmodes.runs.folder import Config, RunFolder, plain
from flowmodes.runs.process import process_settings, resolve_threads
from flowmodes.runs.ranks import is_distributed
from flowmodes.runs.results import modes_dataset, summarise
from flowmodes.runs.run import Run
from flowmodes.runs.trainer import make_trainer, resolve_trainer, run_trainer

JOIN_TIMEOUT = 3600


@contextmanager
def _recording_failure(folder: RunFolder) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # On a full disk even this may fail; the run then reads as interrupted.
        with suppress(OSError):
            if folder.metrics()["status"] == "finished":
                pass  # a refused change leaves the run as it was
            elif isinstance(error, Exception):
                folder.set_status("failed", str(error) or type(error).__name__)
                if not isinstance(error, FlowmodesError):
                    write_text(folder.path / "traceback.txt", traceback.format_exc())
            else:
                folder.set_status("interrupted")
        raise


def _saved_progress(folder: RunFolder) -> dict[str, Any]:
    if not folder.last.exists() and folder.has_results:
        raise FlowmodesError(f"{folder.last} is gone, so the run cannot train on.")
    return checkpoints.load(folder.last) if folder.last.exists() else {}


def _train(
    model: Autoencoder,
    data: FlowDataModule,
    config: Config,
    folder: RunFolder,
    last: dict[str, Any],
    started: float,
    begin: Callable[[], None],
) -> int:
    """Train whatever is left, and return the number of steps made in all."""
    resolve_trainer(config, model, data)
    step = last.get("global_step", 0)
    trainer = make_trainer(config, model, data, folder, step, started)
    begin()
    if not last and trainer.is_global_zero:
        log_settings(folder, config)
    if last:
        model.load_state_dict(last["state_dict"])
        model.on_load_checkpoint(last)
        model.progress.extend(config["trainer"]["max_epochs"])
    if not last or not model.finished:
        run_trainer(trainer, model, data, folder)
        step = trainer.global_step
    if model.stage < model.stages - 1:
        raise FlowmodesError(
            f"The Trainer stopped in stage {model.stage + 1} of {model.stages}, so latents are "
            "missing. Limit each stage with trainer.max_epochs instead."
        )
    model.use_best()
    model.to(trainer.strategy.root_device).eval()
    return step


def _write_results(
    model: Decomposition,
    data: FlowDataModule,
    config: Config,
    folder: RunFolder,
    seconds: float,
    step: int | None,
) -> dict[str, Any]:
    # TF32 would cost the scores their float32 accuracy.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        found = evaluate(model, data)
    model.cpu()
    metrics = {"status": "finished", "model": config["model"]["name"], "fit_seconds": seconds}
    metrics |= summarise(found, data)
    modes = modes_dataset(found, data)
    if isinstance(model, LinearModel):
        figures, arrays = model.findings(data, found.ours.latents)
        metrics, modes = metrics | figures, modes.assign(arrays)
    if isinstance(model, Autoencoder):
        metrics["best_epoch"] = model.progress.best_epoch
    best = checkpoints.describe(data) | {
        "state_dict": dict(model.state_dict()),
        "ranking": found.ours.ranking,
        "history": getattr(model, "history", []),
    }
    # Nothing replaces an earlier result until the new modes are on the disk.
    with atomic(folder.modes) as draft:
        modes.to_zarr(draft, consolidated=False)
        checkpoints.save(best, folder.best)
    if isinstance(model, LinearModel):
        checkpoints.save(best, folder.last)
    metrics = plain(metrics)
    log_results(folder, metrics, modes, data.layout, step)
    return metrics


def fit(
    folder: RunFolder,
    config: Config,
    finish: Callable[[Run], None],
    source: Source | None = None,
    cache: Path | None = None,
    processes: int = 1,
) -> Run:
    """Fit the model of `config` in `folder`, which the caller has locked.

    `finish` gets the results just before metrics.json marks the run as finished. `processes` is
    the number of jobs that share this machine.
    """

    def begin() -> None:
        # The status comes first: a finished run must never show a config that it has not reached.
        if folder.metrics()["status"] == "finished":
            folder.set_status("pending")
        folder.write_config(config)
        folder.set_status("running")

    if is_distributed(config) and isinstance(config["trainer"]["devices"], int | str):
        devices = config["trainer"]["devices"]
        processes *= devices if isinstance(devices, int) else max(2, torch.cuda.device_count())
    with _recording_failure(folder), process_settings(resolve_threads(config, processes)):
        started = time.perf_counter()
        last = _saved_progress(folder)
        data = build_data(config, source, cache, processes, last.get("data"))
        started -= last.get("fit_seconds", 0)
        model = build_model(config, data, last)
        step = None
        if isinstance(model, Autoencoder):
            step = _train(model, data, config, folder, last, started, begin)
        elif isinstance(model, LinearModel):
            begin()
            model.fit(data)
            log_settings(folder, config)
        metrics = _write_results(model, data, config, folder, time.perf_counter() - started, step)
        run = Run(folder.path, trust=True, metrics=metrics)
        finish(run)
        folder.write_metrics(metrics)
        return run


def follow(folder: RunFolder) -> None:
    """Train beside rank 0 of a distributed run, once it has settled the config."""
    deadline = time.monotonic() + JOIN_TIMEOUT
    while folder.metrics()["status"] != "running":
        if time.monotonic() > deadline:
            raise FlowmodesError(f"Rank 0 never started in {folder.path}. All nodes must share it.")
        time.sleep(0.2)
    config = folder.config()
    with process_settings(config["threads"]):
        last = _saved_progress(folder)
        data = build_data(config, saved=last.get("data"))
        model: Any = build_model(config, data, last)
        _train(model, data, config, folder, last, 0.0, lambda: None)
