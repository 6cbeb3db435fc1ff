"""The run record: typed, versioned, and the only thing that reports and history read.

A value that was not measured is None. Paths are relative to the run's folder. Fields may be added
with a default; any other change needs a new SCHEMA and a migration.
"""

import math
import statistics
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

SCHEMA = 1

Status = Literal["passed", "failed", "invalid", "error", "skipped"]
Placement = Literal["npu", "partial", "cpu", "unknown"]
Kind = Literal["run", "compare", "accept"]
LatencyVerdict = Literal["learning", "ok", "suspect", "regressed", "improved"]
Verdict = Literal["ACCEPT", "REJECT", "INCOMPLETE"]
Fact = str | int | float | bool


class Record(BaseModel):
    # Unknown fields are ignored, so that a record written by a later release still opens.
    model_config = ConfigDict(extra="ignore", defer_build=True, protected_namespaces=())

    def as_json(self, **selection: Any) -> dict[str, Any]:
        """Fields that any JSON reader accepts: NaN is null, and a file name's stray bytes are escaped."""
        fields: dict[str, Any] = _json_safe(self.model_dump(by_alias=True, **selection))
        return fields


def _json_safe(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {_json_safe(key): _json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_safe(item) for item in value]
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else value


class Latency(Record):
    n: int | None = None
    min: float | None = None
    max: float | None = None
    mean: float | None = None
    median: float | None = None
    std: float | None = None
    p90: float | None = None
    p99: float | None = None

    @classmethod
    def of(cls, samples: Sequence[float]) -> Self:
        """Summarise samples. A percentile needs ten samples beyond it, or it would be a guess."""
        ordered = sorted(samples)
        count = len(ordered)
        return cls(
            n=count,
            min=ordered[0],
            max=ordered[-1],
            mean=statistics.mean(ordered),
            median=statistics.median(ordered),
            std=statistics.stdev(ordered) if count > 1 else None,
            p90=ordered[math.ceil(0.9 * count) - 1] if count >= 100 else None,
            p99=ordered[math.ceil(0.99 * count) - 1] if count >= 1000 else None,
        )

    @property
    def typical(self) -> float | None:
        """The figure that limits and history use: the median, else the mean."""
        return self.median if self.median is not None else self.mean


class Prediction(Record):
    index: int | None = None
    label: str | None = None
    score: float | None = None


class InputResult(Record):
    name: str
    topk: list[Prediction] = []
    tied_top1: list[int] = []  # every class that shares the best score, when several do
    thumbnail: str | None = None
    output_hash: str | None = None


class Check(Record):
    """A value beside its limit. `passed` is None when the value could not be measured."""

    name: str
    value: Any = None
    limit: Any = None
    passed: bool | None
    bound: Literal["max", "min"] | None = None  # set for numeric limits, so that a margin can be shown
    unit: str | None = None
    detail: str | None = None


class Snapshot(Record):
    """The state of a board at one moment. Clocks and governors are keyed by cpufreq policy."""

    temperature_c: float | None = None
    cpu_mhz: dict[str, float] = {}
    cpu_limit_mhz: dict[str, float] = {}
    cpu_rated_mhz: dict[str, float] = {}
    npu_mhz: float | None = None
    governor: dict[str, str] = {}
    cooling: dict[str, int] = {}
    load: float | None = None


class Counts(Record):
    asked: int
    done: int | None = None


class Conditions(Record):
    runtime: str | None = None
    transport: str | None = None
    threads: int | None = None
    precision: str | None = None
    input_shape: list[int] | None = None
    settings_key: str = ""  # runs are compared only when this agrees
    warmup: Counts | None = None
    repeat: Counts | None = None
    runs: int = 1
    resolution_ms: float | None = None  # one tick of the tool's printed figures
    load_ms: float | None = None
    first_inference_ms: float | None = None
    model: str | None = None
    model_hash: str | None = None
    input_hashes: dict[str, str] = {}
    runtime_hashes: dict[str, str] = {}
    versions: dict[str, str] = {}  # tool, driver, kernel, engine, compiler
    unit_id: str | None = None
    before: Snapshot | None = None
    after: Snapshot | None = None
    facts: dict[str, Fact] = {}


class Attempt(Record):
    """A try that was set aside, and what was done before the next one."""

    status: Status
    reason: str
    recovery: list[str] = []


class Change(Record):
    what: str
    old: str | None
    new: str | None


class TrendPoint(Record):
    run: str
    ms: float


class ABTest(Record):
    """The last good files against tonight's, alternated on the same board."""

    old_ms: list[float]
    new_ms: list[float]
    slower: bool


class Trend(Record):
    """How a case stands against its own history."""

    verdict: LatencyVerdict | None = None  # None when this run gave no valid latency to judge
    series: str | None = None  # the same in all runs that may be compared
    files: str | None = None  # names the model and runtime files, as reports/objects/ keeps them
    baseline_ms: float | None = None
    baseline_count: int = 0
    baseline_runs: list[str] = []  # its first and last run; `farm history` lists them all
    detectable_change: float | None = None
    recent: list[TrendPoint] = []
    reruns_ms: list[float] = []
    jump: bool = False  # the re-runs confirmed a slowdown of 25% or more
    ab: ABTest | None = None
    frozen: bool = False
    last_good_run: str | None = None
    first_bad_run: str | None = None
    known: bool = False  # it failed in the run before as well
    changes: list[Change] = []


class Mistake(Record):
    name: str
    expected: Prediction
    got: Prediction | None
    thumbnail: str | None = None


class AccuracyResult(Record):
    images: int
    top1: float
    top5: float | None
    top1_interval: tuple[float, float]
    top5_interval: tuple[float, float] | None
    reference_top1: float | None = None
    drop: float | None = None
    wrong: int = 0
    mistakes: list[Mistake] = []  # the first few of them


class CaseResult(Record):
    """One case, or one Python test of a suite (`backend` is then None)."""

    id: str
    benchmark: str
    board: str
    backend: Literal["cpu", "npu"] | None = None
    status: Status
    reason: str | None = None
    placement: Placement | None = None
    latency_ms: Latency | None = None
    samples_ms: list[float] = []
    runs_ms: list[float] = []  # the typical figure of each fresh process
    topk: list[Prediction] = []
    inputs: list[InputResult] = []
    checks: list[Check] = []
    warnings: list[str] = []
    notes: list[str] = []  # what the tool could not do as asked
    conditions: Conditions = Field(default_factory=Conditions)
    attempts: int = 1
    retries: list[Attempt] = []
    accuracy: AccuracyResult | None = None
    trend: Trend | None = None
    board_type: str | None = None
    target: str | None = None
    suite: str | None = None
    reproduce: str | None = None
    started: datetime | None = None
    duration_s: float | None = None
    log: str | None = None
    evidence: dict[str, str] = {}  # dmesg, console, build: the path of each

    @property
    def typical_ms(self) -> float | None:
        return self.latency_ms.typical if self.latency_ms else None


class Agreement(Record):
    top1_same: bool | None = None
    topk_overlap: float | None = None
    cosine: float | None = None
    max_abs_error: float | None = None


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
    unit_id: str | None = None
    versions: dict[str, str] = {}
    like: list[str] = []
    checks: list[Check] = []  # on the unit and the soak; each case keeps its own
    soak_s: float | None = None
    soak: list[SoakPoint] = []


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
    planned: list[str] = []
    cases: list[CaseResult] = []
    comparisons: list[Comparison] = []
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
        if "failed" in statuses or False in outcomes:
            return 1
        cut_short = self.interrupted or self.finished is None or self.unfinished
        # A Python test that used no board is no measurement.
        measured = any(case.status == "passed" and case.board for case in self.cases)
        if cut_short or statuses & {"error", "invalid"} or None in outcomes or not measured:
            return 3
        return 0

    @property
    def verdict(self) -> Verdict:
        verdicts: dict[int, Verdict] = {0: "ACCEPT", 1: "REJECT", 3: "INCOMPLETE"}
        return verdicts[self.exit_code]
