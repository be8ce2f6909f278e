"""The `flowmodes` command. Sub-commands are imported on use, so that help is instant."""

import argparse
import importlib
import os
import signal
import sys
import warnings
from importlib.metadata import version

from flowmodes.errors import FlowmodesError
from flowmodes.machine import stop_on_signals, tune_process

COMMANDS = {
    "train": ("train", "fit a model, or with -m a sweep, and print its scores beside POD's"),
    "resume": ("resume", "continue a run, or the unfinished jobs of a sweep"),
    "forecast": ("forecast", "learn to forecast a run's flow, beside three controls"),
    "sense": ("sense", "learn to estimate a run's fields from a few sensors"),
    "import": ("import_files", "turn simulation or PIV files into a Zarr store"),
    "info": ("info", "summarise a store"),
    "report": ("report", "rebuild a run's report and save its figures, or compare runs"),
    "animate": ("animate", "write a GIF of the truth, its reconstruction and POD's"),
    "export": ("export", "write modes, mean and latents as NetCDF, MATLAB, VTK or CSV"),
    "score": ("score", "say how well a run's modes describe other snapshots, beside POD's"),
    "encode": ("encode", "map a store's snapshots to a run's latents"),
    "decode": ("decode", "map latents back to fields"),
}
BROKEN_PIPE = 141  # as a shell reports it


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:10}{text}" for name, (_, text) in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="flowmodes",
        usage="flowmodes COMMAND [ARGUMENTS]",
        description=f"Ranked, near-orthogonal modes of turbulent flows.\n\ncommands:\n{listing}",
        epilog="`flowmodes COMMAND --help` describes a command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=version("flowmodes"))
    return parser


def run(argv: list[str]) -> int:
    """Run one sub-command and return its exit status."""
    command = _parser().parse_args(argv[:1] or ["--help"]).command
    try:
        module = importlib.import_module(f"flowmodes.commands.{COMMANDS[command][0]}")
        status = module.main(argv[1:]) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # A reader such as `head` has had enough. Python would flush again at exit, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except KeyboardInterrupt as stop:
        print("\nInterrupted.", *getattr(stop, "__notes__", []), file=sys.stderr)
        return getattr(stop, "exit_code", 128 + signal.SIGINT)
    except (FlowmodesError, OSError, MemoryError) as error:
        if os.environ.get("FLOWMODES_TRACEBACK"):
            raise
        cause = str(error) or "out of memory"
        print(f"error: {cause}", *getattr(error, "__notes__", []), file=sys.stderr)
        return 1


def main() -> None:
    tune_process()
    # Redirected output on Windows is cp1252, which has no β.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.formatwarning = lambda message, *_: f"warning: {message}\n"
    stop_on_signals()
    sys.exit(run(sys.argv[1:]))
