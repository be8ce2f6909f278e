"""The two peers, as their authors would write them: plain eager PyTorch in float32.

Both are βVAEs with β = 1e-3, Adam at 1e-3 and batches of 16, on flowmodes' default split. `paper`
is the network of Eivazi and others (2022); `strided` is that of Wang and others (2024).

    python benchmarks/baselines.py strided STORE --target 95 --seconds 600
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


def networks(kind, channels, cells):
    conv, pool, transposed = (
        getattr(nn, f"{n}{len(cells)}d") for n in ("Conv", "MaxPool", "ConvTranspose")
    )
    features, act = FILTERS[-1] * math.prod(cells), nn.Tanh if kind == "paper" else nn.ELU
    down, up = [], []
    for a, b in pairwise((channels, *FILTERS)):
        down += (
            [conv(a, b, 3, 1, 1), act(), pool(2)]
            if kind == "paper"
            else [conv(a, b, 3, 2, 1), act()]
        )
    if kind == "paper":
        for a, b in pairwise((FILTERS[-1], *FILTERS[::-1])):
            up += [nn.Upsample(scale_factor=2), conv(a, b, 3, 1, 1), act()]
        up.append(conv(FILTERS[0], channels, 3, 1, 1))
    else:
        for a, b in pairwise((*FILTERS[::-1], channels)):
            up += [transposed(a, b, 3, 2, 1, 1), act()]
        up.pop()
    head = nn.Flatten(), nn.Linear(features, 128), act(), nn.Linear(128, 2 * LATENTS)
    stem = nn.Linear(LATENTS, 128), act(), nn.Linear(128, features), act()
    pair = nn.ModuleList(
        [
            nn.Sequential(*down, *head),
            nn.Sequential(*stem, nn.Unflatten(1, (FILTERS[-1], *cells)), *up),
        ]
    )
    glorot = nn.init.xavier_uniform_ if kind == "paper" else nn.init.xavier_normal_
    for parameter in pair.parameters():
        (glorot if parameter.ndim > 1 else nn.init.zeros_)(parameter)
    return pair


def load(store):
    """Train and val fluctuations of unit variance, padded to multiples of 32, and their mask."""
    dataset = open_store(store)
    u = np.stack([dataset[name].values for name in choose_variables(dataset, None)], 1, dtype="f4")
    split = Split("random", 0.2, 0.1, 0.05, 0).labels(len(u))
    u -= u[split == TRAIN].mean(0)
    mask = np.isfinite(u[:1]).astype("f4")
    u = np.nan_to_num(u / np.nanstd(u[split == TRAIN]), copy=False)
    padding = [(0, 0), (0, 0), *((0, -n % 32) for n in u.shape[2:])]
    return (
        torch.from_numpy(np.pad(x, padding)) for x in (u[split == TRAIN], u[split == VAL], mask)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["paper", "strided"])
    parser.add_argument("store")
    parser.add_argument("--target", type=float, default=95, help="stop at this val E_k")
    parser.add_argument("--seconds", type=float, default=600, help="or after this long")
    args = parser.parse_args()
    torch.manual_seed(0)
    start = time.perf_counter()
    train, val, mask = load(args.store)
    encoder, decoder = pair = networks(
        args.kind, train.shape[1], [n // 32 for n in train.shape[2:]]
    )
    optimizer = torch.optim.Adam(pair.parameters(), 1e-3)
    energy, seen, stepping, capped = -math.inf, 0, 0.0, False
    while energy < args.target and not capped:
        began = time.perf_counter()
        for rows in torch.randperm(len(train)).split(16):
            x = train[rows]
            mean, log_variance = encoder(x).chunk(2, 1)
            rebuilt = decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean)) * mask
            divergence = 0.5 * (mean**2 + log_variance.exp() - 1 - log_variance).sum(1).mean()
            loss = nn.functional.mse_loss(rebuilt, x) / mask.mean() + 1e-3 * divergence
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            seen += len(x)
            if capped := time.perf_counter() - start > args.seconds:
                break
        stepping += time.perf_counter() - began
        with torch.no_grad():
            ratios = [
                (x - decoder(encoder(x)[:, :LATENTS]) * mask).flatten(1).square().sum(1)
                / x.flatten(1).square().sum(1)
                for x in val.split(16)
            ]
        energy = 100 * (1 - torch.cat(ratios).mean().item())
    result = {"seconds": time.perf_counter() - start, "E_k": energy, "rate": seen / stepping}
    print(json.dumps(result | {"parameters": sum(p.numel() for p in pair.parameters())}))


if __name__ == "__main__":
    main()
