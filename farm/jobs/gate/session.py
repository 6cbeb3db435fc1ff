"""`farm gate`: a change's files against its base's, in turn on the same board. No history is used."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from farm.config.case import Case
from farm.config.expand import named_paths
from farm.config.inputs import NO_INPUT
from farm.digests import tree_digest
from farm.history.comparison import CaseComparison, Movement, Noise, compare_results, measured_metrics
from farm.history.layers import layer_changes
from farm.jobs.agreement import compare_answers
from farm.jobs.gate.base import Base, runs_python
from farm.results import CaseResult, Check, Difference, Metric, Run
from farm.results.differences import outcome_of
from farm.runner.files import named_option_paths
from farm.runner.measure import layers_of, measure
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.request import PythonTest, Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.stats.ab import ABResult, PairedTest

_UNCHANGED = Movement("same", "its files and settings are unchanged, so one measurement serves both")
_IGNORED = ("load",)  # it depends on caches

Judged = tuple[Measurement, list[Difference]]


class GateSession(Session):
    kind = "gate"
    leaves_pytest_cache = False

    def __init__(self, workspace: Workspace, request: Request, base: str, scratch: Path) -> None:
        self._base = Base(base, workspace, request.out, scratch)
        self.command = ("gate", base)
        super().__init__(workspace, replace(request, title=f"Against {self._base.title}", history=False))

    def wants_test(self, test: PythonTest) -> bool:
        return False

    def on_start(self, run: Run) -> None:
        assert self.writer
        self._gated = len(run.planned)
        if not self._base.cases:
            self.writer.gap(f"{self._base.title} has no case in these suites, so nothing was compared")
        for old in self._base.dropped() if not self.request.case_ids else ():
            if self.wants_board(old.board):
                figures, detail = (
                    {"old": None, "new": None, "change": None},
                    "the change drops or skips this case",
                )
                self.writer.add(
                    Difference(id=old.id, metric="latency", verdict="removed", detail=detail, **figures)
                )

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self.writer
        (new,) = measured
        # Without fair figures, the case's own status says why.
        judged, differences = self._judge(rig, new) if new.result.has_fair_figures else (new, [])
        for difference in differences:
            self.writer.add(difference)
        return [judged]

    def _judge(self, rig: Rig, new: Measurement) -> Judged:
        assert self.context
        if obstacle := self._base.obstacle(new.case):
            return _undecided(new, obstacle)
        if (counterpart := self._base.counterpart(new.case)) is None:
            return new, _rows(None, new.result, lambda *_: _UNCHANGED)
        plan = Plan.of(counterpart, self.context)
        is_same_code = _is_surely_the_same_code(plan, new.plan)
        if is_same_code and plan.files and new.plan.files and plan.files.hashes == new.plan.files.hashes:
            return new, _rows(_as_base(new.result, counterpart), new.result, lambda *_: _UNCHANGED)
        (old,) = measure(rig, [plan])
        if not old.readings or old.stop:
            return _undecided(new, f"the base could not be measured: {old.result.reason}")
        if obstacle := self._base.shared_code(counterpart):
            return _undecided(new, obstacle)
        results: Mapping[str, ABResult] = {}
        # A changed answer or placement needs no timing to fail.
        if all(check.passed is not False for check in _finding_checks(_compared(old, new, {}))):
            new, results = self._paired(rig, old, new)
        found = _compared(old, new, results)
        # New inputs for the same code leave no answer to compare, and none that could have changed.
        checks = [check for check in _finding_checks(found) if check.passed is False or not is_same_code]
        has_failed = not new.result.has_fair_figures or any(check.passed is False for check in checks)
        doubts = [finding.detail for finding in found.about("answer") if finding.verdict == "same"]
        new = new.plus(checks, [f"the answer changed: {doubt}" for doubt in doubts])
        return (new, []) if has_failed else _with_metric_checks(rig, old, new, list(found.differences))

    def _paired(
        self, rig: Rig, old: Measurement, new: Measurement
    ) -> tuple[Measurement, dict[str, ABResult]]:
        """Launch both sides in turn until each metric is decided. The new side is held to every launch."""
        before, after = measured_metrics(old.result), measured_metrics(new.result)
        shared = {name: m for name, m in after.items() if name in before and name not in _IGNORED}
        test = PairedTest(shared, cases=self._gated)
        test.add(old.values, new.values)
        deadline = time.monotonic() + new.case.settings.ab_timeout
        while test.pairs_wanted and new.result.has_fair_figures and time.monotonic() < deadline:
            step = 1 if test.old_goes_first else -1
            was, now = [measure(rig, [side.again(once=True)])[0] for side in (old, new)[::step]][::step]
            new = _with_answers_of(now, new.with_further(now, "in a later pair"))
            test.add(None if was.stop else was.values, now.figures)
        return new, test.results()


def _as_base(result: CaseResult, base: Case) -> CaseResult:
    """Nothing is asked of the base, so a change that mends a fallback is still timed against it."""
    return result.model_copy(
        update={"id": base.id.removesuffix(" at base"), "status": "passed", "checks": []}
    )


def _rows(old: CaseResult | None, new: CaseResult, noise: Noise) -> list[Difference]:
    return list(compare_results(old, new, noise, ignore=_IGNORED).differences)


def _compared(old: Measurement, new: Measurement, results: Mapping[str, ABResult]) -> CaseComparison:
    def noise(_: Metric, now: Metric) -> Movement:
        if not (pairs := results.get(now.name)):
            return Movement("undecided")
        return Movement(pairs.verdict, None, pairs.interval, pairs.old, pairs.new)

    answers = partial(compare_answers, new, old, excuse_synthetic=False)
    return compare_results(
        _as_base(old.result, old.case), new.result, noise, answers=answers, ignore=_IGNORED
    )


def _with_answers_of(later: Measurement, first: Measurement) -> Measurement:
    """The first later launch whose answer strays is held against the base too."""
    timed = {sample.name for sample in later.case.samples or [NO_INPUT]}
    names = [one.sample.name for one in first.outcomes if one.sample.name in timed]
    if not (names and later.result.has_fair_figures):
        return first
    if not later.outcomes:
        detail = "in a later pair: the tool gave no answer"
        return first.plus([Check(name="agreement", passed=False, detail=detail, kind="answer")])
    if first.strays or compare_answers(later, first, names, excuse_synthetic=False).agree:
        return first
    return replace(first, strays=[*later.outcomes, *later.strays])


def _finding_checks(found: CaseComparison) -> Iterator[Check]:
    for finding in found.about("answer"):
        if not (passed := outcome_of(finding.verdict)):
            lead = "undecided" if passed is None else "the answer changed"
            advice = "if both may be right, say what is under `expect`"
            detail = f"{lead}: {finding.detail}"
            yield Check(name="agreement", passed=passed, detail=detail, advice=advice, kind="answer")
    for finding in found.about("placement"):
        assert found.old and found.new
        if not (passed := outcome_of(finding.verdict)):
            placements = {"value": found.new.placement, "limit": found.old.placement}
            yield Check(
                name="placement against base",
                passed=passed,
                detail=finding.detail,
                kind="placement",
                **placements,
            )


def _with_metric_checks(
    rig: Rig, old: Measurement, new: Measurement, differences: list[Difference]
) -> Judged:
    layers = None
    if any(one.verdict == "worse" and one.metric == "latency" for one in differences):
        profile = layers_of(rig, new.again())
        layers = layer_changes(layers_of(rig, old.again()), profile) if profile else None
        new = new.with_layers(profile)
    return new.plus(_metric_check(one, layers) for one in differences if one.verdict != "added"), differences


def _metric_check(one: Difference, layers: str | None) -> Check:
    name, unit, passed = one.metric, f" {one.unit}".rstrip(), outcome_of(one.verdict)
    check = Check(
        name=f"{name} against base", value=one.new, passed=passed, unit=one.unit or None, kind="resource"
    )
    if passed:
        return check
    if one.detail:
        said = {"detail": f"{name} is {one.verdict}: {one.detail}"}
    elif passed is None:
        said = {
            "detail": f"undecided: the pairs did not show whether {name} changed",
            "advice": "raise ab_timeout",
        }
    else:
        change = "" if one.change is None else f" ({one.change:+.1%})"
        said = {"detail": f"{name} is worse: {one.new:.4g}{unit} against {one.old:.4g}{unit}{change}"}
    return check.model_copy(update=said | {"evidence": [layers] if layers and name == "latency" else []})


def _undecided(new: Measurement, why: str) -> Judged:
    rows = _rows(None, new.result, lambda *_: _UNCHANGED)
    check = Check(name="base", passed=None, detail=f"undecided: {why}", kind="launch")
    return new.plus([check]), [row.model_copy(update={"verdict": "undecided", "detail": why}) for row in rows]


def _is_surely_the_same_code(old: Plan, new: Plan) -> bool:
    """Whether both run the same bytes in the same way. A Python function may import anything."""
    if not (old.files and new.files) or runs_python(old.case):
        return False
    was, now = (replace(files.hashes, inputs={}) for files in (old.files, new.files))
    return was == now and old.case.runtime == new.case.runtime and _recipe(old.case) == _recipe(new.case)


def _recipe(case: Case) -> str:
    """A case's settings, with each file's hash for its path. The plan has hashed the rest."""
    settings = case.settings.model_copy(update={"inputs": (), "model": None, "build": None, "files": ()})
    named = [path for keys, path in named_paths(settings) if keys[0] != "expect"]
    text = repr(settings.model_dump(exclude={"expect", "name", "board", "backend", "profile"}))
    for path in named + [path for _, path in named_option_paths(case)]:
        text = text.replace(repr(path), tree_digest(path) if path.exists() else "")
    return text
