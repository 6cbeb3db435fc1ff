"""One stored run against another: what differs between them, and what that did to each case."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from farm.history.changes import answer_warnings, changes_between
from farm.history.noise import GROSS_CHANGE, distance, is_negligible, known_noise
from farm.history.record import RECORD_NAME, read_cases, read_run
from farm.history.runs import run_starts
from farm.results import CaseResult, Change, Difference, Metric, Run
from farm.results.differences import WORST_FIRST, DifferenceVerdict

_RUNS_FOR_NOISE = 30
_SETUP = {"settings_key", "model_hash", "runtime_hashes", "versions", "unit_id", "fed_shapes"}
# Noise wider than this could hide a change that matters.
_WIDEST_SAME = 0.1
_NO_NOISE = "its noise is unknown; set `runs: 3`, or store more runs"

Steps = Mapping[tuple[str, str], Sequence[float]]  # by case id and metric


class SharedChange(NamedTuple):
    change: Change
    cases: list[str]


@dataclass(frozen=True)
class CaseDiff:
    id: str
    old: CaseResult | None
    new: CaseResult | None
    differences: list[Difference]
    warnings: list[str]

    @property
    def broke(self) -> bool:
        return bool(self.old and self.new and (self.old.status, self.new.status) == ("passed", "failed"))

    @property
    def verdict(self) -> DifferenceVerdict:
        if self.old is None or self.new is None:
            return "added" if self.new else "removed"
        if self.broke:
            return "worse"
        # A load time is one reading of a file cache, and would leave most cases undecided.
        found = {d.verdict for d in self.differences if (d.metric, d.verdict) != ("load", "undecided")}
        if "worse" not in found and (self.old.status, self.new.status) == ("failed", "passed"):
            return "better"
        if {self.old.status, self.new.status} & {"error", "invalid"} or self.old.status != self.new.status:
            found.add("undecided")
        return next((verdict for verdict in ("worse", "undecided", "better") if verdict in found), "same")


@dataclass(frozen=True)
class RunDiff:
    """`folders` are the old and the new run's. Cases come worst first."""

    old: Run
    new: Run
    folders: tuple[Path, Path]
    changes: list[SharedChange]
    cases: list[CaseDiff]

    @property
    def warnings(self) -> list[str]:
        found = ["both names mean the same run"] if self.old.run == self.new.run else []
        for run in (self.old, self.new):
            if run.void:
                found.append(f"run {run.run} is void: {run.void.why}")
            if run.finished is None or run.interrupted:
                found.append(f"run {run.run} did not finish")
        if not any(case.old and case.new for case in self.cases):
            found.append("the runs have no case in common; cases are matched by id, which names the board")
        return found


def diff_runs(reports: Path, old_folder: Path, new_folder: Path) -> RunDiff:
    old, new = read_run(old_folder), read_run(new_folder)
    olds, news = ({case.id: case for case in run.cases} for run in (old, new))
    steps = _steps(reports, old, new)
    cases = [diff_case(id_, olds.get(id_), news.get(id_), steps, old.run) for id_ in news | olds]
    cases.sort(key=lambda case: (WORST_FIRST.index(case.verdict), not case.broke, -_largest(case)))
    shared: dict[tuple[str, str | None, str | None], SharedChange] = {}
    for id_ in filter(olds.__contains__, news):
        for change in changes_between(olds[id_], news[id_], old.git_commit, new.git_commit):
            key = (change.what, change.old, change.new)
            shared.setdefault(key, SharedChange(change, [])).cases.append(id_)
    changes = sorted(shared.values(), key=lambda found: -len(found.cases))
    return RunDiff(old, new, (old_folder, new_folder), changes, cases)


def _largest(case: CaseDiff) -> float:
    return max((abs(d.change or 0) for d in case.differences if d.verdict == case.verdict), default=0)


def _steps(reports: Path, old: Run, new: Run) -> Steps:
    """How far each figure moved from one stored run to the next with the same files and board."""
    stored = [
        folder
        for folder, start in run_starts(reports)
        if start.kind == old.kind and not start.void and start.run != new.run
    ]
    wanted = {case.id for case in new.cases}
    last: dict[tuple[str, str, str], float] = {}
    steps: dict[tuple[str, str], list[float]] = defaultdict(list)
    for folder in stored[-_RUNS_FOR_NOISE:]:
        for _, case in read_cases(folder / RECORD_NAME, lambda _: None):
            if case.id not in wanted or _doubt(case):
                continue
            setup = case.conditions.model_dump_json(include=_SETUP)
            for name, value in _values(case):
                if (before := last.get((case.id, name, setup))) is not None:
                    steps[case.id, name].append(distance(before, value))
                last[case.id, name, setup] = value
    return steps


def _measured(case: CaseResult | None) -> dict[str, Metric]:
    metrics = case.all_metrics.items() if case else ()
    return {name: m for name, m in metrics if m.value is not None and math.isfinite(m.value)}


def _values(case: CaseResult) -> Iterator[tuple[str, float]]:
    return ((name, metric.value or 0.0) for name, metric in _measured(case).items())


def _doubt(case: CaseResult) -> str | None:
    """Why its costs are not those of the right answer under fair conditions."""
    if case.has_fair_figures:
        return None
    return "failed" if case.status == "failed" else f"is {case.status}"


def diff_case(
    id_: str, old: CaseResult | None, new: CaseResult | None, steps: Steps, old_run: str
) -> CaseDiff:
    before, after = _measured(old), _measured(new)
    differences = []
    for name in before | after:
        was, now = before.get(name), after.get(name)
        values = {"old": was and was.value, "new": now and now.value, "unit": (after | before)[name].unit}
        judged: dict[str, object] = {"change": None, "verdict": "added" if now else "removed"}
        if old and new:
            judged["detail"] = f"the {'old' if now else 'new'} run has no such figure"
        if old and new and was and now:
            judged = _judged(old, new, was, now, steps.get((id_, name), ()))
        differences.append(Difference.model_validate({"id": id_, "metric": name} | values | judged))
    return CaseDiff(id_, old, new, differences, answer_warnings(old, new, old_run) if old and new else [])


def _judged(
    old: CaseResult, new: CaseResult, was: Metric, now: Metric, steps: Sequence[float]
) -> dict[str, object]:
    assert was.value is not None and now.value is not None
    if was.unit != now.unit:
        return {
            "change": None,
            "verdict": "undecided",
            "detail": f"the new figure is in {now.unit or 'no unit'}",
        }
    change = now.value / was.value - 1 if was.value else None if now.value else 0.0
    moved = "worse" if (now.value > was.value) == (now.better == "lower") else "better"
    noise, size = known_noise(was, now, steps), abs(distance(was.value, now.value))
    doubts = [
        f"the {side} case {doubt}" for side, case in (("old", old), ("new", new)) if (doubt := _doubt(case))
    ]
    interval, detail = None, None
    if doubts and now.kind != "quality":
        verdict, detail = "undecided", doubts[-1]
    elif now.kind == "quality" and old.set_size != new.set_size:
        verdict, detail = "undecided", "the labelled sets differ"
    elif noise:
        detail = f"noise of ±{noise.margin:.1%}, from {noise.source}"
        if change is not None and noise.margin < 1:
            interval = tuple((1 + change) * math.exp(side * noise.margin) - 1 for side in (-1, 1))
        within = "same" if noise.margin <= _WIDEST_SAME else "undecided"
        verdict = "same" if is_negligible(was, now) else moved if size > noise.margin else within
    elif is_negligible(was, now):
        verdict = "same"
    elif now.kind == "quality":
        verdict, detail = moved, "on one labelled set, which gives the same score each time"
    elif _is_gross(old, new, was, now):
        verdict, detail = moved, f"one launch each, and a change of over {GROSS_CHANGE:.0%}"
    else:
        verdict, detail = "undecided", _NO_NOISE
    return {"change": change, "verdict": verdict, "interval": interval, "detail": detail}


def _is_gross(old: CaseResult, new: CaseResult, was: Metric, now: Metric) -> bool:
    low, high = sorted((abs(was.value or 0), abs(now.value or 0)))
    if now.name == "load" or high - low <= GROSS_CHANGE * low + max(was.resolution or 0, now.resolution or 0):
        return False
    # If the slower launch had iterations as quick as the other's usual one, something disturbed it.
    slower = (new if now.value == high else old).latency_ms
    return now.name != "latency" or slower is None or slower.min is None or slower.min > low
