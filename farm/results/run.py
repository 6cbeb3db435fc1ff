"""A whole run, and its exit code."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from farm.results.answers import Agreement
from farm.results.base import SCHEMA, Kind, Record
from farm.results.case import CaseResult
from farm.results.checks import Check
from farm.results.differences import Difference

Verdict = Literal["ACCEPT", "REJECT", "INCOMPLETE"]


class Comparison(Record):
    """CPU against NPU on one board. There is no speed-up when either side did not run where it should."""

    benchmark: str
    board: str
    cpu_case: str
    npu_case: str
    speedup: float | None = None
    interval: tuple[float, float] | None = None
    cpu_ms: float | None = None
    npu_ms: float | None = None
    cpu_rounds_ms: list[float] = []
    npu_rounds_ms: list[float] = []
    agreement: Agreement = Field(default_factory=Agreement)
    reason: str | None = None


class SoakPoint(Record):
    case: str
    elapsed_s: float
    latency_ms: float | None
    temperature_c: float | None


class Acceptance(Record):
    board: str
    board_type: str
    serial: str
    operator: str
    suite_hash: str
    lot: str | None = None
    unit_id: str | None = None
    versions: dict[str, str] = {}
    like: list[str] = []
    checks: list[Check] = []  # on the unit and the soak; each case keeps its own
    soak_s: float | None = None
    soak: list[SoakPoint] = []


class Void(Record):
    """Why a run was set aside."""

    why: str
    by: str
    at: datetime


class Run(Record):
    """Everything in one run's folder."""

    schema_: int = Field(default=SCHEMA, alias="schema")
    kind: Kind = "run"
    run: str
    title: str | None = None
    started: datetime
    finished: datetime | None = None  # None when the process was killed, or still runs
    interrupted: bool = False
    farm_version: str = ""
    git_commit: str | None = None
    git_branch: str | None = None
    label: str | None = None
    history: bool = True  # whether a nightly run feeds the baselines
    scope: str = ""  # the suites and filters that narrowed it; empty when it was asked for every case
    gaps: list[str] = []  # what was asked for and could not be measured, beyond any one case
    warnings: list[str] = []
    void: Void | None = None
    planned: list[str] = []
    cases: list[CaseResult] = []
    comparisons: list[Comparison] = []
    differences: list[Difference] = []
    acceptance: Acceptance | None = None

    @property
    def unfinished(self) -> list[str]:
        recorded = {case.id for case in self.cases}
        return [case_id for case_id in self.planned if case_id not in recorded]

    @property
    def exit_code(self) -> int:
        """Derived from what is stored, so that a redrawn report and the live run agree."""
        statuses = {case.status for case in self.cases}
        outcomes = {check.passed for check in self.acceptance.checks} if self.acceptance else set()
        if self.kind == "accept":
            outcomes |= {check.passed for case in self.cases for check in case.checks}
            if "skipped" in statuses or not self.acceptance:
                outcomes.add(None)
        changes = {difference.verdict for difference in self.differences}
        if "failed" in statuses or False in outcomes or "worse" in changes:
            return 1
        cut_short = self.interrupted or self.finished is None or self.unfinished
        in_doubt = statuses & {"error", "invalid"} or None in outcomes or "undecided" in changes
        return 3 if cut_short or in_doubt or self.gaps or not self._has_measured else 0

    @property
    def _has_measured(self) -> bool:
        """Python tests do not stand in for benchmarks, and one that used no board is no measurement."""
        if self.kind == "compare" and not (self.comparisons and all(c.speedup for c in self.comparisons)):
            return False
        benchmarks = [case for case in self.cases if case.backend]
        return any(case.status == "passed" and case.board for case in benchmarks or self.cases)

    @property
    def verdict(self) -> Verdict:
        verdicts: dict[int, Verdict] = {0: "ACCEPT", 1: "REJECT", 3: "INCOMPLETE"}
        return verdicts[self.exit_code]
