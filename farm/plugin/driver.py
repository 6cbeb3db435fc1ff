"""The hooks that tie one pytest session to one run."""

import os
import signal
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from farm.config.board import Board
from farm.errors import FarmError, UsageError
from farm.jobs.nightly.session import RunSession
from farm.plugin.board import BoardHandle
from farm.plugin.items import SESSION, CaseItem, SuiteFile
from farm.plugin.python_tests import TestRecord, boards_for, skipped_file, test_id
from farm.report.ci_files import complete_junit
from farm.report.job_page import headline
from farm.report.remarks import remarks
from farm.runner.logs import CaseLog
from farm.runner.request import PythonTest, Request
from farm.runner.session import Session
from farm.runner.workspace import load_workspace
from farm.signals import stop_signals
from farm.text import printable, shown

NO_XDIST = "npu-farm already runs all boards at once, one case at a time on each; drop -n (pytest-xdist)"


def driver_for_pytest(devices: Path, out: Path, suites: Sequence[Path]) -> "Driver":
    """For bare `pytest`, which runs the nightly job."""
    try:
        return Driver(RunSession(load_workspace(devices, suites), Request(devices, out)), owns_exit_code=True)
    except UsageError as error:
        raise pytest.UsageError(printable(str(error))) from None


def _plain(path: Path) -> Path:
    """As pytest spells it: absolute and without `..`, but with its links unresolved."""
    return Path(os.path.normpath(path.absolute()))


class Driver:
    def __init__(self, session: Session, *, owns_exit_code: bool = False) -> None:
        self.session = session
        self._owns_exit_code = owns_exit_code
        workspace = session.workspace
        self._suites = {suite.path.resolve(): suite for suite in workspace.suites}
        self._suite_folders = {folder for suite in workspace.suites for folder in _plain(suite.path).parents}
        self._test_folders = {folder for file in workspace.python_files for folder in _plain(file).parents}
        self._roots = [_plain(path) for path in workspace.paths]
        self._tests: dict[pytest.Item, PythonTest] = {}
        self._records: dict[pytest.Item, TestRecord] = {}
        self._skipped_files: dict[Path, str] = {}
        self._narrowed = False
        self.refusal: FarmError | None = None  # why the run could not start
        self.interrupted = False
        self._handlers = ExitStack()

    def pytest_configure(self, config: pytest.Config) -> None:
        if getattr(config.option, "numprocesses", None) or hasattr(config, "workerinput"):
            raise pytest.UsageError(NO_XDIST)
        config.addinivalue_line("markers", "board(*words): run on each board with this name, type or tag")
        config.stash[SESSION] = self.session
        self._root = config.rootpath

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Enter a suite's folder even if it is called `build`, and stay out of folders of photos."""
        if collection_path in self._suite_folders:
            return False
        idle = collection_path not in self._test_folders and self._is_ours(collection_path)
        return True if idle and collection_path.is_dir() else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        suite = self._suites.get(file_path.resolve())
        return SuiteFile.from_parent(parent, path=file_path, suite=suite) if suite else None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "board" in metafunc.fixturenames and self._is_ours(metafunc.definition.path):
            try:
                boards = boards_for(metafunc.definition, self.session)
            except UsageError as error:
                pytest.fail(printable(str(error)), pytrace=False)
            metafunc.parametrize("board", boards, ids=[board.name for board in boards], indirect=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """Python tests go last: while one waits for its board, no other board's results are shown."""
        others = []
        for item in items:
            if not isinstance(item, CaseItem) and self._is_ours(item.path):
                parameters = getattr(getattr(item, "callspec", None), "params", {})
                board = parameters.get("board")
                test = PythonTest(test_id(item), board if isinstance(board, Board) else None)
                # Like a target, a test that matches no enabled board makes no case.
                if ("board" in parameters and not test.board) or not self.session.wants_test(test):
                    continue
                self._tests[item] = test
            others.append(item)
        items[:] = sorted(others, key=lambda item: not isinstance(item, CaseItem))

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """A module that skips itself, as `importorskip` does, gives no items, and must not vanish."""
        path = self._root / report.fspath
        if report.skipped and isinstance(report.longrepr, tuple) and self._is_ours(_plain(path)):
            self._skipped_files[path] = report.longrepr[2].removeprefix("Skipped: ")

    def pytest_deselected(self) -> None:
        self._narrowed = True

    def _is_ours(self, path: Path) -> bool:
        return any(path.is_relative_to(root) for root in self._roots)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        if session.config.option.collectonly or session.testsfailed:
            return
        self._stop_on(signal.SIGINT, *stop_signals())
        cases = [item.case for item in session.items if isinstance(item, CaseItem)]
        tests = [self._tests[item] for item in session.items if item in self._tests]
        skipped = [skipped_file(path, reason, self.session) for path, reason in self._skipped_files.items()]
        skipped = [result for result in skipped if self.session.wants_test(PythonTest(result.id, None))]
        tests += [PythonTest(result.id, None) for result in skipped]
        try:
            self.session.start(cases, tests, self._selection(session.config))
        except FarmError as error:
            self.refusal = error
            pytest.exit(
                printable(str(error)), pytest.ExitCode.USAGE_ERROR if isinstance(error, UsageError) else 3
            )
        for result in skipped:
            self.session.record(result)

    def _selection(self, config: pytest.Config) -> list[str]:
        """The arguments by which pytest left some cases out."""
        words = [argument for argument in config.args if "::" in argument]
        if self._narrowed or getattr(config.option, "lf", False):
            words += ["-k", config.option.keyword] if config.option.keyword else ["--", "chosen by pytest"]
        return words

    def _stop_on(self, *signals: signal.Signals) -> None:
        def stop(*_: object) -> None:
            # CI runners signal twice; only the first may interrupt, so that the clean-up gets done.
            if not self.interrupted:
                self.interrupted = True
                raise KeyboardInterrupt

        for number in signals if threading.current_thread() is threading.main_thread() else ():
            self._handlers.callback(signal.signal, number, signal.signal(number, stop))

    @pytest.fixture
    def board(self, request: pytest.FixtureRequest) -> Iterator[BoardHandle]:
        """A board, leased and connected, with `run`, `push` and `pull`."""
        if request.node not in self._records:
            pytest.fail("the board fixture serves the tests under suites/ alone", pytrace=False)
        with self.session.borrow(request.param) as station:
            yield BoardHandle(station, self._records[request.node].log.write)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        if (test := self._tests.get(item)) and self.session.writer:
            self._records[item] = TestRecord(item, test.board, CaseLog(self.session.writer.folder, test.id))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and item.result:
            report.duration = (item.result.duration_s or 0) if call.when == "call" else 0
        elif record := self._records.get(item):
            record.add(report, call)
            if call.when == "teardown":
                self.session.record(record.result(self.session))
        return report

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # pytest also comes here after a module that failed to import, which is a mistake and no signal.
        self.interrupted |= bool(self.session.writer) or excinfo.type is KeyboardInterrupt

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self._handlers:
            if self.session.writer:
                complete = not (session.shouldfail or session.shouldstop)
                self.session.finish(interrupted=self.interrupted, complete=complete)
                run = self.session.writer.run
                has_benchmarks = any(case.backend for case in run.cases)
                # pytest counts a skip as a success, so it would pass a night that measured nothing.
                if self._owns_exit_code and has_benchmarks and not session.exitstatus:
                    session.exitstatus = run.exit_code
                junit = getattr(session.config.option, "xmlpath", None)
                if junit and (has_benchmarks or run.unfinished or not self._owns_exit_code):
                    reported = {
                        item.case.id for item in session.items if isinstance(item, CaseItem) and item.result
                    }
                    reported |= {case.id for case in run.cases if not case.backend}
                    complete_junit(session.config.invocation_params.dir / junit, run, reported)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.session.writer:
            run, report = self.session.writer.run, self.session.report
            terminalreporter.section("npu-farm")
            for line in [
                *remarks(run, self.session.writer.folder),
                headline(run),
                *([f"Report: {shown(report)}"] if report else []),
            ]:
                terminalreporter.line(printable(line))
