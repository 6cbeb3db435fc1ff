"""What history needs to know of one case in one run."""

import hashlib
import json
from collections.abc import Mapping
from typing import NamedTuple

from farm.results import BUILT_IN_METRICS, CaseResult, Metric, MetricTrend, Status
from farm.results.trend import TrendVerdict
from farm.stats.confirm import level, proof_of
from farm.stats.scale import is_figure, is_latency
from farm.stats.tracker import Proof

CRASHED = "launch"  # the kind of failure that hides every other


def short_key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def family_of(case: CaseResult, unit_id: str | None) -> str:
    """What the runs of a series share. Boards that report one unit id have a series each in one family."""
    if case.backend is None:
        return short_key(case.id)
    place = ("unit", unit_id) if unit_id else ("board", case.board)
    return short_key(case.benchmark, case.target, case.backend, case.conditions.settings_key, place)


def series_of(case: CaseResult) -> str:
    """The series that a case was judged in, or else the one that its board would start."""
    named = case.trend and case.trend.series
    return named or short_key(family_of(case, case.conditions.unit_id), case.board)


def shapes_of(case: CaseResult) -> str | None:
    """What was fed. The inputs' names are left out, since a new export may change them."""
    return (
        ", ".join("x".join(map(str, shape)) or "1" for shape in case.conditions.fed_shapes.values()) or None
    )


def failure_kinds(case: CaseResult) -> list[str]:
    """The ways in which a case failed, such as its answer or a limit on one metric. Alarms are apart."""
    broken = [check for check in case.checks if check.passed is False]
    kinds = {check.metric or check.kind or check.name for check in broken if check.name != "regression"}
    return [CRASHED] if case.status == "failed" and not broken else sorted(kinds)


def judged_metrics(case: CaseResult) -> dict[str, Metric]:
    """The metrics that enter the history. Load time depends on caches, and has none.

    A throttled run gives only its quality, even where `throttling: warn` lets it pass.
    """
    metrics = case.all_metrics if case.has_fair_figures else {}
    return {
        name: metric
        for name, metric in metrics.items()
        if metric.kind == "quality" or not is_throttled(case)
        if name != "load" and (is_latency if name == "latency" else is_figure)(metric.value)
    }


def is_throttled(case: CaseResult) -> bool:
    """Whether heat spoiled its costs. In a stream, throttling is part of what was measured."""
    return bool(case.throttled) and case.stream is None


def setup_of(case: CaseResult) -> str | None:
    """Changes with what an A/B test cannot put back, such as the driver, the kernel or the image."""
    versions = sorted(pair for pair in case.conditions.versions.items() if pair[0] != "compiler")
    return short_key(versions)[:8] if versions else None


def is_in_doubt(case: CaseResult, trends: Mapping[str, MetricTrend]) -> bool:
    """Whether a metric is suspect or has regressed, so that the case's files do not count as good."""
    doubted = [name for name, trend in trends.items() if trend.verdict in ("suspect", "regressed")]
    return any(name not in case.metrics or not case.metrics[name].is_tail for name in doubted)


def answers_of(case: CaseResult) -> str:
    """A hash of the answers, the placement and the metrics given, to detect a change without old records."""
    given = [name for name, metric in case.metrics.items() if metric.value]
    return short_key(
        case.placement, bool(case.typical_ms), given, *(answer.model_dump() for answer in case.inputs)
    )


class IndexedFigure(NamedTuple):
    """One metric of one run."""

    value: float
    verdict: TrendVerdict | None = None
    tick: float | None = None
    basis: str | None = None  # see `basis_of`
    level: float | None = None  # where re-runs replaced the value
    proof: Proof | None = None
    set_hash: str | None = None  # of the labelled set behind a quality metric

    @classmethod
    def of(cls, metric: Metric, case: CaseResult, trend: MetricTrend | None = None) -> "IndexedFigure":
        assert metric.value is not None
        tick = metric.resolution if is_latency(metric.resolution) else None
        set_hash = case.dataset.content_hash if case.dataset and metric.kind == "quality" else None
        figure = cls(metric.value, None, tick, basis_of(metric, case), set_hash=set_hash)
        if trend is None:
            return figure
        reruns = list(filter(is_figure, trend.reruns))
        doubted = trend.verdict == "suspect" or (trend.verdict == "regressed" and bool(trend.reruns))
        proof = proof_of(trend.jump, trend.ab.outcome if trend.ab else None, doubted)
        middle = level(metric.value, reruns) if reruns else None
        return figure._replace(verdict=trend.verdict, level=middle, proof=proof)

    @property
    def kept(self) -> float:
        return self.value if self.level is None else self.level


def basis_of(metric: Metric, case: CaseResult) -> str | None:
    """What two figures of one name must share to be compared. None for a built-in metric, as it comes."""
    samples = (case.set_size or 0) if metric.kind == "quality" else 0
    if not samples and BUILT_IN_METRICS.get(metric.name) == (metric.unit, metric.better, metric.kind):
        return None
    return f"{metric.better} {metric.kind} {samples} {metric.unit}"


def described(name: str, basis: str | None) -> tuple[Metric, int]:
    """The metric that a basis stands for, without a value, and the size of its labelled set."""
    if basis is None:
        return Metric.built_in(name, 0), 0
    better, kind, samples, unit = basis.split(" ", 3)
    fields = {"name": name, "value": None, "unit": unit, "better": better, "kind": kind}
    return Metric.model_validate(fields), int(samples)


class IndexedCase(NamedTuple):
    """What the index keeps of one case in one run."""

    case: str
    board: str
    family: str
    unit: str | None
    status: Status
    offset: int
    sound: bool  # its figures may be judged
    good: bool  # it passed, with no metric in doubt
    files: str | None
    gained: bool  # its files won an A/B test on latency
    setup: str | None
    shapes: str | None
    has_input: bool
    answers: str
    answers_differ: bool
    failures: list[str]
    figures: dict[str, IndexedFigure]

    @classmethod
    def of(cls, case: CaseResult, offset: int) -> "IndexedCase":
        trend, conditions, trends = case.trend, case.conditions, case.metric_trends
        is_sound = case.has_fair_figures and not is_throttled(case)
        return cls(
            case=case.id,
            board=case.board,
            family=family_of(case, conditions.unit_id),
            unit=conditions.unit_id,
            status=case.status,
            offset=offset,
            sound=is_sound,
            good=case.status == "passed" and is_sound and not is_in_doubt(case, trends),
            files=trend.files if trend else None,
            gained=bool(trend and trend.ab and trend.ab.verdict == "better"),
            setup=setup_of(case),
            shapes=shapes_of(case),
            has_input=bool(conditions.input_hashes),
            answers=answers_of(case),
            answers_differ=bool(trend and trend.answers_differ),
            failures=failure_kinds(case),
            figures={
                name: IndexedFigure.of(metric, case, trends.get(name))
                for name, metric in judged_metrics(case).items()
            },
        )

    def packed(self) -> str:
        """As JSON. A year has two million figures, so the blanks at the end of each are left off."""
        figures = {name: list(figure) for name, figure in self.figures.items()}
        for fields in figures.values():
            while fields[-1] is None:
                fields.pop()
        return json.dumps([*self[:-1], figures], separators=(",", ":"))

    @classmethod
    def unpacked(cls, packed: str) -> "IndexedCase":
        fields = json.loads(packed)
        return cls._make(
            [*fields[:-1], {name: IndexedFigure(*figure) for name, figure in fields[-1].items()}]
        )
