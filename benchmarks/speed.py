"""flowmodes against its peers, in turn, on the same data, split and threads.

    python benchmarks/speed.py [PART ...] [--flow NAME=STORE ...] [--figure FILE]

Run it on an idle machine. Times count from opening the store, with validation.
"""

import argparse
import io
import math
import statistics
import subprocess
import sys
import tarfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

from harness import custom, eddies, measure, new_path, script, train

FIRST_RELEASE = "fb315bc"
PRESET, STEPS = 200, (50, 70, 100, 140, 200, 280, 400, 800, 1600)  # of experiment=quick
PATIENCE, URBAN_PATIENCE = 15, 110  # a peer is stopped after this many times the preset's time


def flows(args):
    """For each: our overrides, the peers' store, and the val E_k and det_R to reach."""
    yield "urban", ["data=urban"], "sample:urban", (95, 97)
    yield "pinball", ["data=pinball"], "sample:pinball", (85, 97)
    yield "channel planes", ["data=channel"], "planes", None
    for name, store in (each.split("=", 1) for each in args.flow):
        yield name, custom(store), store, None
    store = eddies(200_000, (16, 32))
    yield "200,000 small snapshots", custom(store), store, None


def quick_runs(overrides, energy, det):
    """experiment=quick with ever more steps: the medians of three seeds, for each number."""
    curve = {}
    for steps in STEPS:
        settings = [*overrides, "experiment=quick", f"optimizer.steps={steps}"]
        runs = [train(*settings, f"seed={seed}") for seed in range(3)]
        found = [(run["fit_seconds"], run["E_k"]["val"], run["det_R"]) for run in runs]
        print(f"  {steps} steps:", *("{:.2f} s {:.1f} {:.1f};".format(*x) for x in found))
        curve[steps] = [statistics.median(each) for each in zip(*found, strict=True)]
        if steps >= PRESET and reached(curve.values(), energy, det):
            break
    return curve


def reached(curve, energy, det=-math.inf):
    return next((t for t, e, d in curve if e >= energy and d >= det), None)


def arrival(curve, ours, energy, det=-math.inf):
    seconds = reached(curve, energy, det)
    bound, seconds = ("", seconds) if seconds else ("over ", curve[-1][0])
    return f"{bound}{seconds:.1f} s, {bound}{seconds / ours:.1f}x"


def draw(results, file):
    from matplotlib.figure import Figure

    figure = Figure((10, 2.8 * math.ceil(len(results) / 3)), layout="constrained")
    for index, (name, (ours, energy, curves)) in enumerate(results.items(), start=1):
        axes = figure.add_subplot(math.ceil(len(results) / 3), 3, index, title=name, xscale="log")
        axes.axhline(energy, color="0.6", linestyle=":", label="level to reach")
        for kind, curve in curves.items():
            axes.plot(*list(zip(*curve, strict=True))[:2], label=kind, linewidth=1)
        axes.plot(*list(zip(*ours.values(), strict=True))[:2], "k.-", label="flowmodes")
        axes.plot(*ours[PRESET][:2], "k*", markersize=11, label="experiment=quick")
        axes.set(xlabel="seconds", ylabel="val $E_k$ (%)", ylim=(0, 1.1 * axes.get_ylim()[1]))
        axes.tick_params(which="minor", labelbottom=False)
        axes.set_xlim(0.1, 300)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    figure.savefig(file, dpi=100)


def peers(args):
    """experiment=quick against each peer: seconds, val E_k and det_R"""
    results = {}
    for name, overrides, store, level in flows(args):
        if not level:  # the default's scores, rounded down; a short record caps det_R
            usual = train(*overrides)
            level = math.floor(usual["E_k"]["val"]), min(97, math.floor(usual["det_R"]))
            print(f"  the default: {usual['fit_seconds']:.1f} s, {usual['E_k']['val']:.1f}")
        print(f"{name}, to val E_k {level[0]} and det_R {level[1]}")
        ours, curves = quick_runs(overrides, *level), {}
        first = reached(ours.values(), *level) or math.inf
        print(f"  flowmodes: {first:.2f} s; the preset {ours[PRESET]}")
        cap = ours[PRESET][0] * (URBAN_PATIENCE if name == "urban" else PATIENCE)
        for kind in ["pylom", "strided"] + ["paper"] * (name == "urban"):
            limits = f"--target={level[0]}", f"--det-r={level[1]}", f"--seconds={cap}"
            curve = curves[kind] = script("baselines.py", kind, store, *limits)["curve"]
            print(
                f"  {kind}: both {arrival(curve, first, *level)}; "
                f"E_k alone {arrival(curve, first, level[0])}; last {curve[-1][1:]}"
            )
        results[name] = ours, level[0], curves
        if args.figure:
            draw(results, args.figure)


def command(_):
    """the whole default command, with its report, against the first release's"""
    old = new_path()
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(old, filter="data")
    for _ in range(3):
        with mock.patch.dict("os.environ", PYTHONPATH=str(old / "src")):
            before = train(report=True)["wall"]
        now = train(report=True)
        print(
            f"  {now['wall']:.1f} s (fit {now['fit_seconds']:.1f} s, {now['mb']:.0f} MB) "
            f"against {before:.1f} s: {now['wall'] / before:.2f}"
        )


def scoring(_):
    """the final ranking and scores, against the fit, on the urban flow"""
    import flowmodes
    from flowmodes.machine import tune_process
    from flowmodes.runs import evaluation, fitting

    def timed(owner, name):
        real = getattr(owner, name)

        def call(*given):
            start, found = time.perf_counter(), real(*given)
            seconds[name] += time.perf_counter() - start
            return found

        return mock.patch.object(owner, name, call)

    tune_process()  # as the command does
    quiet = {"report": False, "enable_progress_bar": False}
    cases = [{"latent_dim": 5}, {"latent_dim": 50}, {"latent_dim": 50, "model": "ae"}]
    cases += [{"latent_dim": 50, "model": "ae", "network": "pod_mlp"}]
    for settings in [*cases, {"latent_dim": 10, "network": "paper", "max_epochs": 2}]:
        seconds = Counter()
        with timed(fitting, "evaluate"), timed(evaluation._Pass, "scored"):
            run = flowmodes.fit(out=new_path(), **settings, **quiet)
        print(
            f"  {settings}: ranking {seconds['scored']:.2f} s of {seconds['evaluate']:.2f} s; "
            f"the fit {run.metrics['fit_seconds']:.1f} s"
        )


def paper(_):
    """network=paper under a Trainer against the same network layer by layer: snapshots a second"""
    from pytorch_lightning import Trainer

    import flowmodes
    from flowmodes.data.splits import TRAIN
    from flowmodes.machine import tune_process

    tune_process()
    peer = script("baselines.py", "paper", "sample:urban", "--seconds=20")["rate"]
    bare = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    bare["enable_model_summary"] = False
    for precision in ("32-true", "bf16-mixed"):
        model, data = flowmodes.build(network="paper")
        trainer = Trainer(max_epochs=2, precision=precision, limit_val_batches=0, **bare)
        start = time.perf_counter()
        trainer.fit(model, data)
        rate = 2 * len(data.rows(TRAIN)) / (time.perf_counter() - start)
        print(f"  {precision}: {rate:.0f} against {peer:.0f}, {rate / peer:.1f}x")


def pod(_):
    """the leading 20 POD modes"""
    print(measure([sys.executable, Path(__file__).with_name("pod.py")])[0], end="")


def main():
    parts = {part.__name__: part for part in (peers, command, scoring, paper, pod)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--flow", action="append", default=[], metavar="NAME=STORE")
    parser.add_argument("--figure", type=Path, help="draw the peers' curves into this file")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in args.parts or parts:
        print(f"{name}: {parts[name].__doc__}")
        parts[name](args)


if __name__ == "__main__":
    main()
