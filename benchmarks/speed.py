"""flowmodes against its baselines, in turn, on the same data, split and threads.

    python benchmarks/speed.py [PART ...] [--stores STORE ...]

Run it on an idle machine. Times count from opening the store, with validation.
"""

import argparse
import statistics
import sys
from pathlib import Path

from harness import custom, eddies, measure, script, train

URBAN = "sample:urban"


def against(name, peer, ours, target):
    bound = "" if peer["E_k"] >= target else "over "
    print(
        f"  {name}: {peer['seconds']:.0f} s to val E_k {peer['E_k']:.1f}, {peer['mb']:.0f} MB: "
        f"{bound}{peer['seconds'] / ours:.1f}x"
    )


def described(run):
    return (
        f"{run['fit_seconds']:.1f} s to val E_k {run['E_k']['val']:.1f} "
        f"and det_R {run['det_R']:.1f}, "
        f"{run['mb']:.0f} MB"
    )


def quick(args):
    """experiment=quick against both baselines on their way to val E_k 95"""
    runs = [train("experiment=quick", f"seed={seed}") for seed in range(3)]
    for seed, run in enumerate(runs):
        print(f"  flowmodes, seed {seed}: {described(run)}")
    ours = statistics.median(run["fit_seconds"] for run in runs)
    against("strided", script("baselines.py", "strided", URBAN), ours, 95)
    cap = args.paper_cap * ours
    against("paper", script("baselines.py", "paper", URBAN, "--seconds", cap), ours, 95)


def paper(_):
    """network=paper against the same network layer by layer, in snapshots a second"""
    peer = script("baselines.py", "paper", URBAN, "--seconds", 25)
    run = train(
        "network=paper",
        "model=beta_vae",
        "trainer.max_epochs=1",
        "data.stride=2",
        "model.latent_dim=1",
    )
    ours = script("bare_loop.py", run["folder"])
    print(
        f"  {ours['rate']:.0f} ({ours['mb']:.0f} MB) against "
        f"{peer['rate']:.0f} ({peer['mb']:.0f} MB): "
        f"{ours['rate'] / peer['rate']:.1f}x"
    )


def hae(_):
    """the HAE against five trainings of the AE"""
    ae, hierarchy = train("model=ae"), train("model=hae")
    print(f"  AE: {described(ae)}\n  HAE: {described(hierarchy)}")
    print(f"  {hierarchy['fit_seconds'] / (5 * ae['fit_seconds']):.2f} of the time")


def pod(_):
    """the leading 20 POD modes"""
    print(measure([sys.executable, Path(__file__).with_name("pod.py")])[0], end="")


def default(_):
    """the whole default command, and what Lightning, logs, callbacks and checkpoints cost"""
    run = train(report=True)
    bare = script("bare_loop.py", run["folder"])["seconds"]
    print(f"  {run['wall']:.0f} s in all; fitting {described(run)}")
    print(f"  a bare loop takes {bare:.1f} s, so the rest is {1 - bare / run['fit_seconds']:.0%}")


def others(args):
    """experiment=quick on other inputs, against the strided baseline reaching the same val E_k"""
    stores = {store: store for store in args.stores} | {
        "512 × 512": eddies(300, (512, 512)),
        "32 × 64 × 64": eddies(400, (32, 64, 64)),
        "200,000 of 16 × 32": eddies(200_000, (16, 32)),
    }
    for name, store in stores.items():
        run = train("experiment=quick", *custom(store))
        print(f"  {name}: {described(run)}")
        target, cap = run["E_k"]["val"], 10 * run["fit_seconds"]
        peer = script("baselines.py", "strided", store, f"--target={target}", "--seconds", cap)
        against("  strided", peer, run["fit_seconds"], target)


def main():
    parts = {part.__name__: part for part in (quick, paper, hae, pod, default, others)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--stores", nargs="*", default=[], help="more stores for `others`")
    parser.add_argument("--paper-cap", type=float, default=100, help="in multiples of our time")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    for name in args.parts or parts:
        print(f"{name}: {parts[name].__doc__}")
        parts[name](args)


if __name__ == "__main__":
    main()
