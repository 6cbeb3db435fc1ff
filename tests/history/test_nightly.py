import pytest

from farm.results import Check, Metric, Snapshot
from tests.history.nights import CASE, quiet


def changed(case):
    return [change.what for change in case.trend.changes]


def test_a_quiet_night_measures_nothing_more(nights):
    cases = nights.many(quiet(22))
    assert [case.trend.verdict for case in cases] == ["learning"] * 19 + ["ok"] * 3
    trend = cases[-1].trend
    assert not nights.remeasured and not any(case.warnings or case.checks for case in cases)
    assert (trend.baseline_count, trend.baseline_runs) == (17, [nights.runs[0], nights.runs[16]])
    assert [point.run for point in trend.recent] == nights.runs
    assert 0.01 <= trend.detectable_change < 0.02


def test_a_slower_model_fails_on_its_first_night_and_a_mend_passes_at_once(nights):
    nights.many(quiet(20))
    nights.model.write_text("10.5")
    case = nights.night(10.5)
    assert (case.status, case.trend.known, case.trend.frozen) == ("failed", False, True)
    assert case.trend.ab.old_ms == [10] * 6 and changed(case) == ["model"]
    assert "model net.bin" in case.reason and f"farm baseline '{CASE}'" in case.reason
    assert [(check.name, check.passed) for check in case.checks] == [("regression", False)]
    again = nights.night(10.5)
    assert (again.status, again.trend.known, nights.remeasured) == ("failed", True, [])
    assert (again.trend.last_good_run, again.trend.first_bad_run) == tuple(nights.runs[19:21])
    nights.model.write_text("10")
    assert [(c.status, c.trend.frozen) for c in nights.many([10] * 3)] == [
        ("passed", True),
        ("passed", True),
        ("passed", False),
    ]


def test_a_slower_kernel_warns_then_fails_until_three_runs_are_back(nights):
    def night(ms, kernel, mhz, commit):
        state = Snapshot(npu_mhz=mhz, cpu_mhz={"0": ms * 100}, governor={"0": "ondemand"})
        conditions = {"versions": {"kernel": kernel}, "after": state}
        return nights.judge(nights.case(ms, conditions=conditions), git_commit=commit)

    for ms in quiet(20):
        night(ms, "5.4", 1000, "abc")
    first, second = night(10.5, "6.1", 800, "def"), night(10.5, "6.1", 800, "def")
    assert first.status == "passed" and "may have slowed" in first.warnings[0]
    assert (second.status, second.trend.known, second.trend.first_bad_run) == (
        "failed",
        False,
        nights.runs[20],
    )
    assert changed(second) == ["kernel", "NPU clock", "git commit"]
    assert night(10.5, "6.1", 800, "def").trend.known
    assert [night(10, "5.4", 1000, "abc").status for _ in range(3)] == ["failed", "failed", "passed"]


def test_spikes_that_re_runs_refute_leave_no_mark(nights):
    nights.many(quiet(20))
    for _ in range(4):
        case = nights.night(14, remeasure=lambda _: 10)
        assert (case.status, case.trend.verdict, case.warnings) == ("passed", "ok", [])
        assert case.trend.reruns_ms == [10, 10]


def test_new_files_are_not_blamed_for_a_slow_night(nights):
    nights.many(quiet(20))
    nights.model.write_text("10.0")
    case = nights.night(10.5)
    assert (case.status, case.trend.verdict, case.trend.ab.slower) == ("passed", "suspect", False)


@pytest.mark.parametrize(("ms", "status"), [(12.4, "passed"), (12.5, "failed")])
def test_a_quarter_slower_fails_from_the_second_run(nights, ms, status):
    assert nights.many([10, ms])[-1].status == status


def test_a_large_slowdown_freezes_only_when_the_next_run_agrees(nights):
    cases = nights.many([10, 15, 10, 15, 15, 10, 10, 10])
    assert "".join(case.status[0] for case in cases) == "pfpffffp"
    assert [case.trend.frozen for case in cases[1:5]] == [False, False, False, True]


def test_a_large_slowdown_with_new_files_never_becomes_usual(nights):
    nights.night(10)
    nights.model.write_text("15")
    assert all(case.status == "failed" and case.trend.frozen for case in nights.many([15] * 25))


def test_a_large_slowdown_that_cannot_be_confirmed_is_not_green_and_is_tried_again(nights):
    nights.night(10)
    case = nights.night(30, remeasure=lambda _: None)
    assert case.status == "invalid" and "a re-run could not be measured" in case.reason
    assert nights.night(30).status == "failed"


@pytest.mark.parametrize("metric", ["latency", "peak_memory", "throughput"])
def test_a_step_in_a_short_history_is_told_at_once_and_never_becomes_usual(nights, metric):
    def night(cost):
        if metric == "latency":
            return nights.night(cost)
        value = 100 / cost if metric == "throughput" else cost
        return nights.judge(nights.case(5, metrics={metric: Metric.built_in(metric, value)}))

    assert not any(night(cost).warnings for cost in (10, 10.05, 9.97))
    cases = [night(12.3) for _ in range(20)]
    assert [case.metric_trends[metric].verdict for case in cases] == ["suspect"] * 2 + ["regressed"] * 18
    assert cases[0].warnings and cases[2].trend.first_bad_run == nights.runs[3]


def test_a_short_history_that_is_noisy_takes_a_step_within_its_spread(nights):
    assert not any(case.warnings for case in nights.many([10, 10.6, 9.5, 11.2, 11.2, 11.2]))


def test_an_alarm_is_dated_and_blamed_where_its_step_lies(nights):
    def night(ms, driver):
        return nights.judge(nights.case(ms, conditions={"versions": {"driver": driver}}), mode="off")

    for ms, driver in [(ms, "1") for ms in quiet(10)] + [(12, "2")] * 9:
        night(ms, driver)
    case = nights.judge(nights.case(12, conditions={"versions": {"driver": "3"}}))
    assert (case.status, case.trend.first_bad_run) == ("failed", nights.runs[10])
    assert [(change.what, change.new) for change in case.trend.changes] == [("driver", "2")]


def test_a_failure_is_known_by_its_kind(nights):
    def wrong():
        check = Check(name="top1", kind="answer", passed=False)
        return nights.judge(nights.case(15, status="failed", checks=[check], conditions={"versions": new}))

    old, new = {"driver": "1"}, {"driver": "2"}
    for ms in (10, 15, 15):
        slow = nights.judge(nights.case(ms, conditions={"versions": old}))
    first, second = wrong(), wrong()
    assert [case.trend.known for case in (slow, first, second)] == [True, False, True]
    assert (second.trend.first_bad_run, changed(second)) == (nights.runs[3], ["driver"])


def test_a_regression_is_news_in_a_case_that_has_long_been_over_its_limit(nights):
    over = {
        "status": "failed",
        "checks": [Check(name="max_ms", kind="timing", metric="latency", passed=False)],
    }
    assert [nights.judge(nights.case(ms, **over)).trend.known for ms in (10, 10, 20, 20)] == [False, True] * 2


def test_on_a_shared_computer_only_an_ab_test_fails(nights):
    nights.night(10, mode="ab")
    busy = nights.night(20, mode="ab")
    assert busy.status == "passed" and busy.warnings[0].startswith("regressed")
    nights.model.write_text("100")
    first, second = (nights.night(100, mode="ab") for _ in range(2))
    assert "10 ms (10\N{MULTIPLICATION SIGN})" in first.reason and second.status == "failed"
    nights.model.write_text("10")
    assert nights.night(20, mode="ab").status == "passed"


@pytest.mark.parametrize(
    "fields",
    [
        {"throttled": "the clock fell"},
        {"spoiled": "hot", "status": "failed", "checks": [Check(name="m", kind="resource", passed=False)]},
    ],
)
def test_throttled_runs_never_become_the_baseline(nights, fields):
    for _ in range(3):
        nights.judge(nights.case(30, **fields))
    nights.night(10)
    assert nights.night(30).status == "failed"


def test_a_metric_that_vanished_is_told_until_it_is_accepted(nights):
    nights.judge(nights.case(10, metrics={"throughput": Metric.built_in("throughput", 20)}))
    assert all("lacks: throughput" in nights.night(10).warnings[0] for _ in range(2))
    nights.cli("baseline", CASE, "--why", "meant")
    assert not nights.night(10).warnings


def test_one_tick_of_a_coarse_tool_is_no_slowdown_once_it_has_been_seen(nights):
    cases = [nights.judge(nights.case(ms, conditions={"resolution_ms": 1})) for ms in (4, 3, 3, 3, 4, 5)]
    assert [case.status for case in cases[-2:]] == ["passed", "failed"]


def test_losing_a_fresh_gain_is_a_slowdown(nights):
    assert nights.many(quiet(20) + [5] * 4)[-1].trend.verdict == "improved"
    assert [case.status for case in nights.many([10, 10])] == ["failed", "failed"]


def test_warn_only_warns_and_off_does_nothing(nights):
    nights.night(10)
    warned = nights.night(15, mode="warn")
    assert (warned.status, warned.checks, warned.reason) == ("passed", [], None)
    assert warned.warnings[0].startswith("regressed: 15 ms against 10 ms (+50.0%)")
    ignored = nights.night(15, mode="off")
    assert (ignored.status, ignored.warnings, nights.remeasured) == ("passed", [], [])


def test_only_sound_measurements_of_nightly_runs_count(nights):
    nights.night(10)
    nights.judge(nights.case(1), kind="compare")
    wrong = {"status": "failed", "checks": [Check(name="top1", passed=False)]}
    for fields in ({"status": "invalid"}, wrong):
        for ms in (1, 99):
            case = nights.judge(nights.case(ms, **fields))
            assert (case.status, case.trend.verdict, nights.remeasured) == (fields["status"], None, [])
    over_limit = nights.case(
        11, status="failed", reason="over", checks=[Check(name="max_ms", kind="timing", passed=False)]
    )
    nights.judge(over_limit)
    assert [point.ms for point in nights.night(10).trend.recent] == [10, 11, 10]


def test_any_failure_is_traced_even_across_a_night_when_the_board_was_down(nights):
    unit = {"unit_id": "u1", "versions": {"driver": "1"}}
    nights.judge(nights.case(10, conditions=unit))
    nights.model.write_text("broken")
    crash = nights.judge(nights.case(None, status="failed", conditions=unit))
    down = nights.judge(
        nights.case(None, status="error", conditions={"settings_key": "", "model_hash": None})
    )
    again = nights.judge(nights.case(None, status="failed", conditions=unit))
    assert [case.trend.known for case in (crash, down, again)] == [False, False, True]
    assert (changed(crash), changed(down), changed(again)) == (["model"], [], ["model"])
    assert (again.trend.last_good_run, again.trend.first_bad_run) == tuple(nights.runs[:2])
    assert [point.ms for point in down.trend.recent] == [10] == [again.trend.baseline_ms]


def on(nights, *places, **options):
    cases = [nights.case(ms, board, {"unit_id": unit}) for board, unit, ms in places]
    nights.judge(*cases, **options)
    return nights.results


def past(case):
    return [point.ms for point in case.trend.recent[:-1]]


def test_other_settings_are_not_compared(nights):
    nights.judge(nights.case(10, conditions={"threads": 4}))
    case = nights.judge(nights.case(40, conditions={"threads": 1, "settings_key": "other"}))
    assert (case.status, past(case), changed(case)[0]) == ("passed", [], "threads")
    assert past(nights.night(10)) == [10]


def test_history_follows_the_unit(nights):
    on(nights, ("a", "u1", 10))
    assert past(*on(nights, ("renamed", "u1", 10.1))) == [10]
    (swapped,) = on(nights, ("renamed", "u2", 20))
    assert (swapped.status, past(swapped), changed(swapped)) == ("passed", [], ["unit"])
    assert "unit changed from u1 to u2" in swapped.warnings[0]
    assert past(*on(nights, ("renamed", "u1", 10))) == [10, 10.1]


def test_two_units_that_trade_places_keep_their_histories(nights):
    on(nights, ("a", "u1", 10), ("b", "u2", 20))
    assert [past(case) for case in on(nights, ("a", "u2", 20), ("b", "u1", 10))] == [[20], [10]]


def test_boards_with_one_unit_id_are_never_mixed(nights):
    on(nights, ("a", "clone", 10))
    assert [past(case) for case in on(nights, ("b", "clone", 20), ("a", "clone", 10))] == [[], [10]]
    assert past(*on(nights, ("c", "clone", 40), boards="abc")) == []
    assert past(*on(nights, ("b", "clone", 20))) == [20]
    cases = on(nights, ("new-a", "clone", 10), ("b", "clone", 20), ("c", "clone", 40))
    assert [past(case) for case in cases] == [[10, 10], [20, 20], [40]]
