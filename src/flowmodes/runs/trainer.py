"""Sets up Lightning's Trainer, and runs it without its habits that lose work."""

import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra.utils import instantiate
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins.environments import TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from flowmodes.callbacks.progress import EpochBar
from flowmodes.classes import Factory
from flowmodes.errors import FlowmodesError
from flowmodes.runs.board import EventLogger
from flowmodes.runs.checkpoints import Checkpoints, SafeCheckpointIO
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.ranks import Ranks
from flowmodes.settings import Config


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


def _misconfigured(error: Exception) -> FlowmodesError:
    return FlowmodesError(f"The trainer settings do not work here: {' '.join(str(error).split())}")


def _group(config: Config, group: str, folder: RunFolder) -> list[Any]:
    """The callbacks or the loggers. By default, their files go into the run folder."""
    return [
        Factory(f"{group}.{name}", section, config["config_dir"])(
            save_dir=str(folder.path), dirpath=folder.last.parent / re.sub(r"\W", "_", name)
        )
        for name, section in (config.get(group) or {}).items()
        if section
    ]


@contextmanager
def trainer_for(
    config: Config,
    stages: int,
    folder: RunFolder,
    last: dict[str, Any] | None,
    started: float,
    ranks: Ranks,
) -> Iterator[Trainer]:
    """A Trainer that goes on from `last`. `started` is the clock time at which the fit began."""
    callbacks, signals = _group(config, "callbacks", folder), KeepSignalHandlers()
    settings = instantiate(config["trainer"], _convert_="all")
    settings["max_epochs"] *= stages
    callbacks += [EpochBar()] if settings["enable_progress_bar"] else []
    callbacks += [signals, Checkpoints(folder, started), *settings.pop("callbacks", [])]
    plugins = [SafeCheckpointIO(last), *settings.pop("plugins", [])]
    # Lightning finds torchrun by itself. Elsewhere it would take any SLURM job for a team of ranks.
    plugins += [ranks.environment] * (not isinstance(ranks.environment, TorchElasticEnvironment))
    if ranks.size > 1 and settings["strategy"] in ("auto", "ddp"):
        settings["strategy"] = DDPStrategy(find_unused_parameters=stages > 1)
    elif ranks.size > 1 and re.search("spawn|fork|notebook", str(settings["strategy"])):
        raise FlowmodesError("flowmodes starts the ranks itself. Use trainer.strategy=ddp.")
    board = EventLogger(folder, last["global_step"] if last else None)
    ours = {
        "logger": [board, *_group(config, "logger", folder)],
        "default_root_dir": folder.path,
        "enable_model_summary": False,
        "use_distributed_sampler": False,
        "log_every_n_steps": 1,
    }
    try:
        trainer = Trainer(**ours | settings, callbacks=callbacks, plugins=plugins)
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise _misconfigured(error) from error
    try:
        yield trainer
    except MisconfigurationException as error:
        raise _misconfigured(error) from error
    except RuntimeError as error:
        if not str(error).startswith("Early stopping conditioned on metric"):
            raise
        raise _misconfigured(error) from error
    except SystemExit as stop:
        # Lightning answers Ctrl-C by ignoring further ones and exiting.
        if isinstance(stop.__context__, KeyboardInterrupt):
            raise stop.__context__ from None
        raise
    finally:
        signals.on_train_start()
