"""Finds text and numbers in a tool's output, whatever consoles, loggers and web pages did to it."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from typing import cast

from farm.errors import CaseFailure
from farm.text import strip_ansi

# A kernel line can land in the middle of a tool's line; taking its newline too joins the halves.
_KERNEL_LINE = re.compile(r"(?:<\d>)?\[ {0,8}\d{1,9}\.\d{6}\][^\n]*(?:\n|\Z)")

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,:]\d{1,9})?(?:Z|[-+]\d\d:?\d\d)?"
_DATE = r"(?:\d{4}[-/.]\d\d[-/.]\d\d|\d\d[-/.]\d\d(?:[-/.]\d{4})?|(?:[A-Z][a-z]{2} ){1,2} ?\d\d?)"
_MOMENT = rf"(?:{_DATE}[T _-])?{_CLOCK}(?: \d{{4}}(?=\]))?"
_STAMPS = (
    rf"{_MOMENT} +\d+ +\d+ [VDIWEF] [\w.-]+ *:",  # logcat
    rf"{_MOMENT} [\w.-]+ [\w.-]+\[\d+\]:",  # the journal
    rf"{_MOMENT}(?: ->)?",  # ts, CI logs, serial monitors
    r"\[ *\d+\.\d{6} +\d+\.\d{6}\]",  # grabserial
)
_STAMP = re.compile(rf"(?m)^[ \t>]*(?:\[{_MOMENT}\][ \t]?|(?:{'|'.join(_STAMPS)})(?:[ \t]|$))")
_PATTERN_SECONDS, _BYTES_A_SECOND = 3, 5e6
_MARGIN = " \t>"

# A log may end anywhere, so every pattern built from these also matches the text that follows the number.
NUMBER = r"\d{1,15}(?:\.\d{1,15})?(?:e[-+]?\d{1,2})?"
SCORE = rf"[-+]?(?:{NUMBER}|nan|inf)"
COUNT = r"\d{1,9}"
END = r"[ \t]*\n"


class Transcript:
    """A log for a suite's own patterns, which may or may not count on its margin and time stamps."""

    def __init__(self, log: str) -> None:
        self._log = log
        self._printed = as_printed(log)
        # After a kernel line, the margin would stand in the middle of a line, and may cut a number in two.
        self._interrupted = self._printed != _plain(log)

    @cached_property
    def _bare(self) -> str:
        return without_margin(self._log)

    def find(self, pattern: str | None) -> list[re.Match[str]]:
        """The matches in the log as it was printed; if there are none, those without its margin."""
        if not pattern:
            return []
        if self._interrupted:
            return _matches(pattern, self._bare) or _matches(pattern, self._printed)
        return _matches(pattern, self._printed) or _matches(pattern, self._bare)


def _matches(pattern: str, text: str) -> list[re.Match[str]]:
    """Match under a deadline, which `re` lacks: a user's pattern may backtrack for hours."""
    import regex

    limit = _PATTERN_SECONDS + len(text) / _BYTES_A_SECOND
    try:
        found = list(regex.finditer(pattern, text, regex.MULTILINE, timeout=limit, concurrent=False))
    except TimeoutError:
        raise CaseFailure(
            f"the pattern '{pattern}' took more than the limit of {limit:.0f} s",
            evidence=[f"the tool's longest line has {max(map(len, text.splitlines()))} characters"],
            advice="begin the pattern with fixed text or ^, or make the tool print shorter lines",
        ) from None
    return cast("list[re.Match[str]]", found)


def clean_log(log: str) -> str:
    """A log without colours, carriage returns, kernel lines, time stamps, or blanks around its lines."""
    return "\n".join(line.strip(" \t") for line in without_margin(log).split("\n"))


def line_of(match: re.Match[str]) -> str:
    start = match.string.rfind("\n", 0, match.start()) + 1
    return clean_log(match.string[start:].partition("\n")[0])[:300]


def as_printed(log: str) -> str:
    """A log without colours, carriage returns or kernel lines. Its lines begin as they did."""
    return _KERNEL_LINE.sub("", _plain(log))


def without_margin(log: str) -> str:
    """`as_printed`, less its time stamps and whatever indents or quotes all of its lines alike."""
    text = _plain(log).replace("\u00a0", " ")
    if not _is_stamped(_KERNEL_LINE.sub("", text)):
        return _KERNEL_LINE.sub("", _dedented(text))
    text = _KERNEL_LINE.sub("", _dedented(_STAMP.sub("", _dedented(text))))
    return _STAMP.sub("", text)  # a second logger's, or one that a kernel line had cut in two


def _is_stamped(text: str) -> bool:
    """Whether a logger stamped the log. If only a few lines start with a time, the tool printed it."""
    return 2 * len(_STAMP.findall(text)) > sum(1 for line in text.split("\n") if line.strip(_MARGIN))


def _dedented(text: str) -> str:
    # The rest of a line that the kernel interrupted may begin with a blank that is no margin.
    margin = min(_margin(text), _margin(_KERNEL_LINE.sub("", text)), key=len)
    return "\n".join(
        "" if line == margin.rstrip() else line.removeprefix(margin) for line in text.split("\n")
    )


def _margin(text: str) -> str:
    margins = [line[: -len(words)] for line in text.split("\n") if (words := line.lstrip(_MARGIN))]
    # A selection often begins after the first line's margin, so that line has no say.
    return min(margins[1:] if len(margins) > 2 else margins, key=len, default="")


def _plain(log: str) -> str:
    return re.sub(r"\r*\n|\r", "\n", strip_ansi(log).replace("\0", ""))


def from_microseconds(number: str) -> float:
    """Milliseconds with the digits that were printed, which a float division would blur."""
    return float(Decimal(number).scaleb(-3))


def first_match(pattern: str, text: str) -> str | None:
    """The first match of a pattern's first group, or of the whole pattern if it has none."""
    match = re.search(pattern, text, re.MULTILINE)
    return match[min(match.re.groups, 1)].strip()[:300] if match else None


def first_of(patterns: Iterable[str], text: str) -> str | None:
    """`first_match` of the first pattern that matches."""
    return next(filter(None, (first_match(pattern, text) for pattern in patterns)), None)
