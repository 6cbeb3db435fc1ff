"""Holds what launches gave against what the suite expects. Each failed check says why in its `detail`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from farm.backends import NPU, unit_of
from farm.config.case import Case
from farm.config.inputs import NO_INPUT
from farm.report.views.formatting import is_share
from farm.results import Check, Metric, Placement
from farm.results.checks import limit_check
from farm.results.metrics import SAMPLES_FOR_TAIL
from farm.runner.expectations import Checklist, Findings, Key, by_key, key_of
from farm.runner.launcher import Launch
from farm.tasks.base import Outcome, Task

_SAMPLES_FOR_FIFTHS = 100
_ORDINALS = ("first", "second", "third", "fourth", "last")
_HOW_TO_MEASURE = {
    "power": "it needs a working `meter` on the board",
    "energy": "it needs a working `meter` on the board",
    "cpu_share": "it needs a runtime that can profile",
    "late_frames": "it needs a tool that prints each time",
}


def ran_elsewhere(placement: Placement) -> str:
    """For a cpu case."""
    unit = unit_of(placement) or NPU
    advice = f"set `backend: {unit.name}`, or make the tool follow the backend"
    return f"this cpu case ran on the {unit.title}; {advice}"


def placement_checks(case: Case, placement: Placement) -> Iterator[Check]:
    """A case that asked for an accelerator fails if another unit ran it."""
    asked, least = case.unit, case.settings.expect.placement
    if not asked.is_accelerator:
        return
    why = advice = None
    if asked.fell_back(placement) and (unit := unit_of(placement)):
        fallback = "" if unit.is_accelerator else f"{unit.title} fallback: "
        why = f"{fallback}the model ran on the {unit.title}, not the {asked.title}"
    elif least and asked.is_worse(placement, than=least):
        why = f"placement is {placement}, and expect.placement asks for {least}"
        if placement == "unknown":
            advice = "if that provider or delegate is an NPU, list it under the board's `accelerators`"
    limit = least or "not cpu"
    yield Check(
        name="placement",
        value=placement,
        limit=limit,
        passed=not why,
        detail=why,
        advice=advice,
        kind="placement",
    )


def answer_checks(
    case: Case, task: Task[Any], outcomes: Sequence[Outcome[Any]], planned: Mapping[Key, Check]
) -> dict[Key, list[Check]]:
    """One answer to each input, judged. An expectation that it leaves unmeasured fails."""
    found = by_key(
        _of_input(check, outcome.sample.name, case) for outcome in outcomes for check in task.checks(outcome)
    )
    asked = {sample.name for sample in case.samples or [NO_INPUT]}
    for key, check in planned.items():
        if check.input in asked and key not in found:
            detail = (
                f"expect.{check.name} was not measured: {case.runtime} gave no answer of that kind; "
                "make the tool print or save one, set `task`, or remove the expectation"
            )
            failed = check.model_copy(update={"passed": False, "detail": detail})
            found[key] = [_of_input(failed, check.input, case).model_copy(update={"kind": "launch"})]
    answered = {outcome.sample.name for outcome in outcomes}
    # A plug-in's own checks are no keys of `expect`, so nothing else would miss them.
    has_own_checks = not task.checks.__module__.startswith("farm.tasks.")
    for name in sorted(asked - answered) if has_own_checks else ():
        detail = (
            f"the {case.settings.task} task's checks were not made: {case.runtime} gave no answer; "
            "add `inputs`, make the tool print or save one, or remove `task`"
        )
        failed = _of_input(Check(name="task", passed=False, detail=detail), name, case)
        found[key_of(failed)] = [failed.model_copy(update={"kind": "launch"})]
    return found


def _of_input(check: Check, name: str, case: Case) -> Check:
    detail = check.detail
    if len(case.samples) > 1 and not check.passed:
        detail = f"{name}: {check.reason.what}"
    return check.model_copy(update={"input": name, "kind": "answer", "detail": detail})


def unscored(checklist: Checklist, task_name: str) -> Iterator[Check]:
    """The limits on a labelled set that its scores did not answer."""
    for key, check in checklist.planned.items():
        if check.kind == "quality" and key not in checklist.found:
            detail = (
                f"accuracy.{check.name} was not measured: the {task_name} task has no such figure; remove it"
            )
            yield check.model_copy(update={"passed": False, "detail": detail})


def metric_checks(planned: Mapping[Key, Check], metrics: Mapping[str, Metric], samples: int) -> Findings:
    """Each limit on a metric, against the figures of one launch. `samples` is how many its tails are of."""
    return {
        key_of(check): [_metric_check(check, check.metric, metrics.get(check.metric), samples)]
        for check in planned.values()
        if check.metric
    }


def _metric_check(planned: Check, name: str, metric: Metric | None, samples: int) -> Check:
    assert planned.bound
    if metric is not None:
        about = {"kind": metric.kind, "metric": name, "percent": is_share(name, metric.unit)}
        return limit_check(
            planned.name, metric.value, planned.bound, planned.limit, name, metric.unit, **about
        )
    evidence, advice = [], _HOW_TO_MEASURE.get(name, "make the tool print it, or remove the limit")
    if needed := SAMPLES_FOR_TAIL.get(name):
        evidence = [f"it needs {needed} samples, and the tool gave {samples}"]
        advice = "raise `repeat`, or the stream's `for`" if samples else "use a tool that prints each time"
    detail = f"{name} was not measured, so the {planned.name} limit cannot hold"
    return planned.model_copy(
        update={"passed": False, "detail": detail, "evidence": evidence, "advice": advice, "kind": "launch"}
    )


def with_slowest_fifth(found: Findings, launch: Launch) -> Findings:
    """A limit on latency holds for each fifth of a long launch, since a median hides a slow end."""
    summary = launch.reading.summary
    if not (launch.fifths_ms and summary and (launch.stream or (summary.n or 0) >= _SAMPLES_FOR_FIFTHS)):
        return found
    ms = max(launch.fifths_ms)
    what = f"the latency in the {_ORDINALS[launch.fifths_ms.index(ms)]} fifth of the launch"

    def stricter(check: Check) -> Check:
        if not (check.passed and check.metric == "latency" and check.bound == "max"):
            return check
        return limit_check(check.name, ms, "max", check.limit, what, "ms", kind="timing", metric="latency")

    return {key: list(map(stricter, checks)) for key, checks in found.items()}


def with_findings(found: Findings, launch: Launch, throttled: str | None) -> Findings:
    """The first broken limit on a stream's times says how it slowed, and whether the board throttled."""
    broken = (key for key, (check,) in found.items() if check.passed is False and check.is_timing)
    if not (stream := launch.stream) or not (key := next(broken, None)):
        return found
    evidence = [f"the board throttled under this load: {throttled}"] if throttled else []
    if stream.slowed_at_s is not None:
        step = f"from {stream.slowed_from_ms:.4g} to {stream.slowed_to_ms:.4g} ms"
        evidence.insert(0, f"it slowed {step}, {stream.slowed_at_s:.1f} s into the stream")
    return {**found, key: [found[key][0].model_copy(update={"evidence": evidence})]}
