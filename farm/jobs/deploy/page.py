"""What `farm deploy` says: which release each board now runs, and why any was left as it was."""

from collections import Counter
from functools import cached_property

from farm.report.job_page import Finding, JobPage, PlainTable, cut_short
from farm.report.views.formatting import count
from farm.report.views.status import DisplayStatus, Tone, natural
from farm.results import Reason, Run
from farm.results.deployment import Deployment
from farm.results.run import JobRules

_TONES: dict[str, Tone] = {
    "refused": "bad",
    "rolled_back": "bad",
    "error": "lab",
    "altered": "warn",
    "held": "none",
    "outdated": "warn",
    "absent": "warn",
    "deployed": "good",
    "unchanged": "good",
    "current": "good",
}
_LEADS = {"rollback": "rollback", "status": "status", "dry-run": "dry run"}
_MOST_CHANGES = 4


def _exit_code(run: Run) -> int:
    outcomes = {one.outcome for one in run.deployments}
    if False in outcomes or any(case.status == "failed" for case in run.cases):
        return 1
    is_unaccounted = {case.id for case in run.cases} - {one.id for one in run.deployments}
    return 3 if outcomes != {True} or is_unaccounted or cut_short(run) or run.gaps else 0


RULES = JobRules(_exit_code)


def deployment_status(one: Deployment) -> DisplayStatus:
    tone = "good" if one.status == "rolled_back" and one.outcome else _TONES[one.status]
    return DisplayStatus(list(_TONES).index(one.status), one.status.replace("_", " "), tone)


class Page(JobPage):
    title = "Deployment"
    nothing_to_run = "No case was run."
    status_of = staticmethod(deployment_status)

    @cached_property
    def folders(self) -> list[Deployment]:
        """One deployment for each folder of each board, the worst first."""
        one_each = {(one.board, one.to): one for one in reversed(self.run.deployments)}.values()
        return sorted(one_each, key=lambda one: (deployment_status(one), natural(one.board), one.to))

    @property
    def lead(self) -> str | None:
        return super().lead or next((_LEADS.get(one.action) for one in self.folders), None)

    @property
    def has_warnings(self) -> bool:
        doubtful = (one.reason or deployment_status(one).tone == "warn" for one in self.folders)
        return super().has_warnings or any(doubtful)

    def phrases(self) -> list[str]:
        tally = Counter(deployment_status(one).word for one in self.folders)
        found = [count(n, word) if word == "error" else f"{n} {word}" for word, n in tally.items()]
        if any(one.action == "dry-run" for one in self.folders):
            due = sum(one.status != "current" or bool(one.reason) for one in self.folders if one.outcome)
            found.append(f"{due} would be deployed if {'its' if due == 1 else 'their'} cases pass")
        gaps = [count(len(self.run.gaps), "gap")] if self.run.gaps else []
        return (found or ["nothing was deployed"]) + gaps + self.doubts()

    def findings(self) -> list[Finding]:
        return [
            Finding(f"{one.board}:{one.to}", one.reason or Reason(what=one.status), one.outcome is False)
            for one in self.folders
            if not one.outcome and one.status != "held"
        ]

    def notes(self) -> list[str]:
        return [f"{one.board}:{one.to}: {one.reason}" for one in self.folders if one.outcome and one.reason]

    def tables(self) -> list[PlainTable]:
        rows = [
            (one.board, one.to, deployment_status(one), one.release or "", one.previous or "", _changes(one))
            for one in self.folders
        ]
        return [PlainTable("Releases", ("Board", "Folder", "Status", "Release", "Previous", "Changes"), rows)]


def _changes(one: Deployment) -> str:
    more = len(one.changes) - _MOST_CHANGES
    return ", ".join(one.changes[:_MOST_CHANGES]) + (f" and {more} more" if more > 0 else "")
