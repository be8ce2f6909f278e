"""The symmetries that a run used, in words."""

from typing import Any

_LEFT_OUT = {
    "periodic": "The periodic axis {} is not taken as homogeneous",
    "profiles": "The profiles at each {} have their own mean",
    "shift": "Samples are not shifted along {}",
    "mirror": "The mirror across {} is not used",
    "walls": "Each wall across {} has its own mean",
}


def describe_symmetries(summary: dict[str, Any]) -> str:
    """A `Symmetries.summary` in a few sentences; empty if there is nothing to say."""
    averaged = [*summary["averaged"], *["both walls"] * bool(summary["walls"])]
    varied = [f"shifted along {axis}" for axis in summary["shifted"]]
    varied += [f"mirrored across {axis}" for axis in summary["mirrored"]]
    sentences = [f"The mean is also taken over {_listing(averaged)}."] if averaged else []
    sentences += [f"Training samples are {_listing(varied)}."] if varied else []
    for axis, names in summary["reversed"].items():
        sentences += [f"The mirror across {axis} reverses {_listing(names)}."] if names else []
    for each in summary["left_out"]:
        sentences.append(f"{_LEFT_OUT[each['symmetry']].format(each['axis'])}: {each['reason']}.")
    return " ".join(sentences)


def _listing(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
