"""ICA of a channel's profiles: the findings of five seeds, and how well the seeds agree.

    python benchmarks/ica.py [STORE] [--paper] [--parts findings speed] [--seeds 5] [--threads 1]

STORE is by default the bundled sample. --paper runs experiment=paper_ica in place of the default.
The part `speed` times one start beside plain FastICA, in CPU seconds or, with more threads, wall
seconds.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from itertools import combinations

import numpy as np
import xarray as xr
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import flowmodes
from flowmodes.analysis.pod import training_pod
from flowmodes.linear.ica import contrast
from flowmodes.metrics.agreement import matched_similarity
from flowmodes.reporting.scores import aligned

DEFAULT = {"data": "channel_profiles", "model": "ica"}
PAPER = {"experiment": "paper_ica"}
COLUMNS = {
    "ε %": "max_error_percent",
    "var s′": "max_variance",
    "r": "size_height_correlation",
    "slope": "size_height_exponent",
    "ICA flips y⁺": "sign_change_ica_plus",
    "data flips y⁺": "sign_change_data_plus",
    "streak y⁺": "streak_height_plus",
    "minimum z⁺": "streak_minimum_plus",
    "spacing z⁺": "streak_spacing_plus",
}


def least_cosine(results: list[xr.Dataset]) -> float:
    """The mean cosine of matched modes, weighted by cell width, for the two seeds least alike.

    Where one seed has more modes, those without a partner are left out.
    """
    modes = sorted(((each["mode_u"] * each["weight"] ** 0.5).values for each in results), key=len)
    return min(matched_similarity(*pair).mean() / 100 for pair in combinations(modes, 2))


def findings(store: str, recipe: dict[str, str], seeds: int, threads: int) -> None:
    extras = ["⟨u³⟩ misfit", "POD max ⟨u³⟩", "run CPU s"]
    rows, results = [["seed", "kept", "converged", "stability", *COLUMNS, *extras]], []
    for seed in range(seeds):
        began = time.process_time()
        with tempfile.TemporaryDirectory() as out:
            run = flowmodes.fit(store, out=out, seed=seed, threads=threads, report=False, **recipe)
            modes = run.modes.load()
        ica, found, third = run.metrics["ica"], run.metrics["profiles"], modes["third_moment_data"]
        figures = [
            ica["median_stability"],
            *map(found.get, COLUMNS.values()),
            np.linalg.norm(modes["third_moment_ica"] - third) / np.linalg.norm(third),
            float(modes["third_moment_pod"].max()),
            time.process_time() - began,
        ]
        texts = ["-" if figure is None else f"{figure:.3g}" for figure in figures]
        rows.append(
            [str(seed), f"{ica['kept']}/{ica['components']}", str(ica["converged"]), *texts]
        )
        results.append(modes[["mode_u", "weight", "is_streak"]])
    print(aligned(rows))
    if seeds > 1:
        streaks = [each.isel(mode=each["is_streak"].values) for each in results]
        print(f"Mean cosine of matched modes, worst pair of seeds: {least_cosine(results):.3f}")
        print(f"Cosine of the streak modes, worst pair of seeds: {least_cosine(streaks):.4f}")


def speed(store: str, recipe: dict[str, str], seeds: int, raw_seeds: int, threads: int) -> None:
    """Both sides start from profiles in memory, so our time includes the POD and the refit."""
    clock = time.process_time if threads == 1 else time.perf_counter

    def timed(work: Callable[..., object], *arguments: object) -> float:
        began = clock()
        work(*arguments)
        return clock() - began

    rows = [["seed", "ours s", "contrast", "FastICA contrast", "raw FastICA s", "iterations"]]
    for seed in range(seeds):
        model, data = flowmodes.build(store, starts=1, seed=seed, **recipe)
        seconds = timed(model.fit, data)
        samples = np.concatenate([block.numpy() for block in data.training_matrix()], dtype=float)
        # The same components for both: the POD coefficients that our fit unmixed.
        count = model.figures["components"]
        coefficients = samples @ training_pod(data, count).modes[:count].T
        plain = FastICA(random_state=seed).fit_transform(coefficients)
        contrasts = model.figures["contrast"], contrast(plain, np.eye(count))
        row = [str(seed), f"{seconds:.2f}", *(f"{each:.4f}" for each in contrasts), "-", "-"]
        if seed < raw_seeds:
            raw = FastICA(random_state=seed)
            seconds = timed(raw.fit, samples / data.survey.scaling.factor.flatten().numpy())
            row[-2:] = f"{seconds:.1f}", str(raw.n_iter_)
        rows.append(row)
    print(aligned(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("store", nargs="?", default="sample:channel")
    parser.add_argument("--paper", action="store_true")
    parser.add_argument("--parts", nargs="+", choices=["findings", "speed"], default=["findings"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--raw-seeds", type=int, default=5, help="how many fit the raw profiles")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    recipe = PAPER if args.paper else DEFAULT
    warnings.simplefilter("ignore", ConvergenceWarning)
    if "findings" in args.parts:
        findings(args.store, recipe, args.seeds, args.threads)
    if "speed" in args.parts:
        with threadpool_limits(args.threads):
            speed(args.store, recipe, args.seeds, args.raw_seeds, args.threads)


if __name__ == "__main__":
    main()
