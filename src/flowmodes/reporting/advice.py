"""What went wrong in a run, why, and what to do about it."""

from flowmodes.metrics.reading import Metrics, energy_key, test_cases
from flowmodes.settings import Config, is_plain

# How far E_k may lie under POD's, on test and on train, before that is worth a word.
LATER_MARGIN, TRAIN_MARGIN = 3, 1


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


def _why_behind(metrics: Metrics, config: Config) -> list[str]:
    ours, pod = (each[energy_key(metrics)]["train"] for each in (metrics, metrics["pod"]))
    paper, causes = config["network"].get("name") == "paper", []
    if metrics["pod"]["latent_dim"] > metrics["active"]:  # as in format 1
        causes.append(f"It has {metrics['pod']['latent_dim']} modes, more than are active here.")
    elif ours < pod - TRAIN_MARGIN:
        beta = ", or use a smaller model.beta" * ("beta" in config["model"])
        causes.append(f"It does so on the training snapshots too: train for more epochs{beta}.")
    if is_plain(config["loss"]):
        setting = "network=paper selects loss=plain" if paper else "loss=plain"
        causes.append(
            f"This run has the paper's plain loss ({setting}), which leaves a model arbitrary away "
            "from its training snapshots. Train with loss=guarded, which holds it near POD there."
        )
    elif paper:
        causes.append("network=paper starts from random weights; the default starts at POD.")
    other = ", or try experiment=generalise" * (metrics["data"]["split"] != "blocked")
    return causes or [f"The model has learnt this record by heart. Raise loss.surrogates{other}."]


def on_later_times(metrics: Metrics, config: Config) -> str:
    """Why the modes do badly on test, if so: the model's fault, or the record's."""
    ours, pod = (each[energy_key(metrics)] for each in (metrics, metrics["pod"]))
    if ours["test"] is None or pod["test"] is None:
        return ""
    found, new_cases = [], bool(test_cases(metrics))
    if config["trained"] and ours["test"] < pod["test"] - LATER_MARGIN:
        found += [f"On {'the test cases' if new_cases else 'later times'} POD does better."]
        found += _why_behind(metrics, config)
    if max(ours["test"], pod["test"]) < pod["train"] / 2:
        cause = "the record is too short, or the flow drifts: later snapshots"
        found.append(
            "Even POD keeps under half as much on test as on train, so "
            f"{'the test cases' if new_cases else cause} hold patterns that training never saw."
        )
    return " ".join(found)


def cautions(metrics: Metrics, config: Config | None = None) -> list[str]:
    """What the user should know before relying on this run. Some causes lie in the `config`."""
    if reason := nothing_learnt(metrics):
        return [reason]
    found = [later] if config and (later := on_later_times(metrics, config)) else []
    if (ica := metrics.get("ica")) and not ica["converged"]:
        found.append(
            "ICA did not converge, so the modes may not be the most independent ones. "
            "Try a larger model.max_iter."
        )
    # One Gaussian source is allowed, and among many modes a few are usual.
    if ica and ica["kept"] - ica["non_gaussian"] > max(1, ica["kept"] / 4):
        found.append(
            f"Of the {ica['kept']} ICA modes, {ica['kept'] - ica['non_gaussian']} are not clearly "
            "non-Gaussian, and may be arbitrary mixtures: the data is near Gaussian, or the record "
            "short."
        )
    for key, text in {
        "missing_values": "missing values were left out of the loss and the scores.",
        "missing_samples": "wholly or mostly missing samples were left out.",
        "quiet_samples": "samples with almost no fluctuation were left out of E_k.",
    }.items():
        found += [f"{metrics['data'][key]:,} {text}"] if metrics["data"][key] else []
    return found
