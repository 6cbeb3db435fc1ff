import math

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from farm.stats.paired import speedup_interval, t_quantile
from farm.stats.quality import tolerance


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 5, 9, 30, 501])
@pytest.mark.parametrize("probability", [0.975, 0.995])
def test_t_agrees_with_scipy(probability, freedom):
    assert t_quantile(probability, freedom) == pytest.approx(stats.t.ppf(probability, freedom), rel=1e-8)


@given(st.lists(st.tuples(st.floats(0.01, 1e4), st.floats(0.01, 1e4)), min_size=2, max_size=20))
def test_the_interval_agrees_with_scipy(rounds):
    cpu, npu = numpy.array(rounds).T
    logs = numpy.log(cpu / npu)
    margin = stats.t.ppf(0.975, len(logs) - 1) * logs.std(ddof=1) / math.sqrt(len(logs))
    speedup, interval = speedup_interval(cpu, npu)
    assert speedup == pytest.approx(stats.gmean(cpu / npu))
    assert interval == pytest.approx(numpy.exp([logs.mean() - margin, logs.mean() + margin]))


def test_one_round_has_no_interval():
    assert speedup_interval([30], [3]) == (10, None)


def test_equal_rounds_do_not_hide_the_rounding():
    _, (low, high) = speedup_interval([7.2] * 5, [0.72] * 5, npu_resolution_ms=0.01)
    assert 7.2 / 0.725 < low < 7.2 / 0.724 and 7.2 / 0.716 < high < 7.2 / 0.715


@pytest.mark.parametrize(("cpu", "npu"), [([], []), ([1, 2], [1]), ([1, 2], [1, 0]), ([1, math.nan], [1, 1])])
def test_bad_rounds_are_refused(cpu, npu):
    with pytest.raises(ValueError):
        speedup_interval(cpu, npu)


@pytest.mark.parametrize(
    ("usual", "resolution", "allowed"),
    [
        (0.75, None, 0.01),
        (0.75, 0.02, 0.02),
        (40, None, 0.4),
        (0.0001, 0.1, 0.00001),
        (0.02, 0.02, 0.02),
        (0, 0.01, 0.01),
    ],
)
def test_a_small_score_has_a_tolerance_of_its_own_size(usual, resolution, allowed):
    assert tolerance(usual, resolution) == pytest.approx(allowed)
