"""`flowmodes encode`: map a store's snapshots to a run's latents."""

from pathlib import Path

from flowmodes.commands import run_parser


def main(argv: list[str]) -> None:
    parser = run_parser(
        "encode",
        "Write the latents of a store's snapshots, in rank order, and print how well "
        "they describe them. The store must be on the run's grid, and may hold any times.",
    )
    parser.add_argument("store", metavar="STORE", help="a Zarr store, or a pattern of them")
    parser.add_argument("--out", required=True, metavar="LATENTS.zarr", help="the store to write")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing store")
    parser.add_argument("--case-axis", metavar="AXIS", help="the store's axis that counts cases")
    args = parser.parse_args(argv)

    from flowmodes.reporting.case_tables import format_score
    from flowmodes.reporting.encode_decode import encode_store
    from flowmodes.runs.run import Run

    run = Run(args.run, args.trust)
    score = encode_store(run, args.store, args.out, args.overwrite, args.case_axis)
    print(f"{format_score(score, run.metrics)}\n\nWrote {Path(args.out).expanduser().resolve()}")
