"""Finds the series that a case continues, through renamed boards, swapped units and cloned unit ids.

It also warns of what is no longer compared: a case that dropped out, or a history that starts afresh.
"""

import threading
from collections import defaultdict
from collections.abc import Collection

from farm.formats.info import ModelInfo
from farm.history.entry import family_of, shapes_of, short_key
from farm.history.index import Index, Stored, scope_of
from farm.results import CaseResult, Run
from farm.results.checks import first_few

_MOST_NAMED = 20


class SeriesMatcher:
    """For one run. No two of its cases are given the same series."""

    def __init__(self, stored: list[Stored], planned: Collection[str], boards: Collection[str]) -> None:
        self._planned, self._boards = set(planned), set(boards)
        self._keys = {series.key for series in stored}
        self._by_case = {series.case: series for series in stored}
        self._by_family: dict[str, list[Stored]] = defaultdict(list)
        for series in reversed(stored):
            self._by_family[series.family].append(series)
        self._claims: dict[str, str] = {}
        self._lock = threading.Lock()

    def previous(self, case: CaseResult) -> Stored | None:
        """The series that this case id last ran in."""
        return self._by_case.get(case.id)

    def claim(self, case: CaseResult, model: ModelInfo | None) -> tuple[str, Stored | None]:
        """The key of the case's series, and its past if it has one."""
        family = family_of(case, case.conditions.unit_id)
        with self._lock:
            found = self._continued(case, family, model)
            key = found.key if found else short_key(family, case.board)
            while not found and (key in self._keys or not self._is_free(key, case)):
                key = short_key(key)
            self._claims[key] = case.id
        return key, found

    def _is_free(self, key: str, case: CaseResult) -> bool:
        return self._claims.get(key, case.id) == case.id

    def _continued(self, case: CaseResult, family: str, model: ModelInfo | None) -> Stored | None:
        previous, unit = self.previous(case), case.conditions.unit_id
        if previous and self._is_free(previous.key, case) and _is_unplaced(case, previous):
            return previous
        # A unit id that has gone missing, or is read for the first time, is no sign of another unit.
        by_name = None
        if previous and self._is_free(previous.key, case) and None in (unit, previous.unit):
            is_same = family_of(case, previous.unit) == previous.family and _fed_alike(case, previous, model)
            by_name = previous if is_same else None
        if by_name and unit is None:
            return by_name
        alike = [series for series in self._by_family.get(family, ()) if _fed_alike(case, series, model)]
        free = [series for series in alike if self._is_free(series.key, case)]
        own = next((series for series in free if series.board == case.board), None)
        # Where another unit answered to this name last time, the only unit with this id has been moved here.
        moved = previous is not None and previous.unit not in (None, unit) and len(alike) == 1
        return own or next((series for series in free if moved or self._has_left(series)), by_name)

    def _has_left(self, series: Stored) -> bool:
        """Whether the board that a series last ran on is gone, or has had another unit since."""
        if self._by_case[series.case].unit != series.unit:
            return True
        return series.case not in self._planned and series.board not in self._boards


def _is_unplaced(case: CaseResult, previous: Stored) -> bool:
    """Whether a case may have ended before its unit and settings were known. It feeds no baseline."""
    return not case.has_fair_figures and case.conditions.unit_id in (None, previous.unit)


def _fed_alike(case: CaseResult, series: Stored, model: ModelInfo | None) -> bool:
    """Whether the case was fed the shapes that the series was."""
    shapes, conditions = shapes_of(case), case.conditions
    if shapes is None or series.shapes is not None:
        return shapes in (None, series.shapes)
    # A series with no shapes took the first input's from its file, and set each dynamic dimension to 1.
    for position, wanted in enumerate(model.inputs if model else ()):
        fed = conditions.fed_shapes.get(wanted.name)
        from_file = position == 0 and series.has_input and wanted.name not in conditions.made_up
        if not (from_file or fed is None or wanted.shape is None or fed == [s or 1 for s in wanted.shape]):
            return False
    return True


def run_warnings(index: Index, stored: list[Stored], run: Run) -> list[str]:
    """Cases that the last finished run of this scope had, and a change of git branch."""
    warnings = []
    alike = index.newest_counted(but=run.run, scope=scope_of(run))
    if alike and (gone := set(alike.planned) - set(run.planned)):
        newest = {series.case: series for series in stored}
        failing = {case for case in gone if case in newest and newest[case].status == "failed"}
        names = [f"{case} (it was failing)" for case in sorted(failing)] + sorted(gone - failing)
        warnings.append(
            f"run {alike.run} had cases that this run lacks: {', '.join(first_few(names, _MOST_NAMED))}"
        )
    last = index.newest_counted(but=run.run)
    if run.history and last and last.git_branch and run.git_branch not in (None, last.git_branch):
        warnings.append(
            f"the git branch changed from {last.git_branch} to {run.git_branch}, and both feed one history; "
            "try a branch with `farm gate` or `farm run --no-history`, and `farm void` its stored runs"
        )
    return warnings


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
        why = f"the shape fed is {shapes}, where earlier runs set each dynamic dimension to 1"
    else:
        named = ", ".join(what for what in changed if what in ("runtime", "threads", "input shape"))
        why = "its settings changed" + (f" ({named})" if named else "")
    return f"its history starts afresh, so it is not compared with earlier runs: {why}"
