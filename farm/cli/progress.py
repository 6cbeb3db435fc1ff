"""Live progress: a line for each board on a terminal, a line for each finished case in a log."""

import logging
import os
import queue
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Self

from farm.cli.terminal import one_line, painted, wrapped
from farm.report.views.formatting import ms, shortened
from farm.results import CaseResult
from farm.runner.request import Watcher

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table


@dataclass
class _BoardLine:
    total: int = 0
    done: int = 0
    bad: int = 0
    case: str = ""
    doing: str = "queued"


class Progress(Watcher, logging.Handler):
    """The boards' threads only note what happened; one thread of this class does the printing."""

    def __init__(self, *, live: bool) -> None:
        super().__init__()
        # pytest redirects stderr while it runs, so keep the real one.
        self._stream = os.fdopen(os.dup(2), "w", encoding=sys.stderr.encoding, errors="backslashreplace")
        self._wants_live = live and self._stream.isatty() and os.environ.get("TERM") != "dumb"
        self._live: Live | None = None
        self._boards: dict[str, _BoardLine] = {}
        self._ids: set[str] = set()
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._printer = threading.Thread(target=self._print_lines, daemon=True)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        self._cleanup.enter_context(self._stream)
        if self._wants_live:
            from rich.console import Console
            from rich.live import Live

            console = Console(file=self._stream, color_system=None if os.environ.get("NO_COLOR") else "auto")
            live = partial(Live, transient=True, redirect_stdout=False, redirect_stderr=False)
            self._live = self._cleanup.enter_context(live(console=console, get_renderable=self._table))
        self._printer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._lines.put(None)
        self._printer.join()
        with suppress(OSError):
            self._cleanup.close()

    def planned(self, ids_by_board: dict[str, list[str]]) -> None:
        self._boards = {board: _BoardLine(len(ids)) for board, ids in ids_by_board.items() if board}
        self._ids = {case_id for ids in ids_by_board.values() for case_id in ids}

    def status(self, board: str, text: str) -> None:
        line = self._boards.setdefault(board, _BoardLine())
        line.case, line.doing = (text, "") if text in self._ids else (line.case, text)

    def notice(self, board: str, text: str) -> None:
        self._lines.put(wrapped(f"{board}: {text}"))
        if board in self._boards:
            self.status(board, text)

    def finished(self, result: CaseResult) -> None:
        if line := self._boards.get(result.board):
            line.done += 1
            line.bad += result.status not in ("passed", "skipped")
            line.case, line.doing = "", "done" if line.done == line.total else ""
        latency = ms(result.typical_ms) if result.typical_ms is not None else ""
        status = painted(f"{result.status:<7}", self._stream)
        self._lines.put(f"{status} {shortened(one_line(result.id), 96)}  {latency}".rstrip())

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.put(self.format(record))

    def _print_lines(self) -> None:
        while (line := self._lines.get()) is not None:
            with suppress(OSError):  # a closed terminal must not stop the run
                if self._live:
                    from rich.text import Text

                    self._live.console.print(Text.from_ansi(line))
                else:
                    print(line, file=self._stream, flush=True)

    def _table(self) -> "Table":
        from rich.table import Table
        from rich.text import Text

        table = Table.grid(padding=(0, 2))
        for board, line in list(self._boards.items()):
            counts = f"{line.done}/{line.total}" + (f", {line.bad} bad" if line.bad else "")
            cells = (board, counts, f"{line.case} {line.doing}")
            table.add_row(*(Text(one_line(cell), no_wrap=True, overflow="ellipsis") for cell in cells))
        return table
