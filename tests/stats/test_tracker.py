import math
import statistics

import numpy
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.stats.baseline import Baseline
from farm.stats.tracker import judge_latency
from tests.history.nights import quiet

QUIET = quiet(30)
TWO_SPEEDS = [ms * (1.3 if night % 3 == 1 else 1) for night, ms in enumerate(QUIET)]


@pytest.mark.parametrize(
    ("values", "verdict"),
    [
        ([], "learning"),
        ([*quiet(18), 99], "learning"),
        (quiet(20), "ok"),
        ([*QUIET, 10.5], "suspect"),
        ([*QUIET, 1000], "suspect"),
        ([*QUIET, 13, 10], "ok"),
        ([*QUIET, 10.5, 10.5], "regressed"),
        ([*QUIET, 13, 13, 10], "ok"),
        ([*QUIET, 13, 13, 10, 13], "regressed"),
        ([*QUIET, 13, 13, 13, 10], "regressed"),
        (QUIET + quiet(500, 10.5), "regressed"),
        (QUIET + [11] * 9 + [10, 10], "regressed"),
        (QUIET + [11] * 9 + [10, 10, 11, 10], "regressed"),
        (QUIET + [11] * 9 + [10, 10, 10], "ok"),
        (QUIET + [11] * 90 + [10, 10, 10, 11, 11], "regressed"),
        (quiet(12) + [11] * 40, "regressed"),
        ([*quiet(15), 30, *quiet(15), 10.5, 10.5], "regressed"),
        (QUIET + [9] * 10, "improved"),
        (QUIET + [9] * 10 + [10] * 3, "ok"),
        (QUIET + quiet(25, 9), "ok"),
        (QUIET + quiet(25, 9) + [10, 10], "regressed"),
        ([10] * 40, "ok"),
        ([10] * 30 + [10.09] * 9, "ok"),
        ([10] * 30 + [11] * 2, "regressed"),
        ([1.0] * 30 + [2.0] * 2, "regressed"),
        ([0.72] * 30 + [0.73] * 4, "ok"),
        ([0.72] * 30 + [0.725, 0.73, 0.73], "ok"),
        ([0.72] * 30 + [0.76] * 2, "regressed"),
        ([12, 12, 12, 13] * 8 + [13] * 4, "ok"),
        (TWO_SPEEDS + [13] * 4, "ok"),
        (TWO_SPEEDS + [13] * 12, "regressed"),
        (TWO_SPEEDS + [13] * 200, "regressed"),
        (TWO_SPEEDS + [13] * 12 + [10], "ok"),
        ([*TWO_SPEEDS, 14, 14], "regressed"),
        (TWO_SPEEDS + [10.6, 10.6, 13.8] * 9, "regressed"),
        (TWO_SPEEDS + [9.4, 9.4, 12.2] * 2 + [9.4], "improved"),
    ],
)
def test_verdicts(values, verdict):
    assert judge_latency(values) == verdict


def test_a_stated_resolution_is_believed():
    values = [12] * 30 + [13] * 3
    assert (judge_latency(values), judge_latency(values, resolution_ms=1)) == ("regressed", "ok")


@pytest.mark.parametrize(
    "container",
    [
        tuple,
        numpy.array,
        lambda v: numpy.array(v, "float32"),
        lambda v: pandas.Series(v, index=range(99, 66, -1)),
    ],
)
def test_arrays_and_series_are_taken_by_position(container):
    assert judge_latency(container([0.72] * 30 + [0.73] * 3)) == "ok"
    assert judge_latency(container([0.72] * 30 + [0.77] * 3)) == "regressed"


@pytest.mark.parametrize("gap", [math.nan, math.inf, 0, -1, None, pandas.NA])
def test_a_night_without_a_measurement_is_no_evidence(gap):
    assert judge_latency([gap] * 30 + [10]) == "learning"
    assert judge_latency([*QUIET, 11, 11, gap, gap, gap, 11]) == "regressed"
    with pytest.raises(ValueError, match="above zero"):
        judge_latency([*QUIET, gap])


@given(st.lists(st.floats() | st.sampled_from([5.0, 10.0, 20.0]), max_size=80))
def test_any_history_gets_a_verdict(values):
    assert judge_latency([*QUIET, *values, 10]) in {"ok", "suspect", "regressed", "improved"}


@given(st.floats(1.04, 50), st.integers(2, 100), st.floats(0.01, 1000))
def test_a_regression_never_clears_by_waiting(factor, nights, scale):
    assert judge_latency(quiet(25, scale) + quiet(nights, scale * factor)) == "regressed"


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=60))
def test_the_baseline_is_the_plain_formula(logs):
    middle = statistics.median(logs)
    reach = 4 * max(0.002, 1.4826 * statistics.median_high(abs(log - middle) for log in logs))
    kept = [log for log in logs if middle - reach <= log <= middle + reach]
    baseline = Baseline.of(sorted(logs), 0.002, 0.01)
    assert baseline.count == len(kept)
    assert baseline.centre == pytest.approx(statistics.fmean(kept), abs=1e-9)
    assert baseline.deviation == pytest.approx(max(statistics.stdev(kept), 0.002) * (1 + 3 / len(kept)))
