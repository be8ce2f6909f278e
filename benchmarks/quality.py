"""Train with some overrides for several seeds, and print the scores that the docs quote.

python benchmarks/quality.py 0,1,2 model=ordered
"""

import sys

from harness import train

from flowmodes.reporting.scores import figure

seeds, *overrides = sys.argv[1:]
for seed in seeds.split(","):
    run = train(*overrides, f"seed={seed}", report="report=false" not in overrides)
    energies = ", ".join(
        f"{split} {figure(value)} (POD {figure(run['pod']['E_k'][split])})"
        for split, value in run["E_k"].items()
    )
    print(
        f"{' '.join(overrides)} seed={seed}: E_k {energies}; det_R {run['det_R']:.2f}; "
        f"dCor {figure(run['distance_correlation'])}; active {run['active']}; "
        f"ranked {' '.join(map(figure, run['E_k_ranked'][:5]))}; "
        f"fit {run['fit_seconds']:.1f} s, command {run['wall']:.0f} s, {run['mb']:.0f} MB",
        flush=True,
    )
