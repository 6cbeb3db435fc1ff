"""Messages, tables and colour, plain in a pipe and under NO_COLOR."""

import io
import logging
import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from itertools import zip_longest
from typing import TextIO

import typer

from farm.errors import FarmError
from farm.host.secrets import masked
from farm.text import printable

WIDTH = 120
_COLOURS = {
    **dict.fromkeys(("passed", "ok", "healthy"), "green"),
    **dict.fromkeys(("failed", "quarantined", "worse"), "red"),
    **dict.fromkeys(("error", "invalid", "warning", "undecided"), "yellow"),
}


def _wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def one_line(text: object) -> str:
    """Plain spaces are kept as they are, so that a case id can be copied."""
    return re.sub(r"[^\S ]\s*", " ", printable(str(text))).rstrip()


def tell(text: object) -> None:
    """To stderr, which leaves stdout to the result."""
    if isinstance(text, FarmError) and (text.evidence or text.advice):
        text = "\n  ".join(filter(None, [text.what, *text.evidence, text.advice]))
    lines = masked(printable(str(text))).split("\n")
    # In a pipe an error stays on its line, where editors and CI services look for its file and line.
    print(*(map(wrapped, lines) if sys.stderr.isatty() else lines), sep="\n", file=sys.stderr)


def warn(text: object) -> None:
    tell(wrapped(masked(f"warning: {text}")))


def painted(word: str, stream: TextIO) -> str:
    colour = _COLOURS.get(word.strip())
    return typer.style(word, fg=colour) if colour and _wants_colour(stream) else word


def wrapped(text: str) -> str:
    """One line, or several that hang under it. A path is never broken, so that it can still be opened."""
    line = one_line(text)
    label = re.match(r"  ([a-zA-Z ]{1,8}:)? *", line)
    margin = " " * (label.end() if label else 4)
    start, rest = (label[0], line[label.end() :]) if label else ("", line)
    is_whole = _width(line) <= WIDTH or (" " not in rest and "/" in rest)
    first, *more = [rest] if is_whole else _broken(rest, WIDTH - len(margin))
    return f"\n{margin}".join([start + first, *more])


def _broken(text: str, width: int) -> list[str]:
    """Breaks after a clause and before a command first, then between words."""
    if _width(text) <= width:
        return [text]
    from rich.console import Console
    from rich.text import Text

    console = Console(width=width, file=io.StringIO())
    clauses = re.split(r"(?<=;) |(?<=:) (?=farm )", text)
    return [line.plain.rstrip() for clause in clauses for line in Text(clause).wrap(console, width)]


def print_table(rows: Sequence[Sequence[object]], stream: TextIO | None = None) -> None:
    """A table that would be too wide has its widest cells wrapped. Nothing is cut."""
    stream = stream or sys.stdout
    cells = [[one_line("" if cell is None else cell) for cell in row] for row in rows]
    widths = _fitted(list(zip(*cells, strict=True)))
    for row in cells:
        for line in zip_longest(*map(_broken, row, widths), fillvalue=""):
            padded = (
                painted(cell, stream) + " " * (width - _width(cell))
                for cell, width in zip(line, widths, strict=True)
            )
            print("  ".join(padded).rstrip(), file=stream)


def _fitted(columns: Sequence[Sequence[str]]) -> list[int]:
    """Columns are broken between words first, so that names and paths stay whole if at all possible."""
    widths = [max(map(_width, column)) for column in columns]
    words = [max((_width(word) for cell in column for word in cell.split()), default=0) for column in columns]
    for floors in [max(longest, 24) for longest in words], words, [8] * len(columns):
        while sum(widths) + 2 * (len(widths) - 1) > WIDTH:
            roomy = [at for at, floor in enumerate(floors) if widths[at] > max(floor, 1)]
            if not roomy:
                break
            widths[max(roomy, key=widths.__getitem__)] -= 1
    return widths


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def configure_logging(verbose: bool, handler: logging.Handler | None = None) -> None:
    """`-v` shows each remote command. Libraries' own logs are never shown: errors say what matters."""
    logging.getLogger("paramiko").addHandler(logging.NullHandler())
    remote = logging.getLogger("farm.remote")
    remote.propagate = False
    remote.setLevel(logging.DEBUG if verbose else logging.WARNING)
    remote.handlers = [handler or logging.StreamHandler()]
    remote.handlers[0].setFormatter(_PrintableFormatter())


class _PrintableFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(record.getMessage())
