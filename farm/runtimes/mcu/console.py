"""Microcontroller firmware that prints its results on the serial port."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from farm.config.case import Case
from farm.config.fields import Seconds
from farm.config.parse import Parse
from farm.errors import CaseFailure, LabError, LinkError
from farm.host import clock
from farm.results import Prediction
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.failures import NO_RESULT, complaints
from farm.runtimes.common.launches import joined, repeated, sole_feed
from farm.runtimes.common.logs import (
    COUNT,
    END,
    SCORE,
    Transcript,
    as_printed,
    clean_log,
    first_match,
    line_of,
)
from farm.runtimes.common.patterns import read_with_patterns
from farm.runtimes.common.photos import on_the_photo
from farm.runtimes.job import Job
from farm.runtimes.mcu.cskburn import FlashAddress, FlashOptions, check_flashing, flash, restart
from farm.tasks.base import Answer

if TYPE_CHECKING:
    from farm.transports.serial.port import Console

MAX_CAPTURE = 1024**2

_THINKER_ERROR = (
    r"failed, error cod?e: ?\d+|Failed to (?:t[A-Z]\w+|load model)|open file failed|ZEPHYR FATAL ERROR"
)
_THINKER_RESULTS = (
    rf"(?:Max probability: *(?P<score>{SCORE}){END}.*?)?Predicted category index: *(?P<index>{COUNT}){END}"
    rf"(?:.*Predicted label: *(?P<label>.*)\n)?(?:(?!.*Max).*probability: *(?P<late_score>{SCORE}){END})?",
    rf"best score: (?P<score>{SCORE}), index: (?P<index>{COUNT}), label: (?P<label>.*)\n",
)


class ConsoleOptions(FlashOptions):
    input_address: FlashAddress | None = None
    send: str | None = None
    quiet: Seconds = 1


class ConsoleFirmware(Runtime):
    needs_model = False
    needs_shell = False
    streams = None  # each launch resets the board, which is no sustained load
    Options = ConsoleOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        settings = case.settings
        options = self.options_of(case)
        yield from check_flashing(case, options)
        if (settings.model or settings.build) and options.model_address is None:
            yield "model", "needs options.model_address, the place in flash where the firmware reads it"
        if settings.parse and settings.parse.box_unit == "fractions" and options.input_address is None:
            yield (
                "parse.box_unit",
                "fractions need the photo that the firmware saw; give options.input_address",
            )
        if (len(case.inputs) > 1 or settings.expect.accuracy) and options.input_address is None:
            yield "inputs", "firmware has one input built in; give options.input_address, or use mlperf_tiny"

    def run(self, job: Job) -> Reading:
        address = job.options.input_address
        if address is None or not job.inputs:
            reading = _boot(job, {})
            if job.inputs:
                reading.notes.append(f"{job.inputs[0].name} was not sent: the firmware used its own input")
            return reading
        tensors = (sole_feed(job, sample, layout="nchw", dtype="int8") for sample in job.samples)
        first, *others = boots = [_boot(job, {address: tensor.data}) for tensor in tensors]
        if len({bool(boot.answers) for boot in boots}) > 1:
            raise CaseFailure("the firmware printed an answer for only some of the inputs; see the log")
        reading = joined(job, first, others)
        if (parse := job.case.settings.parse) and parse.box:
            fractions = parse.box_unit == "fractions"
            reading.answers = [
                on_the_photo(job, sample.photo, answer, fractions=fractions, fitted=True)
                if sample.photo
                else answer
                for sample, answer in zip(job.samples, reading.answers, strict=True)
            ]
        return reading

    def parse(self, log: str) -> Reading:
        return _read(log, Parse(), "npu")


def _read(log: str, parse: Parse, backend: str) -> Reading:
    """The suite's patterns, with thinker's for its errors and classes where the suite gives none."""
    text = clean_log(log)
    if not text.endswith("\n"):  # the last line may still be arriving
        log, text = (whole[: whole.rfind("\n") + 1] for whole in (as_printed(log), text))
    if not parse.error and (error := first_match(rf"^.*(?:{_THINKER_ERROR}).*", text)):
        return Reading(failure=f"the tool reported: {error}")
    if faults := Transcript(log).find(parse.lab_error):
        raise LabError(f"the tool reported: {line_of(faults[0])}")
    reading = read_with_patterns(log, parse, warmup=None, repeat=None, backend=backend)
    if reading.failure or reading.answers:
        return reading
    for pattern in _THINKER_RESULTS:
        if answers := [_thinker_answer(match) for match in re.finditer(pattern, text)]:
            return replace(reading, answers=[repeated(answers)])
    if reading.summary or reading.metrics:
        return reading
    return no_result("no class in thinker's format; give patterns in parse:")


def _thinker_answer(match: re.Match[str]) -> Answer:
    score = match["score"] or match.groupdict().get("late_score")
    label = (match["label"] or "").strip() or None
    best = Prediction(index=int(match["index"]), label=label, score=float(score) if score else None)
    return Answer(topk=[best], quantised=True)


def _boot(job: Job, extra: dict[int, bytes]) -> Reading:
    flash(job, extra)
    console, was_reset = restart(job)
    started = time.monotonic()
    heard = bytearray()
    try:
        reading, finished = _listen(job, console, heard)
    finally:
        job.log(heard.decode(errors="replace"))
    job.spans.append((started, finished))
    reading.warnings += complaints(heard.decode(errors="replace"))
    if job.timed:
        _drop_warmup(job, reading)
    if not was_reset:
        reading.notes.append("the board was not reset after the port opened; output before that is lost")
    return reading


def _listen(job: Job, console: "Console", heard: bytearray) -> tuple[Reading, float]:
    """Read until the result is whole, and say when it was. Firmware never exits, and may print for ever."""
    settings = job.case.settings
    parse = settings.parse or Parse()
    deadline = clock.now() + settings.timeout
    reading, progress = no_result("no whole line came"), time.monotonic()
    to_send = job.options.send
    while clock.now() < deadline and len(heard) < MAX_CAPTURE:
        now = time.monotonic()
        job.board.raise_if_cancelled()
        chunk = console.read(0.1)
        heard += chunk
        if b"\n" in chunk:
            earlier, reading = reading, _read(heard.decode(errors="replace"), parse, job.backend)
            if to_send or earlier.failure or _brings_more(job, earlier, reading):
                progress = now
        if to_send and now - progress > job.options.quiet:
            counts = to_send.replace("{warmup}", str(job.warmup)).replace("{repeat}", str(job.repeat))
            console.write(counts.encode())
            to_send = None
        elif not to_send and _is_final(job, reading, parse, now - progress):
            break
    if not heard:
        raise LinkError(
            f"{job.case.board.name} printed nothing in {settings.timeout:g} s; "
            "check its power, the baud rate, and that it holds firmware"
        )
    if reading.failure:
        raise CaseFailure(reading.failure)
    return reading, progress


def _brings_more(job: Job, earlier: Reading, reading: Reading) -> bool:
    wanted_sample = len(earlier.samples_ms) < len(reading.samples_ms) <= job.warmup + job.repeat
    return wanted_sample or len(earlier.metrics) < len(reading.metrics)


def _is_final(job: Job, reading: Reading, parse: Parse, idle_seconds: float) -> bool:
    if reading.failure:
        return not reading.failure.startswith(NO_RESULT)
    # A slow model is silent for a whole inference between two samples.
    patience: float = job.options.quiet + 2 * max(reading.samples_ms, default=0) / 1000
    return bool(parse.done) or idle_seconds > patience


def _drop_warmup(job: Job, reading: Reading) -> None:
    """The firmware decides how often it runs. Of the samples beyond `repeat`, the first are the warm-up."""
    samples = reading.samples_ms
    if samples and len(samples) < job.repeat and "{repeat}" in (job.options.send or ""):
        raise CaseFailure(f"the firmware stopped after {len(samples)} of {job.repeat} runs")
    if not reading.summary:
        reading.notes.append("the firmware prints no timing")
    elif samples:
        dropped = min(job.warmup, max(len(samples) - job.repeat, 0))
        reading.samples_ms = samples[dropped : dropped + job.repeat]
        if dropped:
            reading.warmup_done, reading.first_inference_ms = dropped, samples[0]
        if len(samples) < job.warmup + job.repeat:
            reading.notes.append(
                f"the firmware printed {len(samples)} timings, for a warmup of {job.warmup} "
                f"and a repeat of {job.repeat}"
            )
