"""Time `flowmodes import` on PIV text files against a plain pandas.read_csv loop.

    python benchmarks/importing.py [--files 200 2000] [--repeats 5]

Each figure is the best wall time of fresh processes, run in turn. Start-up is an import of one
file. The files are synthetic, 114 × 60 vectors each.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

LOOP = """
import glob, sys, time, numpy, pandas
start = time.perf_counter()
numpy.stack([pandas.read_csv(f, sep="\\t").to_numpy() for f in sorted(glob.glob(sys.argv[1]))])
print(time.perf_counter() - start)
"""
IMPORT = """
import sys, time
from flowmodes.importers.pipeline import import_files
from flowmodes.importers.summary import summarise
start = time.perf_counter()
import_files(sys.argv[1], sys.argv[2], overwrite=True)
middle = time.perf_counter()
summarise(sys.argv[2])
print(middle - start, time.perf_counter() - middle)
"""


def write_files(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    x, y = np.meshgrid(np.arange(114) / 3 - 1, np.arange(60) / 3 + 10, indexing="ij")
    for number in range(count):
        path = folder / f"Res{number:05d}.dat"
        if number >= 20:
            shutil.copy(folder / f"Res{number % 20:05d}.dat", path)
            continue
        u, v = (10 * gaussian_filter(rng.normal(size=x.shape), 2) for _ in "uv")
        table = np.column_stack([column.ravel() for column in (x, y, u, v)])
        np.savetxt(path, table, "%.5g", "\t", header="x[mm]\ty[mm]\tU[m/s]\tV[m/s]", comments="")


def run(*arguments: object) -> list[float]:
    """The wall time of a Python process, then the times that it printed."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    wall = time.perf_counter() - start
    return [wall, *map(float, output.split())] if arguments[0] == "-c" else [wall]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("files  start-up  command    loop  command/(loop + start-up)  conversion  summary")
    for count in options.files:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_files(folder, count)
            pattern, out = folder / "*.dat", folder / "out.zarr"
            command = ("-m", "flowmodes", "import", "--out", out, "--overwrite")
            trials = [
                run(*command, folder / "Res00000.dat")
                + run(*command, pattern)
                + run("-c", LOOP, pattern)[1:]
                + run("-c", IMPORT, pattern, out)[1:]
                for _ in range(options.repeats)
            ]
        start, whole, loop, conversion, summary = np.min(trials, axis=0)
        print(
            f"{count:5}{start:10.2f}{whole:9.2f}{loop:8.2f}{whole / (loop + start):27.2f}"
            f"{conversion:12.2f}{summary:9.2f}"
        )


if __name__ == "__main__":
    main()
