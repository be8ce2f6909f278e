"""How time and memory grow: with the record, under a memory budget, and across a sweep's jobs.

python benchmarks/scaling.py [operations] [streaming] [sweep]
"""

import os
import sys
import time
from collections import defaultdict

from harness import FLOWMODES, custom, eddies, measure, new_path, train

EPOCHS = 2


def timed_operations(store, timed):
    """Call `timed` with each feature's name, its command's arguments, and its call in Python."""
    import flowmodes
    from flowmodes.reporting.animation import animate
    from flowmodes.reporting.exports import export

    def fitted(name, command, words, function, source, **settings):
        words = [command, *words, f"trainer.max_epochs={EPOCHS}", f"hydra.run.dir={new_path()}"]
        words += ["report=false", "trainer.enable_progress_bar=false"]
        settings |= {"max_epochs": EPOCHS, "report": False, "enable_progress_bar": False}
        return timed(name, words, lambda: function(source, out=new_path(), **settings))

    def written(name, words, suffix, function, *arguments):
        words = [name, *words, "--out", new_path(suffix)]
        timed(name, words, lambda: function(*arguments, new_path(suffix)))

    written("import", [store], ".zarr", flowmodes.import_files, store)
    data, quick = [*custom(store), "experiment=quick"], {"experiment": "quick"}
    run = fitted("train", "train", data, flowmodes.fit, store, **quick)
    path, saved = run.path, new_path(".zarr")
    fitted("fine-tune", "train", [*data, f"init={path}"], flowmodes.fit, store, init=run, **quick)
    latents = timed("encode", ["encode", path, store, "--out", saved], lambda: run.encode(store))
    timed(
        "decode", ["decode", path, saved, "--out", new_path(".zarr")], lambda: run.decode(latents)
    )
    timed("score", ["score", path, store], lambda: run.score(store))
    timed("report", ["report", path], None)
    written("export", [path], ".nc", export, run)
    written("animate", [path], ".gif", animate, run)
    # The shorter record has no room for the usual 16 steps in a row, so both get two.
    words = [f"run={path}", "model.rollout=2"]
    forecaster = fitted("forecast", "forecast", words, flowmodes.fit_forecaster, run, rollout=2)
    timed("Forecaster.predict", None, lambda: forecaster.predict(store, len(latents)))
    estimator = fitted("sense", "sense", [f"run={path}"], flowmodes.fit_estimator, run)
    signals = timed("Estimator.measure", None, lambda: estimator.measure(store))
    timed("Estimator.predict", None, lambda: estimator.predict(signals))


def operations():
    """each feature on 1,200 and 12,000 snapshots of 48 × 96, in seconds (processor seconds)"""
    cells = defaultdict(list)

    def clocked(key, call):
        began, spent = time.perf_counter(), sum(os.times()[:4])
        result = call and call()
        seconds = f"{time.perf_counter() - began:.2f} ({sum(os.times()[:4]) - spent:.2f})"
        cells[key].append(seconds if call else "")
        return result

    def timed(name, words, call):
        clocked((name, "command"), words and (lambda: measure([*FLOWMODES, *words])))
        return clocked((name, "Python"), call)

    for times in (1_200, 12_000):
        timed_operations(eddies(times, (48, 96)), timed)
    print("| | Command | Ten times the snapshots | Python | Ten times the snapshots |")
    for name in dict(cells.keys()):
        print("|", " | ".join([name, *cells[name, "command"], *cells[name, "Python"]]), "|")


def streaming():
    """stores of 0.2 and 2 GB for 5 epochs, streamed under data.memory_mb=256 and in memory"""
    for times in (2_700, 27_000):
        settings = [
            "trainer.max_epochs=5",
            "trainer.check_val_every_n_epoch=5",
            *custom(eddies(times, (96, 192))),
        ]
        for budget in (256, 8192) if times > 10_000 else (256,):
            run = train(*settings, f"data.memory_mb={budget}")
            print(
                f"  {times * 96 * 192 * 4 / 1e9:.1f} GB under {budget} MB: "
                f"fit {run['fit_seconds']:.0f} s, "
                f"command {run['wall']:.0f} s, peak {run['mb']:.0f} MB"
            )


def sweep():
    """six quick jobs under joblib, against six commands"""
    betas, dims = ["5e-3", "1e-2", "2e-2"], ["3", "5"]
    jobs = [(f"model.beta={beta}", f"model.latent_dim={d}") for beta in betas for d in dims]
    apart = sum(train("experiment=quick", *job, report=True)["wall"] for job in jobs)
    swept = f"model.beta={','.join(betas)}", f"model.latent_dim={','.join(dims)}"
    launcher = "hydra/launcher=joblib", f"hydra.sweep.dir={new_path()}"
    together = measure([*FLOWMODES, "train", "-m", "experiment=quick", *swept, *launcher])[1]
    print(f"  {together:.0f} s against {apart:.0f} s: {together / apart:.3f}")


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    parts = {part.__name__: part for part in (operations, streaming, sweep)}
    for name in sys.argv[1:] or parts:
        print(f"{name}: {parts[name].__doc__}")
        parts[name]()
