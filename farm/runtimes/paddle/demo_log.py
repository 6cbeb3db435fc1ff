"""Reads the output of Paddle Lite's generic demos, in their three formats.

A: `iter N cost` lines and a summary, then Top0 to Top2.
B: for each image Top1 to Top5, then its time beside running statistics.
C: for each image Top1 to Top5 and its time; one summary at the end. The detection demo prints boxes there.
"""

import re

from farm.results import Latency, Placement, Prediction
from farm.results.answers import Box
from farm.runtimes.base import Reading, no_result
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.logs import COUNT, END, NUMBER, SCORE, clean_log, first_match, first_of
from farm.runtimes.paddle.library import logged_device, logged_placement, read_layers
from farm.tasks.base import Answer

# A label may hold " - " itself, so the score is what follows the last one.
_CLASS = re.compile(rf"^Top\d +(.*) - ({SCORE}){END}", re.MULTILINE)
_BOX = re.compile(rf"^\[\d+\] (.*) - ({SCORE}) \[{','.join([f'({SCORE})'] * 4)}\]{END}", re.MULTILINE)
_RESULT_LINE = re.compile(r"^(?:Top\d |\[\d+\] (?!Preprocess))", re.MULTILINE)
_SUMMARY_A = re.compile(
    rf"warmup: (?P<warmup>{COUNT}) repeat: (?P<n>{COUNT}), average: (?P<mean>{NUMBER}) ms, "
    rf"max: (?P<max>{NUMBER}) ms, min: (?P<min>{NUMBER}) ms"
)
_SUMMARY_C = re.compile(
    rf"Prediction time: avg (?P<mean>{NUMBER}) ms, max (?P<max>{NUMBER}) ms, min (?P<min>{NUMBER}) ms"
)
_IMAGE_TIME = re.compile(rf"Prediction time: ({NUMBER}) ms(?:, avg| Postprocess)")

_SUMMARY_ONLY = "some runs' own times are missing, so only the demo's summary is given"

# Lines at level W say "failed" on every first run, and mean nothing.
_FAILURES = (
    r"\[F +\d+/[^\]\n]*\] *(.+)",
    r"An internal error occurred in PaddleLite.*",
    r"^(?:Format error at|Missing the key|The key '|Failed to load (?:the (?:label|config|dataset)|image)).*",
    r"^.* not found or readable!",
)


def read_demo_log(log: str, device: Placement | None = None) -> Reading:
    """One answer and one sample for each image listed; format A has one answer for all its samples."""
    text = clean_log(log)
    if failure := first_of(_FAILURES, text):
        return Reading(failure=failure)
    summary = _SUMMARY_A.search(text)
    reading = _read_iterations(text, summary) if summary else _read_images(text)
    if reading.failure:
        return reading
    device = device or logged_device(text)
    reading.layers, cut = read_layers(text, device)
    profiled = placement_of(layer.on for layer in reading.layers)
    reading.placement = profiled if reading.layers else logged_placement(text, device)
    reading.resolution_ms = 0.001
    reading.warnings += cut
    if len(_RESULT_LINE.findall(text)) > len(_CLASS.findall(text)) + len(_BOX.findall(text)):
        reading.warnings.append("some lines among the classes or boxes cannot be read, and were left out")
    return reading


def in_fractions(log: str) -> bool:
    """A detector that takes the image alone gives corners as fractions of it."""
    return bool(re.search(r"^type: 1$", clean_log(log), re.MULTILINE))


def _boxes(text: str) -> Answer:
    return Answer(
        boxes=[
            Box.model_validate({"label": label.strip(), "score": score, "box": corners})
            for label, score, *corners in _BOX.findall(text)
        ]
    )


def _answer(text: str) -> Answer:
    return Answer(
        topk=[Prediction(label=label.strip(), score=float(score)) for label, score in _CLASS.findall(text)]
    )


def _read_iterations(text: str, summary: re.Match[str]) -> Reading:
    samples = [float(ms) for ms in re.findall(rf"iter \d+ cost: ({NUMBER}) ms", text[: summary.start()])]
    whole = len(samples) == int(summary["n"])
    return Reading(
        samples_ms=samples if whole else [],
        warnings=[_SUMMARY_ONLY] if samples and not whole else [],
        latency=Latency.model_validate(summary.groupdict()),
        answers=[_answer(text[summary.end() :].partition("Preprocess time")[0])],
        warmup_done=int(summary["warmup"]),
    )


def _read_images(text: str) -> Reading:
    """Format B's running mean divides by the whole list's length, so only each image's own time is used."""
    summary = _SUMMARY_C.search(text)
    text = text[: summary.start()] if summary else text.partition("\nDone.")[0]
    *pieces, rest = _IMAGE_TIME.split(text)
    read = _boxes if re.search(r"^draw_threshold: ", text, re.MULTILINE) or _BOX.search(text) else _answer
    reading = Reading(samples_ms=list(map(float, pieces[1::2])), answers=list(map(read, pieces[::2])))
    listed = first_match(rf"\[\d+/({COUNT})\] Processing", text)
    whole = len(reading.samples_ms) == int(listed) if listed else bool(pieces) and "\nTop" not in rest
    if summary and not (whole and "[0] Preprocess" in text):
        latency = Latency.model_validate(summary.groupdict())
        warnings = [_SUMMARY_ONLY] if pieces else []
        return Reading(latency=latency, answers=reading.answers or [read(rest)], warnings=warnings)
    if not whole or (not summary and "] Preprocess" in text):
        return no_result("the `Prediction time` lines are missing or stop early")
    return reading
