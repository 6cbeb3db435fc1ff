"""`farm gate`: a change's files against its base's, in turn on the same board. No history is used."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from farm.history.changes import setting_texts
from farm.history.comparison import CaseComparison, Movement, compare_results, is_gross_rise, is_noisy
from farm.history.layers import layer_changes
from farm.jobs.agreement import compare_answers
from farm.jobs.explain.session import explained
from farm.jobs.gate.base import AT_BASE, Base, runs_python
from farm.report.views.formatting import signed_percent
from farm.results import CaseResult, Check, Difference, Metric, Run
from farm.results.differences import outcome_of
from farm.runner.measure import layers_of, measure
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.request import Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.stats.ab import ABResult, PairedTest

_UNCHANGED = Movement("same", "its files and settings are unchanged, so one measurement serves both")
_IGNORED = ("load",)  # it depends on caches

Judged = tuple[Measurement, Sequence[Difference]]


class GateSession(Session):
    kind = "gate"
    leaves_pytest_cache = runs_tests = False

    def __init__(self, workspace: Workspace, request: Request, base: str, scratch: Path) -> None:
        self._base = Base(base, workspace, request.out, scratch)
        self.command = ("gate", base)
        super().__init__(workspace, replace(request, title=f"Against {self._base.title}", history=False))

    def on_start(self, run: Run) -> None:
        assert self.writer
        self._gated = len(run.planned)
        if not self._base.cases:
            self.writer.gap(f"{self._base.title} has no case in these suites, so nothing was compared")
        dropped = [
            old for old in self._base.dropped if self.wants_board(old.board) and not self.request.case_ids
        ]
        added = [
            case for case in self.cases if case.settings.skip is None and not self._base.counterpart(case)
        ]
        if dropped and len(added) == len(self.cases):
            self.writer.gap("the change keeps none of the base's cases, so nothing was compared")
        now_on_cpu = {(case.benchmark, case.board.name) for case in added if not case.unit.is_accelerator}
        for old in dropped:
            row = Difference(
                id=old.id, metric="latency", verdict="removed", detail="the change drops or skips this case"
            )
            if old.unit.is_accelerator and (old.benchmark, old.board.name) in now_on_cpu:
                moved = f"the change moves it from the {old.unit.title} to the CPU"
                row = row.model_copy(update={"verdict": "worse", "detail": moved})
            self.writer.add(row)

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self.writer
        (new,) = measured
        # Without fair figures, the case's own status says why.
        judged, differences = self._judge(rig, new) if new.result.has_fair_figures else (new, [])
        for difference in differences:
            self.writer.add(difference)
        return [explained(rig, judged)]

    def _judge(self, rig: Rig, new: Measurement) -> Judged:
        if obstacle := self._base.obstacle(new.case):
            return _undecided(new, obstacle)
        if (counterpart := self._base.counterpart(new.case)) is None:
            return new, _unmeasured(None, new)
        plan = Plan.of(counterpart, new.plan.context)
        is_same_code = not runs_python(counterpart) and _code(plan) == _code(new.plan)
        if is_same_code and plan.files and plan.files.hashes.inputs == new.result.conditions.input_hashes:
            return new, _unmeasured(_as_base(new.result, counterpart.id), new)
        (old,) = measure(rig, [plan])
        if not old.readings or old.stop:
            return _undecided(new, f"the base could not be measured: {old.result.reason}")
        if obstacle := self._base.shared_code(counterpart):
            return _undecided(new, obstacle)
        found = _compared(old, new, {})
        if not found.has_changed:  # or it needs no timing to fail
            new, results = self._paired(rig, old, new)
            found = _compared(old, new, results)
        is_timed = new.result.has_fair_figures and not found.has_changed
        checks, warnings = found.checks("the answer changed", " against base")
        # New inputs for the same code leave no answer to compare, and none that could have changed.
        new = new.plus([check for check in checks if check.passed is False or not is_same_code], warnings)
        return (_with_metric_checks(rig, old, new, found), found.differences) if is_timed else (new, [])

    def _paired(
        self, rig: Rig, old: Measurement, new: Measurement
    ) -> tuple[Measurement, dict[str, ABResult]]:
        """Launch both sides in turn until each metric is decided. The new side is held to every launch."""
        shared = {name: new.result.all_metrics[name] for name in new.values if name in old.values}
        noisy = {name: m for name, m in shared.items() if is_noisy(m)}
        test = PairedTest({name: m for name, m in shared.items() if name not in noisy}, cases=self._gated)
        tails = PairedTest(noisy, cases=self._gated)
        for each in (test, tails):
            each.add(old.values, new.values)
        deadline = time.monotonic() + new.case.settings.ab_timeout
        while new.result.has_fair_figures and time.monotonic() < deadline:
            if not (test.pairs_wanted or _is_in_doubt(tails)):
                break
            step = 1 if test.old_goes_first else -1
            was, now = [measure(rig, [side.again(once=True)])[0] for side in (old, new)[::step]][::step]
            new = _with_answers_of(now, new.with_further(now, "in a later pair"))
            new = new.plus(_lost_checks(was, now))
            for each in (test, tails):
                each.add(None if was.stop else was.values, now.figures)
        return new, test.results() | tails.results()


def _is_in_doubt(tails: PairedTest) -> bool:
    """Only a gross rise is worth more pairs. To show that a tail is the same could take hundreds."""
    results = tails.results().items() if tails.pairs_wanted else ()
    return any(ab.verdict == "undecided" and is_gross_rise(name, ab.old, ab.new) for name, ab in results)


def _code(plan: Plan) -> object:
    """All that decides what a case does with its inputs, unless a Python function imports more."""
    texts = setting_texts(plan.case).items()
    settings = {key: text for key, text in texts if not key.startswith(("expect.", "build.", "profile"))}
    neighbours = [(_code(one), one.files and one.files.hashes) for one in plan.beside]
    return plan.files and (
        replace(plan.files.hashes, inputs={}),
        settings,
        plan.case.settings.env,
        neighbours,
    )


def _as_base(result: CaseResult, base_id: str) -> CaseResult:
    """Nothing is asked of the base, so a change that mends a fallback is still timed against it."""
    return result.model_copy(update={"id": base_id.removesuffix(AT_BASE), "status": "passed", "checks": []})


def _unmeasured(old: CaseResult | None, new: Measurement) -> Sequence[Difference]:
    return compare_results(old, new.result, lambda *_: _UNCHANGED, ignore=_IGNORED).differences


def _undecided(new: Measurement, why: str) -> Judged:
    rows = [row.model_copy(update={"verdict": "undecided", "detail": why}) for row in _unmeasured(None, new)]
    return new.plus([Check(name="base", passed=None, detail=f"undecided: {why}", kind="launch")]), rows


def _compared(old: Measurement, new: Measurement, results: Mapping[str, ABResult]) -> CaseComparison:
    def noise(_: Metric, now: Metric) -> Movement:
        if not (pairs := results.get(now.name)):
            return Movement("undecided")
        return Movement(pairs.verdict, None, pairs.interval, pairs.old, pairs.new)

    base = _as_base(old.result, old.case.id)
    answers = partial(compare_answers, new, old, excuse_synthetic=False)
    return compare_results(base, new.result, noise, answers=answers, ignore=_IGNORED)


def _lost_checks(old: Measurement, new: Measurement) -> Iterator[Check]:
    """A figure that the base gives, and one launch of the change does not. A pair would only skip it."""
    for one in _unmeasured(_as_base(old.result, old.case.id), new) if new.figures and not old.stop else ():
        if one.verdict == "worse" and not one.new:
            detail = f"in a later pair: the tool gave no {one.metric}, or 0"
            yield Check(name=f"{one.metric} against base", passed=False, detail=detail, kind="resource")


def _with_answers_of(later: Measurement, first: Measurement) -> Measurement:
    """The first later launch whose answer strays is held against the base too."""
    if not (first.outcomes and later.result.has_fair_figures):
        return first
    if not (names := [one.sample.name for one in later.outcomes]):
        detail = "in a later pair: the tool gave no answer"
        return first.plus([Check(name="agreement", passed=False, detail=detail, kind="answer")])
    if first.strays or compare_answers(later, first, names, excuse_synthetic=False).agree:
        return first
    return replace(first, strays=[*later.outcomes, *later.strays])


def _with_metric_checks(rig: Rig, old: Measurement, new: Measurement, found: CaseComparison) -> Measurement:
    for one in found.differences:
        unit, passed = f" {one.unit}".rstrip(), outcome_of(one.verdict)
        said: dict[str, object] = {}
        if not passed and one.detail:
            said["detail"] = f"{one.metric} is {one.verdict}: {one.detail}"
        elif passed is None:
            said["detail"] = f"undecided: the pairs did not show whether {one.metric} changed"
            said["advice"] = "raise ab_timeout"
        elif not passed:
            change = "" if one.change is None else f" ({signed_percent(one.change)})"
            said["detail"] = f"{one.metric} is worse: {one.new:.4g}{unit} against {one.old:.4g}{unit}{change}"
            if one.metric == "latency" and (profile := layers_of(rig, new.again())):
                said["evidence"] = list(filter(None, [layer_changes(layers_of(rig, old.again()), profile)]))
                new = new.with_layers(profile)
        name = f"{one.metric} against base"
        check = Check(name=name, value=one.new, passed=passed, unit=one.unit or None, kind="resource")
        new = new if one.verdict in ("added", "removed") else new.plus([check.model_copy(update=said)])
    return new
