import math

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import regression
from farm.stats.confirm import paired_trial
from farm.stats.paired import speedup_interval, t_quantile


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


def trial(old, new):
    return paired_trial(iter(old).__next__, iter(new).__next__, 0.01)


def test_a_trial_needs_a_difference_that_is_both_sure_and_large():
    assert trial([10] * 6, [10.5] * 6).slower
    assert not trial([10] * 6, [10.05] * 6).slower
    assert not trial([10] * 6, [10.4, 9.9] * 3).slower
    assert not trial([10.5] * 6, [10] * 6).slower


def test_a_trial_repeats_a_pair_with_a_spike_or_no_figure():
    assert trial([10, 13, None, *[10] * 5], [10.5] * 8).old_ms == [10] * 6
    assert trial([None] * 4, [10] * 4) is None


def test_a_board_that_warms_up_favours_neither_side():
    warming = (10 * 1.012**step for step in range(99))
    assert not paired_trial(warming.__next__, warming.__next__, 0.1).slower


@pytest.mark.parametrize("noise", regression.NOISES)
def test_simulated_false_alarms(noise):
    assert regression.false_alarms(noise, 600, "quick", runner=False) <= 3
    assert regression.false_alarms(noise, 300, "quick", runner=True, rebuilt=True) <= 3


def test_simulated_detection():
    assert regression.detected(0.01, 300, "quick", runner=False, new_files=False, within=3) >= 97
    assert regression.detected(0.01, 300, "quick", runner=True, new_files=True, within=1) >= 98


def test_simulated_coverage():
    assert 93 <= regression.coverage(0.01, 3000, "quick", rounds=6) <= 97
