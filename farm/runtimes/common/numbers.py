"""Numbers as vendors' tools print them.

A log may end anywhere, so every pattern built from these also matches the text that follows the number.
"""

import re
from collections.abc import Iterable
from decimal import Decimal

from farm.runtimes.base import Reading

NUMBER = r"\d{1,15}(?:\.\d{1,15})?(?:e[-+]?\d{1,2})?"
SCORE = rf"[-+]?(?:{NUMBER}|nan|inf)"
COUNT = r"\d{1,9}"
END = r"[ \t]*\n"

NO_RESULT = "the tool printed no result"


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


def no_result(missing: str) -> Reading:
    return Reading(failure=f"{NO_RESULT}: {missing}")
