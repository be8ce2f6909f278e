import re
import shlex

import numpy as np
import pytest
import xarray as xr
import zarr
from hydra.core.override_parser.overrides_parser import OverridesParser
from hypothesis import given
from hypothesis import strategies as st
from importers.flows import record
from omegaconf import OmegaConf

from flowmodes.cli import run
from flowmodes.importers import piv, summary, survey

DIMS = ("time", "y", "x")


def save(**fields):
    xr.Dataset({name: (DIMS, values) for name, values in fields.items()}).to_netcdf("a.nc")
    return "a.nc"


def smooth(count=6):
    return record(count, np.linspace(0, 2, 20), np.linspace(1, 2, 16))


def test_missing_values_are_counted_and_stay_missing(importer, capsys):
    u, _ = smooth()
    u[np.random.default_rng(0).random(u.shape) < 0.05] = np.nan
    u[3] = np.nan
    np.testing.assert_array_equal(importer(save(u=u))["u"], u)
    assert f"missing      {np.isnan(u).sum()} (" in importer.summary
    assert "snapshots wholly missing: 1" in importer.summary
    assert f"mean {np.nanmean(u):.4g}, standard deviation {np.nanstd(u):.4g}" in importer.summary
    assert run(["info", "out.zarr"]) == 0
    assert capsys.readouterr().out == importer.summary


@pytest.mark.parametrize("scale", [1e-6, 1, 1e4])
def test_correlation_of_a_known_process_in_blocks(importer, monkeypatch, scale):
    monkeypatch.setattr(survey, "BLOCK_VALUES", 20_000)
    u = np.random.default_rng(0).normal(size=(400, 12, 12))
    for t in range(1, len(u)):
        u[t] = 0.6 * u[t - 1] + 0.8 * u[t]
    importer(save(u=scale * (u + 1e3), w=0 * u))
    found = re.search(r"correlation +(\S+)", importer.summary)
    assert float(found[1]) == pytest.approx(0.6, abs=0.02)


def test_identical_snapshots_are_pointed_out(importer):
    importer(save(u=np.tile(smooth(1)[0], (3, 1, 1))))
    assert "the snapshots are identical" in importer.summary


def test_piv_faults_are_counted_and_changed_only_on_request(importer):
    clean, v = smooth()
    u = clean.copy()
    u[1, 5, 5], u[4, 0, 7] = 900, -20
    u[:, 8:, 10:] = v[:, 8:, 10:] = 0
    np.testing.assert_array_equal(importer(save(u=u, v=v))["u"], u)
    assert "1, the worst u = 900 in snapshot 1" in importer.summary
    assert re.search(r"480 \(25%\) .* --missing 0", importer.summary)
    assert "--outliers median" in importer.summary

    repaired = importer("a.nc", "--missing", "0", "--outliers", "median")["u"].values
    assert np.isnan(repaired[:, 8:, 10:]).all()
    changed = np.argwhere(np.isfinite(repaired) & (repaired != u))
    assert changed.tolist() == [[1, 5, 5], [4, 0, 7]]
    assert np.nanmax(np.abs(repaired - clean)) < 0.2
    assert "2 spurious vectors became" in importer.summary


@given(st.integers(0, 999), st.floats(0, 0.6), st.sampled_from([1e-6, 1, 1e4]))
def test_median_test_agrees_with_its_definition(seed, gaps, scale):
    rng = np.random.default_rng(seed)
    u = scale * rng.standard_t(2, (2, 5, 6))
    u[rng.random(u.shape) < gaps] = np.nan
    expected = []
    for t, row, column in np.argwhere(np.isfinite(u)):
        others = u[t].copy()
        others[row, column] = np.nan
        around = others[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
        if len(around := around[np.isfinite(around)]) >= 3:
            median, noise = np.median(around), piv.NOISE * np.nanmedian(np.abs(u[t]))
            if abs(u[t, row, column] - median) > 2 * (np.median(np.abs(around - median)) + noise):
                expected.append([t, row, column])
    assert np.transpose(piv.median_test([u])[0]).tolist() == expected


@given(st.text("a1é =,:'\"\\${}[]();~*.", min_size=1))
def test_the_train_command_carries_any_text(text):
    dataset = xr.Dataset({name: (DIMS, np.zeros((1, 1, 1))) for name in (f"p{text}", "q")})
    words = shlex.split(summary.train_command(dataset, text))[2:]
    overrides = OverridesParser.create().parse_overrides(words)
    config = OmegaConf.create({item.key_or_group: item.value() for item in overrides})
    assert config["data.path"] == text
    assert list(config["data.variables"]) == [f"p{text}"]


def test_info_on_a_foreign_store_and_on_none(importer, capsys):
    u = xr.DataArray(smooth()[0], {"t": np.arange(6) ** 2}, ("t", "y", "x"))
    u.transpose("x", "t", "y").to_dataset(name="u").to_zarr("a.zarr", consolidated=False)
    assert run(["info", "a.zarr"]) == 0
    assert "uneven, from 1 to 9" in capsys.readouterr().out
    assert run(["info", "absent.zarr"]) == 1


def test_a_long_record_is_sampled_for_the_median_test(importer, monkeypatch):
    monkeypatch.setattr(survey, "BLOCK_VALUES", 320)
    monkeypatch.setattr(survey, "MAX_TESTED", 1000)
    u, _ = smooth()
    u[:, 5, 5] = 900
    source = xr.Dataset({"u": (DIMS, u)})
    source.to_zarr("a.zarr", consolidated=False, encoding={"u": {"chunks": (1, 16, 20)}})
    assert "3 (0.312%) of 960 sampled vectors fail" in summary.summarise("a.zarr")


def test_info_takes_what_training_takes_and_samples_a_large_store(importer, monkeypatch, capsys):
    monkeypatch.setattr(summary, "MAX_POINTS", 2**10)
    for name, width in (("a.zarr", 2**15), ("b.zarr", 2**16 + 1)):
        zarr.create_group(name).create_array(
            "u", shape=(1, 2**15, width), dtype="f4", fill_value=np.nan, dimension_names=DIMS
        )
    assert "The figures are of a sample" in summary.summarise("a.zarr")
    assert run(["info", "b.zarr"]) == 1
    assert "the limit is 2,147,483,648" in capsys.readouterr().err
