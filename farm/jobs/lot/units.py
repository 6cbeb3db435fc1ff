"""A delivery of boards: each unit's newest acceptance test, and how the units stand beside each other."""

import json
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from farm.errors import UsageError
from farm.history.comparison import measured_metrics
from farm.history.record import RECORD_NAME, Warn, read_results
from farm.history.runs import run_starts
from farm.report.views.status import natural
from farm.results import Acceptance, CaseResult, Check, Run, Verdict
from farm.results.checks import first_few
from farm.stats.baseline import MAD_TO_DEVIATION
from farm.text import did_you_mean, shown

FEWEST_FOR_OUTLIERS = 5
_OUTLIER_DEVIATIONS = 4
# Units that differ by less than these are alike, however closely the others agree.
_ALIKE_SHARE = 0.05
_ALIKE_CELSIUS = 10
# These tell of the test or of a file cache, not of the unit.
_NOT_OF_THE_UNIT = ("soak duration", "load")
_FILED_UNDER = re.compile(rb'"(?:lot|serial|unit_id)": ?("(?:[^"\\]|\\.)*")')


class UnitTest(NamedTuple):
    folder: Path
    run: Run
    sheet: Acceptance
    verdict: Verdict

    @property
    def serial(self) -> str:
        return self.sheet.serial

    @property
    def ties_its_number(self) -> bool:
        """Whether it paired its serial number with a unit. One whose identity was in doubt ties nothing."""
        return not self.run.void and any(one.name == "identity" and one.passed for one in self.sheet.checks)


class UnitFigure(NamedTuple):
    unit: UnitTest
    value: float
    limit: float | None
    passed: bool | None


@dataclass
class Spread:
    """One limit, or one metric that has none, over the units."""

    title: str
    unit: str
    bound: str | None
    tick: float
    figures: list[UnitFigure] = field(default_factory=list)

    @cached_property
    def median(self) -> float:
        return statistics.median(figure.value for figure in self.figures)

    @property
    def limits(self) -> list[float]:
        return sorted({figure.limit for figure in self.figures if figure.limit is not None})

    @cached_property
    def apart(self) -> list[UnitFigure]:
        """Accepted units that lie far from the other accepted ones, on either side."""
        accepted = [figure for figure in self.figures if figure.unit.verdict == "ACCEPT"]
        if len(accepted) < FEWEST_FOR_OUTLIERS:
            return []
        middle = statistics.median(figure.value for figure in accepted)
        deviation = MAD_TO_DEVIATION * statistics.median(abs(f.value - middle) for f in accepted)
        # A few units tell their spread poorly.
        reach = _OUTLIER_DEVIATIONS * deviation * (1 + 3 / len(accepted))
        alike = _ALIKE_CELSIUS if self.unit == "°C" else _ALIKE_SHARE * abs(middle)
        reach = max(reach, alike, 2 * self.tick)
        return [figure for figure in accepted if abs(figure.value - middle) > reach]


class Shortfall(NamedTuple):
    title: str
    detail: str

    def __str__(self) -> str:
        return f"{self.title}: {self.detail}" if self.detail else self.title


@dataclass(frozen=True)
class Lot:
    name: str
    units: list[UnitTest]  # by serial number
    superseded: list[UnitTest]  # void, or outweighed by another test
    clashes: list[UnitTest]  # of another unit, under a serial number that was taken

    def count(self, verdict: Verdict) -> int:
        return sum(unit.verdict == verdict for unit in self.units)

    @property
    def yield_(self) -> float | None:
        """The share accepted, of the units whose test came to a decision."""
        decided = self.count("ACCEPT") + self.count("REJECT")
        return self.count("ACCEPT") / decided if decided else None

    @cached_property
    def spreads(self) -> list[Spread]:
        found: dict[tuple[str, str], Spread] = {}
        for unit in self.units:
            for spread, figure in _figures(unit):
                same = found.setdefault((spread.title, spread.unit), spread)
                same.bound = same.bound or spread.bound
                if not same.figures or same.figures[-1].unit is not unit:
                    same.figures.append(figure)
        return sorted(found.values(), key=lambda spread: (spread.bound is None, spread.title))

    @cached_property
    def outliers(self) -> dict[str, list[tuple[Spread, UnitFigure]]]:
        """By serial number."""
        found = defaultdict(list)
        for spread in self.spreads:
            for figure in spread.apart:
                found[figure.unit.serial].append((spread, figure))
        return dict(sorted(found.items()))

    def reasons(self, verdict: Verdict) -> dict[str, list[tuple[UnitTest, str]]]:
        """The units with this verdict and what was wrong with each, by cause, the commonest first."""
        found = defaultdict(list)
        for unit in self.units:
            for title, detail in dict(reasons_of(unit)).items() if unit.verdict == verdict else ():
                found[title].append((unit, detail))
        return dict(sorted(found.items(), key=lambda item: -len(item[1])))

    @property
    def warnings(self) -> list[str]:
        found = []
        if len({unit.sheet.suite_hash for unit in self.units if unit.verdict == "ACCEPT"}) > 1:
            found.append("the accepted units were not all tested with the same suite and files")
        owners = {unit.serial: unit.sheet.unit_id for unit in self.units}
        found += [
            f"unit {test.sheet.unit_id} was tested as {test.serial} ({test.verdict}), which is the number of "
            f"unit {owners[test.serial] or 'unknown'}; test it under its own number, and run: "
            f"farm void {test.run.run} --why TEXT"
            for test in self.clashes
        ]
        found += [
            f"{unit.serial} counts as {unit.verdict} by run {unit.run.run}, which is not in this lot"
            for unit in self.units
            if unit.sheet.lot != self.name
        ]
        for unit_id, times in Counter(filter(None, owners.values())).items():
            if times > 1:
                listed = ", ".join(first_few([serial for serial in owners if owners[serial] == unit_id], 5))
                found.append(f"unit {unit_id} is counted as {listed}; `farm void` a test with a wrong number")
        return found

    def as_json(self) -> dict[str, Any]:
        return {
            "lot": self.name,
            "units": len(self.units),
            "accepted": self.count("ACCEPT"),
            "rejected": self.count("REJECT"),
            "incomplete": self.count("INCOMPLETE"),
            "outliers": list(self.outliers),
            "yield": self.yield_,
            "warnings": self.warnings,
        }


def read_lot(reports: Path, name: str, warn: Warn) -> Lot:
    filed = [test for test in acceptance_tests(reports, warn, [name]) if test.sheet.lot == name]
    if not filed:
        names = {test.sheet.lot for test in acceptance_tests(reports, warn) if test.sheet.lot}
        fix = did_you_mean(name, names) if names else "`farm accept --lot NAME` files a unit under one"
        raise UsageError(f"there is no lot '{name}' in {shown(reports)}; {fix}")
    serials = {test.serial for test in filed if not test.run.void}
    by_serial = defaultdict(list)
    for test in acceptance_tests(reports, lambda _: None, serials):
        if not test.run.void:
            by_serial[test.serial].append(test)
    units, clashes = [], []
    for serial in sorted(serials, key=natural):
        own = [test for test in by_serial[serial] if test.sheet.lot == name]
        surest_first = sorted(own, key=lambda test: not test.ties_its_number)
        unit_id = next(filter(None, (test.sheet.unit_id for test in surest_first)), None)
        clashes += [test for test in own if test.sheet.unit_id not in (None, unit_id)]
        units.append(_deciding([t for t in by_serial[serial] if _is_of_unit(t, own[0].sheet, unit_id)], name))
    counted = {test.folder for test in (*units, *clashes)}
    return Lot(name, units, [test for test in filed if test.folder not in counted], clashes)


def _is_of_unit(test: UnitTest, filed: Acceptance, unit_id: str | None) -> bool:
    """A serial number belongs to the first unit that was tested under it. Another lot may use it again."""
    if unit_id and test.sheet.unit_id:
        return test.sheet.unit_id == unit_id
    return test.sheet.lot == filed.lot or (not test.sheet.lot and test.sheet.board_type == filed.board_type)


def _deciding(tests: list[UnitTest], lot: str) -> UnitTest:
    """A unit's newest test in the lot. But a reject, filed there or not, stands until a test accepts it."""
    standing = None
    for test in tests:
        if standing and standing.verdict == "REJECT":
            standing = standing if test.verdict == "INCOMPLETE" else test
        elif test.sheet.lot == lot or test.verdict == "REJECT":
            standing = test
    assert standing
    return standing


def lots_of(reports: Path, sheet: Acceptance) -> set[str]:
    """The lots that a test may bear on: those that hold its serial number."""
    tests = acceptance_tests(reports, lambda _: None, [sheet.serial])
    return {test.sheet.lot for test in tests if test.sheet.lot and test.serial == sheet.serial}


def acceptance_tests(reports: Path, warn: Warn, holding: Collection[str] | None = None) -> Iterator[UnitTest]:
    """Oldest first. Only records `holding` one of these lots, serial numbers or unit ids are parsed."""
    wanted = {json.dumps(text).encode() for text in holding or ()}
    for folder, start in run_starts(reports):
        record = folder / RECORD_NAME
        if start.kind != "accept":
            continue
        with suppress(OSError):
            if holding is not None and wanted.isdisjoint(_FILED_UNDER.findall(record.read_bytes())):
                continue
        if (found := read_results(record, warn)) and (sheet := found[0].acceptance):
            yield UnitTest(folder, found[0], sheet, found[0].verdict)


def _label(case: CaseResult) -> str:
    """A case's id without its board, since a delivery may be tested at several benches."""
    return case.id.replace(f"[{case.board}-", "[").replace(f"[{case.board}]", "")


def _checks(unit: UnitTest) -> Iterator[tuple[str, CaseResult | None, Check]]:
    for case in unit.run.cases:
        for check in case.checks:
            name = "latency" if check.name == "max_ms" else check.name
            photo = f" {check.input}" if check.input and check.input not in check.name else ""
            yield f"{_label(case)} {name}{photo}", case, check
    for check in unit.sheet.checks:
        of_case = next((case for case in unit.run.cases if case.id in check.name), None)
        yield check.name.replace(of_case.id, _label(of_case)) if of_case else check.name, None, check


def _number(value: object) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return value
    return None


def _figures(unit: UnitTest) -> Iterator[tuple[Spread, UnitFigure]]:
    limited = set()
    for title, case, check in _checks(unit):
        if check.bound and check.name not in _NOT_OF_THE_UNIT and (value := _number(check.value)) is not None:
            name = check.metric or check.name
            metric = case.all_metrics.get(name) if case else None
            limited.add((case and case.id, name))
            spread = Spread(title, check.unit or "", check.bound, (metric and metric.resolution) or 0)
            yield spread, UnitFigure(unit, value, _number(check.limit), check.passed)
    for case in unit.run.cases:
        for name, metric in measured_metrics(case).items():
            if name not in _NOT_OF_THE_UNIT and (case.id, name) not in limited:
                spread = Spread(f"{_label(case)} {name}", metric.unit, None, metric.resolution or 0)
                yield spread, UnitFigure(unit, metric.value or 0, None, None)


def reasons_of(unit: UnitTest) -> list[Shortfall]:
    """What a rejected unit broke, or what an incomplete test lacks."""
    if unit.verdict == "ACCEPT":
        return []
    rejected = unit.verdict == "REJECT"
    stopped = [
        Shortfall(f"{_label(case)} {case.status}", case.reason or "")
        for case in unit.run.cases
        if (case.status == "failed") == rejected
        and case.status != "passed"
        and all(check.passed is not False for check in case.checks)
    ]
    checks = [
        Shortfall(title, check.detail or "")
        for title, case, check in _checks(unit)
        if check.passed is (False if rejected else None) and (rejected or not case or case.status == "passed")
    ]
    gaps = [] if rejected else [Shortfall("not measured", gap) for gap in unit.run.gaps]
    return checks + stopped + gaps or [Shortfall("not measured", "the test did not measure every case")]
