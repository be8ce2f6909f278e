"""The leading 20 POD modes of the whole urban flow, by flowmodes and by its peers.

Each is timed from opening the store, and on a matrix that is ready in memory. MODULO joins in if
`modulo_vki` is installed.
"""

import contextlib
import importlib.util
import time

import numpy as np
from sklearn.utils.extmath import randomized_svd

from flowmodes.config import Composer, to_plain
from flowmodes.data.store import open_store
from flowmodes.linear.pod import pod_of_blocks
from flowmodes.runs.building import build
from flowmodes.runs.settling import for_machine

MODES, ACCURACY = 20, 1e-3


def best_time(function, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


def read():
    u = open_store("sample:urban").u.values.astype(np.float32).reshape(1200, -1)
    return np.nan_to_num(u - u.mean(0), copy=False)


def modulo(matrix):
    from modulo_vki import ModuloVKI

    with contextlib.redirect_stdout(None):
        return ModuloVKI(matrix.T, n_Modes=MODES).POD(verbose=False)[2]


def main():
    matrix = read()
    exact = np.linalg.eigvalsh(matrix.astype(float) @ matrix.T.astype(float))[: -MODES - 1 : -1]

    def error(singular_values):
        return np.abs(singular_values[:MODES] ** 2 / exact - 1).max()

    # The fewest iterations that reach the accuracy, which is kinder than scikit-learn's default.
    iterations = next(
        n
        for n in range(20)
        if error(randomized_svd(matrix, MODES, n_iter=n, random_state=0)[1]) < ACCURACY
    )
    solvers = {
        "flowmodes": lambda m: np.sqrt(
            len(m)
            * pod_of_blocks(
                lambda: [m], m.shape, MODES, exact=MODES, fits=True, spectrum=False
            ).energies
        ),
        "numpy SVD": lambda m: np.linalg.svd(m, full_matrices=False)[1],
        f"randomized SVD, {iterations} iterations": lambda m: randomized_svd(
            m, MODES, n_iter=iterations, random_state=0
        )[1],
    } | ({"MODULO": modulo} if importlib.util.find_spec("modulo_vki") else {})
    with Composer() as composer:
        whole = ["data.val_fraction=0", "data.test_fraction=0"]
        composed = composer.compose(["model=pod", f"model.latent_dim={MODES}", *whole])
        config = for_machine(to_plain(composed, None, []))

    def ours_from_store():
        model, data = build(config)
        model.fit(data)

    for name, solve in solvers.items():
        repeats = 1 if name == "numpy SVD" else 5
        ready, values = best_time(lambda solve=solve: solve(matrix), repeats)
        whole = ours_from_store if name == "flowmodes" else lambda solve=solve: solve(read())
        print(
            f"  {name}: {best_time(whole, repeats)[0]:.2f} s from the store, "
            f"{ready:.2f} s in memory, error {error(values):.0e}"
        )


if __name__ == "__main__":
    main()
