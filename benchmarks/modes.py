"""Check that the modes are few, ranked, readable, repeatable and safe on later times.

    python benchmarks/modes.py [PART ...] [--flow NAME=STORE ...] [--seeds 0,1,2] [--keep FOLDER]

The parts are default, few, beta, models, generalise, plain and convolutions. Each prints a Markdown
table, with a ! at any figure that misses its target. --flow adds a record to the bundled ones. With
--keep, the runs stay in that folder, and a repeated command takes those that are finished.
"""

import argparse
import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import FLOWMODES, custom, new_path, sharp_flows

import flowmodes
from flowmodes.machine import cores
from flowmodes.metrics.agreement import matched_similarity
from flowmodes.runs.folder import RunFolder
from flowmodes.runs.sweep_folder import job_name

FLOWS = {name: [f"data={name}"] for name in ("urban", "pinball", "channel")}
BETAS = ("2e-3", "1e-2", "2e-2", "5e-2")  # the paper's range
STILL_GOOD = {("urban", "val"): 96, ("pinball", "test"): 85}
missed = []


def checked(value, good, form=".1f"):
    missed.extend([value] * (not good))
    return f"{value:{form}}{'' if good else ' !'}"


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def trained(jobs):
    """A run for each (flow, *overrides), on one core each."""

    def one(job):
        folder = RunFolder(ROOT / job_name(",".join(job)))
        new = ["train", *FLOWS[job[0]], *job[1:], "threads=1", "report=false"]
        new += ["trainer.enable_progress_bar=false", f"hydra.run.dir='{folder.path}'"]
        if folder.status() != "finished":
            arguments = ["resume", folder.path] if folder.config_file.exists() else new
            subprocess.run([*FLOWMODES, *arguments], check=True, stdout=subprocess.DEVNULL)
        return flowmodes.load(folder.path)

    with ThreadPoolExecutor(cores()) as pool:
        return dict(zip(jobs, pool.map(one, jobs), strict=True))


def shapes(run, prefix="mode"):
    """The active modes as unit vectors, weighted by cell size."""
    root = np.sqrt(run.modes.weight.values)
    fields = np.stack([run.modes[f"{prefix}_{name}"] * root for name in run.layout.variables], 1)
    rows = np.nan_to_num(fields).reshape(len(fields), -1)[: run.metrics["active"]]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def energies(flow, metrics, floors=None):
    """E_k on each split, with POD's in brackets."""
    for split, slack in {"train": 1, "val": 1, "test": 3}.items():
        ours, pod = metrics["E_k"][split], metrics["pod"]["E_k"][split]
        good = ours >= max(pod - slack, (floors or {}).get((flow, split), -np.inf))
        yield f"{checked(ours, good)} ({pod:.1f})"


def default():
    runs = trained(list(itertools.product(FLOWS, SEEDS)))
    pods = trained([(flow, "model=pod") for flow in FLOWS])

    def row(flow, seed):
        metrics, ours = runs[flow, seed].metrics, shapes(runs[flow, seed])
        count, det = metrics["active"], metrics["det_R_active"]
        lead = min(np.subtract(metrics["E_k_ranked"][:count], metrics["pod"]["E_k_ranked"]))
        inside = np.square(ours[:2] @ shapes(pods[flow, "model=pod"]).T).sum(1).min()
        cosine = np.abs(ours @ ours.T - np.eye(count)).max()
        # Paired from the seed with fewer modes, so that each has a partner.
        pairs = (sorted([ours, shapes(runs[flow, s])], key=len) for s in SEEDS if s != seed)
        again = min((matched_similarity(*pair).mean() / 100 for pair in pairs), default=np.nan)
        return [
            *(flow, seed[5:], count, *energies(flow, metrics, STILL_GOOD)),
            checked(lead, lead >= -1, "+.1f"),
            checked(100 * inside, inside >= 0.8, ".0f"),
            checked(cosine, cosine <= 0.3, ".2f"),
            checked(again, not again < 0.9, ".2f"),
            checked(det, det >= 98 or flow != "urban"),
        ]

    header = ["Flow", "Seed", "Active", "Train (POD)", "Val (POD)", "Test (POD)", "Ranked − POD"]
    table(
        [*header, "In POD's five", "Cosine", "Other seeds", "det_R"], itertools.starmap(row, runs)
    )


def few():
    sizes = ["model.latent_dim=10", "model.latent_dim=20"]
    runs = trained(list(itertools.product(["urban", "pinball"], SEEDS, sizes)))

    def row(flow, seed, size):
        metrics = runs[flow, seed, size].metrics
        count, det = metrics["active"], metrics["det_R_active"]
        spread = np.ptp([runs[flow, seed, each].metrics["active"] for each in sizes])
        active = checked(count, count <= 7 and spread <= 1, "d")
        return [
            flow,
            seed[5:],
            size[17:],
            active,
            checked(det, det >= 97),
            *energies(flow, metrics),
        ]

    header = ["Flow", "Seed", "d", "Active", "det_R", "Train (POD)", "Val (POD)", "Test (POD)"]
    table(header, itertools.starmap(row, runs))


def beta():
    betas = [f"model.beta={value}" for value in BETAS]
    runs = trained(
        list(itertools.product(["urban", "pinball"], SEEDS, ["model.latent_dim=10"], betas))
    )
    rows = []
    for (flow, seed), group in itertools.groupby(runs, key=lambda job: job[:2]):
        found = [runs[job].metrics for job in group]
        active, det = ([each[key] for each in found] for key in ("active", "det_R_active"))
        val = [each["E_k"]["val"] for each in found]
        falls = [max(np.diff(each)) <= 0 and each[-1] < each[0] for each in (active, val)]
        columns = zip(
            (active, val, det), (*falls, det[-1] > det[0]), ("d", ".1f", ".1f"), strict=True
        )
        cells = [
            ", ".join([*(f"{v:{form}}" for v in values[:-1]), checked(values[-1], good, form)])
            for values, good, form in columns
        ]
        rows.append([flow, seed[5:], *cells])
    table(["Flow", "Seed", f"Active at β = {', '.join(BETAS)}", "Val E_k", "det_R"], rows)


def models():
    names = ["model=ae", "model=hae", "model=ordered"]
    runs = trained(list(itertools.product(FLOWS, SEEDS[:1], names)))
    rows = ([job[0], job[2][6:], *energies(job[0], run.metrics)] for job, run in runs.items())
    table(["Flow", "Model", "Train (POD)", "Val (POD)", "Test (POD)"], rows)


def generalise():
    preset = "experiment=generalise"
    runs = trained([(flow, SEEDS[0], *more) for flow in FLOWS for more in ([], [preset])])

    def row(flow):
        ours, usual = runs[flow, SEEDS[0], preset], runs[flow, SEEDS[0]]
        test, pod, other = (
            m["E_k"]["test"] for m in (ours.metrics, ours.metrics["pod"], usual.metrics)
        )
        chosen = [ours.config["network"][key] for key in ("noise", "windows")]
        figures = [checked(test, test >= max(pod, other) - 1), f"{pod:.1f}", f"{test / pod:.2f}"]
        return [flow, *chosen, *figures, f"{other:.1f}"]

    table(["Flow", "Noise", "Windows", "Test", "POD", "÷ POD", "Default"], map(row, FLOWS))


def plain():
    """The paper's claims on the urban flow, with its loss and with ours."""
    settings = [(f"model={name}",) for name in ("ae", "hae")] + [(), ("model.latent_dim=20",)]
    settings += [("model.latent_dim=10", f"model.beta={value}") for value in BETAS]
    losses = [("loss=plain",), ()]
    runs = trained([("urban", SEEDS[0], *each, *loss) for loss in losses for each in settings])
    pod = shapes(*trained([("urban", "model=pod")]).values())

    def row(job):
        metrics = runs[job].metrics
        scores = [metrics["E_k"]["val"], metrics["E_k"]["test"], metrics["det_R_active"]]
        cosines = np.abs(shapes(runs[job])[:2] @ pod.T).max(1)
        figures = [f"{value:.1f}" for value in (*scores, metrics["E_k_ranked"][0])]
        return [" ".join(job[2:]), metrics["active"], *figures, cosines.round(2)]

    table(["Run", "Active", "Val", "Test", "det_R", "First mode", "Cosine, POD"], map(row, runs))


def convolutions():
    """The default, beside the same with its convolutions left as POD, and without any."""
    added = {name: custom(store) for name, store in sharp_flows()}
    small_vortex = added.pop("small_vortex")
    FLOWS.update(added)
    kinds = [(), ("network.core_first=1",), ("network=pod_mlp", "data.batch_size=64")]
    runs = trained([(flow, seed, *kind) for flow in FLOWS for seed in SEEDS for kind in kinds])

    def cell(flow, kind):
        found = [runs[flow, seed, *kind].metrics["E_k"] for seed in SEEDS]
        return ", ".join(f"{np.mean([x[split] for x in found]):.1f}" for split in ("val", "test"))

    rows = [[flow, *(cell(flow, kind) for kind in kinds)] for flow in FLOWS]
    table(["Val, test E_k", "Default", "Convolutions untrained", "pod_mlp"], rows)
    FLOWS["small_vortex"] = [*small_vortex, "model=ae", "loss=plain"]
    kinds = [("network.core_first=0",), kinds[-1]]
    runs = trained([("small_vortex", seed, *kind) for seed in SEEDS for kind in kinds])
    row = ["small vortex, plain AE", *(cell("small_vortex", kind) for kind in kinds)]
    table(["Val, test E_k", "Convolutions trained throughout", "pod_mlp"], [row])
    for name in [*added, "small_vortex"]:
        del FLOWS[name]


PARTS = {f.__name__: f for f in (default, few, beta, models, generalise, plain, convolutions)}
parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART")
parser.add_argument("--flow", action="append", default=[], metavar="NAME=STORE")
parser.add_argument("--seeds", default="0,1,2")
parser.add_argument("--keep", type=Path, metavar="FOLDER")
args = parser.parse_args()
FLOWS |= {name: custom(store) for name, store in (each.split("=", 1) for each in args.flow)}
SEEDS, ROOT = [f"seed={seed}" for seed in args.seeds.split(",")], args.keep or new_path()
for name in args.parts:
    PARTS[name]()
sys.exit(f"\n{len(missed)} figures miss their targets." if missed else 0)
