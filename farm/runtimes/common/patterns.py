"""Reads any program's output with a suite's `parse` patterns."""

import math
import re
from collections.abc import Iterable

from farm.config.parse import Parse
from farm.errors import CaseFailure
from farm.results import Latency, Placement, Prediction
from farm.runtimes.base import Reading
from farm.runtimes.common.logs import as_printed
from farm.tasks.base import Answer

_TO_MS = {"s": 3, "ms": 0, "us": -3, "ns": -6}  # powers of ten


def read_with_patterns(
    log: str, parse: Parse, *, warmup: int | None, repeat: int | None, backend: str
) -> Reading:
    """With counts of None, any number of samples is accepted."""
    text = as_printed(log)
    reading = Reading(placement=_placement(text, parse, backend))
    try:
        if parse.error and (error := re.search(parse.error, text, re.MULTILINE)):
            start = text.rfind("\n", 0, error.start()) + 1
            raise CaseFailure("the tool reported: " + text[start:].partition("\n")[0].strip()[:300])
        if parse.done and not re.search(parse.done, text, re.MULTILINE):
            raise CaseFailure("the tool printed no result: nothing matches parse.done")
        if parse.sample:
            _read_samples(reading, text, parse.sample, parse.unit, warmup, repeat)
        else:
            _read_summary(reading, text, parse)
        if parse.topk:
            reading.answers = [Answer(topk=_read_topk(text, parse.topk))]
    except CaseFailure as failure:
        return Reading(failure=str(failure), placement=reading.placement)
    return reading


def _placement(text: str, parse: Parse, backend: str) -> Placement:
    if parse.npu:
        return "npu" if re.search(parse.npu, text, re.MULTILINE) else "cpu"
    return "unknown" if backend == "npu" else "cpu"


def _captures(pattern: str, text: str) -> list[str]:
    matches = re.finditer(pattern, text, re.MULTILINE)
    return [next((group for group in match.groups() if group is not None), "") for match in matches]


def _read_samples(
    reading: Reading, text: str, pattern: str, unit: str, warmup: int | None, repeat: int | None
) -> None:
    printed = _captures(pattern, text)
    if not printed:
        raise CaseFailure("the tool printed no result: nothing matches parse.sample")
    dropped = 0
    if repeat is not None and len(printed) != repeat:
        dropped = warmup or 0
        if len(printed) != dropped + repeat:
            raise CaseFailure(
                f"parse.sample matched {len(printed)} times; expected {repeat} (repeat) "
                f"or {dropped + repeat} (warmup and repeat)"
            )
        reading.warmup_done = dropped
        reading.first_inference_ms = _milliseconds(printed[0], unit)
    reading.samples_ms = [_milliseconds(number, unit) for number in printed[dropped:]]
    reading.resolution_ms = _resolution(printed, unit)


def _read_summary(reading: Reading, text: str, parse: Parse) -> None:
    printed = {}
    for name in ("mean", "min", "max"):
        if pattern := getattr(parse, name):
            if not (numbers := _captures(pattern, text)):
                raise CaseFailure(f"the tool printed no result: nothing matches parse.{name}")
            printed[name] = numbers[-1]  # a warm-up's summary comes before the measurement's
    if printed:
        figures = {name: _milliseconds(number, parse.unit) for name, number in printed.items()}
        reading.latency = Latency.model_validate(figures)
        reading.resolution_ms = _resolution(printed.values(), parse.unit)


def _milliseconds(number: str, unit: str) -> float:
    try:
        value = float(number)
    except ValueError:
        raise CaseFailure(f"a timing pattern captured '{number[:40]}', which is not a number") from None
    if not math.isfinite(value) or value < 0:
        raise CaseFailure(f"the tool printed {number[:40]} as a time")
    power = _TO_MS[unit]
    return float(value * 10**power if power >= 0 else value / 10**-power)


def _resolution(printed: Iterable[str], unit: str) -> float | None:
    numbers = list(printed)
    if any("e" in number.lower() for number in numbers):
        return None
    decimals = max(len(number.strip().partition(".")[2]) for number in numbers)
    return 10.0 ** (_TO_MS[unit] - decimals)


def _read_topk(text: str, pattern: str) -> list[Prediction]:
    """The last list printed, best first. A class that comes again starts a new list."""
    listed: dict[tuple[int | None, str | None], Prediction] = {}
    for match in re.finditer(pattern, text, re.MULTILINE):
        groups = match.groupdict()
        try:
            index = None if groups.get("index") is None else int(groups["index"])
            score = None if groups.get("score") is None else float(groups["score"])
        except ValueError:
            raise CaseFailure(f"parse.topk captured no number in '{match[0][:80]}'") from None
        label = (groups.get("label") or "").strip() or None
        key = (index, label if index is None else None)
        if key in listed:
            listed.clear()
        listed[key] = Prediction(index=index, label=label, score=score)
    if not listed:
        raise CaseFailure("the tool printed no result: nothing matches parse.topk")
    return sorted(listed.values(), key=lambda prediction: -(prediction.score or 0))
