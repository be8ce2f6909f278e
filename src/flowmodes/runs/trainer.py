"""Sets up Lightning's Trainer, and runs it without its habits that lose work."""

import math
import signal
import threading
from typing import Any

import torch
from hydra.utils import instantiate
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins.environments import LightningEnvironment, SLURMEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from flowmodes.callbacks.progress import EpochBar
from flowmodes.checks import one_of, whole_number
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.errors import FlowmodesError
from flowmodes.models.autoencoder import Autoencoder
from flowmodes.runs.checkpoints import Checkpoints, SafeCheckpointIO
from flowmodes.runs.classes import call, factory, parameters
from flowmodes.runs.folder import Config, RunFolder
from flowmodes.runs.ranks import is_distributed

MIN_EPOCHS = 5
PRECISIONS = ("32", "32-true", "bf16", "bf16-mixed", "16", "16-mixed")


def native_bfloat16(accelerator: str) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if accelerator in ("cuda", "gpu"):
        return torch.cuda.is_available() and torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN's answer respects ONEDNN_MAX_CPU_ISA, but counts emulation on plain AVX-512.
    return (
        accelerator == "cpu"
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def resolve_trainer(config: Config, model: Autoencoder, data: FlowDataModule) -> None:
    """Replace each `auto` in the trainer's settings with its value, so that a resume repeats it."""
    settings = config["trainer"]
    if unknown := sorted(set(settings) - parameters(Trainer)):
        raise FlowmodesError(f"trainer.{unknown[0]} is not an argument of Lightning's Trainer.")
    if settings["accelerator"] == "auto":
        settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    if settings["devices"] == "auto":
        settings["devices"] = 2 if settings["accelerator"] == "cpu" else torch.cuda.device_count()
    if settings["precision"] == "auto":
        settings["precision"] = (
            "bf16-mixed" if native_bfloat16(settings["accelerator"]) else "32-true"
        )
    one_of("trainer.precision", str(settings["precision"]), PRECISIONS)
    batches = len(model.training_data(data).train_dataloader())
    if settings["max_epochs"] == "auto":
        steps = model.effort * whole_number("optimizer.steps", config["optimizer"]["steps"], 1)
        settings["max_epochs"] = max(MIN_EPOCHS, round(steps / batches))
    epochs = whole_number("trainer.max_epochs", settings["max_epochs"], 1)
    if settings["check_val_every_n_epoch"] == "auto":
        # About ten validations, and more in a long run.
        settings["check_val_every_n_epoch"] = max(1, min(epochs // 10, math.ceil(1000 / batches)))
    whole_number("trainer.check_val_every_n_epoch", settings["check_val_every_n_epoch"], 1)


class KeepSignalHandlers(Callback):
    """Puts back the process's own handlers: Lightning's turns SIGTERM into exit status 0."""

    def __init__(self) -> None:
        self.handlers = {
            number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)
        }

    def on_train_start(self, *_: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            for number, handler in self.handlers.items():
                signal.signal(number, handler or signal.SIG_DFL)


class EventLogger(TensorBoardLogger):
    def save(self) -> None:
        """Write no hparams.yaml: config.yaml has the settings."""


def _misconfigured(error: Exception) -> FlowmodesError:
    return FlowmodesError(f"The trainer settings do not work here: {' '.join(str(error).split())}")


def make_trainer(
    config: Config,
    model: Autoencoder,
    data: FlowDataModule,
    folder: RunFolder,
    step: int,
    started: float,
) -> Trainer:
    """A Trainer that goes on from `step`. `started` is the clock time at which the fit began."""
    settings = instantiate(config["trainer"], _convert_="all")
    settings["max_epochs"] *= model.stages
    callbacks = [
        call(f"callbacks.{name}", factory(f"callbacks.{name}", section))
        for name, section in (config.get("callbacks") or {}).items()
        if section
    ]
    callbacks += [EpochBar()] if settings["enable_progress_bar"] else []
    plugins: list[Any] = [SafeCheckpointIO(), *settings.pop("plugins", [])]
    if not is_distributed(config):
        plugins.append(LightningEnvironment())
    elif SLURMEnvironment.detect():
        # A requeued job resumes from last.ckpt, not from a checkpoint of Lightning's choosing.
        plugins.append(SLURMEnvironment(auto_requeue=False))
    if is_distributed(config) and settings["strategy"] in ("auto", "ddp"):
        settings["strategy"] = DDPStrategy(find_unused_parameters=model.stages > 1)
    ours = {
        # Events from `step` on were written by a run that was cut short, and are replaced.
        "logger": EventLogger(
            folder.path, "", "", default_hp_metric=False, purge_step=step or None
        ),
        "default_root_dir": folder.path,
        "enable_model_summary": False,
        "use_distributed_sampler": False,
        "log_every_n_steps": 1,
    }
    callbacks += [Checkpoints(folder, data, started), *settings.pop("callbacks", [])]
    try:
        return Trainer(**ours | settings, callbacks=callbacks, plugins=plugins)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise _misconfigured(error) from error


def run_trainer(
    trainer: Trainer, model: Autoencoder, data: FlowDataModule, folder: RunFolder
) -> None:
    signals = KeepSignalHandlers()
    trainer.callbacks.insert(0, signals)  # type: ignore[attr-defined]
    last = folder.last if folder.last.exists() else None
    try:
        trainer.fit(model, model.training_data(data), ckpt_path=last, weights_only=True)
    except MisconfigurationException as error:
        raise _misconfigured(error) from error
    except SystemExit as stop:
        # Lightning answers Ctrl-C by ignoring further ones and exiting.
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        signals.on_train_start()
