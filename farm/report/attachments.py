"""Thumbnails, logs and profiles that a page embeds. Only files inside the run's folder are ever read."""

import base64
import re
from pathlib import Path
from typing import NamedTuple

from farm.history.profiles import read_layers
from farm.report.views.metrics import Profile
from farm.results import CaseResult
from farm.text import size_text

MAX_PHOTO_BYTES = 1 << 20
MAX_SEARCHED_BYTES = 4 << 20
_TROUBLE = re.compile(
    rb"error|fail|fatal|abort|assert|panic|fault\b|cannot|could not|unable|unsupported|not supported|no such",
    re.I,
)
_SIGNATURES = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png", b"GIF8": "gif", b"RIFF": "webp"}


class Log(NamedTuple):
    text: str
    size: str
    path: str
    is_whole: bool


class Attachments:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._by_path: dict[str, str | None] = {}
        self.photos: dict[str, str] = {}  # each distinct picture's data URL, and the CSS class that shows it

    def photo(self, relative: str | None) -> str | None:
        """The CSS class that shows a thumbnail. A picture is embedded once, however many cases use it."""
        if relative is None:
            return None
        if relative not in self._by_path:
            url = self._data_url(relative)
            self._by_path[relative] = url and self.photos.setdefault(url, f"p{len(self.photos)}")
        return self._by_path[relative]

    def log(self, relative: str | None, max_bytes: int) -> Log | None:
        """A text file. Of a long one: its head, its tail, and the lines between that tell of trouble."""
        if not relative or not (path := self._inside(relative)):
            return None
        try:
            size = path.stat().st_size
            text = _excerpt(path, size, max_bytes)
        except OSError:
            return None
        return Log(text, size_text(size), str(path.relative_to(self._folder)), size <= max_bytes)

    def profile(self, case: CaseResult) -> Profile | None:
        layers = read_layers(self._folder, case) if case.profile and self._inside(case.profile) else []
        return Profile(layers) if layers else None

    def _data_url(self, relative: str) -> str | None:
        path = self._inside(relative)
        try:
            data = path.read_bytes() if path and path.stat().st_size <= MAX_PHOTO_BYTES else b""
        except OSError:
            return None
        kind = next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
        return kind and f"data:image/{kind};base64,{base64.b64encode(data).decode()}"

    def _inside(self, relative: str) -> Path | None:
        try:
            path = (self._folder / relative).resolve()
            return path if path.is_relative_to(self._folder) and path.is_file() else None
        except (OSError, ValueError, RuntimeError):  # too long, a NUL byte, a loop of links
            return None


def _excerpt(path: Path, size: int, max_bytes: int) -> str:
    with path.open("rb") as file:
        if size <= max_bytes:
            return file.read(max_bytes).decode(errors="replace")
        third = max_bytes // 3
        start = file.read(min(size - third, MAX_SEARCHED_BYTES))
        file.seek(size - third)
        tail = file.read(third)
    head = start[:third].rpartition(b"\n")[0] or start[:third]
    tail = tail.partition(b"\n")[2] or tail
    middle = _troubled_lines(start[len(head) :], third)
    gap = f"[… {size_text(size - len(head) - len(middle) - len(tail))} left out …]"
    if middle:
        gap = f"{gap[:-3]}, except for these lines …]\n{middle.decode(errors='replace')}\n[…]"
    return f"{head.decode(errors='replace')}\n\n{gap}\n\n{tail.decode(errors='replace')}"


def _troubled_lines(text: bytes, max_bytes: int) -> bytes:
    """The first line of each kind, so that one warning repeated with other numbers does not fill the room."""
    kinds: dict[bytes, bytes] = {}
    for line in text.splitlines():
        if _TROUBLE.search(line):
            kinds.setdefault(line.translate(None, b"0123456789"), line[:500])
    return b"\n".join(kinds.values())[:max_bytes]
