"""The three peers, as their authors would write them: plain eager PyTorch in float32.

All are βVAEs with β = 1e-3, Adam at 1e-3 and batches of 16, on flowmodes' default split. `paper`
is the network of Eivazi and others (2022), `strided` that of Wang and others (2024), and `pylom`
has the shape of the 2-D VAE in the pyLOM library.

    python benchmarks/baselines.py pylom STORE --target 95 --det-r 97 --seconds 600
"""

import argparse
import json
import math
import time
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from flowmodes.data.splits import TRAIN, VAL, Split
from flowmodes.data.store import open_store
from flowmodes.data.variables import choose_variables

FILTERS = (16, 32, 64, 128, 256)
LATENTS = 5
KINDS = {"paper": (nn.Tanh, 128), "strided": (nn.ELU, 128), "pylom": (nn.SiLU, 256)}
# A long epoch is validated this often, so that the peer stops as soon as it can.
STEPS_BETWEEN_VALIDATIONS = 500


def depth(kind, size):
    """The number of halvings. pyLOM's leave about three cells along the shortest axis."""
    return min(max(int(math.log2(min(size) / 3)), 1), 5) if kind == "pylom" else 5


def networks(kind, channels, size):
    conv, pool, transposed = (
        getattr(nn, f"{n}{len(size)}d") for n in ("Conv", "MaxPool", "ConvTranspose")
    )
    (act, dense), filters = KINDS[kind], FILTERS[: depth(kind, size)]
    cells = [math.ceil(n / 2 ** len(filters)) for n in size]
    features, down, up = filters[-1] * math.prod(cells), [], []
    if kind == "paper":
        for a, b in pairwise((channels, *filters)):
            down += [conv(a, b, 3, 1, 1), act(), pool(2)]
        for a, b in pairwise((filters[-1], *filters[::-1])):
            up += [nn.Upsample(scale_factor=2), conv(a, b, 3, 1, 1), act()]
        up.append(conv(filters[0], channels, 3, 1, 1))
    else:
        width = 4 if kind == "pylom" else 3
        for a, b in pairwise((channels, *filters)):
            down += [conv(a, b, width, 2, 1), act()]
            up = [transposed(b, a, width, 2, 1, width % 2), *[act()] * bool(up), *up]
    head = nn.Flatten(), nn.Linear(features, dense), act(), nn.Linear(dense, 2 * LATENTS)
    stem = nn.Linear(LATENTS, dense), act(), nn.Linear(dense, features), act()
    pair = nn.ModuleList(
        [
            nn.Sequential(*down, *head),
            nn.Sequential(*stem, nn.Unflatten(1, (filters[-1], *cells)), *up),
        ]
    )
    glorot = nn.init.xavier_normal_ if kind == "strided" else nn.init.xavier_uniform_
    for parameter in pair.parameters():
        (glorot if parameter.ndim > 1 else nn.init.zeros_)(parameter)
    return pair


def fields(store):
    """Train and val fluctuations of unit variance, NaN at solids."""
    dataset = open_store(store)
    u = np.stack([dataset[name].values for name in choose_variables(dataset, None)], 1, dtype="f4")
    split = Split("random", 0.2, 0.1, 0.05, 0).labels(len(u))
    train, val = u[split == TRAIN], u[split == VAL]
    mean = train.mean(0)
    train -= mean
    scale = np.sqrt(np.nanmean(np.einsum("i...,i...->...", train, train)) / len(train))
    return train / scale, (val - mean) / scale, lambda x: x


def planes():
    """The same of data=channel, with its random shifts. flowmodes cuts the planes for the peer."""
    import flowmodes

    data = flowmodes.build(data="channel", model="pod")[1]
    train, val = (data.samples.take(data.rows(split)).numpy() for split in (TRAIN, VAL))
    return train, val, lambda x: data.symmetries.random(x, torch.default_generator)


def padded(x, multiple):
    widths = [n for length in x.shape[:1:-1] for n in (0, -length % multiple)]
    return nn.functional.pad(x, widths) if any(widths) else x


@torch.no_grad()
def scores(encoder, decoder, val, mask):
    """E_k and det_R, as flowmodes defines them."""
    ratios, latents = [], []
    for x in val.split(max(16, 2**18 // val[0].numel())):
        latents.append(encoder(x)[:, :LATENTS])
        error = x - decoder(latents[-1]) * mask
        ratios.append(error.flatten(1).square().sum(1) / x.flatten(1).square().sum(1))
    det = torch.cat(latents).T.corrcoef().det().item()
    return 100 * (1 - torch.cat(ratios).mean().item()), 100 * det


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("store", help="or `planes`, for those of the bundled channel")
    parser.add_argument("--target", type=float, default=95, help="stop at this val E_k")
    parser.add_argument("--det-r", type=float, default=0, help="if det_R on val is this high too")
    parser.add_argument("--seconds", type=float, default=600, help="or after this long")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread of a busy machine")
    args = parser.parse_args()
    clock = time.process_time if args.cpu_time else time.perf_counter
    torch.manual_seed(0)
    if args.store == "planes":
        import flowmodes.api  # noqa: F401  (imports are not timed)
    torch.optim.Adam([torch.zeros(1)])  # nor are those that the first optimiser makes
    start = clock()
    train, val, augment = planes() if args.store == "planes" else fields(args.store)
    size = train.shape[2:]
    multiple, solid = 2 ** depth(args.kind, size), np.isnan(train[:1])
    train, val = (torch.from_numpy(x).nan_to_num_(0) for x in (train, val))
    val, mask = padded(val, multiple), padded(torch.from_numpy(~solid).float(), multiple)
    encoder, decoder = pair = networks(args.kind, train.shape[1], size)
    optimizer = torch.optim.Adam(pair.parameters(), 1e-3)
    curve, seen, stepping, done = [], 0, 0.0, False
    while not done:
        for stretch in torch.randperm(len(train)).split(16 * STEPS_BETWEEN_VALIDATIONS):
            began = clock()
            for rows in stretch.split(16):
                x = padded(augment(train[rows]), multiple)
                mean, log_variance = encoder(x).chunk(2, 1)
                rebuilt = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean)) * mask
                divergence = 0.5 * (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean()
                loss = nn.functional.mse_loss(rebuilt, x) / mask.mean() + 1e-3 * divergence
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                seen += len(x)
                if done := clock() - start > args.seconds:
                    break
            stepping += clock() - began
            energy, det = scores(encoder, decoder, val, mask)
            curve.append([round(value, 2) for value in (clock() - start, energy, det)])
            if done := done or (energy >= args.target and not det < args.det_r):
                break
    result = {"curve": curve, "rate": seen / stepping}
    print(json.dumps(result | {"parameters": sum(p.numel() for p in pair.parameters())}))


if __name__ == "__main__":
    main()
