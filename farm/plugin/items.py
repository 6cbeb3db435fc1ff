"""Suites and cases as pytest nodes. A case runs on its board's thread; its item only waits for it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from farm.config.case import Case
from farm.config.expand import Suite
from farm.results import CaseResult
from farm.runner.session import Session
from farm.text import printable

SESSION = pytest.StashKey[Session]()


class SuiteFile(pytest.File):
    def __init__(self, *, suite: Suite, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.suite = suite

    def collect(self) -> Iterator[pytest.Item]:
        wanted = {case.id for case in self.config.stash[SESSION].cases}
        for case in self.suite.cases:
            if case.id in wanted:
                name = printable(case.id)
                # Given as text, so that `--lf` reads the brackets the same way on both of its runs.
                yield CaseItem.from_parent(self, name=name, nodeid=f"{self.nodeid}::{name}", case=case)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.case = case
        self.result: CaseResult | None = None
        self.extra_keyword_matches |= {case.board.type, *case.board.tags}

    def setup(self) -> None:
        """What is raised here is an <error> in JUnit, as the lab's faults must be."""
        result = self.result = self.config.stash[SESSION].result(self.case)
        figures = {"status": result.status, "latency_ms": result.typical_ms, "placement": result.placement}
        self.user_properties += [(name, value) for name, value in figures.items() if value is not None]
        reason = printable(result.reason or "")
        if result.status == "skipped":
            raise pytest.skip.Exception(reason, _use_item_location=True)
        if result.status in ("error", "invalid"):
            pytest.fail(f"{result.status}: {reason}", pytrace=False)

    def runtest(self) -> None:
        assert self.result
        if self.result.status == "failed":
            pytest.fail(printable(self.result.reason or ""), pytrace=False)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> str:
        return str(excinfo.value)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.case.line - 1, self.name
