import numpy as np
import pytest
import torch
from flows import datamodule, fit, stored, waves
from hypothesis import given
from hypothesis import strategies as st

from flowmodes import FlowmodesError, machine
from flowmodes.data.samples import Samples, ShuffledBatches


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=8),
    st.integers(1, 7),
    st.integers(1, 30),
    st.integers(1, 3),
)
def test_an_epoch_holds_each_row_once_over_all_ranks(lengths, size, buffer_rows, ranks):
    edges = np.cumsum([0, 6, *lengths]).tolist()
    values = torch.arange(float(edges[-1]))[:, None]
    samples = Samples((1,), edges, lambda i: values[edges[i] : edges[i + 1]], gaps=False)
    rows = np.array([row for row in range(edges[-1]) if row % 4])
    loaders = [
        ShuffledBatches(samples, rows, size, buffer_rows, lambda: 0, None, r, ranks)
        for r in range(ranks)
    ]
    batches = [list(loader) for loader in loaders]
    assert all(len(each) == len(loaders[0]) and all(map(len, each)) for each in batches)
    assert sorted(int(x) for each in batches for batch in each for x in batch) == rows.tolist()


@pytest.fixture
def store(tmp_path):
    return stored(waves(120), tmp_path / "f.zarr", encoding={"u": {"chunks": (8, 10, 26)}})


def test_streamed_blocks_are_whole_chunks_and_equal_the_samples_in_memory(store):
    streamed, held = datamodule(store, memory_mb=0.05), datamodule(store)
    assert len(streamed.samples.edges) > 2
    assert all(edge % 8 == 0 for edge in streamed.samples.edges)
    torch.testing.assert_close(streamed.samples.take(np.arange(120)), held.samples.load(0))
    assert streamed.survey.fingerprint == held.survey.fingerprint


def test_a_streamed_run_scores_as_one_in_memory(store, tmp_path):
    streamed, held = (
        fit(store, tmp_path / str(mb), model="ae", max_epochs=10, memory_mb=mb) for mb in (0.05, 99)
    )
    assert streamed.metrics["pod"]["E_k"] == pytest.approx(held.metrics["pod"]["E_k"], abs=1e-3)
    assert streamed.metrics["E_k"]["val"] == pytest.approx(held.metrics["E_k"]["val"], abs=2)


def test_a_damaged_chunk_is_named(store, tmp_path):
    chunk = store / "u/c/3/0/0"
    chunk.write_bytes(chunk.read_bytes()[:40])
    with pytest.raises(FlowmodesError, match="store is damaged"):
        fit(store, tmp_path / "run")


def test_the_budget_respects_slurm_and_the_tightest_cgroup(tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / "job/memory.max").write_text("4096\n")
    (tmp_path / "own").write_text("0::/job/step\n")
    assert machine.cgroup_limit(tmp_path, tmp_path / "own") == 4096
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "200")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "2")
    assert machine.memory_budget_mb() == 100


def test_very_large_snapshots_get_a_small_batch():
    flow = waves(8, (2, 2)).isel(x=np.zeros(2048, int), y=np.zeros(1024, int)).drop_vars(["x", "y"])
    assert datamodule(flow.astype("float32"), memory_mb=256).batch_size == 4
