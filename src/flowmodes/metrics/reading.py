"""Which figures of metrics.json and summary.csv the tables and plots show."""

from typing import Any

Metrics = dict[str, Any]


def energy_key(metrics: Metrics) -> str:
    """Which E_k tables show: a mean of ratios over single profiles is ruled by the quietest."""
    return "E_k_pooled" if metrics["data"]["profiles"] else "E_k"


def ranked_energies(metrics: Metrics) -> dict[str, list[float | None]]:
    """For each split that has it, E_k with the first 1, 2, ... active modes."""
    counts = metrics["data"]["snapshots"]
    fitted = "train and val" if counts["val"] else "train"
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
