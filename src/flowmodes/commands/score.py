"""`flowmodes score`: how well a run's modes describe other snapshots."""

import json

from flowmodes.commands import run_parser


def main(argv: list[str]) -> None:
    parser = run_parser(
        "score",
        "Print E_k of a run's modes, and of POD's, on any snapshots on the run's grid. "
        "Several stores, or a pattern, are scored as cases.",
    )
    parser.add_argument("stores", nargs="+", metavar="STORE", help="a Zarr store, or sample:urban")
    parser.add_argument("--case-axis", metavar="AXIS", help="the store's axis that counts cases")
    parser.add_argument("--json", action="store_true", help="print every figure, as JSON")
    args = parser.parse_args(argv)

    from flowmodes.reporting.case_tables import format_score
    from flowmodes.runs.run import Run

    run = Run(args.run, args.trust)
    score = run.score(args.stores if len(args.stores) > 1 else args.stores[0], args.case_axis)
    print(json.dumps(score, indent=2) if args.json else format_score(score, run.metrics))
