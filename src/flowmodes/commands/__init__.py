"""One module for each sub-command, each with a `main(argv)`."""

import argparse
from typing import Any


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--trust", action="store_true", help="run classes that a config names")


def run_parser(command: str, description: str, **options: Any) -> argparse.ArgumentParser:
    """For a command that opens one finished run."""
    parser = argparse.ArgumentParser(f"flowmodes {command}", description=description, **options)
    parser.add_argument("run", metavar="RUN", help="a run's folder")
    add_trust(parser)
    return parser
