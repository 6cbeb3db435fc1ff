"""Where each page is, and a case on it."""

import hashlib
import os
from functools import cache
from pathlib import Path
from urllib.parse import quote

from farm.text import file_name

PAGE_NAME = "index.html"
DIFFS = "diffs"


@cache
def anchor(case_id: str) -> str:
    """The same on every run's page, so that one page can lead to the case on another."""
    return "case-" + hashlib.sha256(case_id.encode(errors="backslashreplace")).hexdigest()[:10]


def lot_link(name: str) -> str:
    """From the folder of all runs."""
    return f"lots/{file_name(name)}.html"


def url_of(path: Path | str) -> str:
    return quote(os.fsencode(path))


class RunLinks:
    """Links to the pages under `reports`, from a page that reaches that folder by `prefix`."""

    def __init__(self, reports: Path, prefix: str = "") -> None:
        self._reports, self._prefix = reports, prefix
        self._pages: dict[str, str | None] = {}

    def to(self, run: str, case_id: str | None = None) -> str | None:
        """None where the run has no page."""
        if run not in self._pages:
            # A record may hold any text as a run's id.
            is_name = run.isprintable() and run.strip(".") and "/" not in run
            drawn = is_name and os.access(self._reports / run / PAGE_NAME, os.F_OK)
            self._pages[run] = f"{self._prefix}{url_of(run)}/{PAGE_NAME}" if drawn else None
        page = self._pages[run]
        return f"{page}#{anchor(case_id)}" if page and case_id else page
