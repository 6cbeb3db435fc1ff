import math
import random
from collections import Counter
from itertools import count

import numpy
import pytest
from scipy import stats

from farm.results import Metric
from farm.stats.ab import PairedTest
from farm.stats.paired import Shift
from tests.support.simulation import side_by_side


def ab_test(old, new, metrics, **options):
    return side_by_side(PairedTest(metrics, **options), old, new)


def metrics(*names, **fields):
    return {name: Metric.built_in(name, 1).model_copy(update=fields) for name in names}


def side(*launches):
    """Gives each launch in turn, and the last from then on."""
    turns = count()
    return lambda: launches[min(next(turns), len(launches) - 1)]


def latency(old, new, resolution=None, **options):
    sides = (side(*({"latency": ms} if ms is not None else None for ms in times)) for times in (old, new))
    return ab_test(*sides, metrics("latency", resolution=resolution), **options)["latency"]


def test_steady_metrics_are_decided_at_once_each_in_its_direction():
    old = {"latency": 10, "throughput": 100, "peak_memory": 50, "energy": 2, "cpu_share": 0, "map": 0.4}
    new = {"latency": 10.05, "throughput": 90, "peak_memory": 40, "energy": 2.03, "cpu_share": 0.3, "map": 0}
    found = ab_test(side(old), side(new), metrics(*old), cases=20)
    assert [result.verdict for result in found.values()] == [
        "same",
        "worse",
        "better",
        "same",
        "worse",
        "worse",
    ]
    assert [len(result.olds) for result in found.values()] == [6] * 5 + [1]
    assert found["throughput"][:5] == ("worse", 100, 90, -0.1, (-0.1, -0.1))
    assert (found["cpu_share"][1:4], found["map"][1:4]) == ((0, 0.3, None), (0.4, 0, -1))


@pytest.mark.parametrize(
    ("new", "resolution", "verdict"),
    [(0.795, None, "same"), (0.78, None, "worse"), (0.78, 0.02, "same"), (0.7, 0.1, "worse")],
)
def test_accuracy_may_lose_a_point_or_one_sample(new, resolution, verdict):
    found = ab_test(side({"top1": 0.8}), side({"top1": new}), metrics("top1", resolution=resolution))
    assert found["top1"].verdict == verdict


def test_a_figure_of_the_first_launch_alone_needs_a_large_change():
    for share, verdict in ((0.11, "same"), (0.5, "worse")):
        old, new = (side({"latency": 1, "cpu_share": value}, {"latency": 1}) for value in (0.1, share))
        assert ab_test(old, new, metrics("latency", "cpu_share"))["cpu_share"].verdict == verdict


def test_one_small_tick_is_no_change():
    assert [latency([0.72], [ms], 0.01).verdict for ms in (0.73, 0.74)] == ["same", "worse"]


def test_spikes_and_lost_launches_only_add_pairs():
    found = latency([10, 13, None, 0, 10], [10.5])
    assert (found.verdict, found.change) == ("worse", 0.05) and len(found.olds) > 6


def test_a_side_that_cannot_be_measured_is_undecided():
    assert latency([None], [10]).verdict == latency([10, None], [10]).verdict == "undecided"


def test_a_board_that_warms_up_favours_neither_side():
    warming = ({"latency": 10 * 1.012**step} for step in count())
    assert ab_test(warming.__next__, warming.__next__, metrics("latency"))["latency"].verdict == "same"


@pytest.mark.parametrize(("pairs", "verdict"), [(0, "undecided"), (2, "undecided"), (4, "worse")])
def test_a_test_that_is_cut_short_uses_the_pairs_that_it_has(pairs, verdict):
    test = PairedTest(metrics("latency"))
    for _ in range(pairs):
        test.add({"latency": 10}, {"latency": 11})
    assert (test.pairs_wanted, test.results()["latency"].verdict) == (6 - pairs, verdict)


def test_the_ranked_interval_agrees_with_scipy():
    differences = numpy.random.default_rng(0).standard_t(3, 80)
    for end, alternative in zip(Shift(list(differences)).interval(0.995), ("greater", "less"), strict=True):
        assert 0.004 < stats.wilcoxon(differences - end, alternative=alternative).pvalue <= 0.0051


def test_a_noisy_computer_tells_six_percent_from_nothing():
    chance = random.Random(0)

    def noisy(factor):
        spike = lambda: chance.uniform(1.05, 1.3) if chance.random() < 0.05 else 1  # noqa: E731
        return lambda: {"latency": factor * spike() * math.exp(chance.gauss(0, 0.04))}

    for factor, verdict in ((1, "same"), (1.06, "worse")):
        found = (ab_test(noisy(1), noisy(factor), metrics("latency"), cases=20) for _ in range(100))
        assert Counter(result["latency"].verdict for result in found) == {verdict: 100}
