"""One run: queues cases by board, records each as it ends, and draws the report."""

import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from threading import Event
from typing import ClassVar

from farm import __version__
from farm.config.board import Board
from farm.config.case import Case
from farm.digests import hash_afresh
from farm.errors import Cancelled, FarmError, UsageError
from farm.history.record import RunWriter, new_run_id
from farm.host.git import commit_and_branch
from farm.host.secrets import masked_record
from farm.lab.station import LeaseOptions, Station
from farm.results import CaseResult, Kind, Run
from farm.runner.measure import in_turn, measure
from farm.runner.measurement import Gathered, Measurement
from farm.runner.plan import Fault, Plan, RunContext
from farm.runner.request import PythonTest, Request
from farm.runner.rig import Rig
from farm.runner.saved_outputs import with_saved_outputs
from farm.runner.scheduler import Scheduler
from farm.runner.workspace import Workspace
from farm.signals import awaited
from farm.text import did_you_mean, shown


class Session:
    """What the jobs share. Each job says which cases run together, in what order, and what it concludes."""

    kind: ClassVar[Kind]
    command: tuple[str, ...] = ("run",)  # how one of its cases is run again
    unit: tuple[str, str] | None = None  # the board under acceptance, and its serial number
    runs_tests: ClassVar[bool] = True  # the suites' Python tests
    has_scope: ClassVar[bool] = True  # its suites are the user's own
    leaves_pytest_cache: ClassVar[bool] = True  # for `--lf`

    def __init__(self, workspace: Workspace, request: Request) -> None:
        self.workspace = workspace
        self.request = request
        if request.verify:
            hash_afresh()
        for name in request.boards:
            workspace.inventory.board(name)
        self.cases = [case for case in workspace.cases if self.wants_board(case.board)]
        if request.case_ids:
            self._choose_by_id()
        if request.profile:
            self.cases = [
                replace(c, settings=c.settings.model_copy(update={"profile": True})) for c in self.cases
            ]
        watcher = request.watcher
        job = f"farm {self.kind}"
        self.lease_options = LeaseOptions(
            job,
            request.wait,
            request.verify,
            Event(),
            watcher.status,
            watcher.notice,
            setup=True,
            unit=self.unit,
        )
        self.scheduler = Scheduler(self.lease_options)
        self.writer: RunWriter | None = None
        self.context: RunContext | None = None
        self.report: Path | None = None
        self._futures: dict[str, Future[dict[str, CaseResult]]] = {}

    def _choose_by_id(self) -> None:
        known = [case.id for case in self.workspace.cases]
        for case_id in self.request.case_ids:
            # A Python test's id, which holds `::`, is known only once pytest has collected it.
            if case_id not in known and "::" not in case_id:
                raise UsageError(f"--case: there is no case '{case_id}'; {did_you_mean(case_id, known)}")
        self.cases = [case for case in self.cases if case.id in self.request.case_ids]

    def wants_board(self, board: Board) -> bool:
        return not self.request.boards or board.name in self.request.boards

    def wants_test(self, test: PythonTest) -> bool:
        if self.request.case_ids or not self.runs_tests:
            return self.runs_tests and test.id in self.request.case_ids
        return self.wants_board(test.board) if test.board else not self.request.boards

    def groups(self, cases: Sequence[Case]) -> list[list[Case]]:
        """The cases that are measured together."""
        return [[case] for case in cases]

    def schedule(self, plans: Sequence[Plan]) -> Iterator[Plan]:
        """The order in which one group's plans are launched."""
        return in_turn(plans)

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        """Add the job's own findings to one group. It may measure further."""
        return measured

    def on_start(self, run: Run) -> None:
        """Called before the first case is queued."""

    def on_finish(self, *, complete: bool) -> None:
        """Called when pytest is done, while the boards' threads still take work."""

    def reproduce(self, suite: Path, case_id: str) -> str:
        """The command line that runs one case or Python test again."""
        words = ["farm", *self.command, shown(suite), "--case", case_id]
        for option, path in (("devices", self.request.devices), ("out", self.request.out)):
            if shown(path) != shown(getattr(Request, option)):
                words += [f"--{option}", shown(path)]
        return self.request.rerun or shlex.join(words)

    def start(
        self, cases: Sequence[Case], tests: Sequence[PythonTest], selection: Sequence[str] = ()
    ) -> None:
        """`selection` has the arguments by which pytest left some out."""
        own = {case.id: case for case in self.cases}
        # pytest collects a suite twice if a link leads to it too.
        groups = self.groups([own[case_id] for case_id in dict.fromkeys(case.id for case in cases)])
        planned: dict[str, list[str]] = {}
        items: list[Case | PythonTest] = [*(case for group in groups for case in group), *tests]
        for item in items:
            planned.setdefault(item.board.name if item.board else "", []).append(item.id)
        started = datetime.now(UTC)
        commit, branch = commit_and_branch(self.workspace.paths[0]) if self.workspace.paths else (None, None)
        run = Run(
            kind=self.kind,
            run=new_run_id(started),
            title=self.request.title,
            started=started,
            farm_version=__version__,
            git_commit=commit,
            git_branch=branch,
            label=self.request.label,
            history=self.request.history,
            scope=self.request.scope(self.workspace.paths, selection) if self.has_scope else "",
            warnings=[warning for suite in self.workspace.suites for warning in suite.warnings],
            planned=[item_id for ids in planned.values() for item_id in ids],
        )
        self.writer = RunWriter(self.request.out, run)
        self.context = context = RunContext(self.writer.folder, self.lease_options, self.reproduce)
        self.request.watcher.planned(planned)
        self.draw()  # it says "Unfinished", which is the truth if this process is killed
        self.on_start(run)
        self._queue(groups, context)
        for test in tests:
            if test.board:
                self.scheduler.keep(test.board)
        self.scheduler.start()

    def _queue(self, groups: list[list[Case]], context: RunContext) -> None:
        """Every plan of a board comes before its first lease, so that no build keeps others off the board."""
        plans = [self.scheduler.submit(group[0].board, partial(_plan, group, context)) for group in groups]
        for group, planned in zip(groups, plans, strict=True):
            future = self.scheduler.submit(group[0].board, partial(self._run_group, planned))
            self._futures |= {case.id: future for case in group}

    def _run_group(self, planned: Future[list[Plan]], station: Station) -> dict[str, CaseResult]:
        rig, plans = Rig(station), planned.result()
        measured: list[Measurement] = []
        try:
            measured = measure(rig, plans, self.schedule)
            measured = self.conclude(rig, measured)
            measured = list(map(with_saved_outputs, measured)) if self.request.save_outputs else measured
        except Cancelled:
            raise
        except Exception as bug:  # it costs these cases, and not the night
            station.disconnect()
            known = measured or [Measurement.of(Gathered(plan)) for plan in plans]
            measured = [one.stopped(Fault.of(bug, one.plan.log)) for one in known]
        return {one.case.id: self.record(one.finished()) for one in measured}

    def record(self, result: CaseResult) -> CaseResult:
        assert self.writer
        result = masked_record(result)  # the terminal and pytest get it from here
        self.writer.add(result)
        self.request.watcher.finished(result)
        return result

    def result(self, case: Case) -> CaseResult:
        """Waits for the case to end."""
        return awaited(self._futures[case.id])[case.id]

    @contextmanager
    def borrow(self, board: Board) -> Iterator[Station]:
        """Take a board, leased and connected, once the work queued before is done."""
        lent: Future[Station] = Future()
        returned = Event()

        def lend(station: Station) -> None:
            try:
                Rig(station).ready()
            except BaseException as error:
                lent.set_exception(error)
            else:
                lent.set_result(station)
                returned.wait()

        self.scheduler.submit(board, lend)
        self.scheduler.start()
        try:
            yield awaited(lent)
        finally:
            self.scheduler.keep(board, -1)
            returned.set()

    def finish(self, *, interrupted: bool, complete: bool) -> None:
        """Stop the boards' threads, close the record and draw the report."""
        assert self.writer
        try:
            self.on_finish(complete=complete and not interrupted)
            if not interrupted:
                self.scheduler.close()
        except KeyboardInterrupt:
            interrupted = True
        if context := self.context:
            if interrupted:
                self.scheduler.close(interrupt=context.interrupt)
            context.close()
        self.writer.finish(interrupted=interrupted)
        self.on_closed()
        if fault := self.draw():
            self.writer.gap(f"there is no report: {fault}")

    def draw(self) -> str | None:
        """Returns why the pages could not be written. What was measured is told all the same."""
        from farm.report.pages import write_index, write_report

        assert self.writer
        try:
            self.report = None
            self.report = write_report(self.writer.run, self.writer.folder)
            write_index(self.request.out)
        except (FarmError, OSError) as error:
            return str(error)
        return None

    def on_closed(self) -> None:
        """Called once the record is complete."""


def _plan(cases: list[Case], context: RunContext, _: Station) -> list[Plan]:
    return [Plan.of(case, context) for case in cases]
