"""Finds the series that a case continues, through renamed boards, swapped units and cloned unit ids."""

import threading
from collections import defaultdict
from collections.abc import Collection

from farm.formats.info import ModelInfo
from farm.history.entry import family_of, is_sound, shapes_of, short_key
from farm.history.index import Stored
from farm.results import CaseResult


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
            is_same = family_of(case, previous.unit) == previous.family and fed_alike(case, previous, model)
            by_name = previous if is_same else None
        if by_name and unit is None:
            return by_name
        alike = [series for series in self._by_family.get(family, ()) if fed_alike(case, series, model)]
        kin = [series for series in alike if self._is_free(series.key, case)]
        own = next((series for series in kin if series.board == case.board), None)
        # Where another unit answered to this name last time, the only unit with this id has been moved here.
        moved = previous is not None and previous.unit not in (None, unit) and len(alike) == 1
        return own or next((series for series in kin if moved or self._has_left(series)), by_name)

    def _has_left(self, series: Stored) -> bool:
        """Whether the board that a series last ran on is gone, or has had another unit since."""
        if self._by_case[series.case].unit != series.unit:
            return True
        return series.case not in self._planned and series.board not in self._boards


def _is_unplaced(case: CaseResult, previous: Stored) -> bool:
    """Whether a case may have ended before its unit and settings were known. It feeds no baseline."""
    return not is_sound(case) and case.conditions.unit_id in (None, previous.unit)


def fed_alike(case: CaseResult, series: Stored, model: ModelInfo | None) -> bool:
    """Whether the case was fed the shapes that the series was."""
    shapes, conditions = shapes_of(case), case.conditions
    if shapes is None or series.shapes is not None:
        return shapes in (None, series.shapes)
    # The first release recorded no shapes. It took the first input's from its file, and made open sides 1.
    for position, wanted in enumerate(model.inputs if model else ()):
        fed = conditions.fed_shapes.get(wanted.name)
        from_file = position == 0 and series.has_input and wanted.name not in conditions.made_up
        if not (from_file or fed is None or wanted.shape is None or fed == [s or 1 for s in wanted.shape]):
            return False
    return True
