"""Firmware built on MLPerf Tiny's reference: its inputs, its timing and its scores."""

import io
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from farm.config.case import Case
from farm.config.inputs import Sample
from farm.config.parse import Parse
from farm.errors import CaseFailure, LinkError
from farm.host import clock
from farm.results import Latency, Metric, Prediction
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.failures import complaints
from farm.runtimes.common.launches import sole_feed
from farm.runtimes.common.logs import COUNT, END, SCORE, clean_log, first_match
from farm.runtimes.common.patterns import read_with_patterns
from farm.runtimes.job import Job
from farm.runtimes.mcu.console import MAX_CAPTURE
from farm.runtimes.mcu.cskburn import FlashOptions, check_flashing, flash, restart
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

if TYPE_CHECKING:
    from farm.transports.serial.port import Console

# The reference firmware says this, and then runs on whatever its input held before.
_WRONG_SIZE = r"Input db has \d+ element\w*, expected \d+"

ERROR = r"(?<![\w-])e-\[(.*)\]"
_BYTES_A_COMMAND = 31  # as the reference runner sends; a command may have 80 characters
_GREETING_SECONDS = 1


class MlperfTiny(Runtime):
    needs_model = False
    needs_shell = False
    metrics = ("throughput",)
    streams = None  # each launch resets the board, which is no sustained load
    Options = FlashOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        return check_flashing(case, self.options_of(case))

    def run(self, job: Job) -> Reading:
        inputs = [_input(job, sample) for sample in job.samples]
        flash(job)
        device = Device(job, restart(job)[0])
        profile = device.greet()
        reading, answers = Reading(), []
        for position, data in enumerate(inputs or [b""]):
            if data:
                device.load(data)
            if job.timed and position == 0:
                started = time.monotonic()
                reading = self.parse(re.sub(_WRONG_SIZE, "", device.infer(job.repeat, job.warmup)))
                job.spans.append((started, time.monotonic()))
            # Some runtimes overwrite their input, so only a lone inference gives the right class.
            reply = device.infer(1, 0)
            if not (refusal := first_match(_WRONG_SIZE, reply)):
                answers.append(_answer(reply))
            elif data:
                raise CaseFailure(f"the firmware reported: {refusal}; check the input, and preprocess.size")
            else:
                reading.notes.append("the firmware has no input of its own, so its answer was left out")
        if reading.failure:
            raise CaseFailure(reading.failure)
        reading.answers = answers
        _describe(job, reading, profile, device.transcript)
        return reading

    def parse(self, log: str) -> Reading:
        """The first `infer` of a log."""
        text = clean_log(log)
        before, started, after = text.partition("m-infer-start-")
        reply = after.partition("m-ready")[0]
        if error := first_match(_WRONG_SIZE, before) or first_match(ERROR, reply if started else text):
            return Reading(failure=f"the firmware reported: {error}")
        count = re.match(rf"({COUNT}){END}", reply)
        if not count or not int(count[1]) or "m-infer-done" not in reply:
            return no_result("no inference runs from `m-infer-start` to `m-infer-done`")
        reading = Reading(answers=[Answer(topk=_top_five(_results(reply)))])
        if not _results(reply):
            reading.warnings.append("there is no whole `m-results` line, so there are no classes")
        if "m-infer-start-" in after:
            reading.notes.append("the log holds several `infer` commands, and only the first was read")
        laps = re.findall(rf"m-lap-us-(\d{{1,20}}){END}", reply)
        if len(laps) == 2:
            microseconds = int(laps[1]) - int(laps[0])
            microseconds += 2**32 if microseconds < 0 else 0  # the usual 32-bit counter wrapped
            reading.latency = Latency(n=int(count[1]), mean=microseconds / (1000 * int(count[1])))
            if microseconds > 0:
                reading.metrics = [Metric.built_in("throughput", 1e6 * int(count[1]) / microseconds)]
        elif laps or not _results(reply):
            return no_result("an inference needs two `m-lap-us` lines")
        if warmups := re.findall(rf"m-warmup-start-({COUNT}){END}", before):
            reading.warmup_done = int(warmups[-1])
        return reading


def _input(job: Job, sample: Sample) -> bytes:
    """The reference firmware takes a photo as uint8 whatever its model's type, and subtracts 128 itself."""
    from PIL import Image

    tensor, written = sole_feed(job, sample, layout="nhwc", dtype="uint8"), job.case.settings.preprocess
    if not sample.photo or written.dtype or written.function or tensor.dtype == "uint8":
        return tensor.data
    if tensor.dtype == "int8":
        return bytes(byte ^ 0x80 for byte in tensor.data)
    pixels = Image.open(io.BytesIO(job.photo(sample.photo)))
    return pixels.convert("L" if job.preprocess().order == "gray" else "RGB").tobytes()


def _results(reply: str) -> list[float]:
    vector = re.search(r"m-results-\[([^\]]*)\]", reply)
    words = [word.strip() for word in vector[1].rstrip(", ").split(",")] if vector else []
    return list(map(float, words)) if all(re.fullmatch(SCORE, word) for word in words) else []


def _top_five(scores: list[float]) -> list[Prediction]:
    """Probabilities that round to 0.000 have no order, so they are left out."""
    has_logits = any(score < 0 for score in scores)
    ranked = sorted(enumerate(scores), key=lambda entry: -entry[1])
    return [Prediction(index=index, score=score) for index, score in ranked[:5] if score or has_logits]


def _answer(reply: str) -> Answer:
    import numpy as np

    if not (scores := _results(reply)):
        raise CaseFailure("the firmware printed no result: there is no whole `m-results` line")
    return Answer([Tensor.from_array(np.array(scores))])


def _describe(job: Job, reading: Reading, profile: str, transcript: str) -> None:
    patterns = job.case.settings.parse or Parse()
    proof = Parse(npu=patterns.npu, partial=patterns.partial, gpu=patterns.gpu)
    placed = read_with_patterns(transcript, proof, warmup=None, repeat=None, backend=job.backend)
    reading.placement = placed.placement
    reading.warnings += complaints(transcript)
    if version := first_match(r"m-profile-\[(.*)\]", profile):
        reading.versions["tool"] = version
    for name, key in {"vendor": r"m-name-\w+", "firmware_model": "m-model"}.items():
        if value := first_match(rf"{key}-\[(.*)\]", profile):
            reading.facts[name] = value
    if job.timed and not reading.latency:
        reading.notes.append("the firmware prints no timing: it was built for energy mode")
    if job.model and job.options.model_address is None:
        reading.notes.append(f"{job.model.name} was not flashed: the firmware ran the model built into it")


class Device:
    def __init__(self, job: Job, console: "Console") -> None:
        self.job = job
        self.console = console
        self.unread = b""
        self.transcript = ""

    def greet(self) -> str:
        """Ask until the firmware has booted and answers. Returns its name and profile."""
        deadline = clock.now() + self.job.case.settings.timeout
        name = ""
        while "m-name-" not in name:
            if clock.now() > deadline:
                self._give_up("name")
            self._send("name")
            name = self._reply(_GREETING_SECONDS) or ""
        self._send("profile")
        # Greetings sent while it booted may still be answered.
        while re.search(r"m-name-|m-init-done", profile := self._require_reply("profile")):
            if clock.now() > deadline + _GREETING_SECONDS:
                self._give_up("profile")
        return name + profile

    def load(self, data: bytes) -> None:
        if "Expecting" not in (reply := self._ask(f"db load {len(data)}")):
            raise CaseFailure(f"the firmware refused an input of {len(data)} bytes: {reply.strip()[:200]}")
        for start in range(0, len(data), _BYTES_A_COMMAND):
            reply = self._ask(f"db {data[start : start + _BYTES_A_COMMAND].hex()}", logged=False)
        if "m-load-done" not in reply:
            raise LinkError("bytes of the input were lost on the serial line; check the cable and baud rate")

    def infer(self, repeat: int, warmup: int) -> str:
        return self._ask(f"infer {repeat} {warmup}")

    def _ask(self, command: str, logged: bool = True) -> str:
        self._send(command, logged)
        reply = self._require_reply(command)
        if error := first_match(ERROR, reply):
            raise CaseFailure(f"the firmware reported: {error}")
        return reply

    def _send(self, command: str, logged: bool = True) -> None:
        if logged:
            self.job.log(f"> {command}%\n")
        self.console.write(f"{command}%".encode())

    def _require_reply(self, command: str) -> str:
        reply = self._reply(self.job.case.settings.timeout)
        if reply is None:
            self._give_up(command)
        if "m-init-done" in reply and command != "profile":
            raise CaseFailure(f"the firmware restarted during `{command[:20]}`")
        return reply

    def _reply(self, seconds: float) -> str | None:
        """Everything before the next `m-ready`, or None if that does not come in time."""
        deadline = clock.now() + seconds
        while not (end := re.search(rb"m-ready\r*\n", self.unread)):
            self.job.board.raise_if_cancelled()
            if clock.now() > deadline:
                return None
            self.unread = (self.unread + self.console.read(0.1))[-MAX_CAPTURE:]
        reply, self.unread = (
            clean_log(self.unread[: end.start()].decode(errors="replace")),
            self.unread[end.end() :],
        )
        if reply.strip():
            self.job.log(f"{reply}m-ready\n")
            self.transcript = (self.transcript + reply)[:MAX_CAPTURE]
        return reply

    def _give_up(self, command: str) -> NoReturn:
        self.job.log(self.unread.decode(errors="replace"))
        board, timeout = self.job.case.board.name, self.job.case.settings.timeout
        if not (self.transcript or self.unread):
            raise LinkError(f"{board} printed nothing in {timeout:g} s; check its power and the baud rate")
        advice = "; is it MLPerf Tiny firmware, at this baud rate?" if command == "name" else ""
        raise CaseFailure(f"timed out: the firmware did not finish `{command[:20]}` in {timeout:g} s{advice}")
