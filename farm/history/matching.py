"""Finds the series that a case continues, through renamed boards, swapped units and cloned unit ids."""

import threading
from collections import defaultdict
from collections.abc import Collection

from farm.history.index import Stored
from farm.history.series import family_of, short_key, valid_ms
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

    def claim(self, case: CaseResult) -> tuple[str, Stored | None]:
        """The key of the case's series, and its past if it has one."""
        family = family_of(case)
        with self._lock:
            found = self._continued(case, family)
            key = found.key if found else short_key(family, case.board)
            while not found and (key in self._keys or not self._is_free(key, case)):
                key = short_key(key)
            self._claims[key] = case.id
        return key, found

    def _is_free(self, key: str, case: CaseResult) -> bool:
        return self._claims.get(key, case.id) == case.id

    def _continued(self, case: CaseResult, family: str) -> Stored | None:
        previous = self.previous(case)
        if previous and self._is_free(previous.key, case) and _is_unplaced(case, previous):
            return previous
        kin = [series for series in self._by_family.get(family, ()) if self._is_free(series.key, case)]
        own = next((series for series in kin if series.board == case.board), None)
        # Where another unit answered to this name last time, the only unit with this id has been moved here.
        swapped = previous is not None and previous.unit not in (None, case.conditions.unit_id)
        moved = swapped and len(self._by_family.get(family, ())) == 1
        return own or next((series for series in kin if moved or self._has_left(series)), None)

    def _has_left(self, series: Stored) -> bool:
        """Whether the board that a series last ran on is gone, or has had another unit since."""
        if self._by_case[series.case].unit != series.unit:
            return True
        return series.case not in self._planned and series.board not in self._boards


def _is_unplaced(case: CaseResult, previous: Stored) -> bool:
    """Whether a case may have ended before its unit and settings were known. It feeds no baseline."""
    unmeasured = case.status != "passed" and valid_ms(case) is None
    return unmeasured and case.conditions.unit_id in (None, previous.unit)
