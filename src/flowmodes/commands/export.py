"""`flowmodes export`: write a run's results for other programs."""

from flowmodes.commands import run_parser
from flowmodes.errors import FlowmodesError


def mode_numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",")]


def main(argv: list[str]) -> None:
    parser = run_parser(
        "export",
        "Write a run's modes, mean and latents as NetCDF (.nc), MATLAB (.mat) or VTK "
        "(.vtk, .vtr, .vts, .vtu, .vtp), or its latents as .csv.",
    )
    parser.add_argument("--out", required=True, metavar="FILE", help="its ending picks the format")
    parser.add_argument(
        "--mode",
        type=mode_numbers,
        default=[],
        metavar="N[,N...]",
        help="write instead what these modes add to one snapshot: for profiles, their 3-D field",
    )
    parser.add_argument(
        "--snapshot", type=int, metavar="INDEX", help="that snapshot, counted from 0 (default: 0)"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace an existing FILE")
    args = parser.parse_args(argv)
    if args.snapshot is not None and not args.mode:
        raise FlowmodesError("--snapshot goes with --mode, as in --mode 1 --snapshot 10.")

    from flowmodes.reporting.exports import export
    from flowmodes.runs.run import Run

    run, snapshot = Run(args.run, args.trust), args.snapshot or 0
    target = export(run, args.out, modes=args.mode, snapshot=snapshot, overwrite=args.overwrite)
    print(f"Wrote {target}")
