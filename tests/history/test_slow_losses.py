"""Losses that no single night shows, and tails."""

from statistics import NormalDist

import pytest

from farm.results import Metric
from tests.history.nights import CASE


def noisy(count):
    """10 ms with 3% of noise: the quantiles of a bell curve, in an order with no trend."""
    return [NormalDist(10, 0.3).inv_cdf((7 * night % 12 + 0.5) / 12) for night in range(count)]


@pytest.mark.parametrize("driver", ["1", "2"])
def test_a_step_within_the_noise_fails_only_where_a_change_dates_it(nights, driver):
    def night(ms, version):
        return nights.judge(nights.case(ms, conditions={"versions": {"driver": version}}))

    assert {night(ms, "1").status for ms in noisy(24)} == {"passed"}
    failed = [case for case in (night(10.4, driver) for _ in range(7)) if case.status == "failed"]
    assert bool(failed) == (driver == "2")
    for case in failed:
        assert (case.trend.last_good_run, case.trend.first_bad_run) == tuple(nights.runs[23:25])
        assert "since the board's setup changed" in case.reason and "changed: driver" in case.reason


def test_a_creep_fails_until_it_is_accepted(nights):
    costs = [ms * 1.0015**night for night, ms in enumerate(noisy(62))]
    failed = [case for case in nights.many(costs) if case.status == "failed"]
    assert "it crept" in failed[0].reason and failed[0].trend.baseline_ms < 10.2
    nights.cli("baseline", CASE, "--why", "meant")
    assert nights.night(costs[-1]).status == "passed"


def commits(nights, *sizes):
    for ms in sizes:
        nights.model.write_text(str(ms))
        yield nights.night(ms)


def test_files_that_each_lose_a_little_fail_against_the_baselines(nights):
    cases = list(commits(nights, *(10 * 1.009**commit for commit in range(6))))
    assert [case.status for case in cases] == ["passed"] * 4 + ["failed"] * 2
    assert cases[4].trend.ab.old_ms[0] == pytest.approx(10) and "small losses add up" in cases[4].reason
    nights.cli("baseline", CASE, "--why", "meant")
    assert next(commits(nights, 10 * 1.009**6)).status == "passed"


def test_small_losses_add_up_from_the_latest_gain(nights):
    cases = commits(nights, 10, *(8 * 1.009**commit for commit in range(5)))
    assert [case.status for case in cases] == ["passed"] * 5 + ["failed"]


def test_a_tail_only_warns_and_costs_no_launch(nights):
    def night(p99):
        return nights.judge(nights.case(10, metrics={"p99": Metric.built_in("p99", p99)}))

    assert not any(night(p99).warnings for p99 in (12, 16, 13))
    for _ in range(5):
        case = night(500)
        assert (case.status, nights.remeasured) == ("passed", []) and "p99 may be worse" in case.warnings[0]
    nights.model.write_text("10.0")
    assert night(500).trend.ab and not night(500).trend.ab
