"""Says aloud what a run or a case no longer shares with the one before, since it then goes unjudged."""

from pathlib import Path

from farm.history.entry import shapes_of
from farm.history.index import Index, Stored
from farm.history.record import RECORD_NAME, read_start
from farm.history.sources import scope_of
from farm.results import CaseResult, Run
from farm.results.checks import first_few

_MOST_NAMED = 20


def run_warnings(index: Index, stored: list[Stored], run: Run) -> list[str]:
    """Cases that the last finished run of this scope had, and a change of git branch."""
    warnings = []
    alike = _start(index.newest_counted(but=run.run, scope=scope_of(run)))
    if alike and (gone := set(alike.planned) - set(run.planned)):
        newest = {series.case: series for series in stored}
        failing = {case for case in gone if case in newest and newest[case].status == "failed"}
        names = [f"{case} (it was failing)" for case in sorted(failing)] + sorted(gone - failing)
        warnings.append(
            f"run {alike.run} had cases that this run lacks: {', '.join(first_few(names, _MOST_NAMED))}"
        )
    last = _start(index.newest_counted(but=run.run))
    if run.history and last and last.git_branch and run.git_branch not in (None, last.git_branch):
        warnings.append(
            f"the git branch changed from {last.git_branch} to {run.git_branch}, and both feed one history; "
            "try a branch with `farm gate` or `farm run --no-history`, and `farm void` its stored runs"
        )
    return warnings


def _start(folder: Path | None) -> Run | None:
    return read_start(folder / RECORD_NAME, lambda _: None) if folder else None


def series_warning(
    case: CaseResult, previous: Stored, found: Stored | None, changed: list[str]
) -> str | None:
    """`previous` is the series that the case last ran in, and `found` the one that it continues."""
    unit, shapes = case.conditions.unit_id, shapes_of(case)
    if found is previous:
        if previous.unit and not unit and case.status in ("passed", "failed") and case.placement:
            return f"the board told no unit id, so it is taken to be unit {previous.unit} still"
        return None
    if previous.unit and unit and previous.unit != unit:
        return f"the unit changed from {previous.unit} to {unit}; each has its own history"
    if found or not previous.unpack().newest_sound:
        return None
    if previous.shapes and shapes and previous.shapes != shapes:
        why = f"the shape fed changed from {previous.shapes} to {shapes}"
    elif shapes and "settings" not in changed:
        why = f"the shape fed is {shapes}, where earlier runs made each open side 1"
    else:
        why = "its settings changed" + (f" ({', '.join(named)})" if (named := _settings(changed)) else "")
    return f"its history starts afresh, so it is not compared with earlier runs: {why}"


def _settings(changed: list[str]) -> list[str]:
    return [what for what in changed if what in ("runtime", "threads", "input shape")]
