"""The classes and boxes that a suite's patterns capture. A tool may print them in every iteration."""

import bisect
import itertools
import math
import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from farm.errors import CaseFailure
from farm.results import Box, Prediction
from farm.runtimes.common.failures import NO_RESULT

T = TypeVar("T")
Matches = Sequence[re.Match[str]]

_ONE_RESULT = re.compile(r"(?i)\btop[-_ ]?1\b|\b(?:iter|iteration|loop|frame|run)\W{0,3}\d")
_UNCLEAR = (
    "parse.topk matched once for each iteration, and was read as one ranked list; if each match is "
    "an iteration's top-1, print that iteration's time beside it"
)


@dataclass(frozen=True)
class Iterations:
    """What is known of the tool's loop. `timings` are the times that it printed."""

    timings: Matches
    warmup: int | None
    repeat: int | None

    def is_iteration_count(self, count: int) -> bool:
        return self.repeat is not None and count in (self.repeat, self.repeat + (self.warmup or 0))

    def timed(self, lists: list[T]) -> list[T]:
        """Drop the warm-up's answers, which may be for another input."""
        if self.repeat is None:
            return lists[self.warmup :] or lists
        has_warmup = self.is_iteration_count(len(lists)) and len(lists) > self.repeat
        return lists[self.warmup :] if has_warmup else lists


def read_classes(matches: Matches, loop: Iterations) -> tuple[list[list[Prediction]], list[str]]:
    """Each iteration's classes, best first, and any warning."""
    if not matches:
        raise CaseFailure(f"{NO_RESULT}: nothing matches parse.topk")
    found = [_class(match, "topk") for match in matches]
    lists = _lists(matches, found, loop, lambda item: item.label if item.index is None else item.index)
    one_each = _is_one_each(matches, found, lists, loop)
    if one_each:
        lists = [[item] for item in found]
    ranked = [sorted(classes, key=lambda item: -(item.score or 0)) for classes in loop.timed(lists)]
    return ranked, [_UNCLEAR] if one_each is None else []


def read_boxes(matches: Matches, loop: Iterations) -> list[list[Box]]:
    """Each iteration's boxes, best first."""
    found = [_box(match) for match in matches]
    lists = _lists(matches, found, loop, lambda item: (item.index, item.label, item.score, item.box))
    return [sorted(boxes, key=lambda item: -(item.score or 0)) for boxes in loop.timed(lists)]


def _lists(matches: Matches, found: list[T], loop: Iterations, key: Callable[[T], Hashable]) -> list[list[T]]:
    """Split the entries by iteration. A printed time, or an entry that repeats, starts the next."""
    times = [timing.start() for timing in loop.timings]
    lists: list[list[T]] = [[]]
    seen: set[Hashable] = set()
    for position, (match, item) in enumerate(zip(matches, found, strict=True)):
        previous = matches[position - 1] if position else match
        after_time = bisect.bisect_right(times, match.start()) > bisect.bisect_left(times, previous.end())
        if seen and (after_time or key(item) in seen):
            lists.append([])
            seen.clear()
        lists[-1].append(item)
        seen.add(key(item))
    return lists


def _is_one_each(
    matches: Matches, found: list[Prediction], lists: list[list[Prediction]], loop: Iterations
) -> bool | None:
    """Whether each match is one iteration's top-1, not part of a ranked list. None if that is unclear."""
    if len(lists) == len(found):
        return False
    starts = {match.string.rfind("\n", 0, match.start() + 1) + 1: match for match in matches}
    lines = [match.string[start : match.end()] for start, match in starts.items()]
    marks = [mark[0] if (mark := _ONE_RESULT.search(line)) else None for line in lines]
    # A ranked list may begin each line alike, with the number of its one iteration.
    says_so = all(marks) and (
        "top" in str(marks[0]).lower() or all(a != b for a, b in itertools.pairwise(marks))
    )
    if says_so and len(lines) == len(found):
        return True
    if not loop.is_iteration_count(len(found)) or [item.index for item in found] == list(range(len(found))):
        return False
    if len(lists) > 1:
        return len({len(classes) for classes in lists}) > 1
    scores = [item.score for item in found if item.score is not None]
    if not scores:
        return None
    if not all(0.5 < score <= 1 for score in scores):
        return False
    # One softmax gives at most one class over a half, but a model may give each class its own score.
    return None if scores == sorted(scores, reverse=True) and scores[0] > scores[-1] else True


def _class(match: re.Match[str], key: str) -> Prediction:
    groups = match.groupdict()
    try:
        index = None if groups.get("index") is None else int(groups["index"])
        score = None if groups.get("score") is None else float(groups["score"])
    except ValueError:
        raise CaseFailure(f"parse.{key} captured no number in '{match[0][:80]}'") from None
    return Prediction(index=index, label=(groups.get("label") or "").strip() or None, score=score)


def _box(match: re.Match[str]) -> Box:
    named = _class(match, "box")
    corners = "x1" in match.re.groupindex
    try:
        x0, y0, x1, y1 = map(float, match.group(*(("x0", "y0", "x1", "y1") if corners else "xywh")))
    except (TypeError, ValueError):
        raise CaseFailure(f"parse.box captured no number in '{match[0][:80]}'") from None
    if not corners:
        x1, y1 = x0 + x1, y0 + y1
    if not all(map(math.isfinite, (x0, y0, x1, y1, named.score or 0))):
        raise CaseFailure(f"the tool printed a box that is not finite: '{match[0][:80]}'")
    score = named.score
    if score is not None and match.string.startswith("%", match.end("score")):
        score /= 100
    return Box(index=named.index, label=named.label, score=score, box=(x0, y0, x1, y1))
