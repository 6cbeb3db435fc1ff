"""Messages, tables and colour, plain in a pipe and under NO_COLOR."""

import logging
import os
import re
import sys
import unicodedata
from collections.abc import Sequence
from typing import TextIO

import typer

from farm.host.secrets import masked
from farm.text import printable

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
    print(masked(printable(str(text))), file=sys.stderr)


def warn(text: object) -> None:
    tell(one_line(f"warning: {text}"))


def painted(word: str, stream: TextIO) -> str:
    colour = _COLOURS.get(word.strip())
    return typer.style(word, fg=colour) if colour and _wants_colour(stream) else word


def print_table(rows: Sequence[Sequence[object]], stream: TextIO | None = None) -> None:
    """Never wraps or cuts a cell, as rich's tables would."""
    stream = stream or sys.stdout
    cells = [[one_line("" if cell is None else cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            painted(cell, stream) + " " * (width - _width(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        print("  ".join(padded).rstrip(), file=stream)


def _width(text: str) -> int:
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
