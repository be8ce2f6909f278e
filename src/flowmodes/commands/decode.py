"""`flowmodes decode`: map latents back to fields."""

from flowmodes.commands import run_parser


def main(argv: list[str]) -> None:
    parser = run_parser(
        "decode",
        "Write the fields that a run rebuilds from latents, in the data's own units.",
    )
    parser.add_argument(
        "latents",
        metavar="LATENTS",
        help="a Zarr store or .nc file with `latents`, such as `flowmodes encode` writes",
    )
    parser.add_argument("--out", required=True, metavar="FIELDS.zarr", help="the store to write")
    parser.add_argument("--n-modes", type=int, metavar="N", help="use only the first N modes")
    parser.add_argument("--no-mean", action="store_true", help="write the fluctuation alone")
    parser.add_argument("--overwrite", action="store_true", help="replace an existing store")
    args = parser.parse_args(argv)

    from flowmodes.reporting.encode_decode import decode_store
    from flowmodes.runs.run import Run

    target = decode_store(
        Run(args.run, args.trust),
        args.latents,
        args.out,
        n_modes=args.n_modes,
        mean=not args.no_mean,
        overwrite=args.overwrite,
    )
    print(f"Wrote {target}")
