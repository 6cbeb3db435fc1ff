"""A suite's own Python tests: which boards they run on, and their place in the record."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pytest

from farm.config.board import Board
from farm.errors import LabError, UsageError
from farm.host.secrets import masked
from farm.results import CaseResult, Status
from farm.runner.logs import CaseLog
from farm.runner.session import Session
from farm.text import printable


def boards_for(node: pytest.Item | pytest.Collector, session: Session) -> list[Board]:
    """Those that `@pytest.mark.board` names by name, type or tag; without it, all that have a shell."""
    inventory = session.workspace.inventory
    mark = node.get_closest_marker("board")
    if not (mark and mark.args):
        return [board for board in inventory.boards.values() if board.enabled and board.shell]
    try:
        return list(
            {board.name: board for word in mark.args for board in inventory.matching(str(word))}.values()
        )
    except UsageError as error:
        path, line, _ = node.reportinfo() if isinstance(node, pytest.Item) else (node.path, 0, "")
        raise UsageError(f"{path}:{(line or 0) + 1}: @pytest.mark.board: {error}") from None


@dataclass
class TestRecord:
    """Gathers one test's three phases into a case."""

    item: pytest.Item
    board: Board | None
    log: CaseLog
    status: Status = "passed"
    reason: str | None = None
    started: datetime = field(default_factory=lambda: datetime.now(UTC))
    clock: float = field(default_factory=time.monotonic)

    def add(self, report: pytest.TestReport, call: pytest.CallInfo[None]) -> None:
        report.sections = [(title, masked(text)) for title, text in report.sections]
        if report.failed and (safe := masked(report.longreprtext)) != report.longreprtext:
            report.longrepr = safe  # pytest prints it, and writes it to JUnit
        if report.passed or self.status in ("failed", "error"):
            return
        error = call.excinfo.value if call.excinfo else None
        self.reason = masked(printable(str(error or report.longreprtext))).strip().partition("\n")[0][:500]
        if report.skipped:
            self.status, self.reason = "skipped", getattr(report, "wasxfail", "") or self.reason
            return
        self.log.write(f"{report.longreprtext}\n{report.capstdout}{report.capstderr}")
        self.reason = self.reason or type(error).__name__
        self.status = "failed" if report.when == "call" and not isinstance(error, LabError) else "error"
        if report.when == "call" and self.status == "error":
            report.when = "setup"  # JUnit shows an <error> only for what fails outside the call

    def result(self, session: Session) -> CaseResult:
        return CaseResult(
            id=test_id(self.item),
            benchmark=getattr(self.item, "originalname", self.item.name),
            board=self.board.name if self.board else "",
            board_type=self.board.type if self.board else None,
            status=self.status,
            reason=self.reason,
            reproduce=session.reproduce(self.item.path, test_id(self.item)),
            started=self.started,
            duration_s=round(time.monotonic() - self.clock, 3),
            log=self.log.path,
        )


def skipped_file(path: Path, reason: str, session: Session) -> CaseResult:
    file_id = f"{_within_suites(path)}::*"
    return CaseResult(
        id=file_id,
        benchmark=path.stem,
        board="",
        status="skipped",
        reason=printable(reason),
        reproduce=session.reproduce(path, file_id),
    )


def test_id(item: pytest.Item) -> str:
    """The same wherever pytest was started: the file's path within `suites/`, then the test."""
    return f"{_within_suites(item.path)}::{item.nodeid.partition('::')[2]}"


def _within_suites(path: Path) -> str:
    parts = path.parts
    return "/".join(parts[len(parts) - parts[::-1].index("suites") :] if "suites" in parts else parts[-1:])
