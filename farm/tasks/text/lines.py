"""A labelled set of text lines, in PaddleOCR's form: a photo's path, a tab, and its text."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from farm.config.answers import Accuracy
from farm.config.inputs import INPUT_SUFFIXES
from farm.errors import UsageError
from farm.tasks.listed import is_file, listed_file
from farm.text import read_text, shown

MAX_LIST_BYTES = 256 * 1024**2

_SUFFIXES = "|".join(map(re.escape, INPUT_SUFFIXES))
_PATH_THEN_TEXT = re.compile(
    rf'\s*(?P<quote>"?)(?P<path>[^\t"]{{1,4096}}?(?:{_SUFFIXES}))(?P=quote)'
    r"(?: *(?P<mark>[\t,;|])| )(?P<text>.*)",
    re.IGNORECASE,
)


class Line(NamedTuple):
    path: Path
    text: str


def read_lines(accuracy: Accuracy) -> list[Line]:
    path = accuracy.dataset
    if path.is_dir():
        raise UsageError(f"{shown(path)}: is a folder; name a list of `path<TAB>text` lines")
    lines: list[Line] = []
    for number, line in enumerate(read_text(path, MAX_LIST_BYTES).rstrip("\x1a").split("\n"), 1):
        place, match = f"{shown(path)}:{number}", _PATH_THEN_TEXT.fullmatch(line)
        if not line.strip(',;\t" ') or line.lstrip().startswith("# "):
            continue
        if not match:
            if lines or is_file(listed_file(accuracy.images or path.parent, line.split("\t")[0])):
                raise UsageError(f"{place}: write a photo's path, a tab, and then its text")
            continue  # a title, or the header
        file, text = listed_file(accuracy.images or path.parent, match["path"]), _text(match, place)
        if not is_file(file):
            raise UsageError(f"{place}: {shown(file)} does not exist; name the photos' folder with `images`")
        lines.append(Line(file, text))
    chosen = accuracy.chosen(lines)
    if not any(line.text.strip() for line in chosen):
        raise UsageError(f"{shown(path)}: holds no text to read; write `path<TAB>text` lines")
    return chosen


def _text(match: re.Match[str], place: str) -> str:
    text, mark = match["text"], match["mark"]
    if text.startswith('[{"'):
        raise UsageError(f"{place}: this is a list for a text detector; list cut-out lines with their text")
    if not mark or (mark == "\t" and not match["quote"] and "\t" not in text):
        return text  # PaddleOCR quotes nothing
    try:
        first, *others = next(csv.reader([text], delimiter=mark, skipinitialspace=True)) or [""]
    except csv.Error:
        raise UsageError(f"{place}: cannot be read as a row; write a path, a tab, and the text") from None
    if any(others):
        raise UsageError(
            f"{place}: has more than two columns, so its text is in doubt; keep a path, a tab, and the text"
        )
    return first
