"""What history needs to know of one case in one run."""

import hashlib
import json
from typing import NamedTuple

from farm.results import BUILT_IN_METRICS, CaseResult, LatencyVerdict, Metric, MetricTrend, Status, Trend
from farm.stats.alarm import Proof
from farm.stats.baseline import is_latency
from farm.stats.confirm import level, proof_of
from farm.stats.scale import is_figure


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


def is_sound(case: CaseResult) -> bool:
    """Whether it measured the right thing: no wrong answer, fallback or spoiled conditions."""
    if case.status != "failed":
        return case.status == "passed"
    missed = [check for check in case.checks if check.passed is False]
    is_spoiled = any(check.passed is None and check.is_timing for check in case.checks)
    return (
        bool(missed)
        and not is_spoiled
        and all(check.is_cost or check.name == "regression" for check in missed)
    )


def judged_metrics(case: CaseResult) -> dict[str, Metric]:
    """The metrics that enter the history. Load time depends on caches, and has none."""
    metrics = case.all_metrics if is_sound(case) else {}
    return {
        name: metric
        for name, metric in metrics.items()
        if name != "load" and (is_latency if name == "latency" else is_figure)(metric.value)
    }


def answers_of(case: CaseResult) -> str:
    """Differs when an answer or the placement does, so that a quiet night need not read an old record."""
    return short_key(case.placement, [(one.name, one.output_hash, one.topk[:1]) for one in case.inputs])


def is_good(case: CaseResult) -> bool:
    trends = (case.trend, *(metric.trend for metric in case.metrics.values()))
    return case.status == "passed" and not any(t and t.verdict in ("suspect", "regressed") for t in trends)


class Figure(NamedTuple):
    """One metric of one run."""

    value: float
    verdict: LatencyVerdict | None = None
    tick: float | None = None
    basis: str | None = None  # see `basis_of`
    level: float | None = None  # where re-runs replaced the value
    proof: Proof | None = None

    @classmethod
    def of(cls, metric: Metric, case: CaseResult) -> "Figure":
        assert metric.value is not None
        trend: Trend | MetricTrend | None = case.trend if metric.name == "latency" else metric.trend
        tick = metric.resolution if is_latency(metric.resolution) else None
        if trend is None:
            return cls(metric.value, None, tick, basis_of(metric, case))
        reruns = list(filter(is_figure, trend.reruns_ms if isinstance(trend, Trend) else trend.reruns))
        proof = proof_of(trend.jump, trend.ab.outcome if trend.ab else None, trend.verdict == "suspect")
        middle = level(metric.value, reruns) if reruns else None
        return cls(metric.value, trend.verdict, tick, basis_of(metric, case), middle, proof)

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


class Entry(NamedTuple):
    """What the index keeps of one case in one run."""

    case: str
    board: str
    family: str
    unit: str | None
    status: Status
    offset: int
    sound: bool
    good: bool
    files: str | None
    shapes: str | None
    has_input: bool
    answers: str
    answers_differ: bool
    figures: dict[str, Figure]

    @classmethod
    def of(cls, case: CaseResult, offset: int) -> "Entry":
        trend, conditions = case.trend, case.conditions
        return cls(
            case=case.id,
            board=case.board,
            family=family_of(case, conditions.unit_id),
            unit=conditions.unit_id,
            status=case.status,
            offset=offset,
            sound=is_sound(case),
            good=is_good(case),
            files=trend.files if trend else None,
            shapes=shapes_of(case),
            has_input=bool(conditions.input_hashes),
            answers=answers_of(case),
            answers_differ=bool(trend and trend.answers_differ),
            figures={name: Figure.of(metric, case) for name, metric in judged_metrics(case).items()},
        )

    def packed(self) -> str:
        """As JSON. A year has two million figures, so the blanks at the end of each are left off."""
        figures = {name: list(figure) for name, figure in self.figures.items()}
        for fields in figures.values():
            while fields[-1] is None:
                fields.pop()
        return json.dumps([*self[:-1], figures], separators=(",", ":"))

    @classmethod
    def unpacked(cls, packed: str) -> "Entry":
        fields = json.loads(packed)
        return cls._make([*fields[:-1], {name: Figure(*figure) for name, figure in fields[-1].items()}])
