"""Forecasts and sensor estimates. Times are processor seconds; set OMP_NUM_THREADS=1.

python benchmarks/dynamics.py [PART ...] [--seeds 0 1 2] [--store LONG.zarr] [--runs FOLDER]

`chaotic`, `peer` and `ablations` use --store, by default the bundled pinball. `peer` needs
`pip install pyshred`, best in an environment of its own, since that pins NumPy.
"""

import argparse
import contextlib
import io
import json
import os
import time
from pathlib import Path

import numpy as np
import torch
from harness import FLOWMODES, measure, new_path
from scipy.linalg import qr
from scipy.optimize import minimize_scalar
from torch import nn

import flowmodes

QUIET = {"report": False, "enable_progress_bar": False}


def timed(function, *arguments, **settings):
    began = time.process_time()
    return function(*arguments, **settings), time.process_time() - began


def fit(function, source, **settings):
    return timed(function, source, **{"out": new_path()} | QUIET | settings)


def kept(name, function, source, **settings):
    """As `fit`, but once: the parts share their runs."""
    folder, seconds = args.runs / name, args.runs / f"{name}.seconds"
    if not seconds.exists():
        seconds.write_text(str(fit(function, source, out=folder, **settings)[1]))
    return flowmodes.load(folder), float(seconds.read_text())


def long_run():
    return kept("run_0", flowmodes.fit, args.store)


def long_estimator(seed):
    return kept(f"sense_{seed}", flowmodes.fit_estimator, long_run()[0], seed=seed)


def command(task, *settings):
    """The folder that a whole command writes, its seconds and its peak memory, in words."""
    folder, before = new_path(), os.times()
    ours = [f"hydra.run.dir={folder}", "trainer.enable_progress_bar=false"]
    mb = measure([*FLOWMODES, task, *settings, *ours])[2]
    return folder, f"{task} {sum(os.times()[2:4]) - sum(before[2:4]):.0f} s, {mb:.0f} MB"


def horizons(forecaster):
    metrics = forecaster.metrics
    others = {name: each["horizon"] for name, each in metrics["controls"].items()}
    low, high = np.sort(metrics["free_run"]["variance_ratio"])[[0, -1]]
    return (
        f"{metrics['uses']}: horizon {metrics['horizon']} {others}, on val "
        f"{metrics['horizon_at_least']['val']}, E_k at the first lead {metrics['E_k'][0]:.1f}; "
        f"{metrics['free_run']['steps']} free steps: variance {low:.2f} to {high:.2f}, "
        f"range {metrics['free_run']['range_ratio']:.2f}"
    )


def energies(estimator):
    ours, linear = estimator.metrics["E_k"], estimator.metrics["linear"]["E_k"]
    return f"E_k val {ours['val']:.1f}, test {ours['test']:.1f} (linear {linear['test']:.1f})"


def chaotic(seed):
    run, seconds = long_run()
    print(f"run: test E_k {run.metrics['E_k']['test']:.1f}, {seconds:.0f} s")
    forecaster, seconds = kept(f"forecast_{seed}", flowmodes.fit_forecaster, run, seed=seed)
    print(f"{horizons(forecaster)}; {seconds:.0f} s")
    estimator, seconds = long_estimator(seed)
    print(f"{energies(estimator)}; {seconds:.0f} s;", json.dumps(estimator.metrics["sensors"]))


def frequency(signal, near):
    """That of the sine, with two harmonics, that fits the signal best."""

    def misfit(f):
        phase = 2 * np.pi * f * np.outer(signal.time, [1, 2, 3])
        waves = np.column_stack([np.sin(phase), np.cos(phase), np.ones(len(phase))])
        return np.linalg.lstsq(waves, signal.values)[1][0]

    grid = near * np.linspace(0.8, 1.2, 401)
    best = grid[np.argmin([misfit(f) for f in grid])]
    return minimize_scalar(misfit, bounds=(0.999 * best, 1.001 * best), method="bounded").x


def periodic(seed):
    """From the fields that `predict` gives, and not from the forecaster's own scores."""
    for case, model in (("re60", "beta_vae"), ("re100", "pod")):
        flow = flowmodes.open_store(f"sample:pinball_cases/{case}").load()
        run = fit(flowmodes.fit, flow, model=model, latent_dim=3, seed=seed)[0]
        forecaster = fit(flowmodes.fit_forecaster, run, seed=seed)[0]
        future = forecaster.predict(flow.isel(time=slice(90)), steps=2100)
        truth = flow.isel(time=slice(90, None)).to_array()
        error = ((future.to_array()[:, :10] - truth) ** 2).sum(["variable", "y", "x"])
        energy = ((truth - flow.to_array().mean("time")) ** 2).sum(["variable", "y", "x"])
        probes = (each.v.sel(x=7.1, y=0.1, method="nearest") for each in (future, flow))
        ours, true = (frequency(probe, 0.11) for probe in probes)
        print(
            f"{case}, {model}, {forecaster.metrics['uses']}: lowest E_k on test "
            f"{float(100 * (1 - error / energy).min()):.2f}; over {1050 * true:.0f} periods the "
            f"frequency is off by {100 * abs(ours / true - 1):.3f}%"
        )


def unfamiliar(seed):
    """A record that is too short to show what its flow does."""
    run = fit(flowmodes.fit, "sample:urban", model="pod")[0]
    print(horizons(fit(flowmodes.fit_forecaster, run, seed=seed)[0]))


def peer(seed):
    """PySHRED with its defaults, on the estimator's sensors, noise, history and split."""
    import pyshred

    estimator, seconds = long_estimator(seed)
    flow = flowmodes.open_store(args.store)
    signals = estimator.measure(flow)
    count, noise = signals.sizes["time"], np.random.default_rng(seed).normal(size=signals.shape)
    gap, test = round(0.85 * count), np.arange(round(0.9 * count), count)
    val = gap - round(estimator.config["model"]["val_fraction"] * gap)
    signals = signals + 0.02 * signals[:val].std("time").values * noise

    def read():
        return np.nan_to_num(np.stack([flow.u.values, flow.v.values], 1, dtype=np.float32))

    def shred():
        torch.manual_seed(seed)
        manager = pyshred.DataManager(lags=estimator.metrics["history"])
        manager.train_indices, manager.val_indices = np.arange(val), np.arange(val, gap)
        manager.test_indices = test
        manager.add_data(read(), "flow", measurements=signals.values)
        train_set, val_set, test_set = manager.prepare()
        model = pyshred.SHRED()
        with contextlib.redirect_stdout(io.StringIO()):
            epochs = len(model.fit(train_set, val_set, verbose=False))
        engine = pyshred.SHREDEngine(manager, model.eval())
        return engine.decode(model.sequence(test_set.X).detach())["flow"], epochs

    (theirs, epochs), their_seconds = timed(shred)
    ours = estimator.predict(signals[gap:]).isel(time=test - gap)
    truth = read()
    energy = ((truth[test] - truth[:val].mean(0, dtype=float)) ** 2).sum((1, 2, 3))
    for name, fields, spent in (
        (f"PySHRED, {epochs} epochs", theirs, their_seconds),
        ("flowmodes", np.nan_to_num(np.stack([ours.u, ours.v], 1)), seconds),
    ):
        error = ((fields - truth[test]) ** 2).sum((1, 2, 3))
        print(f"{name}: test E_k {100 * (1 - (error / energy).mean()):.1f}, {spent:.0f} s")


def ablations(seed):
    run = long_run()[0]
    pod, seconds = fit(flowmodes.fit, args.store, model="pod", latent_dim=3)
    estimator, more = fit(flowmodes.fit_estimator, pod, seed=seed)
    print(f"on a POD run: {energies(estimator)}; {seconds:.0f} s and {more:.0f} s")
    modes = pod.modes[["mode_u", "mode_v"]].to_array().stack(point=["variable", "y", "x"])
    pivots = modes.point.values[qr(modes.fillna(0).values, pivoting=True, mode="r")[1][:3]]
    positions = [{"variable": name[-1], "x": x, "y": y} for name, y, x in pivots]
    for name, settings in {
        "pivoted QR": {"positions": positions},
        "no mirror": {"mirror": False},
    }.items():
        print(name, energies(fit(flowmodes.fit_estimator, run, seed=seed, **settings)[0]))
    alone = fit(flowmodes.fit_forecaster, run, seed=seed, pod_modes=0, steps=700)[0]
    print("latents alone,", horizons(alone))


class Rival(nn.Module):
    """Another network in the place of the shipped one. `times` is the length of its history."""

    def __init__(self, inputs, outputs, width, depth, kind, times):
        super().__init__()
        self.kind, self.times, size = kind, times, inputs // times
        if kind == "mlp":
            layers = [nn.Linear(width if index else inputs, width) for index in range(depth)]
            self.body = nn.Sequential(*(part for each in layers for part in (each, nn.SiLU())))
        elif kind == "lstm":
            self.body = nn.LSTM(size, width, depth, batch_first=True)
        else:
            self.embed, self.place = nn.Linear(size, width), nn.Parameter(torch.randn(times, width))
            layer = nn.TransformerEncoderLayer(
                width, 4, 2 * width, 0, "gelu", batch_first=True, norm_first=True
            )
            self.body = nn.TransformerEncoder(layer, depth, enable_nested_tensor=False)
        self.last = nn.Linear(width, outputs)
        nn.init.zeros_(self.last.weight)
        nn.init.zeros_(self.last.bias)

    def forward(self, x):
        if self.kind == "mlp":
            return self.last(self.body(x))
        x = x.view(len(x), self.times, -1)
        x = self.body(x)[0] if self.kind == "lstm" else self.body(self.embed(x) + 0.1 * self.place)
        return self.last(x[:, -1])


def architectures(seed):
    """Val alone, on the bundled pinball, for the same number of steps."""
    run = kept("bundled", flowmodes.fit, "sample:pinball")[0]
    rivals = {
        "forecast": (2, {"mlp": (384, 2), "lstm": (128, 1), "transformer": (96, 1)}),
        "sense": (24, {"mlp": (256, 3), "lstm": (48, 1)}),
    }
    for task, (times, sizes) in rivals.items():
        for kind, size in ({"shipped": None} | sizes).items():
            settings = [f"run={run.path}", f"seed={seed}", "report=false", "optimizer.steps=800"]
            if size:
                settings += ["--config-dir", Path(__file__).parent]
                settings += ["network._target_=dynamics.Rival", f"+network.kind={kind}"]
                settings += [f"+network.times={times}", f"network.width={size[0]}"]
                settings += [f"network.depth={size[1]}"]
            folder, cost = command(task, *settings)
            fitted = flowmodes.load(folder, trust=True)
            score = fitted.metrics["horizon_at_least" if task == "forecast" else "E_k"]["val"]
            loss = min(entry["val/loss"] for entry in fitted.history)
            print(f"{kind}: val score {score:.1f}, val loss {loss:.4f}; {cost}")


def commands(seed):
    """Whole commands on the bundled pinball, with their reports."""
    run = kept("bundled", flowmodes.fit, "sample:pinball")[0]
    for task, scores in (("forecast", horizons), ("sense", energies)):
        folder, cost = command(task, f"run={run.path}", f"seed={seed}")
        print(f"{cost}; {scores(flowmodes.load(folder))}")


if __name__ == "__main__":
    every = chaotic, periodic, unfamiliar, peer, ablations, architectures, commands
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[name for name in parts if name != "peer"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--store", default="sample:pinball")
    parser.add_argument("--runs", type=Path, default=new_path())
    args = parser.parse_args()
    args.runs.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        for seed in args.seeds:
            print(f"{name}, seed {seed}", flush=True)
            parts[name](seed)
