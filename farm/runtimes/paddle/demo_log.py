"""Reads the output of Paddle Lite's generic classification demo, in its three formats.

A: `iter N cost` lines and a summary, then Top0 to Top2.
B: for each image Top1 to Top5, then its time beside running statistics.
C: for each image Top1 to Top5 and its time; one summary at the end.
"""

import re

from farm.results import Latency, Placement, Prediction
from farm.runtimes.base import Reading, clean_log
from farm.runtimes.common.numbers import COUNT, END, NUMBER, SCORE, first_match, no_result
from farm.tasks.base import Answer

# A label may hold " - " itself, so the score is what follows the last one.
_CLASS = re.compile(rf"^Top\d +(.*) - ({SCORE}){END}", re.MULTILINE)
_SUMMARY_A = re.compile(
    rf"warmup: (?P<warmup>{COUNT}) repeat: (?P<n>{COUNT}), average: (?P<mean>{NUMBER}) ms, "
    rf"max: (?P<max>{NUMBER}) ms, min: (?P<min>{NUMBER}) ms"
)
_SUMMARY_C = re.compile(
    rf"Prediction time: avg (?P<mean>{NUMBER}) ms, max (?P<max>{NUMBER}) ms, min (?P<min>{NUMBER}) ms"
)
_IMAGE_TIME = re.compile(rf"Prediction time: ({NUMBER}) ms(?:, avg| Postprocess)")

_LIBRARY_LINE = r"\[[IWF\d] +\d+/ *\d+ [\d: .]+[^\]\n]*\]"
# Lines at level W say "failed" on every first run, and mean nothing.
_FAILURES = (
    r"\[F +\d+/[^\]\n]*\] *(.+)",
    r"An internal error occurred in PaddleLite.*",
    r"^(?:Format error at|Missing the key|The key '|Failed to load (?:the (?:label|config|dataset)|image)).*",
    r"^.* not found or readable!",
)
_RAN_ON_DEVICE = r"eeasytech Build\.|input_info\.size|Create program for \w+|Process cost \d+ us"


def read_demo_log(log: str) -> Reading:
    """One answer and one sample for each image listed; format A has one answer for all its samples."""
    text = clean_log(log)
    if failure := next(filter(None, (first_match(pattern, text) for pattern in _FAILURES)), None):
        return Reading(failure=failure)
    summary = _SUMMARY_A.search(text)
    reading = _read_iterations(text, summary) if summary else _read_images(text)
    reading.placement = _placement(text)
    reading.resolution_ms = 0.001
    return reading


def _answer(text: str) -> Answer:
    return Answer(
        topk=[Prediction(label=label.strip(), score=float(score)) for label, score in _CLASS.findall(text)]
    )


def _read_iterations(text: str, summary: re.Match[str]) -> Reading:
    samples = [float(ms) for ms in re.findall(rf"iter \d+ cost: ({NUMBER}) ms", text[: summary.start()])]
    return Reading(
        samples_ms=samples if len(samples) == int(summary["n"]) else [],
        latency=Latency.model_validate(summary.groupdict()),
        answers=[_answer(text[summary.end() :].partition("Preprocess time")[0])],
        warmup_done=int(summary["warmup"]),
    )


def _read_images(text: str) -> Reading:
    """Format B's running mean divides by the whole list's length, so only each image's own time is used."""
    summary = _SUMMARY_C.search(text)
    text = text[: summary.start()] if summary else text.partition("\nDone.")[0]
    *pieces, rest = _IMAGE_TIME.split(text)
    reading = Reading(samples_ms=list(map(float, pieces[1::2])), answers=list(map(_answer, pieces[::2])))
    listed = first_match(rf"\[\d+/({COUNT})\] Processing", text)
    whole = len(reading.samples_ms) == int(listed) if listed else bool(pieces) and "\nTop" not in rest
    if summary and not (whole and "[0] Preprocess" in text):
        latency = Latency.model_validate(summary.groupdict())
        return Reading(latency=latency, answers=reading.answers or [_answer(rest)])
    if not whole or (not summary and "] Preprocess" in text):
        return no_result("the `Prediction time` lines are missing or stop early")
    return reading


def _placement(text: str) -> Placement:
    """Only the optimiser's drawing of the graph can show that no operator was left to the CPU."""
    clusters = [int(count) for count in re.findall(rf"subgraph clusters: ({COUNT}){END}", text)]
    if any(clusters):
        on_cpu = re.findall(r'label="(?!feed|fetch)[^"\n]*" shape="box".*fillcolor="white"', text)
        return "npu" if "} // end G" in text and not on_cpu else "partial"
    if re.search(_RAN_ON_DEVICE, text):
        return "partial"
    return "cpu" if clusters or re.search(_LIBRARY_LINE, text) else "unknown"
