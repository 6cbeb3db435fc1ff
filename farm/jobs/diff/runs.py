"""`farm diff`: what differs between two stored runs, and what that did to each case."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from farm.history.changes import changes_between
from farm.history.comparison import CaseComparison, compare_results, match_cases
from farm.history.record import read_run
from farm.jobs.diff.noise import stored_noise, stored_steps
from farm.results import Change, Run
from farm.results.differences import WORST_FIRST, ChangeVerdict, verdict_of


@dataclass(frozen=True)
class RunDiff:
    """`folders` are the old and the new run's. Cases come worst first."""

    old: Run
    new: Run
    folders: tuple[Path, Path]
    changes: list[tuple[Change, list[str]]]  # each with its cases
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

    def as_json(self) -> dict[str, Any]:
        about = {"run", "kind", "label", "started", "git_commit"}
        return {
            "verdict": self.verdict,
            "old": self.old.as_json(include=about),
            "new": self.new.as_json(include=about),
            "changes": [change.as_json() | {"cases": cases} for change, cases in self.changes],
            "cases": [
                {
                    "id": case.id,
                    "old_id": case.old_id,
                    "verdict": case.verdict,
                    "old_status": case.old and case.old.status,
                    "new_status": case.new and case.new.status,
                    "reason": case.new and case.new.reason,
                    "warnings": case.warnings,
                }
                for case in self.cases
            ],
            "differences": [difference.as_json() for case in self.cases for difference in case.differences],
            "warnings": self.warnings,
        }


def diff_runs(reports: Path, old_folder: Path, new_folder: Path) -> RunDiff:
    old, new = read_run(old_folder), read_run(new_folder)
    olds, old_ids = {case.id: case for case in old.cases}, match_cases(old.cases, new.cases)
    pairs = [(olds.pop(old_ids.get(case.id, ""), None), case) for case in new.cases]
    steps, cases = stored_steps(reports, old, new), []
    shared: dict[Change, list[str]] = defaultdict(list)
    for was, now in [*pairs, *((case, None) for case in olds.values())]:
        cases.append(compare_results(was, now, partial(stored_noise, was, now, steps)))
        for change in changes_between(was, now, old.git_commit, new.git_commit) if was and now else ():
            shared[change].append(cases[-1].id)
    commonest = sorted(shared.items(), key=lambda found: -len(found[1]))
    return RunDiff(old, new, (old_folder, new_folder), commonest, sorted(cases, key=_worst_first))


def _worst_first(case: CaseComparison) -> tuple[int, bool, float]:
    broke = any(finding.verdict == "worse" for finding in case.findings)
    largest = max((abs(d.change or 0) for d in case.differences if d.verdict == case.verdict), default=0)
    return WORST_FIRST.index(case.verdict), not broke, -largest
