"""A whole run, and its exit code."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Literal

from pydantic import Field

from farm.results.answers import Agreement
from farm.results.base import SCHEMA, Kind, Record
from farm.results.case import CaseResult
from farm.results.checks import Check
from farm.results.deployment import Deployment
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
    scope_is_known: bool = Field(default=True, exclude=True)  # not every stored run recorded one
    gaps: list[str] = []  # what was asked for and could not be measured, beyond any one case
    warnings: list[str] = []
    void: Void | None = None
    planned: list[str] = []
    cases: list[CaseResult] = []
    comparisons: list[Comparison] = []
    differences: list[Difference] = []
    acceptance: Acceptance | None = None
    deployments: list[Deployment] = []

    @property
    def unfinished(self) -> list[str]:
        recorded = {case.id for case in self.cases}
        return [case_id for case_id in self.planned if case_id not in recorded]

    @property
    def rules(self) -> "JobRules":
        return rules_of(self.kind)

    @property
    def exit_code(self) -> int:
        """Derived from what is stored, so that a redrawn report and the live run agree."""
        return self.rules.exit_code(self)

    @property
    def verdict(self) -> Verdict:
        verdicts: dict[int, Verdict] = {0: "ACCEPT", 1: "REJECT", 3: "INCOMPLETE"}
        return verdicts[self.exit_code]


def exit_code_of(run: Run, findings: Iterable[bool | None] = ()) -> int:
    """1 if a case or one of the job's own findings failed, else 3 if anything is in doubt or missing."""
    statuses, outcomes = {case.status for case in run.cases}, set(findings)
    if "failed" in statuses or False in outcomes:
        return 1
    # Python tests do not stand in for benchmarks, and one that used no board is no measurement.
    benchmarks = [case for case in run.cases if case.backend]
    has_measured = any(case.status == "passed" and case.board for case in benchmarks or run.cases)
    cut_short = run.interrupted or run.finished is None or run.unfinished
    in_doubt = statuses & {"error", "invalid"} or None in outcomes
    return 3 if cut_short or in_doubt or run.gaps or not has_measured else 0


@dataclass(frozen=True)
class JobRules:
    """What a job's stored runs mean. A job declares them as `RULES` in `farm/jobs/NAME/page.py`."""

    exit_code: Callable[[Run], int] = exit_code_of
    feeds_history: bool = False  # its results make the baselines and the dashboard's nights
    ranks_boards: bool = False  # its figures join the dashboard's ranking of boards
    is_certificate: bool = False  # it gives a verdict on one unit, and pruning keeps its sheet


def job_folder(kind: Kind) -> str:
    return "nightly" if kind == "run" else kind


@cache
def job_module(kind: Kind) -> ModuleType | None:
    """Jobs are found by name, as plug-ins are. None for a kind that this release does not have."""
    folder = job_folder(kind)
    page = Path(__file__).parent.with_name("jobs") / folder / "page.py"
    return (
        import_module(f"farm.jobs.{folder}.page")
        if folder.isidentifier() and os.access(page, os.R_OK)
        else None
    )


def rules_of(kind: Kind) -> JobRules:
    """A run of an unknown job is never green, since its own findings cannot be read."""
    module = job_module(kind)
    return getattr(module, "RULES", JobRules()) if module else JobRules(lambda run: exit_code_of(run, [None]))
