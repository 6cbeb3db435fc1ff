import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.report.views import boards, formatting, plots, trends
from farm.results import Check, Latency, Metric, Trend, TrendPoint
from tests.report.runs import RUN_ID, at_most, bare, measured, metrics, night_id, regression


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.72, "0.72"), (3.76543, "3.765"), (123456.7, "123457"), (0.0, "0"), (math.nan, "NaN"), (285, "285")],
)
def test_numbers_gain_no_digits(value, text):
    assert formatting.number(value) == text


@pytest.mark.parametrize(("seconds", "text"), [(0.42, "0.42 s"), (59.7, "1 min"), (7500, "2 h 5 min")])
def test_durations(seconds, text):
    assert formatting.duration(seconds) == text


@pytest.mark.parametrize(
    ("check", "text"),
    [
        (at_most("t", 3.0, 4), "+1 ms (+25.0%)"),
        (at_most("t", 5.0, 4), "-1 ms (-25.0%)"),
        (at_most("t", 70.0, 85, "°C"), "+15 °C"),
        (at_most("t", 1, 0, None), "-1"),
        (at_most("t", 48.0, 4), "-44 ms"),
        (Check(name="t", metric="map", value=0.31, limit=0.35, passed=False, bound="min"), "-4%"),
        (Check(name="t", value=8, limit=10, passed=False, bound="min"), "-2 (-20.0%)"),
        (Check(name="top1", value=281, limit=285, passed=False), ""),
        (at_most("t", None, 4), ""),
        (at_most("t", math.nan, 4), ""),
    ],
)
def test_margins(check, text):
    assert formatting.margin(check) == text


@given(st.floats(0.001, 1e6), st.floats(1e-9, 1e-2))
def test_a_value_just_over_its_limit_reads_as_over_it(limit, excess):
    check = at_most("t", limit * (1 + excess), limit, None)
    assert float(formatting.check_value(check)) > float(formatting.check_limit(check).removeprefix("≤ "))


def heights(chart):
    return [int(y) for y in chart.line[1:].split()[1::2]]


@given(st.lists(st.floats(), max_size=20))
def test_any_samples_stay_inside_the_chart(samples):
    chart = plots.samples_chart(bare(samples_ms=samples))
    assert (chart is not None) == any(map(formatting.is_finite, samples))
    if chart:
        assert all(0 <= y <= plots.HEIGHT for y in heights(chart))


@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5))
def test_an_axis_holds_its_values_and_reads_as_plain_numbers(values):
    low, high = plots.axis_ends(values)
    slack = 1e-8 * (high - low) + 1e-9
    assert low - slack <= min(values) and max(values) <= high + slack
    if max(map(abs, values)) > 1e-4 or not any(values):
        assert "e" not in "".join(plots.axis_labels(high, low))


def test_a_rate_reads_as_one():
    assert formatting.quantity(40.234, "1/s") == "40.23/s"


def test_thinning_keeps_a_lone_spike():
    samples = [1.0] * 50_000
    samples[31_337] = 9.0
    chart = plots.samples_chart(bare(samples_ms=samples))
    assert len(heights(chart)) <= plots.MAX_POINTS + 2
    assert heights(chart).count(0) == 1 and chart.y_labels[0] == "9"


def test_a_tool_that_prints_only_a_mean_gets_one_bar_and_no_curve():
    latency = Latency(mean=0.72)
    assert plots.samples_chart(bare(latency_ms=latency)) is None
    assert plots.summary_bars(latency) == [("mean", "100.0%")]


def test_the_trend_ends_with_this_run_and_marks_the_bad_ones():
    (chart,) = trends.charts(measured(ms=5.2, trend=regression()), RUN_ID)
    assert len(heights(chart)) == 27
    assert len(re.findall("M", chart.marked)) == 3
    assert chart.level > 90


def test_nights_of_a_wrong_answer_are_marked_though_they_gave_no_point():
    recent = [TrendPoint(run=night_id(days_ago), ms=4.0) for days_ago in (10, 9, 2)]
    trend = Trend(recent=recent, bad_runs=[night_id(1)], first_bad_run=night_id(1), known=True)
    (chart,) = trends.charts(measured(status="failed", trend=trend), RUN_ID)
    assert chart.x_labels == ["19 Feb", "24 Feb", "1 Mar"]
    assert chart.line[1:].split()[::2] == ["0", "60", "480", "600"]
    assert re.findall(r"M(\d+)", chart.bands) == ["540", "600"]


def test_a_run_dated_in_the_future_does_not_stretch_a_trend():
    recent = [TrendPoint(run=night_id(days_ago), ms=4.0) for days_ago in (-365, 2, 1)]
    (chart,) = trends.charts(measured(trend=Trend(recent=recent)), RUN_ID)
    assert chart.x_labels == ["27 Feb", "28 Feb", "1 Mar"]


def test_boards_are_ranked_in_the_direction_of_their_metric():
    cases = [bare(board=name, metrics=metrics(top1=share)) for name, share in (("poor", 0.5), ("good", 0.7))]
    table = boards.of_run("run", cases)
    assert [entry.brief.board for entry in table.models[0].entries] == ["good", "poor"]
    assert table.heading == "Top-1"


def test_the_soaks_outputs_are_told_in_plain_words():
    check = Check(name="soak outputs", value=0, limit=0, bound="max", passed=True)
    assert formatting.check_name(check) == "Outputs that differed during the soak"
    assert formatting.check_limit(check) == "none allowed"


def test_a_board_that_crashed_has_a_row_below_the_rest():
    table = boards.of_run("run", [bare(board="dead", status="failed"), measured(board="fine")])
    assert [entry.brief.board for entry in table.models[0].entries] == ["fine", "dead"]


def test_boards_are_ranked_in_the_direction_of_a_declared_metric():
    rates = {"slow": 5.0, "fast": 20.0}
    cases = [
        bare(board=name, metrics={"fps": Metric(name="fps", value=rate, better="higher")})
        for name, rate in rates.items()
    ]
    assert [entry.brief.board for entry in boards.of_run("run", cases).models[0].entries] == ["fast", "slow"]


@pytest.mark.parametrize(("new", "text"), [(8, "+100.0%"), (12, "3x"), (592.8, "148x"), (0.04, "-99.0%")])
def test_a_large_change_reads_as_a_ratio(new, text):
    assert formatting.change(new, 4).replace(formatting.TIMES, "x") == text
