"""Thumbnails and logs that a page embeds. Only files inside the run's folder are ever read."""

import base64
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from farm.text import size_text

MAX_PHOTO_BYTES = 1 << 20
_SIGNATURES = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png", b"GIF8": "gif", b"RIFF": "webp"}


class Log(NamedTuple):
    text: str
    size: str
    link: str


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
        """A text file, or the head and tail of a long one."""
        if not relative or not (path := self._inside(relative)):
            return None
        try:
            size = path.stat().st_size
            text = _head_and_tail(path, size, max_bytes)
        except OSError:
            return None
        return Log(text, size_text(size), quote(os.fsencode(path.relative_to(self._folder))))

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


def _head_and_tail(path: Path, size: int, max_bytes: int) -> str:
    with path.open("rb") as file:
        if size <= max_bytes:
            return file.read(max_bytes).decode(errors="replace")
        half = max_bytes // 2
        head = file.read(half)
        file.seek(size - half)
        tail = file.read(half)
    head = head.rpartition(b"\n")[0] or head
    tail = tail.partition(b"\n")[2] or tail
    gap = f"\n\n[… {size_text(size - len(head) - len(tail))} left out …]\n\n"
    return head.decode(errors="replace") + gap + tail.decode(errors="replace")
