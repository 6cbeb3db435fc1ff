"""What acceptance asks of the unit itself: who it is, what it has, and how it stands against good units."""

import statistics
from collections import ChainMap
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from farm.backends import CPU, NPU
from farm.config.suite import AcceptanceLimits
from farm.errors import CaseFailure, LabError
from farm.history.comparison import CaseComparison, Movement, compare_results, measured_metrics
from farm.jobs.lot.units import acceptance_tests
from farm.lab.doctor import has_npu_device
from farm.lab.identity import Identity
from farm.lab.station import Station
from farm.results import CaseResult, Check, Metric
from farm.results.checks import Bound, limit_check
from farm.results.differences import outcome_of
from farm.runner.rig import Rig

_NOT_REPORTED = "the board does not report it"
_MIB = 1024**2
# Kernels reserve a little more or less from build to build.
_SAME_MEMORY = 0.95
# Each comes from one cold or instrumented launch, and so varies by more than two good units differ.
_UNSTEADY = ("load", "cpu_share")


@dataclass
class Unit:
    """What was seen of one board. `identity` is None if it was never reached."""

    name: str
    identity: Identity | None = None
    fault: str | None = None
    has_npu_device: bool | None = None
    results: dict[str, CaseResult] = field(default_factory=dict)

    def inspect(self, station: Station) -> None:
        try:
            Rig(station).ready()
            self.identity = station.identity
            if station.board.npu_device and station.board.shell:
                self.has_npu_device = has_npu_device(station)
        except (LabError, CaseFailure) as error:
            self.fault = str(error)

    @property
    def unit_id(self) -> str | None:
        return self.identity.unit_id if self.identity else None

    @property
    def versions(self) -> dict[str, str]:
        """The board's own come first, then those that an accelerator's case saw."""
        results = sorted(self.results.values(), key=lambda result: result.backend == CPU.name)
        return dict(
            ChainMap(
                self.identity.versions if self.identity else {}, *(r.conditions.versions for r in results)
            )
        )

    @property
    def memory_mib(self) -> float | None:
        size = self.identity and self.identity.memory_bytes
        return round(size / _MIB) if size else None


def open_limit_check(name: str, value: float | None, bound: Bound, limit: float, unit: str) -> Check:
    """For a unit's own figures: one that cannot be read leaves the verdict open."""
    check = limit_check(name, value, bound, limit, "it", unit)
    return check.model_copy(update={"passed": None, "detail": _NOT_REPORTED}) if value is None else check


def identity_checks(unit: Unit, serial: str, limits: AcceptanceLimits, reports: Path) -> Iterator[Check]:
    if unit.identity is None:
        yield Check(name="identity", passed=None, detail=unit.fault or "the board was not reached")
    if limits.unit_id:
        yield _matches("unit id", unit.unit_id, limits.unit_id.replace("{serial}", serial))
    if not (unit_id := unit.unit_id):
        return
    # The commonest slip on a bench is to leave the last unit plugged in.
    clashes = (
        f"unit {test.sheet.unit_id} is on record as {test.serial}; check the unit and its label, and if "
        f"that test was the mistake, run: farm void {test.run.run} --why TEXT"
        for test in acceptance_tests(reports, lambda _: None, [serial, unit_id])
        if test.ties_its_number and (test.sheet.unit_id == unit_id) != (test.serial == serial)
    )
    clash, limit = next(clashes, None), "one serial number a unit"
    yield Check(name="identity", value=unit_id, limit=limit, passed=None if clash else True, detail=clash)


def hardware_checks(unit: Unit, limits: AcceptanceLimits, npu_device: str | None) -> Iterator[Check]:
    if npu_device:
        ran = any(NPU.is_proven(result.placement) for result in unit.results.values())
        found = npu_device if unit.has_npu_device else "it ran a model" if ran else None
        passed = True if found else unit.has_npu_device
        detail = f"there is no {npu_device}, and no model ran on the NPU" if passed is False else None
        yield Check(name="npu present", value=found, limit=npu_device, passed=passed, detail=detail)
    if limits.min_memory:
        yield open_limit_check("memory", unit.memory_mib, "min", limits.min_memory / _MIB, "MiB")
    for name, pattern in limits.versions.items():
        yield _matches(f"{name} version", unit.versions.get(name), pattern)
    if limits.max_temperature is not None:
        yield open_limit_check(
            "temperature", hottest_in(unit.results.values()), "max", limits.max_temperature, "°C"
        )


def hottest_in(results: Collection[CaseResult]) -> float | None:
    states = (s for r in results for s in (r.conditions.before, r.conditions.after) if s)
    readings = [state.temperature_c for state in states if state.temperature_c is not None]
    traces = (trace for result in results for trace in result.traces if trace.unit == "°C")
    return max([*readings, *(value for trace in traces for _, value in trace.points)], default=None)


def _matches(name: str, value: str | None, pattern: str) -> Check:
    if value is None:
        return Check(name=name, limit=pattern, passed=None, detail=_NOT_REPORTED)
    passed = value == pattern or fnmatchcase(value, pattern)
    detail = None if passed else f"it is {value}, not {pattern}"
    return Check(name=name, value=value, limit=pattern, passed=passed, detail=detail)


def likeness_checks(unit: Unit, good_units: Sequence[Unit], tolerance: float) -> Iterator[Check]:
    """Against known-good units that have just run the same cases."""
    for good in good_units:
        trouble = (f"{r.benchmark}: {r.reason}" for r in good.results.values() if r.status != "passed")
        fault = good.fault or next(trouble, None)
        why = fault and f"no good figures from it: {fault}"
        if not why and unit.unit_id and good.unit_id == unit.unit_id:
            why = f"it has this unit's own id, {unit.unit_id}; name a board that holds another unit"
        if why:
            yield Check(name=f"like {good.name}", passed=None, detail=why)
            return
    if not good_units or unit.identity is None:
        return
    like = "like " + ", ".join(good.name for good in good_units)
    for name in sorted({name for good in good_units for name in good.versions}):
        theirs = [good.versions[name] for good in good_units if name in good.versions]
        own = unit.versions.get(name)
        yield _matches(f"{name} version {like}", own, own if own in theirs else theirs[0])
    if memories := [good.memory_mib for good in good_units if good.memory_mib]:
        yield open_limit_check(f"memory {like}", unit.memory_mib, "min", min(memories) * _SAME_MEMORY, "MiB")
    for case_id, result in unit.results.items():
        peers = [good.results[case_id] for good in good_units]
        if result.status in ("passed", "failed"):
            yield from _case_likeness(result, peers, like, tolerance)


def _case_likeness(own: CaseResult, peers: list[CaseResult], like: str, tolerance: float) -> Iterator[Check]:
    """Against each metric's median over the good units, and the outputs of any one of them."""
    theirs, usual = list(map(measured_metrics, peers)), {}
    for name, metric in ChainMap(*theirs).items():
        middle = statistics.median(metrics[name].value or 0 for metrics in theirs if name in metrics)
        usual[name] = metric.model_copy(update={"value": middle})
    compared = (
        within_tolerance(peer.model_copy(update={"metrics": usual}), own, tolerance) for peer in peers
    )
    found = min(compared, key=lambda one: len(one.warnings))
    yield from metric_checks(found, tolerance, f"{own.id} ", f" {like}")
    for _, verdict, detail in found.about("placement"):
        yield Check(name=f"{own.id} placement {like}", passed=outcome_of(verdict), detail=detail)
    if own.inputs or any(peer.inputs for peer in peers):
        why = "its outputs differ from the good units'" if found.about("answer") else None
        value = "different" if why else "identical"
        yield Check(
            name=f"{own.id} outputs {like}", value=value, limit="identical", passed=not why, detail=why
        )


def within_tolerance(usual: CaseResult, own: CaseResult, tolerance: float) -> CaseComparison:
    """Acceptance asks for identical outputs, and for each figure to be within a share of the usual."""

    def noise(was: Metric, now: Metric) -> Movement:
        excess = (now.value or 0) - _limit(was, tolerance)
        return Movement("worse" if (excess > 0 if was.better == "lower" else excess < 0) else "same")

    return compare_results(usual, own, noise, exact=True, ignore=_UNSTEADY)


def _limit(usual: Metric, tolerance: float) -> float:
    value = usual.value or 0
    room = abs(value) * tolerance + (usual.resolution or 0)
    return value + room if usual.better == "lower" else value - room


def metric_checks(found: CaseComparison, tolerance: float, before: str, after: str) -> Iterator[Check]:
    """Each figure beside its limit. `before` and `after` frame the metric's name in the check's."""
    usual = measured_metrics(found.old)
    for one in found.differences:
        if was := usual.get(one.metric):
            bound: Bound = "max" if was.better == "lower" else "min"
            name, passed = f"{before}{one.metric}{after}", outcome_of(one.verdict)
            check = limit_check(name, one.new, bound, _limit(was, tolerance), one.metric, one.unit)
            if passed is not True or check.passed:  # a tail may pass beyond the tolerance
                yield check.model_copy(
                    update={"passed": passed, "detail": None if passed else one.detail or check.detail}
                )
