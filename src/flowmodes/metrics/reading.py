"""Which figures of metrics.json and summary.csv the tables and plots show."""

import re
from typing import Any

Metrics = dict[str, Any]
REYNOLDS = re.compile(r"re(_.*|ynolds.*)?", re.IGNORECASE)


def energy_key(metrics: Metrics) -> str:
    """Which E_k tables show: a mean of ratios over single profiles is ruled by the quietest."""
    return "E_k_pooled" if metrics["data"]["profiles"] else "E_k"


def fitted_splits(metrics: Metrics) -> str:
    return "train and val" if metrics["data"]["snapshots"]["val"] else "train"


def ranked_energies(metrics: Metrics) -> dict[str, list[float | None]]:
    """For each split that has it, E_k with the first 1, 2, ... active modes."""
    counts, fitted = metrics["data"]["snapshots"], fitted_splits(metrics)
    if "E_k_ranked_test" not in metrics:  # format 1, whose active modes may rank anywhere
        return {fitted: metrics["E_k_ranked"]}
    keys = {fitted: "E_k_ranked"} | ({"test": "E_k_ranked_test"} if counts["test"] else {})
    return {split: metrics[key][: max(metrics["active"], 1)] for split, key in keys.items()}


def pod_metrics(metrics: Metrics) -> Metrics:
    """Those of the POD beside a run, as if it were a run of its own."""
    return {**metrics["pod"], "model": "pod", "data": metrics["data"]}


def judged_split(table: Any) -> str:
    """The split by which a sweep's runs are judged. Runs on the whole record have no val."""
    return "val" if table["E_k_val"].notna().any() else "train"


def test_cases(metrics: Metrics) -> list[str]:
    return [name for name, case in metrics.get("cases", {}).items() if case["split"] == "test"]


def case_order(metrics: Metrics) -> tuple[str, list[str]]:
    """The numeric attribute that tells the cases apart best, if any, and their names in its order.

    A Reynolds number comes before any other.
    """
    cases = {name: case["attributes"] for name, case in metrics["cases"].items()}
    shared = [key for key in next(iter(cases.values())) if all(key in a for a in cases.values())]
    counts = {key: len({each[key] for each in cases.values()}) for key in shared}
    varied = [key for key in shared if counts[key] > 1]
    if not varied:
        return "", list(cases)
    best = max(varied, key=lambda key: (bool(REYNOLDS.fullmatch(key)), counts[key]))
    return best, sorted(cases, key=lambda name: cases[name][best])
