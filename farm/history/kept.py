"""One run's use of the store of last good files."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from farm.history.index import Stored, consult
from farm.history.objects import CaseFiles, Listing, Objects
from farm.results import Conditions


class KeptFiles:
    """Board threads share it. Its methods raise OSError, bar `restoring` and `close`."""

    def __init__(self, reports: Path) -> None:
        self._reports, self._objects = reports, Objects(reports)
        with suppress(OSError):  # each case that then cannot keep its files says so
            self._objects.hold()
        self._listings: dict[object, Listing] = {}
        self._kept: dict[str, str] = {}  # by series
        self._stored: set[str] = set()

    def listing(self, files: CaseFiles, conditions: Conditions) -> Listing:
        # With the hashes in it, a file that is rebuilt during the run is listed again.
        memo = (files, conditions.model_hash, *conditions.runtime_hashes.values())
        if memo not in self._listings:
            self._listings[memo] = Listing.of(files)
        return self._listings[memo]

    def keep(self, series: str, listing: Listing) -> None:
        if listing.key not in self._stored:
            self._objects.keep(listing)
            self._stored.add(listing.key)
        self._kept[series] = listing.key

    @contextmanager
    def restoring(self, key: str) -> Iterator[Callable[[], CaseFiles | None]]:
        """A function that lays a set out when it is first needed. It gives None if the set is lost."""
        with ExitStack() as cleanup:

            def restore() -> CaseFiles | None:
                with suppress(OSError):
                    folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="farm-last-good-"))
                    return self._objects.restore(key, Path(folder))
                return None

            yield cache(restore)

    def close(self, before: list[Stored]) -> None:
        """Delete the sets that no series needs any more. `before` is the history as the run found it."""
        wanted = {series.key: series.good_files for series in before} | self._kept
        with suppress(OSError):  # what is left is pruned by a later run
            if self._objects.keys() - set(wanted.values()) and self._objects.is_alone():
                stored = consult(self._reports, lambda index: index.series())
                self._objects.prune({series.good_files or "" for series in stored} | set(self._kept.values()))
        self._objects.close()
