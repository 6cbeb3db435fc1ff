"""Slips in a unit's acceptance checks that would turn red into green. No test here starts a process."""

import pytest

from farm.config.suite import AcceptanceLimits
from farm.jobs.accept.unit_checks import Unit, hardware_checks, identity_checks, likeness_checks
from farm.lab.identity import Identity
from farm.results import Acceptance, Check, Conditions, Snapshot, Trace
from tests.history.test_comparison import answer, changed, result
from tests.support.stored_runs import store

GIB = 1024**3


def unit(name="new", driver="6.4", memory=2 * GIB, has_npu_device=None, **case):
    identity = Identity(f"chip-{name}", {"driver": driver} if driver else {}, memory)
    return Unit(name, identity, None, has_npu_device, {"net": result(**case)})


def not_held(checks):
    return {check.name: check.passed for check in checks if not check.passed}


def at(degrees):
    return Conditions(after=Snapshot(temperature_c=degrees))


HOT_MIDWAY = [Trace(name="soc", unit="°C", points=[(1, 90)])]
LIMITS = AcceptanceLimits(min_memory=GIB, versions={"driver": "6.*"}, max_temperature=80)


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ({}, {}),
        ({"memory": GIB // 2}, {"memory": False}),
        ({"memory": None}, {"memory": None}),
        ({"driver": "5.1"}, {"driver version": False}),
        ({"driver": None}, {"driver version": None}),
        ({"conditions": at(90)}, {"temperature": False}),
        ({"traces": HOT_MIDWAY}, {"temperature": False}),
        ({"conditions": at(None)}, {"temperature": None}),
        ({"placement": "unknown", "has_npu_device": True}, {}),
        ({"placement": "unknown", "has_npu_device": False}, {"npu present": False}),
        ({"placement": "unknown"}, {"npu present": None}),
    ],
)
def test_each_limit_on_the_unit(keys, found):
    assert not_held(hardware_checks(unit(**{"conditions": at(50)} | keys), LIMITS, "/dev/npu")) == found


@pytest.mark.parametrize(
    ("serial", "unit_id", "tied", "passed"),
    [
        ("SN-1", "chip-new", True, True),
        ("SN-1", "chip-other", True, None),
        ("SN-2", "chip-new", True, None),
        ("SN-1", "chip-other", None, True),
    ],
)
def test_a_serial_number_belongs_to_one_unit(tmp_path, serial, unit_id, tied, passed):
    names = {"board": "b", "board_type": "linux", "operator": "", "suite_hash": ""}
    checks = [Check(name="identity", passed=tied)]
    store(tmp_path, Acceptance(serial=serial, unit_id=unit_id, checks=checks, **names), kind="accept")
    (check,) = identity_checks(unit(), "SN-1", AcceptanceLimits(), tmp_path)
    assert check.passed is passed


def test_a_unit_that_is_unreached_or_has_another_id_is_not_accepted(tmp_path):
    limits = AcceptanceLimits(unit_id="chip-{serial}")
    assert not_held(identity_checks(unit(), "new", limits, tmp_path)) == {}
    assert not_held(identity_checks(unit(), "old", limits, tmp_path)) == {"unit id": False}
    assert not_held(identity_checks(Unit("new"), "new", limits, tmp_path)) == {
        "identity": None,
        "unit id": None,
    }


USUAL = {"metrics": {"throughput": 2, "power": 2}}


@pytest.mark.parametrize(
    ("keys", "found"),
    [
        ({}, {}),
        ({"ms": 10.9, "metrics": {"throughput": 1.85, "power": 1}, "memory": 1.95 * GIB}, {}),
        ({"ms": 11.1}, {"net latency like good": False}),
        ({"metrics": {"throughput": 1.75, "power": 2}}, {"net throughput like good": False}),
        ({"metrics": {"power": 2}}, {"net throughput like good": False}),
        ({"metrics": {"throughput": 2}}, {"net power like good": None}),
        ({"driver": "6.2"}, {"driver version like good": False}),
        ({"memory": GIB}, {"memory like good": False}),
        ({"placement": "partial"}, {"net placement like good": False}),
        ({"inputs": []}, {"net outputs like good": False}),
        (
            {"inputs": [changed(answer("classify", 285), output_hash="other")]},
            {"net outputs like good": False},
        ),
    ],
)
def test_each_way_to_be_unlike_a_good_unit(keys, found):
    assert not_held(likeness_checks(unit(**USUAL | keys), [unit("good", **USUAL)], 0.1)) == found


@pytest.mark.parametrize("good", [unit("good", status="failed"), Unit("good", fault="down"), unit("new")])
def test_a_good_unit_that_failed_or_is_this_very_unit_proves_nothing(good):
    assert not_held(likeness_checks(unit(), [good], 0.1)) == {f"like {good.name}": None}


def test_a_figure_of_zero_on_a_good_unit_is_a_limit_too():
    checks = likeness_checks(
        unit(metrics={"late_frames": 0.5}), [unit("good", metrics={"late_frames": 0})], 0.1
    )
    assert not_held(checks) == {"net late_frames like good": False}


def test_the_version_that_the_npu_ran_is_the_one_that_is_checked():
    sides = (("cpu", "6.4"), ("npu", "5.1"))
    results = {
        name: result(backend=name, conditions=Conditions(versions={"tool": seen})) for name, seen in sides
    }
    checks = hardware_checks(
        Unit("new", Identity(), results=results), AcceptanceLimits(versions={"tool": "6.*"}), None
    )
    assert not_held(checks) == {"tool version": False}
