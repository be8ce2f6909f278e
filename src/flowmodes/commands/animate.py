"""`flowmodes animate`: a GIF of the truth, its reconstruction and POD's."""

import argparse

from flowmodes.commands import run_parser


def plane(text: str) -> str | dict[str, float]:
    axis, _, place = text.partition("=")
    return {axis: float(place)} if place else axis


def main(argv: list[str]) -> None:
    parser = run_parser(
        "animate",
        "Write a GIF of the truth, its reconstruction and POD's, side by side. "
        "It shows the end of the run's record, where the test split lies.",
        argument_default=argparse.SUPPRESS,
    )
    add = parser.add_argument
    add("--out", required=True, metavar="FILE", help="a name that ends in .gif")
    add("--variable", metavar="NAME", help="a variable, or vorticity (default: the most energetic)")
    add("--data", metavar="STORE", help="snapshots on the run's grid (default: the run's own)")
    add("--case", metavar="NAME", help="one of several cases (default: the first test case)")
    add("--frames", type=int, metavar="N", help="the most frames to write (default: 100)")
    add("--start", type=int, metavar="INDEX", help="the first snapshot, counted from 0")
    add("--every", type=int, metavar="N", help="take every N-th snapshot")
    add("--fps", type=float, help="frames a second (default: 12)")
    add("--n-modes", type=int, metavar="N", help="rebuild from the first N modes only")
    add("--mean", action="store_true", help="add the mean flow to the fluctuations")
    add("--plane", type=plane, metavar="AXIS[=VALUE]", help="where to cut a volume")
    add("--cmap", metavar="NAME", help="one of matplotlib's colour maps")
    add("--limits", type=float, nargs=2, metavar=("LOW", "HIGH"), help="the ends of the colours")
    add("--contours", action="store_true", help="draw filled contours in place of pixels")
    add("--overlay", choices=["streamlines", "vectors"], help="draw the velocity on top")
    add("--overwrite", action="store_true", help="replace an existing FILE")
    given = vars(parser.parse_args(argv))

    from flowmodes.reporting.animation import animate
    from flowmodes.runs.run import Run

    print(f"Wrote {animate(Run(given.pop('run'), given.pop('trust', False)), **given)}")
