"""`farm gate`: a change's files against its base's, in turn on the same board. No history is used."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from farm.config.case import Case
from farm.config.expand import named_paths
from farm.digests import tree_digest
from farm.history.changes import dropped
from farm.history.layers import layer_changes
from farm.jobs.agreement import held_together
from farm.jobs.gate.base import Base
from farm.results import Check, Difference, Run
from farm.results.differences import DifferenceVerdict
from farm.runner.files import named_option_paths
from farm.runner.measure import layers_of, measure
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.request import PythonTest, Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.stats.ab import ab_test

_TOLD = ("old", "new", "change", "verdict", "interval")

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
        running = {case.id for case in self.workspace.cases if case.settings.skip is None}
        for old in self._base.cases.values() if not self.request.case_ids else ():
            if old.id not in running and old.settings.skip is None and self.wants_board(old.board):
                self.writer.add(
                    _difference(old, "latency", "removed", detail="the change drops or skips this case")
                )

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self.writer
        judged, differences = self._judge(rig, _Side(rig, measured[0]))
        for difference in differences:
            self.writer.add(difference)
        return [judged]

    def _judge(self, rig: Rig, new: "_Side") -> Judged:
        assert self.context
        case = new.measured.case
        if new.measured.figures is None:
            return new.measured, []  # its own status says why
        if obstacle := self._base.obstacle(case):
            return _undecided(new, obstacle)
        counterpart = self._base.counterpart(case)
        if counterpart is None:
            return new.measured, [_difference(case, name, "added", new) for name in new.figures]
        plan = Plan.of(counterpart, self.context)
        if _are_identical(plan, new.measured.plan):
            detail = "its files and settings are unchanged, so one measurement serves both"
            return new.measured, [_difference(case, name, "same", new, new, detail) for name in new.figures]
        old = _Side(rig, measure(rig, [plan])[0], is_base=True)
        if not old.measured.readings or old.measured.stop:
            return _undecided(new, f"the base could not be measured: {old.measured.result.reason}")
        return self._against(old, new)

    def _against(self, old: "_Side", new: "_Side") -> Judged:
        case = new.measured.case
        _, checks, warnings = held_together(
            _on_shared_inputs(new.measured, old.measured), old.measured, "the answer changed"
        )
        new.measured = new.measured.plus([*checks, *_placement_checks(old.measured, new.measured)], warnings)
        metrics = new.measured.result.all_metrics
        shared = {name: metrics[name] for name in new.figures if old.units.get(name) == metrics[name].unit}
        deadline = time.monotonic() + case.settings.ab_timeout
        results = (
            ab_test(old.next, new.next, shared, deadline=deadline, cases=self._gated)
            if new.measured.figures
            else {}
        )
        differences = [
            Difference(
                id=case.id,
                metric=name,
                unit=shared[name].unit,
                **{key: getattr(result, key) for key in _TOLD},
            )
            for name, result in results.items()
        ]
        differences += [_difference(case, name, "added", new) for name in new.figures if name not in shared]
        differences += [
            _difference(case, name, "removed", None, old) for name in old.figures if name not in shared
        ]
        layers = None
        if any(one.verdict == "worse" and shared[one.metric].kind == "timing" for one in differences):
            profile = layers_of(new.rig, new.measured.again())
            layers = layer_changes(layers_of(old.rig, old.measured.again()), profile) if profile else None
            new.measured = new.measured.with_layers(profile)
        return new.measured.plus(
            _check(one, layers) for one in differences if one.metric in results
        ), differences


class _Side:
    """Old or new: measured in full once, and then launch by launch on the timed input."""

    def __init__(self, rig: Rig, measured: Measurement, *, is_base: bool = False) -> None:
        self.rig, self.measured, self._is_base = rig, measured, is_base
        self.figures = measured.values
        self.units = {name: metric.unit for name, metric in measured.result.all_metrics.items()}
        self._fresh = True

    def next(self) -> Mapping[str, float] | None:
        if self._fresh:
            self._fresh = False
            return self.figures
        (further,) = measure(self.rig, [self.measured.again(once=True)])
        self.measured = self.measured.with_further(further, "in a later pair")
        # A change that mends a fallback or a wrong answer can still be timed against its base.
        return further.values if self._is_base and not further.stop else further.figures


def _are_identical(old: Plan, new: Plan) -> bool:
    if not (old.files and new.files and old.files.hashes == new.files.hashes):
        return False
    return old.case.runtime == new.case.runtime and _recipe(old.case) == _recipe(new.case)


def _recipe(case: Case) -> object:
    """A case's settings, with each file's hash for its path. The launcher has hashed the rest."""
    settings = case.settings.model_copy(update={"inputs": (), "model": None, "build": None, "files": ()})
    named = [path for keys, path in named_paths(settings) if keys[0] != "expect"]
    text = repr(settings.model_dump(exclude={"expect", "name"}))
    for path in named + [path for _, path in named_option_paths(case)]:
        text = text.replace(repr(path), tree_digest(path) if path.exists() else "")
    return text


def _on_shared_inputs(new: Measurement, old: Measurement) -> Measurement:
    """The new side with only the answers to inputs that the base was given too."""
    hashes = new.result.conditions.input_hashes.items() & old.result.conditions.input_hashes.items()
    names = {name for name, _ in hashes}
    outcomes, strays = ([o for o in given if o.sample.name in names] for given in (new.outcomes, new.strays))
    return replace(new, outcomes=outcomes, strays=strays)


def _placement_checks(old: Measurement, new: Measurement) -> list[Check]:
    was, now = old.result.placement, new.result.placement
    if not (detail := dropped(new.case.backend, was, now)):
        return []
    return [
        Check(
            name="placement against base", value=now, limit=was, passed=False, detail=detail, kind="resource"
        )
    ]


def _difference(
    case: Case,
    name: str,
    verdict: DifferenceVerdict,
    new: _Side | None = None,
    old: _Side | None = None,
    detail: str | None = None,
) -> Difference:
    side = new or old
    return Difference(
        id=case.id,
        metric=name,
        old=old.figures[name] if old else None,
        new=new.figures.get(name) if new else None,
        change=0 if old and new else None,
        verdict=verdict,
        unit=side.units.get(name, "") if side else "",
        detail=detail,
    )


def _undecided(new: _Side, why: str) -> Judged:
    check = Check(name="base", passed=None, detail=f"undecided: {why}", kind="launch")
    names = new.figures or ["latency"]
    return new.measured.plus([check]), [
        _difference(new.measured.case, name, "undecided", new, detail=why) for name in names
    ]


def _check(difference: Difference, layers: str | None) -> Check:
    name, unit, detail = difference.metric, f" {difference.unit}".rstrip(), None
    if difference.verdict == "worse":
        change = "" if difference.change is None else f" ({difference.change:+.1%})"
        detail = f"{name} is worse: {difference.new:.4g}{unit} against {difference.old:.4g}{unit}{change}"
        detail += f"; {layers}" if layers and name == "latency" else ""
    elif difference.verdict == "undecided":
        detail = f"undecided: the pairs did not show whether {name} changed; raise ab_timeout"
    passed = {"worse": False, "undecided": None}.get(difference.verdict, True)
    return Check(
        name=f"{name} against base",
        value=difference.new,
        passed=passed,
        unit=difference.unit or None,
        detail=detail,
        kind="resource",
    )
