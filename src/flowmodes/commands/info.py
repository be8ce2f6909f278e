"""`flowmodes info`: summarise a store."""

import argparse


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="flowmodes info",
        description="Show a store's snapshots, grid, variables, time step, missing values and "
        "outliers, and the command that trains on it.",
    )
    parser.add_argument("store", metavar="STORE", help="a Zarr store, or sample:urban")
    store = parser.parse_args(argv).store

    from flowmodes.importers.summary import summarise

    print(summarise(store))
