"""The case and the split of each snapshot, in results that may hold several cases in a row."""

from itertools import pairwise

import numpy as np
import xarray as xr


def case_slices(results: xr.Dataset | xr.DataArray) -> dict[str, slice]:
    """Each case's part of the time axis. A record on its own is one case without a name."""
    count = results.sizes["time"]
    if "case" not in results.coords or results["case"].dims != ("time",):
        return {"": slice(0, count)}
    names = results["case"].values
    edges = [0, *(np.flatnonzero(names[1:] != names[:-1]) + 1).tolist(), count]
    return {str(names[start]): slice(start, stop) for start, stop in pairwise(edges)}


def split_names(results: xr.Dataset, codes: str = "split") -> np.ndarray:
    """train, val, test or gap, for each value of the array `codes`."""
    return np.array(results["split"].attrs["flag_meanings"].split())[results[codes].values]


def rows_by_case(rows: np.ndarray, cases: dict[str, slice], per_time: int) -> dict[str, np.ndarray]:
    """Shares out the ascending numbers of samples, of which each snapshot has `per_time`."""
    return {
        name: rows[slice(*np.searchsorted(rows, [per_time * times.start, per_time * times.stop]))]
        for name, times in cases.items()
    }
