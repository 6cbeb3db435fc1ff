"""`farm accept`: the acceptance test of one unit."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.backends import BACKENDS
from farm.config.case import Case
from farm.config.expand import Suite
from farm.config.suite import AcceptanceLimits
from farm.digests import file_digest
from farm.errors import FarmError, UsageError
from farm.jobs.accept import unit_checks
from farm.jobs.accept.soak import Soak
from farm.jobs.accept.unit_checks import Unit
from farm.jobs.compare.session import ROUNDS, compare, demands_speedup, side_by_side
from farm.lab.identity import is_placeholder
from farm.lab.station import Station
from farm.results import Acceptance, Check, Run, SoakPoint
from farm.runner.measure import alternating, measure
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.request import PythonTest, Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import SUITES, Workspace, load_workspace, suite_files
from farm.signals import awaited
from farm.text import decode, shown


class AcceptSession(Session):
    kind = "accept"

    def __init__(self, workspace: Workspace, request: Request, **asked: Any) -> None:
        """`asked` holds the fields of the sheet that the command line gives."""
        self._board = board = workspace.inventory.board(asked["board"])
        self._sheet = sheet = Acceptance(board_type=board.type, suite_hash="", **asked)
        self.unit = (board.name, sheet.serial)
        super().__init__(workspace, replace(request, boards=[board.name], verify=True))
        if not sheet.serial or is_placeholder(sheet.serial):
            raise UsageError(f"--serial '{sheet.serial}' is not one unit's own; give the number on its label")
        for good in map(workspace.inventory.board, sheet.like):
            if good.name == board.name or good.type != board.type:
                raise UsageError(f"--like {good.name}: name another {board.type} board, one known to be good")
        self._suites = _suites_for(board.name, workspace, request.devices)
        self._limits = _limits_of(self._suites, board.name)
        self._required = [case.id for case in self.cases]
        self._unit = Unit(board.name)
        self._passed: list[Measurement] = []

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
        self._record([Check(name="finished", passed=None, detail="the test was cut short")], [])
        self.scheduler.keep(self._board)
        self.scheduler.submit(self._board, self._unit.inspect)
        good_boards = map(self.workspace.inventory.board, self._sheet.like)
        self._good_units = [self.scheduler.submit(board, self._run_good_unit) for board in good_boards]

    def schedule(self, plans: Sequence[Plan]) -> Iterator[Plan]:
        return alternating(plans, ROUNDS if demands_speedup([plan.case for plan in plans]) else 1)

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self.writer
        measured = list(map(_with_proof_demanded, measured))
        if demands_speedup([one.case for one in measured]):
            measured = compare(measured, self.writer)
        self._unit.results |= {one.case.id: one.result for one in measured}
        self._passed += [one for one in measured if one.result.status == "passed"]
        return measured

    def _run_good_unit(self, station: Station) -> Unit:
        """The same cases on a known-good board. Their results set limits, and are not cases of this run."""
        assert self.context
        unit = Unit(station.board.name)
        unit.inspect(station)
        for case in self.cases:
            beside = tuple(replace(neighbour, board=station.board) for neighbour in case.beside)
            theirs = replace(case, id=f"{case.id} on {unit.name}", board=station.board, beside=beside)
            (measured,) = measure(Rig(station), [Plan.of(theirs, self.context)])
            unit.results[case.id] = _with_proof_demanded(measured).result
        return unit

    def on_finish(self, *, complete: bool) -> None:
        assert self.writer
        if not complete:
            return
        # If the good unit shares this one's address, it can have its turn only once this one is idle.
        good_units = [awaited(future) for future in self._good_units]
        unit, limits, soak = self._unit, self._limits, Soak(self._passed, self._sheet.soak_s or 0)
        awaited(self.scheduler.submit(self._board, soak.run))
        checks = [
            *unit_checks.identity_checks(unit, self._sheet.serial, limits, self.request.out),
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
        self._record([*checks, *(soak.checks(limits, self._board) if soak.seconds else ())], soak.curve())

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

    def _record(self, checks: list[Check], soak: list[SoakPoint]) -> None:
        """The suite's hash covers its text, its Python tests, and the files that its cases used."""
        assert self.writer
        unit = self._unit
        digests = set(
            map(file_digest, [*(suite.path for suite in self._suites), *self.workspace.python_files])
        )
        for used in (result.conditions for result in unit.results.values()):
            digests |= {used.model_hash or "", *used.input_hashes.values(), *used.runtime_hashes.values()}
        found = {"unit_id": unit.unit_id, "versions": unit.versions, "checks": checks, "soak": soak}
        suite_hash = hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()
        self.writer.add(self._sheet.model_copy(update=found | {"suite_hash": suite_hash}))


def _with_proof_demanded(measured: Measurement) -> Measurement:
    """A unit is not accepted on a tool's silence about where the model ran."""
    unit = measured.case.unit
    if not (unit.is_accelerator and measured.result.placement == "unknown"):
        return measured
    why = f"the tool gave no proof that the {unit.title} ran"
    return measured.plus(
        [Check(name="placement", value="unknown", passed=None, detail=why, kind="placement")]
    )


def _suites_for(board: str, workspace: Workspace, devices: Path) -> list[Suite]:
    """Those with cases on the board, and the files that hold only limits, whether or not they were named."""
    suites = [
        suite
        for suite in workspace.suites
        if not suite.has_benchmarks or any(case.board.name == board for case in suite.cases)
    ]
    if any(suite.acceptance and not suite.has_benchmarks for suite in suites):
        return suites
    folders = filter(Path.is_dir, (SUITES, devices.absolute().parent / SUITES))
    beside = (file for suite in workspace.suites for file in suite.path.parent.glob("*.y*ml"))
    # Other suites are not read, since their mistakes must not stop this test.
    keys = re.compile(r"""#.*|\b(acceptance|targets)["']?\s*[:\uff1a]""")
    of_limits = [
        file
        for file in suite_files([*folders, *beside])
        if set(keys.findall(decode(file.read_bytes()).lower())) - {""} == {"acceptance"}
    ]
    loaded = load_workspace(devices, of_limits).suites if of_limits else []
    return suites + [suite for suite in loaded if not suite.has_benchmarks]


def _limits_of(suites: Sequence[Suite], board: str) -> AcceptanceLimits:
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
