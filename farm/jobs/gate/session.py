"""`farm gate`: a change's files against its base's, in turn on the same board. No history is used."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from farm.config.case import Case
from farm.config.expand import named_paths
from farm.digests import tree_digest
from farm.history.changes import dropped
from farm.history.layers import layer_changes
from farm.jobs.agreement import held_together
from farm.jobs.gate.base import Base
from farm.lab.station import Station
from farm.results import CaseResult, Check, Difference, Run
from farm.results.differences import DifferenceVerdict
from farm.runner.attempts import measure, measure_further, profile_further
from farm.runner.measurement import Measurement
from farm.runner.options import named_option_paths
from farm.runner.profile import with_layers
from farm.runner.recording import build_result
from farm.runner.request import PythonTest, Request
from farm.runner.session import Session
from farm.runner.trial import Trial
from farm.runner.workspace import Workspace
from farm.stats.ab import ab_test

_TOLD = ("old", "new", "change", "verdict", "interval")

Judged = tuple[Measurement, list[Difference]]


class GateSession(Session):
    kind = "gate"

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

    def run_group(self, station: Station, trials: list[Trial]) -> list[CaseResult]:
        assert self.writer
        (trial,) = trials
        measured, differences = self._judge(station, _Side(station, trial))
        for difference in differences:
            self.writer.add(difference)
        return [build_result(measured)]

    def _judge(self, station: Station, new: "_Side") -> Judged:
        assert self.context
        case = new.trial.case
        if new.measured.figures is None:
            return new.measured, []  # its own status says why
        if obstacle := self._base.obstacle(case):
            return _undecided(new, obstacle)
        counterpart = self._base.counterpart(case)
        if counterpart is None:
            return new.measured, [_difference(case, name, "added", new) for name in new.figures]
        trial = Trial(counterpart, self.context)
        trial.prepare()
        if _are_identical(trial, new.trial):
            detail = "its files and settings are unchanged, so one measurement serves both"
            return new.measured, [_difference(case, name, "same", new, new, detail) for name in new.figures]
        old = _Side(station, trial, is_base=True)
        if not old.measured.readings or old.measured.stop:
            return _undecided(new, f"the base could not be measured: {old.measured.verdict[1]}")
        return self._against(old, new)

    def _against(self, old: "_Side", new: "_Side") -> Judged:
        case = new.trial.case
        _, checks, warnings = held_together(
            _on_shared_inputs(new.measured, old.measured), old.measured, "the answer changed"
        )
        new.measured = new.measured.plus([*checks, *_placement_checks(old.measured, new.measured)], warnings)
        metrics = build_result(new.measured).all_metrics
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
            profile = profile_further(new.station, new.trial)
            layers = layer_changes(profile_further(old.station, old.trial), profile) if profile else None
            new.measured = with_layers(new.measured, profile, new.trial.context.folder)
        return new.measured.plus(
            _check(one, layers) for one in differences if one.metric in results
        ), differences


class _Side:
    """Old or new: measured in full once, and then launch by launch on the timed input."""

    def __init__(self, station: Station, trial: Trial, *, is_base: bool = False) -> None:
        self.station, self.trial, self._is_base = station, trial, is_base
        (self.measured,) = measure(station, [trial], partial(trial.launch_all, station))
        metrics = {name: m for name, m in build_result(self.measured).all_metrics.items() if name != "load"}
        self.figures = {name: metric.value for name, metric in metrics.items() if metric.value is not None}
        self.units = {name: metric.unit for name, metric in metrics.items()}
        self._fresh = True

    def next(self) -> Mapping[str, float] | None:
        if self._fresh:
            self._fresh = False
            return self.figures
        case = self.trial.case
        further = measure_further(
            self.station, self.trial.again(replace(case, samples=case.samples[:1])), once=True
        )
        self.measured = self.measured.with_further(further, "in a later pair")
        # A change that mends a fallback or a wrong answer can still be timed against its base.
        return further.values if self._is_base and not further.stop else further.figures


def _are_identical(old: Trial, new: Trial) -> bool:
    if not (old.launcher and new.launcher and old.launcher.files == new.launcher.files):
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
    hashes = new.conditions.input_hashes.items() & old.conditions.input_hashes.items()
    names = {name for name, _ in hashes}
    outcomes, strays = ([o for o in given if o.sample.name in names] for given in (new.outcomes, new.strays))
    return replace(new, outcomes=outcomes, strays=strays)


def _placement_checks(old: Measurement, new: Measurement) -> list[Check]:
    was, now = old.placement, new.placement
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
        _difference(new.trial.case, name, "undecided", new, detail=why) for name in names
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
