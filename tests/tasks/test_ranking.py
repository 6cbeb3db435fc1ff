import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from farm.results import Latency, Prediction
from farm.tasks.classify.dataset import wilson_interval
from farm.tasks.classify.ranking import Ranking
from farm.tasks.labels import Labels
from farm.tensors.agreement import distance
from tests.tasks.support import tensor


def ranked(values, dtype="int8", offset=0, softmax=False, labels=None):
    return Ranking.of_tensor(tensor(values, dtype), offset=offset, softmax=softmax, labels=labels)


def test_either_side_of_an_int8_tie_is_top1():
    ranking = ranked([3, 90, 7, 90, 0, 1])
    assert [ranking.within(str(index), 1) for index in range(4)] == [False, True, False, True]
    assert ranking.tied_best == [1, 3]


def test_a_tie_across_fifth_place_counts_but_the_floor_does_not():
    assert ranked([9, 8, 7, 6, 5, 5, 1]).within("5", 5)
    assert not ranked([100] + [-128] * 99).within("2", 5)


@pytest.mark.parametrize("values", [[0, 0], [5] * 4, [-128] * 1000, [127] * 500 + [0] * 500])
def test_a_constant_or_saturated_output_has_no_top1(values):
    assert not ranked(values).within("0", 1)


def test_a_printed_list_of_equal_scores_has_no_top1():
    printed = [Prediction(index=index, score=0.001) for index in range(5)]
    assert not Ranking.of_printed(printed, offset=0, classes=None, labels=None).within("0", 1)


def test_scores_are_dequantised_and_classes_shifted():
    quantised = replace(tensor([0, 10, 200], "uint8"), scale=0.5, zero_point=100)
    best = Ranking.of_tensor(quantised, offset=1, softmax=False, labels=Labels(["a", "b"])).topk[0]
    assert best == Prediction(index=1, label="b", score=50)
    assert ranked([0, math.log(3)], "float64", softmax=True).topk[0].score == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("values", "offset", "index"), [([0, 0, 9], 1, 1), ([0, 9], 0, 1), ([0, 0, 9], 0, 2)]
)
def test_a_background_line_in_the_labels_never_shifts_the_names(values, offset, index):
    ranking = ranked(values, offset=offset, labels=Labels(["background", "ant", "bee"]))
    assert (ranking.topk[0].index, ranking.topk[0].label) == (index, "bee")
    assert ranking.within("bee", 1)


@given(st.lists(st.integers(-128, 127), min_size=2, max_size=40), st.randoms())
def test_the_verdict_on_a_class_does_not_depend_on_where_it_sits(values, random):
    order = random.sample(range(len(values)), len(values))
    shuffled = ranked([values[at] for at in order])
    for k in (1, 5):
        assert ranked(values).within("0", k) == shuffled.within(str(order.index(0)), k)


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=60))
def test_ranking_in_blocks_gives_the_order_of_a_full_sort(values):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("farm.tensors.raw._BLOCK", 16)
        order = [item.index for item in ranked(values).ranked]
    assert order == np.argsort(-np.array(values), kind="stable")[:11].tolist()


def test_relative_error_sees_the_wrong_scale_that_cosine_hides():
    apart = distance([tensor([2, 4, 6])], [tensor([1, 2, 3])])
    assert (apart.cosine, apart.relative_error, apart.max_abs_error) == pytest.approx((1, 1, 3))


def test_outputs_pair_by_name_and_the_worst_counts():
    ours = [tensor([1, 0], name="boxes"), tensor([0, 1, 0], name="scores")]
    theirs = [tensor([1, 0, 0], name="scores"), tensor([1, 0], name="boxes")]
    assert distance(ours, theirs).cosine == 0
    assert math.isnan(distance([tensor([1]), tensor([np.nan])], [tensor([1]), tensor([1])]).relative_error)


@given(st.integers(1, 5000).flatmap(lambda total: st.tuples(st.integers(0, total), st.just(total))))
def test_the_accuracy_interval_is_wilsons(counts):
    expected = binomtest(*counts).proportion_ci(method="wilson")
    assert wilson_interval(*counts) == pytest.approx(tuple(expected), abs=1e-6)


@given(st.lists(st.floats(0.001, 1e4), min_size=1, max_size=120))
def test_a_latency_summary_claims_no_more_than_its_samples_hold(samples):
    summary = Latency.of(samples)
    assert summary.median == pytest.approx(np.median(samples))
    assert summary.min <= summary.mean <= summary.max
    assert summary.p99 is None and (summary.p90 is None) == (len(samples) < 100)
