"""How time and memory grow: with the record, under a memory budget, and across a sweep's jobs.

python benchmarks/scaling.py [operations] [streaming] [sweep]
"""

import sys
import time

from harness import FLOWMODES, custom, eddies, measure, new_path, train


def operations():
    """each operation on 1,200 and 12,000 snapshots of 96 × 192, in seconds"""
    import flowmodes

    for times in (1_200, 12_000):
        store, latents = eddies(times, (96, 192)), new_path(".zarr")
        run = train("experiment=quick", "trainer.max_epochs=5", *custom(store))
        folder = run["folder"]
        commands = {
            "import": ["import", store, "--out", new_path(".zarr")],
            "encode": ["encode", folder, store, "--out", latents],
            "decode": ["decode", folder, latents, "--out", new_path(".zarr")],
            "score": ["score", folder, store],
            "report": ["report", folder],
            "export": ["export", folder, "--out", new_path(".nc")],
        }
        seconds = {"train, 5 epochs": run["wall"]}
        seconds |= {name: measure([*FLOWMODES, *words])[1] for name, words in commands.items()}
        loaded, start = flowmodes.load(folder), time.perf_counter()
        encoded = loaded.encode(store)
        seconds["Run.encode"] = (middle := time.perf_counter()) - start
        loaded.decode(encoded)
        seconds["Run.decode"] = time.perf_counter() - middle
        print(f"  {times}: " + ", ".join(f"{name} {value:.1f}" for name, value in seconds.items()))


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
