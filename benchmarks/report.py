"""CPU seconds of a run's report and of its animation, without Python's imports.

python benchmarks/report.py RUN [RUN ...]
python benchmarks/report.py               # how they grow with the record, the grid and the modes
"""

import json
import statistics
import sys
import time

from harness import custom, eddies, new_path, script, train

import flowmodes
from flowmodes.machine import tune_process
from flowmodes.reporting.animation import animate
from flowmodes.reporting.page import write_page
from flowmodes.reporting.run_report import run_page

# Snapshots, grid and modes.
SIZES = [(400, (48, 96), 5), (4000, (48, 96), 5), (400, (152, 304), 5), (4000, (48, 96), 50)]


def once(folder):
    tune_process()
    run = flowmodes.load(folder)
    start = time.process_time()
    write_page(run_page(run), new_path(".html"))
    middle = time.process_time()
    animate(run, new_path(".gif"))
    print(json.dumps({"report": middle - start, "100 frames": time.process_time() - middle}))


def timed(name, folder):
    # Each in a fresh process, since the first figure fills matplotlib's caches.
    tries = [script("report.py", "--once", folder) for _ in range(3)]
    medians = {key: statistics.median(each[key] for each in tries) for key in tries[0]}
    print(f"{name}:", ", ".join(f"{key} {value:.1f}" for key, value in medians.items()))


if sys.argv[1:2] == ["--once"]:
    once(sys.argv[2])
elif sys.argv[1:]:
    for folder in sys.argv[1:]:
        timed(folder, folder)
else:
    for times, shape, modes in SIZES:
        run = train(*custom(eddies(times, shape)), "model=pod", f"model.latent_dim={modes}")
        timed(f"{times} snapshots of {shape}, {modes} modes", run["folder"])
