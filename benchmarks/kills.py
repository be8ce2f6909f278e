"""Kill training at random moments, resume it, and compare the result with an unbroken run's.

    python benchmarks/kills.py [KILLS_FOR_EACH_MODEL]

Each run is killed up to three times with SIGKILL and moved before it is resumed.
"""

import random
import subprocess
import sys
import time

import torch
from harness import FLOWMODES, new_path, train

from flowmodes.runs.folder import RunFolder

SETTINGS = ["data.stride=4", "threads=1", "model.latent_dim=3"]
EPOCHS = {"ae": 30, "beta_vae": 30, "hae": 10}


def outcome(path):
    folder = RunFolder(path)
    weights = torch.load(folder.best, weights_only=True)["state_dict"]
    return {k: v.numpy().tobytes() for k, v in weights.items()}, folder.metrics() | {
        "fit_seconds": 0
    }


def killed(command, folder, longest):
    """Start the command, and kill it within `longest` seconds of its opening the run."""
    before = folder.metrics_file.stat().st_mtime_ns if folder.metrics_file.exists() else 0
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None and not (
        folder.metrics_file.exists() and folder.metrics_file.stat().st_mtime_ns > before
    ):
        time.sleep(0.01)
    try:
        if process.wait(random.uniform(0, longest)):
            sys.exit(f"{command} failed")
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    return folder.status() != "finished"


def main(wanted):
    random.seed(0)
    differing = 0
    for model, epochs in EPOCHS.items():
        settings = [f"model={model}", f"trainer.max_epochs={epochs}", *SETTINGS]
        unbroken = train(*settings)
        kills, same = 0, []
        while kills < wanted:
            path = new_path()
            quiet = ["report=false", "trainer.enable_progress_bar=false", f"hydra.run.dir={path}"]
            command = [*FLOWMODES, "train", *settings, *quiet]
            for _ in range(min(3, wanted - kills)):
                if not killed(command, RunFolder(path), 0.6 * unbroken["fit_seconds"]):
                    break
                kills, path = kills + 1, path.rename(new_path())
                command = [*FLOWMODES, "resume", str(path)]
            subprocess.run([*FLOWMODES, "resume", path], check=True, stdout=subprocess.DEVNULL)
            same.append(outcome(path) == outcome(unbroken["folder"]))
        print(f"{model}: {kills} kills in {len(same)} runs, {sum(same)} bit-identical", flush=True)
        differing += len(same) - sum(same)
    sys.exit(differing)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
