"""Scores about a record's own mean: of each case, of new data, and around a fine-tuning."""

import textwrap

from flowmodes.metrics.reading import Metrics, case_order, energy_key
from flowmodes.names import counted, model_name
from flowmodes.reporting.text import aligned, figure

SPLIT_NAMES = ("train", "val", "test")
ABOUT_CASES = (
    "The cases share one mean, so the first E_k also gives credit for telling their own means "
    "apart. The table of cases does not: there, E_k is about each case's own mean."
)


def _beside(ours: float | None, pod: float | None) -> str:
    return "-" if ours is None else f"{figure(ours)} ({figure(pod)})"


def case_rows(metrics: Metrics, most: int | None = None) -> list[list[str]]:
    """A header and a row for each case. With over `most`, the test cases and the worst ones."""
    cases, key = metrics["cases"], energy_key(metrics)
    attribute, names = case_order(metrics)
    worst = sorted(names, key=lambda n: (cases[n]["split"] != "test", cases[n][key] or 0))[:most]
    title = "case" if len(worst) == len(names) else f"{len(worst)} of {len(names):,} cases"
    splits = [f"E_k {split} (POD)" for split in ("all", *SPLIT_NAMES)]
    rows = [[title, *[attribute] * bool(attribute), "snapshots", *splits]]
    for name in filter(set(worst).__contains__, names):
        ours, pod = cases[name], cases[name]["pod"]
        cells = [_beside(*(each["by_split"][key][s] for each in (ours, pod))) for s in SPLIT_NAMES]
        number = [f"{ours['attributes'][attribute]:g}"] if attribute else []
        rows.append([name, *number, f"{ours['snapshots']:,}", _beside(ours[key], pod[key]), *cells])
    return rows


def fine_tuning_rows(metrics: Metrics) -> list[list[str]]:
    key, scores = energy_key(metrics), metrics["init"]
    named = {"before": scores["before"], "after": metrics, "POD": metrics["pod"]}
    return [
        ["fine-tuning", *(f"E_k {split} (own mean)" for split in SPLIT_NAMES)],
        *(
            [name, *(_beside(each[key][s], each["own_mean"][key][s]) for s in SPLIT_NAMES)]
            for name, each in named.items()
        ),
    ]


def about_fine_tuning(metrics: Metrics) -> str:
    alike = ", ".join(figure(r) for r in metrics["init"]["latent_correlation"] if r is not None)
    return (
        f"This run began from {metrics['init']['run']}, and keeps its mean, scale and order of "
        "modes. POD is fitted to the new snapshots about that same mean. In brackets is E_k about "
        "the new data's own mean, which compares with a fresh fit's. On the new data, the old "
        f"latents correlate with the new ones by {alike} percent."
    )


def format_score(score: Metrics, metrics: Metrics) -> str:
    """What `Run.score` returns, as tables. `metrics` are those of the run."""
    names, key = list(score["variables"]) * (len(score["variables"]) > 1), energy_key(metrics)
    title = counted(score["snapshots"], "snapshot")
    rows = [[title, "E_k", "E_k pooled", "own mean", *(f"E_k {name}" for name in names)]]
    pod = f"POD, {counted(score['pod']['latent_dim'])}"
    for label, each in {model_name(metrics): score, pod: score["pod"]}.items():
        values = [each["E_k"], each["E_k_pooled"], each["own_mean"][key]]
        rows.append([label, *map(figure, values + [each["variables"][n][key] for n in names])])
    cases = [[n, _beside(c[key], c["pod"][key])] for n, c in score.get("cases", {}).items()]
    text = (
        "E_k is about the run's mean. `own mean` is about the mean of these snapshots, or of each "
        "case, and so gives no credit for a mean that differs from the run's."
    )
    if (kept := score[key]) is not None and kept < (metrics[key]["train"] or 0) / 2:
        text += (
            f" The modes keep under half as much here as the {figure(metrics[key]['train'])}% of "
            "their training snapshots, so their latents say little about these."
        )
    if score["missing_samples"]:
        text += f" {score['missing_samples']:,} mostly missing samples were left out."
    tables = [rows, *([[["case", "E_k, own mean (POD)"], *cases]] if cases else [])]
    return "\n\n".join([*map(aligned, tables), textwrap.fill(text, 96)])
