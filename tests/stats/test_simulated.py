"""A small share of benchmarks/regression.py. One long false alarm weighs more here, so bounds are looser."""

from tests.support.simulation import World, coverage, creep_detected, detected, false_alarms, stuck_detected

SEED = "quick"


def test_false_alarms_are_rare():
    assert false_alarms(World(0.03, runner=False), 200, SEED) <= 4
    assert false_alarms(World(0.01, rebuilt=True), 60, SEED) <= 4
    assert false_alarms(World(0.01, metrics=5), 60, SEED) <= 4


def test_a_small_step_is_found():
    assert detected(World(0.01, runner=False), 200, SEED, within=3) >= 97
    assert detected(World(0.03), 150, SEED, within=1, files="new") >= 95


def test_two_speeds_are_no_alarm_until_the_slower_is_the_only_one():
    assert false_alarms(World(0.01, False, slow_share=0.3, slow_factor=1.05), 100, SEED) <= 15
    assert false_alarms(World(0.01, slow_share=0.6, slow_factor=1.3), 100, SEED) <= 15
    assert stuck_detected(World(0.01, slow_share=1 / 3, slow_factor=1.3), 100, SEED, within=15) >= 90


def test_speed_up_intervals_cover():
    assert 93 <= coverage(0.01, 3000, SEED, rounds=6) <= 97


def test_correlated_nights_and_heavy_tails_raise_few_false_alarms():
    assert false_alarms(World(0.03, runner=False, autocorrelation=0.6), 300, SEED) <= 12
    assert false_alarms(World(0.01, tails=3), 100, SEED) <= 4


def test_a_dated_step_and_a_creep_are_found_in_much_noise():
    assert detected(World(0.03, runner=False), 150, SEED, within=7, setup="new") >= 78
    assert creep_detected(World(0.03, runner=False), 40, SEED) >= 90
