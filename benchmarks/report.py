"""CPU seconds that the report of each finished run takes, without Python's imports.

python benchmarks/report.py RUN [RUN ...]
"""

import statistics
import sys
import time

from harness import new_path, script

import flowmodes
from flowmodes.machine import tune_process
from flowmodes.reporting.page import write_page
from flowmodes.reporting.run_report import run_page

if sys.argv[1] == "--once":
    tune_process()
    run, start = flowmodes.load(sys.argv[2]), time.process_time()
    write_page(page := run_page(run), new_path(".html"))
    print(f'{{"seconds": {time.process_time() - start}, "figures": {len(page.pictures)}}}')
else:
    for folder in sys.argv[1:]:
        # Each in a fresh process, since the first figure fills matplotlib's caches.
        tries = [script("report.py", "--once", folder) for _ in range(3)]
        seconds = statistics.median(each["seconds"] for each in tries)
        print(f"{folder}: {tries[0]['figures']} figures in {seconds:.1f} s")
