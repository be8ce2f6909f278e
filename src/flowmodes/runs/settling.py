"""Replaces each `auto` in a config with its value. That is saved, so a resumed run repeats it."""

import copy
import math
from typing import Any

import torch
from pytorch_lightning import Trainer

from flowmodes.checks import one_of, whole_number
from flowmodes.classes import Factory, parameters
from flowmodes.data.datamodule import FlowDataModule
from flowmodes.errors import FlowmodesError
from flowmodes.formats.upgrade import completed
from flowmodes.machine import cores, memory_budget_mb
from flowmodes.runs.ranks import launched
from flowmodes.settings import Config, group_keys
from flowmodes.tasks import task_of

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


def ranks_of(config: Config) -> tuple[int, int]:
    """The devices on each node, and the nodes, once the config is settled."""
    if not config["trained"]:
        return 1, 1
    devices, nodes = config["trainer"]["devices"], config["trainer"]["num_nodes"]
    count = len(devices) if isinstance(devices, list) else devices
    return whole_number("trainer.devices", count, 1), whole_number("trainer.num_nodes", nodes, 1)


def _settle_trainer(config: Config) -> None:
    settings = config["trainer"]
    if unknown := sorted(set(settings) - parameters(Trainer)):
        raise FlowmodesError(f"trainer.{unknown[0]} is not an argument of Lightning's Trainer.")
    if settings["accelerator"] == "auto":
        settings["accelerator"] = "cuda" if torch.cuda.is_available() else "cpu"
    if settings["precision"] == "auto":
        native = native_bfloat16(settings["accelerator"])
        settings["precision"] = "bf16-mixed" if native else "32-true"
    one_of("trainer.precision", str(settings["precision"]), PRECISIONS)
    started = launched()
    if settings["devices"] in ("auto", -1):
        here = 2 if settings["accelerator"] == "cpu" else torch.cuda.device_count()
        settings["devices"], settings["num_nodes"] = started or (here, settings["num_nodes"])
    if started and ranks_of(config) not in (started, (1, 1)):
        raise FlowmodesError(
            f"{started[0]} ranks were started on each of {started[1]} nodes, but the run has "
            f"trainer.devices={settings['devices']} and trainer.num_nodes={settings['num_nodes']}. "
            "Start one rank for each device."
        )


def for_machine(config: Config, jobs: int = 1) -> Config:
    """Settle what does not depend on the data. `jobs` share this machine."""
    # A user's own config may be older than some of the settings too.
    added: Config = {"loss": {}} if task_of(config) == "train" else {}
    config = copy.deepcopy(completed(added | config))
    kind = Factory("model", config["model"], config["config_dir"]).target
    config["model"].setdefault("name", kind.__name__)
    config["trained"] = getattr(kind, "trained", False)
    # In a preset or a sweep over models, a setting such as β is for those that have it.
    others = {key.removeprefix("model.") for key in group_keys("model")} - {"name", "_target_"}
    config["model"] = {
        key: value for key, value in config["model"].items() if key not in others - parameters(kind)
    }
    if config["trained"]:
        _settle_trainer(config)
    processes = jobs * ranks_of(config)[0]
    if config["threads"] == "auto":
        config["threads"] = max(1, min(torch.get_num_threads(), cores() // processes))
    whole_number("threads", config["threads"], 1, 4096)
    if config["data"]["memory_mb"] == "auto":
        config["data"]["memory_mb"] = memory_budget_mb(processes)
    return config


def for_data(config: Config, data: FlowDataModule, model: Any) -> Config:
    """Settle the rest, and record what the data and the model chose for themselves."""
    config = copy.deepcopy(config | dict(model.hparams))
    config["data"] |= {"variables": list(data.layout.variables), "batch_size": data.batch_size}
    if not config["trained"]:
        return config
    settings, batches = config["trainer"], len(model.loaders(data).train_dataloader())
    if isinstance(limit := settings["limit_train_batches"], int) and limit > 0:
        batches = min(batches, limit)
    validations = 10
    if settings["max_epochs"] == "auto":
        validations = min(max(model.recipe.steps // 200, 2), 10)
        settings["max_epochs"] = max(MIN_EPOCHS, round(model.effort * model.recipe.steps / batches))
    epochs = whole_number("trainer.max_epochs", settings["max_epochs"], 1)
    if settings["check_val_every_n_epoch"] == "auto":
        # About ten validations: fewer in a few steps, and more in a long run.
        every = min(epochs // validations, math.ceil(1000 / batches))
        settings["check_val_every_n_epoch"] = max(1, every)
    whole_number("trainer.check_val_every_n_epoch", settings["check_val_every_n_epoch"], 1)
    return config
