import numpy as np
import pandas as pd
import pytest
from flows import datamodule, waves
from hypothesis import given
from hypothesis import strategies as st

from flowmodes import FlowmodesError
from flowmodes.data.splits import GAP, TEST, TRAIN, VAL, Split


@given(st.integers(20, 3000), st.integers(0, 9))
def test_test_is_the_end_behind_a_gap_and_val_a_fifth_of_the_rest(count, seed):
    labels = Split("random", 0.2, 0.1, 0.05, seed).labels(count)
    test, gap = round(0.1 * count), round(0.05 * count)
    assert (labels[-test:] == TEST).all()
    assert (labels[-test - gap : -test] == GAP).all()
    assert (labels == VAL).sum() == round(0.2 * (count - test - gap))


def test_blocked_val_has_its_own_gap():
    expected = np.repeat([TRAIN, GAP, VAL, GAP, TEST], [63, 5, 17, 5, 10])
    np.testing.assert_array_equal(Split("blocked", 0.2, 0.1, 0.05, 0).labels(100), expected)


def test_the_whole_record_has_no_gap():
    assert (Split("blocked", 0, 0, 0.05, 0).labels(100) == TRAIN).all()


def test_time_range_and_stride_follow_the_time_values():
    shuffled = waves().isel(time=np.random.default_rng(0).permutation(60))
    data = datamodule(shuffled, time_range=[2, 12], stride=2)
    np.testing.assert_array_equal(data.study.coords["time"], np.arange(2, 12.1, 0.5))


def test_time_range_takes_dates_and_open_ends():
    dated = waves().assign_coords(time=pd.date_range("2020-01-01", periods=60))
    assert len(datamodule(dated, time_range=["2020-02-01", None]).split) == 29
    with pytest.raises(FlowmodesError, match="selects no snapshot"):
        datamodule(dated, time_range=["2021-01-01", None])
