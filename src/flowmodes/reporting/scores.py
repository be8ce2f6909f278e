"""A run's scores and what they mean, in plain words. Needs no PyTorch."""

import shlex
import shutil
import sys
import textwrap
from pathlib import Path

from flowmodes.metrics.reading import Metrics, energy_key, pod_metrics, ranked_energies, test_cases
from flowmodes.names import counted, model_name
from flowmodes.reporting.advice import cautions
from flowmodes.reporting.case_tables import (
    ABOUT_CASES,
    SPLIT_NAMES,
    about_fine_tuning,
    case_rows,
    fine_tuning_rows,
)
from flowmodes.reporting.symmetries import describe_symmetries
from flowmodes.reporting.text import aligned, figure
from flowmodes.runs.folder import RunFolder

FEW_SNAPSHOTS, PRINTED_CASES = 10, 20
MOST_RANKS, MOST_PEAKS = 12, 10  # columns of a table
# Successive snapshots that correlate less than this count as independent.
UNCORRELATED = 0.2


def _beside_pod(metrics: Metrics) -> dict[str, Metrics]:
    return {model_name(metrics): metrics, "POD": pod_metrics(metrics)}


def score_rows(metrics: Metrics) -> list[list[str]]:
    """A header, the model's scores and POD's. A star marks a score from few snapshots."""
    counts = metrics["data"]["snapshots"]
    splits = [f"E_k {split}{'*' * (0 < counts[split] < FEW_SNAPSHOTS)}" for split in SPLIT_NAMES]
    rows = [[", ".join(metrics["variables"]), *splits, "det_R", "dCor", "mCor", "active"]]
    for name, scores in _beside_pod(metrics).items():
        values = [scores[energy_key(metrics)][split] for split in SPLIT_NAMES]
        values += map(scores.get, ("det_R_active", "distance_correlation", "maximal_correlation"))
        rows.append([name, *map(figure, values), f"{scores['active']}/{scores['latent_dim']}"])
    return rows


def about_stars(metrics: Metrics) -> list[str]:
    few = any(0 < count < FEW_SNAPSHOTS for count in metrics["data"]["snapshots"].values())
    return [f"A star marks a score from fewer than {FEW_SNAPSHOTS} snapshots."] * few


def variable_rows(metrics: Metrics) -> list[list[str]]:
    rows = [["variable", "energy share", *(f"E_k {split} (POD)" for split in SPLIT_NAMES)]]
    for name, ours in metrics["variables"].items():
        pod = metrics["pod"]["variables"][name]
        pairs = [f"{figure(ours['E_k'][s])} ({figure(pod['E_k'][s])})" for s in SPLIT_NAMES]
        rows.append([name, figure(ours["energy_percent"]), *pairs])
    return rows


def main_tables(metrics: Metrics, most_cases: int | None = None) -> list[list[list[str]]]:
    """The scores, and those of the cases, the fine-tuning and the variables where there are any."""
    tables = [score_rows(metrics)]
    tables += [case_rows(metrics, most_cases)] if "cases" in metrics else []
    tables += [fine_tuning_rows(metrics)] if "init" in metrics else []
    return tables + [variable_rows(metrics)] * (len(metrics["variables"]) > 1)


def ranking_rows(metrics: Metrics) -> list[list[str]]:
    """E_k with the first 1, 2, ... modes, beside POD's, for each split."""
    curves = {name: ranked_energies(scores) for name, scores in _beside_pod(metrics).items()}
    rows = [
        [f"{name}, {split}", *map(figure, curves[name][split][:MOST_RANKS])]
        for split in curves["POD"]
        for name in curves
    ]
    if shares := metrics.get("energy_percent"):
        rows.append(["mode's energy, train", *(f"{x:.3f}" for x in shares[: len(rows[0]) - 1])])
    width = max(map(len, rows))
    header = ["E_k by number of modes", *map(str, range(1, width))]
    return [header, *([*row, *"-" * (width - len(row))] for row in rows)]


def frequency_rows(metrics: Metrics) -> list[list[str]]:
    """Each active mode's peak frequency and partner; empty if none has a peak."""
    waves, count = metrics.get("waves", {}), min(metrics["active"], MOST_PEAKS)
    if not any(peaks := waves.get("peak_frequency", [])[:count]):
        return []
    units = f" [{waves['units']}]" * bool(waves["units"])
    name = f"{'median' if 'cases' in metrics else 'peak'} frequency{units}"
    return [
        ["mode", *map(str, range(1, count + 1))],
        [name, *(f"{peak:.4g}" if peak else "-" for peak in peaks)],
        ["travels with mode", *(str(partner or "-") for partner in waves["partner"][:count])],
    ]


def pruning(metrics: Metrics) -> list[str]:
    """That the model needed fewer latents than it was offered, if so."""
    active, offered, pod = metrics["active"], metrics["latent_dim"], metrics["pod"]["latent_dim"]
    if not 0 < active < offered:
        return []
    text = (
        f"The {model_name(metrics)} needs only {active} of its {offered} latents. The others are "
        "inactive: they carry nothing, and det_R leaves them out."
    )
    if pod == active:
        text += f" POD gets {counted(pod)} too."
    else:  # as in format 1
        text += f" This run was saved beside {pod} POD modes, so compare E_k by number of modes."
    return [text + " A smaller model.beta keeps more." * ("beta_too_large" in metrics)]


def _dependence(metrics: Metrics) -> str:
    count, chance = metrics["pod"]["latent_dim"], figure(metrics["det_R_chance"])
    text = (
        "det_R is 100 for uncorrelated latents. In this record, chance alone leaves "
        f"{count} independent latents near {chance}. "
        "dCor, the largest distance correlation of two latents, also sees when one is a curved "
        "function of the other, but it hardly sees a limit cycle, so a low dCor proves little."
    )
    if metrics.get("maximal_correlation") is not None:
        text += (
            " mCor, their largest maximal correlation, sees both: it is near 100 for the two "
            "latents of one wave. A short record raises dCor and mCor by chance."
        )
    return text


def meaning(metrics: Metrics) -> list[str]:
    """Paragraphs on which question each score answers, and on the symmetries that were used."""
    data, sentences = metrics["data"], []
    counts, uncorrelated = data["snapshots"], abs(data["successive_correlation"]) < UNCORRELATED
    if not counts["val"] and not counts["test"]:
        sentences.append("All snapshots were fitted, so E_k says how well the modes describe them.")
    elif counts["val"] and counts["test"] and uncorrelated and not test_cases(metrics):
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
        if test_cases(metrics):
            sentences.append("Test is whole cases: it says how they do on a case never seen.")
        elif counts["test"]:
            end = "each case" if "cases" in metrics else "the record"
            sentences.append(f"Test is the end of {end}: it says how they do on later times.")
    if data["profiles"]:
        sentences.append("For single profiles, the first table's E_k is a ratio of sums.")
    paragraphs = [" ".join(sentences), ABOUT_CASES * ("cases" in metrics)]
    paragraphs += [about_fine_tuning(metrics)] if "init" in metrics else []
    paragraphs += [_dependence(metrics)] if metrics["active"] > 1 else []
    paragraphs += [describe_symmetries(data["symmetries"])] if data.get("symmetries") else []
    return [paragraph for paragraph in paragraphs if paragraph]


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
    tables = [*main_tables(metrics, PRINTED_CASES), ranking_rows(metrics), frequency_rows(metrics)]
    text = [*about_stars(metrics), *pruning(metrics), *meaning(metrics)]
    text += cautions(metrics, folder.config())
    if ica := metrics.get("ica"):
        error = ica["max_error_percent"]
        largest = "" if error is None else f"; the largest error ε is {error:.2f}%"
        text.insert(0, f"ICA kept {ica['kept']} modes{largest}.")
    return format_results(tables, text, folder)


def format_results(tables: list[list[list[str]]], text: list[str], folder: RunFolder) -> str:
    """Tables, paragraphs, and where the rest is."""
    paths = [f"Run folder:  {folder.path}"]
    paths += [f"Report:      {folder.report}"] if folder.report.exists() else []
    paths.append(f"TensorBoard: {tensorboard_command(folder.path)}")
    wrapped = "\n".join(textwrap.fill(paragraph, 96) for paragraph in text)
    return "\n" + "\n\n".join([*map(aligned, filter(None, tables)), wrapped, "\n".join(paths)])
