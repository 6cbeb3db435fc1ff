"""`farm diff`: what differs between two stored runs, and what that did to each case."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from farm.history.changes import changes_between
from farm.history.comparison import CaseComparison, CaseTraits, Movement, compare_results, match_cases
from farm.history.record import RECORD_NAME, read_results, read_run
from farm.history.runs import run_starts
from farm.jobs.diff.noise import Steps, stored_noise, stored_steps
from farm.results import CaseResult, Change, Run
from farm.results.differences import WORST_FIRST, ChangeVerdict, verdict_of

_RUNS_FOR_NOISE = 30


class SharedChange(NamedTuple):
    change: Change
    cases: list[str]


@dataclass(frozen=True)
class RunDiff:
    """`folders` are the old and the new run's. Cases come worst first."""

    old: Run
    new: Run
    folders: tuple[Path, Path]
    changes: list[SharedChange]
    cases: list[CaseComparison]

    @property
    def verdict(self) -> ChangeVerdict:
        """A case that neither run was to measure counts for nothing, and one that was cut off is open."""
        found = [
            case.verdict
            for case in self.cases
            if any(side and side.status != "skipped" for side in (case.old, case.new))
        ]
        is_whole = not any(run.unfinished or run.gaps for run in (self.old, self.new))
        return verdict_of(found if is_whole else [*found, "undecided"])

    @property
    def nothing_ran(self) -> bool:
        """Whether no case of the new run gave a figure or an answer."""
        return not any(case.status == "passed" or case.all_metrics or case.inputs for case in self.new.cases)

    @property
    def warnings(self) -> list[str]:
        found = ["both names mean the same run"] if self.old.run == self.new.run else []
        for run in (self.old, self.new):
            if run.void:
                found.append(f"run {run.run} is void: {run.void.why}")
            if run.finished is None or run.interrupted:
                found.append(f"run {run.run} did not finish")
        if not any(case.old and case.new for case in self.cases):
            found.append("the runs have no case in common")
        return found


def diff_runs(reports: Path, old_folder: Path, new_folder: Path) -> RunDiff:
    old, new = read_run(old_folder), read_run(new_folder)
    olds = {case.id: case for case in old.cases}
    old_ids = match_cases(map(_traits, old.cases), map(_traits, new.cases))
    steps = _steps(reports, old, new)
    cases = []
    for case in new.cases:
        before = olds.pop(old_ids.get(case.id, ""), None)
        cases.append(diff_case(before, case, steps.get((before or case).id, {})))
    cases += [diff_case(case, None, {}) for case in olds.values()]
    shared: dict[tuple[str, str | None, str | None], SharedChange] = {}
    for one in cases:
        changes = (
            changes_between(one.old, one.new, old.git_commit, new.git_commit) if one.old and one.new else []
        )
        for change in changes:
            key = (change.what, change.old, change.new)
            shared.setdefault(key, SharedChange(change, [])).cases.append(one.id)
    commonest = sorted(shared.values(), key=lambda found: -len(found.cases))
    return RunDiff(old, new, (old_folder, new_folder), commonest, sorted(cases, key=_worst_first))


def diff_case(old: CaseResult | None, new: CaseResult | None, steps: Steps) -> CaseComparison:
    if old and new:
        return compare_results(old, new, partial(stored_noise, old, new, steps))
    return compare_results(old, new, lambda *_: Movement("undecided"))


def _traits(case: CaseResult) -> CaseTraits:
    used = case.conditions
    names = (case.id, case.benchmark, case.target, case.board, case.backend, repr(case.parameters))
    return CaseTraits(*names, used.model_hash, used.model, (used.settings or {}).get("command"))


def _worst_first(case: CaseComparison) -> tuple[int, bool, float]:
    broke = any(finding.verdict == "worse" for finding in case.findings)
    largest = max((abs(d.change or 0) for d in case.differences if d.verdict == case.verdict), default=0)
    return WORST_FIRST.index(case.verdict), not broke, -largest


def _steps(reports: Path, old: Run, new: Run) -> dict[str, Steps]:
    ends = (old.run, new.run)
    stored = [
        (folder, start.run)
        for folder, start in run_starts(reports)
        if start.run in ends or (start.kind == old.kind and not start.void)
    ]
    newest = {folder for folder, _ in stored[-_RUNS_FOR_NOISE - 1 :]}
    records = (folder / RECORD_NAME for folder, run in stored if folder in newest or run in ends)
    results = (read_results(record, lambda _: None) for record in records)
    return stored_steps((found[0] for found in results if found), ends)
