"""flowmodes forecast"""

from flowmodes.commands import train


def main(argv: list[str]) -> None:
    train.main(argv, "forecast")
