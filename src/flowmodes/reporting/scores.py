"""A run's scores and what they mean, in plain words. Needs only metrics.json."""

import math
import shlex
import shutil
import sys
import textwrap
from pathlib import Path
from typing import Any

from flowmodes.names import model_name
from flowmodes.runs.folder import RunFolder

SPLIT_NAMES = ("train", "val", "test")
FEW_SNAPSHOTS = 10
# Successive snapshots that correlate less than this count as independent.
UNCORRELATED = 0.2

Metrics = dict[str, Any]


def figure(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.1f}"


def aligned(rows: list[list[str]]) -> str:
    """Columns of text: the first flush left, the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    padded = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def energy_key(metrics: Metrics) -> str:
    """Which E_k tables show: a mean of ratios over single profiles is ruled by the quietest."""
    return "E_k_pooled" if metrics["data"]["profiles"] else "E_k"


def score_rows(metrics: Metrics) -> list[list[str]]:
    """A header, the model's scores and POD's. A star marks a score from few snapshots."""
    counts = metrics["data"]["snapshots"]
    key = energy_key(metrics)
    stars = {split: "*" if 0 < counts[split] < FEW_SNAPSHOTS else "" for split in SPLIT_NAMES}
    rows = [
        [
            ", ".join(metrics["variables"]),
            *(f"E_k {split}{stars[split]}" for split in SPLIT_NAMES),
            "det_R",
            "dCor",
            "active",
        ]
    ]
    for name, scores in {model_name(metrics): metrics, "POD": metrics["pod"]}.items():
        energies = [figure(scores[key][split]) for split in SPLIT_NAMES]
        dependence = [figure(scores["det_R"]), figure(scores["distance_correlation"])]
        rows.append([name, *energies, *dependence, f"{scores['active']}/{scores['latent_dim']}"])
    return rows


def variable_rows(metrics: Metrics) -> list[list[str]]:
    rows = [["variable", "energy share", *(f"E_k {split} (POD)" for split in SPLIT_NAMES)]]
    for name, ours in metrics["variables"].items():
        pod = metrics["pod"]["variables"][name]
        pairs = [f"{figure(ours['E_k'][s])} ({figure(pod['E_k'][s])})" for s in SPLIT_NAMES]
        rows.append([name, figure(ours["energy_percent"]), *pairs])
    return rows


def ranking_rows(metrics: Metrics, most: int = 12) -> list[list[str]]:
    shown = range(min(most, metrics["latent_dim"]))
    rows = [["modes used", *(str(q + 1) for q in shown)]]
    if metrics["ranking"] != sorted(metrics["ranking"]):
        rows.append(["latent added", *(str(metrics["ranking"][q]) for q in shown)])
    for name, scores in {model_name(metrics): metrics, "POD": metrics["pod"]}.items():
        ranked = [*scores["E_k_ranked"], *[None] * most]
        rows.append([f"{name} E_k", *(figure(ranked[q]) for q in shown)])
    if "energy_percent" in metrics:
        rows.append(["mode's energy", *(f"{metrics['energy_percent'][q]:.3f}" for q in shown)])
    return rows


def meaning(metrics: Metrics) -> list[str]:
    """Which question each score answers."""
    data, sentences = metrics["data"], []
    counts = data["snapshots"]
    if not counts["val"] and not counts["test"]:
        sentences.append("All snapshots were fitted, so E_k says how well the modes describe them.")
    elif counts["val"] and counts["test"] and abs(data["successive_correlation"]) < UNCORRELATED:
        sentences.append(
            "Successive snapshots are uncorrelated, so val and test answer one question: "
            "how well the modes describe new snapshots."
        )
    else:
        if counts["val"] and data["split"] == "blocked":
            sentences.append("Val is a later block of the record, used to choose the model.")
        elif counts["val"]:
            sentences.append(
                "Val snapshots lie among the training ones, so val says how well the modes "
                "compress this record."
            )
        if counts["test"]:
            sentences.append("Test is the end of the record: it says how they do on later times.")
    sentences.append(
        f"Chance alone gives independent latents a det_R near {figure(metrics['det_R_chance'])}. "
        "dCor, the largest distance correlation of two latents, also sees non-linear dependence."
    )
    if data["profiles"]:
        sentences.append("For single profiles, the first table's E_k is a ratio of sums.")
    if any(0 < count < FEW_SNAPSHOTS for count in counts.values()):
        sentences.append(f"* From fewer than {FEW_SNAPSHOTS} snapshots.")
    return sentences


def nothing_learnt(metrics: Metrics) -> str:
    """Why the modes mean nothing, if so."""
    kept, pod = (each["E_k_pooled"]["train"] or 0 for each in (metrics, metrics["pod"]))
    other = " Train for more epochs, or try another optimizer.lr."
    if not metrics["active"]:
        advice = {True: " Use a smaller model.beta.", False: other, None: ""}
        cause = advice[metrics.get("beta_too_large")]
        return f"All latents collapsed, so these modes mean nothing.{cause}"
    if kept < pod / 100:
        return f"The model has learnt nothing, so these modes mean nothing.{other}"
    return ""


def cautions(metrics: Metrics) -> list[str]:
    """What the user should know before relying on this run."""
    data, active, found = metrics["data"], metrics["active"], []
    if reason := nothing_learnt(metrics):
        return [reason]
    if active < metrics["latent_dim"]:
        found.append(
            f"{metrics['latent_dim'] - active} of the latents collapsed, and their noise spoils "
            f"det_R. Over the active ones it is {figure(metrics['det_R_active'])}."
        )
    ours, pod = metrics["E_k"]["test"], metrics["pod"]["E_k"]["test"]
    if ours is not None and pod is not None and ours < pod - 0.5 and "ica" not in metrics:
        found.append(
            "On later times POD does better. For new snapshots, try experiment=generalise."
        )
    if metrics.get("ica") and not metrics["ica"]["converged"]:
        found.append("ICA did not converge, so the modes may not be the most independent ones.")
    # One Gaussian source is allowed, and among many modes a few are usual.
    if (ica := metrics.get("ica")) and ica["kept"] - ica["non_gaussian"] > max(1, ica["kept"] / 4):
        found.append(
            f"Only {ica['non_gaussian']} of the {ica['kept']} ICA modes are clearly non-Gaussian. "
            "The others may be arbitrary mixtures: the data is near Gaussian, or the record short."
        )
    for key, text in {
        "missing_values": "missing values were left out of the loss and the scores.",
        "missing_samples": "wholly or mostly missing samples were left out.",
        "quiet_samples": "samples with almost no fluctuation were left out of E_k.",
    }.items():
        found += [f"{data[key]:,} {text}"] if data[key] else []
    return found


def tensorboard_command(path: Path) -> str:
    """One that works as pasted, also where the environment is not activated."""
    beside = Path(sys.executable).with_name("tensorboard")
    program = (
        "tensorboard"
        if shutil.which("tensorboard") == str(beside) or not beside.exists()
        else str(beside)
    )
    return shlex.join([program, "--logdir", str(path)])


def format_run(metrics: Metrics, folder: RunFolder) -> str:
    """What a finished run prints."""
    tables = [score_rows(metrics), ranking_rows(metrics)]
    tables += [variable_rows(metrics)] if len(metrics["variables"]) > 1 else []
    text = [" ".join(meaning(metrics)), *cautions(metrics)]
    if ica := metrics.get("ica"):
        error = ica["max_error_percent"]
        largest = "" if error is None else f"; the largest error ε is {error:.2f}%"
        text.insert(0, f"ICA kept {ica['kept']} modes{largest}.")
    paths = [f"Run folder:  {folder.path}"]
    paths += [f"Report:      {folder.report}"] if folder.report.exists() else []
    paths.append(f"TensorBoard: {tensorboard_command(folder.path)}")
    wrapped = "\n".join(textwrap.fill(paragraph, 96) for paragraph in text)
    return "\n" + "\n\n".join([*map(aligned, tables), wrapped, "\n".join(paths)])
