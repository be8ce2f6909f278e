"""ICA of a channel's profiles: the findings for five seeds, and one start beside plain FastICA.

    python benchmarks/ica.py [STORE] [--parts findings speed] [--seeds 5] [--threads 1]

STORE is by default the bundled sample. Times are CPU seconds, or wall seconds with more threads.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable

import numpy as np
from sklearn.decomposition import FastICA
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import flowmodes
from flowmodes.analysis.pod import training_pod
from flowmodes.linear.ica import contrast
from flowmodes.reporting.scores import aligned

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


def findings(store: str, seeds: int, threads: int, refit: str) -> None:
    rows = [["seed", "kept", "converged", "stability", *COLUMNS, "POD max ⟨u³⟩", "fit wall s"]]
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as out:
            settings = {"seed": seed, "threads": threads, "refit": refit, "report": False}
            run = flowmodes.fit(store, out=out, experiment="paper_ica", **settings)
        ica, found = run.metrics["ica"], run.metrics["profiles"]
        figures = [ica["median_stability"], *map(found.get, COLUMNS.values())]
        figures += [float(run.modes["third_moment_pod"].max()), run.metrics["fit_seconds"]]
        texts = ["-" if figure is None else f"{figure:.3g}" for figure in figures]
        rows.append(
            [str(seed), f"{ica['kept']}/{ica['components']}", str(ica["converged"]), *texts]
        )
    print(aligned(rows))


def speed(store: str, seeds: int, raw_seeds: int, threads: int) -> None:
    """Both sides start from profiles in memory, so our time includes the POD and the refit."""
    clock = time.process_time if threads == 1 else time.perf_counter

    def timed(work: Callable[..., object], *arguments: object) -> float:
        began = clock()
        work(*arguments)
        return clock() - began

    rows = [["seed", "ours s", "contrast", "FastICA contrast", "raw FastICA s", "iterations"]]
    for seed in range(seeds):
        model, data = flowmodes.build(store, experiment="paper_ica", starts=1, seed=seed)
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
    parts = ["findings", "speed"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--raw-seeds", type=int, default=5, help="how many fit the raw profiles")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--refit", default="plain")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    if "findings" in args.parts:
        findings(args.store, args.seeds, args.threads, args.refit)
    if "speed" in args.parts:
        with threadpool_limits(args.threads):
            speed(args.store, args.seeds, args.raw_seeds, args.threads)


if __name__ == "__main__":
    main()
