"""`farm accept`: the acceptance test of one unit."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from farm.backends import BACKENDS
from farm.config.board import Board
from farm.config.case import Case
from farm.config.expand import Suite, SuiteReader
from farm.config.suite import AcceptanceLimits
from farm.digests import file_digest
from farm.errors import CaseFailure, ConfigError, FarmError, LabError, Problem, UsageError
from farm.jobs.accept import unit_checks
from farm.jobs.accept.soak import Soak
from farm.jobs.accept.unit_checks import Unit
from farm.jobs.compare.session import ROUNDS, compare, demands_speedup, side_by_side
from farm.jobs.lot import acceptance_tests
from farm.lab.doctor import has_npu_device
from farm.lab.identity import is_placeholder
from farm.lab.station import Station
from farm.results import Acceptance, Check, Run
from farm.runner.measure import alternating, in_turn, measure
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.request import PythonTest, Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import SUITES, Workspace, is_suite, suite_files
from farm.text import decode, shown


@dataclass(frozen=True)
class AcceptRequest:
    """Which unit to test, for whom, and how hard."""

    board: str
    serial: str
    operator: str
    like: Sequence[str] = ()
    soak: float | None = None
    lot: str | None = None


class AcceptSession(Session):
    kind = "accept"

    def __init__(self, workspace: Workspace, request: Request, asked: AcceptRequest) -> None:
        self.unit = (asked.board, asked.serial)
        super().__init__(workspace, replace(request, boards=[asked.board], verify=True))
        self._asked = asked
        self._board = workspace.inventory.board(asked.board)
        self._good_boards = [workspace.inventory.board(name) for name in dict.fromkeys(asked.like)]
        self._suites = [suite for suite in workspace.suites if _applies(suite, asked.board)]
        self._suites += _files_of_limits(workspace, request.devices)
        self._limits = _limits_for(self._suites, asked.board)
        _check_request(asked, self._board, self._good_boards)
        self._required = [case.id for case in self.cases]
        self._unit = Unit(asked.board)
        self._good_units: list[Future[Unit]] = []
        self._passed: list[Measurement] = []
        self._soak: Soak | None = None

    def wants_test(self, test: PythonTest) -> bool:
        wanted = test.board is None or self.wants_board(test.board)
        self._required += [test.id] if wanted else []
        return wanted

    def groups(self, cases: Sequence[Case]) -> list[list[Case]]:
        groups: list[list[Case]] = []
        for group in side_by_side(cases):
            groups += [group] if demands_speedup(group) else super().groups(group)
        return groups

    def on_start(self, run: Run) -> None:
        assert self.writer
        # On record from the start, so that even a killed test can be found by its serial number.
        self.writer.add(
            self._acceptance([Check(name="finished", passed=None, detail="the test was cut short")])
        )
        self.scheduler.keep(self._board)
        self.scheduler.submit(self._board, partial(_inspect, self._unit))
        self._good_units = [self.scheduler.submit(board, self._run_good_unit) for board in self._good_boards]

    def schedule(self, plans: Sequence[Plan]) -> Iterator[Plan]:
        return (
            alternating(plans, ROUNDS) if demands_speedup([plan.case for plan in plans]) else in_turn(plans)
        )

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self.writer
        measured = list(map(_with_proof_demanded, measured))
        if demands_speedup([one.case for one in measured]):
            measured, comparisons = compare(measured)
            for comparison in comparisons:
                self.writer.add(comparison)
        self._unit.results |= {one.case.id: one.result for one in measured}
        self._passed += [one for one in measured if one.result.status == "passed"]
        return measured

    def _run_good_unit(self, station: Station) -> Unit:
        """The same cases on a known-good board. Their results set limits, and are not cases of this run."""
        assert self.context
        unit = Unit(station.board.name)
        _inspect(unit, station)
        for case in self.cases:
            theirs = replace(case, id=f"{case.id} on {unit.name}", board=station.board)
            (measured,) = measure(Rig(station), [Plan.of(theirs, self.context)])
            unit.results[case.id] = _with_proof_demanded(measured).result
        return unit

    def on_finish(self, *, complete: bool) -> None:
        assert self.writer
        if not complete:
            return
        # If the good unit shares this one's address, it can have its turn only once this one is idle.
        good_units = [future.result() for future in self._good_units]
        self.scheduler.submit(self._board, self._run_soak).result()
        unit, limits = self._unit, self._limits
        checks = [
            *unit_checks.identity_checks(unit, self._asked.serial, limits, self._filed()),
            *unit_checks.hardware_checks(unit, limits, self._board.npu_device),
            *unit_checks.likeness_checks(unit, good_units, limits.like_tolerance),
        ]
        if left_out := sorted(set(self._required) - set(self.writer.run.planned)):
            checks.append(Check(name="all cases", passed=None, detail=f"left out: {', '.join(left_out)}"))
        usual = BACKENDS[self._board.backend]
        if usual.is_accelerator and not any(r.unit and r.unit.is_accelerator for r in unit.results.values()):
            detail = f"the suite has no {usual.name} case for it"
            checks.append(Check(name=f"{usual.name} tested", passed=None, detail=detail))
        elif not self.cases and any(suite.has_benchmarks for suite in self.workspace.suites):
            detail = f"no benchmark names {self._board.name}; add it, its type or a tag to a target's `board`"
            checks.append(Check(name="benchmarks", passed=None, detail=detail))
        if self._soak:
            hottest = limits.max_temperature
            checks += self._soak.checks(
                limits, self._board.limits.max_temperature if hottest is None else hottest
            )
        self.writer.add(self._acceptance(checks))

    def draw(self) -> str | None:
        from farm.jobs.lot.page import redraw_lot_of

        assert self.writer
        fault = super().draw()
        try:
            if (run := self.writer.run).finished:
                redraw_lot_of(self.request.out, run)
        except (FarmError, OSError) as error:
            return fault or str(error)
        return fault

    def _run_soak(self, station: Station) -> None:
        if self._asked.soak:
            self._soak = Soak(Rig(station), self._passed, self._asked.soak)
            self._soak.run()

    def _filed(self) -> list[Run]:
        """Earlier tests that tied a unit to a serial number. One whose identity was in doubt ties nothing."""
        if not (self._unit.identity and self._unit.identity.unit_id):
            return []
        return [
            test.run
            for test in acceptance_tests(self.request.out, lambda _: None)
            if not test.run.void
            and any(check.name == "identity" and check.passed for check in test.sheet.checks)
        ]

    def _acceptance(self, checks: list[Check]) -> Acceptance:
        asked, unit = self._asked, self._unit
        return Acceptance(
            board=asked.board,
            board_type=self._board.type,
            serial=asked.serial,
            operator=asked.operator,
            lot=asked.lot,
            suite_hash=self._suite_hash(),
            unit_id=unit.identity.unit_id if unit.identity else None,
            versions=unit.versions,
            like=[board.name for board in self._good_boards],
            checks=checks,
            soak_s=asked.soak,
            soak=self._soak.curve() if self._soak else [],
        )

    def _suite_hash(self) -> str:
        """Of the suite's text, its Python tests, and the models, inputs and programs that its cases used."""
        suites = [suite.path for suite in self._suites]
        digests = {file_digest(path) for path in [*suites, *self.workspace.python_files]}
        for result in self._unit.results.values():
            used = result.conditions
            digests |= {used.model_hash or "", *used.input_hashes.values(), *used.runtime_hashes.values()}
        return hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()


def _with_proof_demanded(measured: Measurement) -> Measurement:
    """A unit is not accepted on a tool's silence about where the model ran."""
    unit = measured.case.unit
    if not (unit.is_accelerator and measured.result.placement == "unknown"):
        return measured
    why = f"the tool gave no proof that the {unit.title} ran"
    unproven = Check(
        name="placement", value="unknown", limit="not cpu", passed=None, detail=why, kind="placement"
    )
    return measured.plus([unproven])


def _inspect(unit: Unit, station: Station) -> None:
    try:
        Rig(station).ready()
        unit.identity = station.identity
        if station.board.npu_device and station.board.shell:
            unit.has_npu_device = has_npu_device(station)
    except (LabError, CaseFailure) as error:
        unit.fault = str(error)


def _applies(suite: Suite, board: str) -> bool:
    """A suite's limits hold for the boards that it has cases on; a file of limits alone holds for all."""
    return not suite.has_benchmarks or any(case.board.name == board for case in suite.cases)


def _files_of_limits(workspace: Workspace, devices: Path) -> list[Suite]:
    """The files that hold only limits, and so apply to every board, where the command named none."""
    if any(suite.acceptance and not suite.has_benchmarks for suite in workspace.suites):
        return []
    folders = [folder for folder in (SUITES, devices.absolute().parent / SUITES) if folder.is_dir()]
    beside = [
        file for suite in workspace.suites for file in suite.path.parent.glob("*.y*ml") if is_suite(file)
    ]
    found, named = [], {suite.path.resolve() for suite in workspace.suites}
    for file in suite_files([*folders, *beside]):
        if file.resolve() not in named:
            problems: list[Problem] = []
            suite = SuiteReader(workspace.inventory, problems, lambda *_: None, lambda *_: []).read(file)
            # One that cannot be read at all may hold limits too.
            if not suite.has_benchmarks and re.search(r"(?im)^\W*acceptance\b", decode(file.read_bytes())):
                if problems:
                    raise ConfigError(problems)
                found.append(suite)
    return found


def _limits_for(suites: Sequence[Suite], board: str) -> AcceptanceLimits:
    """Each key may be set by any of the files, but only to one value."""
    values: dict[str, tuple[object, Path]] = {}
    for suite in suites:
        for key in suite.acceptance.model_fields_set if suite.acceptance else ():
            value, path = values.setdefault(key, (getattr(suite.acceptance, key), suite.path))
            if value != getattr(suite.acceptance, key):
                raise UsageError(
                    f"{shown(path)} and {shown(suite.path)} give different `acceptance` limits for {board}",
                    evidence=[f"both set {key}"],
                    advice="name one suite, or set it in one file",
                )
    return AcceptanceLimits().model_copy(update={key: value for key, (value, _) in values.items()})


def _check_request(asked: AcceptRequest, board: Board, good_boards: Sequence[Board]) -> None:
    if not asked.serial.strip() or is_placeholder(asked.serial):
        raise UsageError(f"--serial '{asked.serial}' is not one unit's own; give the number on its label")
    for good in good_boards:
        if good.name == board.name or good.type != board.type:
            raise UsageError(f"--like {good.name}: name another {board.type} board, one known to be good")
