"""Cases never seen, the cost of many cases, and fine-tuning, on the bundled pinball.

python benchmarks/cases.py [unseen] [many] [tuning] [--seeds 0 1 2]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import flowmodes
from flowmodes.data.store import write_store

QUIET = {"report": False, "enable_progress_bar": False}


def stores(*numbers):
    return [f"sample:pinball_cases/re{number}" for number in numbers]


def unseen(scratch, seed):
    for held in (["re50", "re90"], ["re40", "re100"], ["re80", "re90", "re100"]):
        settings = {"test_cases": held, "latent_dim": 3, "seed": seed}
        run = flowmodes.fit(data="pinball_cases", out=next(scratch), **settings, **QUIET)
        scores = {name: run.metrics["cases"][name] for name in held}
        chaotic = run.score("sample:pinball")
        scores["re150"] = chaotic["own_mean"] | {"pod": chaotic["pod"]["own_mean"]}
        print(*(f"{n} {s['E_k']:.1f} ({s['pod']['E_k']:.1f})" for n, s in scores.items()), sep=", ")


def many(scratch, seed, count=200):
    """Whole commands on the same snapshots, as one store and as `count`."""
    flow, folder = flowmodes.open_store("sample:pinball").load(), next(scratch)
    for repeats in (1, 5):
        record = flow.isel(time=np.tile(np.arange(2000), repeats))
        record["time"] = np.arange(record.sizes["time"])
        write_store(record, folder / f"one{repeats}.zarr")
        for number, times in enumerate(np.array_split(record["time"].values, count)):
            write_store(record.isel(time=times), folder / f"many{repeats}" / f"{number}.zarr")
        seconds = []
        for name in (f"one{repeats}.zarr", f"many{repeats}"):
            settings = [f"data.path={folder / name}", f"hydra.run.dir={next(scratch)}"]
            command = [sys.executable, "-m", "flowmodes", "train", "data=custom", f"seed={seed}"]
            began = time.perf_counter()
            subprocess.run([*command, *settings], check=True, capture_output=True)
            seconds.append(time.perf_counter() - began)
        one, several = seconds
        print(f"{2000 * repeats}: {one:.1f} s, as cases {several:.1f} s, {several / one:.2f}")


def tuning(scratch, seed):
    """Val E_k about the new data's own mean, which both runs have in common."""
    common = {"seed": seed} | QUIET
    old = flowmodes.fit(stores(40, 50, 60), out=next(scratch), latent_dim=3, **common)
    for new in (stores(80), stores(100), ["sample:pinball"]):
        fresh = flowmodes.fit(new, out=next(scratch), latent_dim=3, **common)
        tuned = flowmodes.fit(new, out=next(scratch), init=old, **common)
        scores = {"before": tuned.metrics["init"]["before"], "tuned": tuned.metrics}
        scores["fresh"] = fresh.metrics
        print(new[0], *(f"{n} {s['own_mean']['E_k']['val']:.1f}" for n, s in scores.items()))
        for name, run in {"tuned": tuned, "fresh": fresh}.items():
            epochs, seconds = run.config["trainer"]["max_epochs"], run.metrics["fit_seconds"]
            print(f"  {name}: {epochs} epochs, {seconds:.0f} s")
        print(
            "  latents' correlation",
            np.array(tuned.metrics["init"]["latent_correlation"], float).round(),
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (unseen, many, tuning)}
    parser = argparse.ArgumentParser()
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        folders = (Path(root, str(number)) for number in range(10**6))
        for name in args.parts:
            for seed in args.seeds:
                print(f"{name}, seed {seed}")
                parts[name](folders, seed)
