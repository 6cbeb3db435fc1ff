"""Reads any program's output with a suite's `parse` patterns."""

import itertools
import math
import re

from farm.backends import BACKENDS
from farm.config.parse import Parse
from farm.errors import CaseFailure
from farm.results import Latency, Placement
from farm.runtimes.base import Reading
from farm.runtimes.common.failures import NO_RESULT
from farm.runtimes.common.logs import Transcript, line_of
from farm.runtimes.common.parse_answers import Iterations, read_boxes, read_classes
from farm.runtimes.common.parse_metrics import captured, last_digit, read_metrics
from farm.tasks.base import Answer

SUMMARY_KEYS = ("mean", "median", "min", "max", "p90", "p99")
_TO_MS = {"s": 3, "ms": 0, "us": -3, "ns": -6}  # powers of ten


def read_with_patterns(
    log: str,
    parse: Parse,
    *,
    warmup: int | None,
    repeat: int | None,
    backend: str,
    timed: bool = True,
) -> Reading:
    """With counts of None, any number of samples is accepted. Unless `timed`, only the answer is read."""
    printed = Transcript(log)
    reading = Reading()
    try:
        reading.placement = _placement(printed, parse, backend)
        _require_clean_end(printed, parse)
        if timed and parse.sample:
            _read_samples(reading, printed, parse, warmup, repeat)
        elif timed:
            _read_summary(reading, printed, parse)
        if parse.topk or parse.box:
            loop = Iterations(printed.find(parse.sample or parse.mean), warmup, repeat)
            _read_answer(reading, printed, parse, loop)
        if timed and parse.metrics:
            reading.metrics, unread = read_metrics(parse.metrics, [printed])
            if not (reading.metrics or reading.summary or reading.answers):
                raise CaseFailure(f"{NO_RESULT}: {unread[0]}")
            reading.warnings += unread
    except CaseFailure as failure:
        return Reading(failure=str(failure), placement=reading.placement)
    return reading


def _require_clean_end(printed: Transcript, parse: Parse) -> None:
    if errors := printed.find(parse.error):
        raise CaseFailure(f"the tool reported: {line_of(errors[0])}")
    if parse.done and not printed.find(parse.done):
        raise CaseFailure(f"{NO_RESULT}: nothing matches parse.done")


def _placement(printed: Transcript, parse: Parse, backend: str) -> Placement:
    """A pattern for the case's backend that does not match shows the CPU. No pattern shows nothing."""
    on_npu, on_gpu = printed.find(parse.npu), printed.find(parse.gpu)
    if printed.find(parse.partial) or (on_npu and on_gpu):
        return "partial"
    if on_npu or on_gpu:
        return "npu" if on_npu else "gpu"
    return "unknown" if BACKENDS[backend].is_accelerator and not getattr(parse, backend) else "cpu"


def _read_samples(
    reading: Reading, printed: Transcript, parse: Parse, warmup: int | None, repeat: int | None
) -> None:
    numbers = printed.find(parse.sample)
    if not numbers:
        raise CaseFailure(f"{NO_RESULT}: nothing matches parse.sample")
    dropped = 0
    if repeat is not None and len(numbers) != repeat:
        dropped = warmup or 0
        if len(numbers) != dropped + repeat:
            raise CaseFailure(
                f"parse.sample matched {len(numbers)} times; expected {repeat} (repeat) "
                f"or {dropped + repeat} (warmup and repeat)"
            )
        reading.warmup_done = dropped
        reading.first_inference_ms = milliseconds(numbers[0], parse)
    reading.samples_ms = [milliseconds(number, parse) for number in numbers[dropped:]]
    reading.resolution_ms = _resolution(numbers, parse)


def _read_summary(reading: Reading, printed: Transcript, parse: Parse) -> None:
    found = {}
    for name in SUMMARY_KEYS:
        if pattern := getattr(parse, name):
            if not (matches := printed.find(pattern)):
                raise CaseFailure(f"{NO_RESULT}: nothing matches parse.{name}")
            found[name] = matches[-1]  # a warm-up's summary comes before the measurement's
    if found:
        reading.latency = Latency.model_validate(
            {name: milliseconds(one, parse) for name, one in found.items()}
        )
        reading.resolution_ms = _resolution(list(found.values()), parse)


def _unit(match: re.Match[str], parse: Parse) -> str:
    """A group named `unit` serves a tool that changes its unit."""
    printed = (match["unit"] or "").replace("µ", "u").lower() if "unit" in match.re.groupindex else ""
    return printed if printed in _TO_MS else parse.unit


def milliseconds(match: re.Match[str], parse: Parse) -> float:
    number = captured(match)
    try:
        value = float(number)
    except ValueError:
        raise CaseFailure(f"a timing pattern captured '{number[:40]}', which is not a number") from None
    if not math.isfinite(value) or value < 0:
        raise CaseFailure(f"the tool printed {number[:40]} as a time")
    power = _TO_MS[_unit(match, parse)]
    return float(value * 10**power if power >= 0 else value / 10**-power)


def _resolution(numbers: list[re.Match[str]], parse: Parse) -> float | None:
    digit = last_digit(map(captured, numbers))
    return None if digit is None else 10.0 ** (_TO_MS[_unit(numbers[0], parse)] + digit)


def _read_answer(reading: Reading, printed: Transcript, parse: Parse, loop: Iterations) -> None:
    """The last iteration's answer. Those of the others go with it, where they differ."""
    classes, warnings = read_classes(printed.find(parse.topk), loop) if parse.topk else ([[]], [])
    boxes = read_boxes(printed.find(parse.box), loop) if parse.box else [None]
    answer = Answer(topk=classes[-1], boxes=boxes[-1])
    others = itertools.chain(
        (Answer(topk=topk, boxes=answer.boxes) for topk in classes),
        (Answer(topk=answer.topk, boxes=found) for found in boxes),
    )
    answer.repeats = list({repr(other): other for other in others if other != answer}.values())
    reading.answers = [answer]
    reading.warnings += warnings
