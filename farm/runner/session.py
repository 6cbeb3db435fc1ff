"""One run: queues cases by board, records each as it ends, and draws the report."""

import shlex
import traceback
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
from farm.host.capacity import shortage
from farm.host.git import commit_and_branch
from farm.lab.station import LeaseOptions, Station
from farm.results import CaseResult, Kind, Run
from farm.runner.attempts import measure, ready
from farm.runner.context import RunContext
from farm.runner.recording import build_result
from farm.runner.request import PythonTest, Request
from farm.runner.scheduler import Scheduler
from farm.runner.trial import Trial
from farm.runner.workspace import Workspace
from farm.text import did_you_mean, shown


class Session:
    """The parts that the jobs share. Each says which cases it runs, and how they are grouped."""

    kind: ClassVar[Kind]
    command: tuple[str, ...] = ("run",)  # how one of its cases is run again
    unit: tuple[str, str] | None = None  # the board under acceptance, and its serial number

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
        self.terms = LeaseOptions(
            job,
            request.wait,
            request.verify,
            Event(),
            watcher.status,
            watcher.notice,
            setup=True,
            unit=self.unit,
        )
        self.scheduler = Scheduler(self.terms)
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
        if self.request.case_ids:
            return test.id in self.request.case_ids
        return self.wants_board(test.board) if test.board else not self.request.boards

    def groups(self, cases: Sequence[Case]) -> list[list[Case]]:
        """The cases that are measured together."""
        return [[case] for case in cases]

    def run_group(self, station: Station, trials: list[Trial]) -> list[CaseResult]:
        (trial,) = trials
        return list(map(build_result, measure(station, trials, partial(trial.launch_all, station))))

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
            scope="" if self.kind == "bench" else self.request.scope(self.workspace.paths, selection),
            warnings=[warning for suite in self.workspace.suites for warning in suite.warnings],
            planned=[item_id for ids in planned.values() for item_id in ids],
        )
        self.writer = RunWriter(self.request.out, run)
        self.context = context = RunContext(self.kind, self.writer.folder, self.terms, self.reproduce)
        self.request.watcher.planned(planned)
        self.draw()  # it says "Unfinished", which is the truth if this process is killed
        self.on_start(run)
        self._queue([[Trial(case, context) for case in group] for group in groups])
        for test in tests:
            if test.board:
                self.scheduler.keep(test.board)
        self.scheduler.start()

    def _queue(self, groups: list[list[Trial]]) -> None:
        for trials in groups:
            self.scheduler.submit(trials[0].case.board, partial(_prepare, trials))
        for trials in groups:
            future = self.scheduler.submit(trials[0].case.board, partial(self._run_and_record, trials))
            self._futures |= {trial.case.id: future for trial in trials}

    def _run_and_record(self, trials: list[Trial], station: Station) -> dict[str, CaseResult]:
        with _bugs_as_errors(trials):
            return {result.id: self.record(result) for result in self.run_group(station, trials)}
        station.disconnect()
        return {trial.case.id: self.record(build_result(trial.measurement())) for trial in trials}

    def record(self, result: CaseResult) -> CaseResult:
        assert self.writer
        self.writer.add(result)
        self.request.watcher.finished(result)
        return result

    def result(self, case: Case) -> CaseResult:
        """Waits for the case to end."""
        return self._futures[case.id].result()[case.id]

    @contextmanager
    def borrow(self, board: Board) -> Iterator[Station]:
        """Take a board, leased and connected, once the work queued before is done."""
        lent: Future[Station] = Future()
        returned = Event()

        def lend(station: Station) -> None:
            try:
                ready(station)
            except BaseException as error:
                lent.set_exception(error)
            else:
                lent.set_result(station)
                returned.wait()

        self.scheduler.submit(board, lend)
        self.scheduler.start()
        try:
            yield lent.result()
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


def _prepare(trials: list[Trial], _: Station) -> None:
    for trial in trials:
        with _bugs_as_errors([trial]):
            trial.prepare()


@contextmanager
def _bugs_as_errors(trials: list[Trial]) -> Iterator[None]:
    """A fault in this program, or in another package's runtime, costs its own cases and not the night."""
    try:
        yield
    except Cancelled:
        raise
    except Exception as error:
        for trial in trials:
            trial.log.write(traceback.format_exc())
            trial.stop(
                "error", str(shortage(error) or f"internal error, with details in the raw log: {error!r}")
            )
