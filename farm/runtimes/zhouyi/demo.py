"""The R329's `zhouyi` demo: one inference a process, timed in whole milliseconds."""

import re
from collections.abc import Iterator
from pathlib import Path

from farm.config.case import Case
from farm.config.fields import Section
from farm.config.inputs import is_photo
from farm.errors import CaseFailure, LabError
from farm.results import Attempt, Prediction
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.launches import joined, launch_each, model_path, repeated, require_result, sole_feed
from farm.runtimes.common.logs import COUNT, clean_log, first_match
from farm.runtimes.common.photos import USUAL_SIZE, bitmap, input_size, photos
from farm.runtimes.job import Job
from farm.tasks.base import Answer

_OUT_OF_MEMORY = "fails in allocating buffers"
_BMP_HEADER = 54

_ERROR = r"\[(?:DEMO|TEST) ERROR\] *(.*)"
_INFERENCE = re.compile(rf"Step \d+ AIPU_finish_job cost ({COUNT}) ms")
_CLASS = re.compile(rf"\d: class +({COUNT}), prob +(-?{COUNT}); label:(.*)\n")


class ZhouyiOptions(Section):
    reload_driver: str = "rmmod aipu && { modprobe aipu || insmod /root/maix_sense/aipu.ko; }"


class Zhouyi(Runtime):
    backends = ("npu",)
    formats = ("aipu",)
    tasks = ("classify",)
    Options = ZhouyiOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        if case.settings.output.dtype not in (None, "int8", "uint8"):
            yield "output.dtype", "zhouyi reads one byte a class; write int8 or uint8"

    def run(self, job: Job) -> Reading:
        inputs = _input_files(job)
        job.deploy({"aipu.bin": model_path(job), **inputs})
        try:
            return self._measure(job, list(inputs))
        except CaseFailure as failure:
            if _OUT_OF_MEMORY not in str(failure):
                raise
            reason = f"the NPU ran out of memory: {failure}"
        return self._measure_after_reload(job, list(inputs), reason)

    def _measure_after_reload(self, job: Job, inputs: list[str], reason: str) -> Reading:
        """The driver leaks memory over many runs, so the model may not be to blame."""
        job.spans.clear()  # those of the launches that failed
        job.commands.clear()
        reload = job.prepare(job.options.reload_driver)
        recovery = "could not reload the NPU driver" if reload.returncode else "reloaded the NPU driver"
        job.retries.append(Attempt(status="error", reason=reason, recovery=[recovery]))
        try:
            return self._measure(job, inputs)
        except CaseFailure as failure:
            if reload.returncode:
                said = " ".join(reload.stderr.split())[:200]
                raise LabError(
                    f"{reason}; its driver did not reload ({said}); reboot, or set options.reload_driver"
                ) from None
            if _OUT_OF_MEMORY not in str(failure):
                raise
            raise CaseFailure(
                f"{reason}; it did again with a fresh driver, so the model is too large"
            ) from None

    def _measure(self, job: Job, inputs: list[str]) -> Reading:
        dtype = job.case.settings.output.dtype or "int8"
        command = f"{job.tool('zhouyi')} aipu.bin $each {int(dtype == 'int8')}"
        launches = job.warmup + job.repeat
        readings = []
        for done in launch_each(job, command, [inputs[0]] * launches + inputs[1:]):
            if inputs[0].endswith(".bmp"):
                _require_size(job, done.stdout)
            readings.append(require_result(self.parse(done.stdout), done, "zhouyi"))
        reading = joined(job, readings[0], readings[1:])
        reading.load_ms = readings[launches - 1].load_ms
        times = [launch.samples_ms[0] for launch in readings[:launches]]
        reading.samples_ms, reading.first_inference_ms = times[job.warmup :], times[0]
        answers = reading.answers
        reading.answers = [repeated(answers[:launches]), *answers[launches:]][: len(job.inputs)]
        reading.warmup_done = job.warmup
        reading.facts["output_dtype"] = dtype
        reading.notes += _notes(job, reading.answers, dtype)
        return reading

    def parse(self, log: str) -> Reading:
        """A log may hold many launches. Each is a sample, and an answer."""
        text = clean_log(log)
        # A failed inference still prints its time, and the tool then exits 0.
        if error := first_match(_ERROR, text):
            return Reading(failure=error)
        _, *pieces = _INFERENCE.split(text)
        results = [_CLASS.findall(piece) for piece in pieces[1::2]]
        if not results or not all(results) or "Step 1 " in pieces[-1] or "Usage" in pieces[-1]:
            return no_result("an inference has no time, or no `Decode Result` lines")
        load = first_match(rf"load graph cost ({COUNT}) ms", text)
        return Reading(
            samples_ms=[float(number) for number in pieces[::2]],
            answers=[repeated([_answer(classes) for classes in results])],
            placement="npu",
            resolution_ms=1,
            load_ms=float(load) if load else None,
            notes=["zhouyi runs one inference a process: every sample is a cold start, cut to whole ms"],
            warnings=list(_gaps(text, pieces[1::2])),
        )


def _answer(classes: list[tuple[str, str, str]]) -> Answer:
    topk = [
        Prediction(index=int(index), label=label.strip() or None, score=int(score))
        for index, score, label in classes
    ]
    return Answer(topk=topk, quantised=True)


def _gaps(text: str, endings: list[str]) -> Iterator[str]:
    """`endings` is what each launch printed after its time. A case's own log also lists the launches."""
    planned = sum(
        len(words.split()) for words in re.findall(r"^\$ for each in (.*?); do", text, re.MULTILINE)
    )
    if planned > len(endings):
        yield f"the log stops after {len(endings)} of its {planned} launches"
    elif not text.endswith("\n") or ("Step " in endings[0]) > ("Step " in endings[-1]):
        yield f"the log stops in mid-launch, after {len(endings)} timings; there may have been more"
    if any(len(re.findall(r"\d: class", ending)) > len(_CLASS.findall(ending)) for ending in endings):
        yield "some lines among the classes cannot be read, and were left out"


def _sends_tensors(job: Job) -> bool:
    """The tool turns a photo into pixel minus 127. Any other input has to be made on the host."""
    preprocess = job.case.settings.preprocess
    own_recipe = preprocess.dtype == "int8" and any((preprocess.mean, preprocess.std, preprocess.scale))
    raw = preprocess.function is not None or not all(map(is_photo, job.inputs))
    return bool(job.inputs) and (own_recipe or raw)


def _input_files(job: Job) -> dict[str, Path | bytes]:
    if not _sends_tensors(job):
        return {
            f"{position}.bmp": _unpadded(bitmap(photo), photo.width, photo.height)
            for position, photo in enumerate(photos(job))
        }
    defaults = {"size": USUAL_SIZE, "layout": "nhwc", "dtype": "int8", "mean": (127,)}
    return {
        f"{position}.bin": sole_feed(job, sample, **defaults).data
        for position, sample in enumerate(job.samples)
    }


def _unpadded(bmp: bytes, width: int, height: int) -> bytes:
    """The tool knows nothing of the padding that rounds a BMP's rows up to four bytes."""
    stride = (len(bmp) - _BMP_HEADER) // height
    starts = range(_BMP_HEADER, len(bmp), stride)
    return bmp[:_BMP_HEADER] + b"".join(bmp[start : start + 3 * width] for start in starts)


def _require_size(job: Job, log: str) -> None:
    """The tool would read a larger photo as noise, and classify that."""
    wanted = re.search(rf"Model input: +W= *({COUNT}), H= *({COUNT}),", clean_log(log))
    height, width = input_size(job)
    if wanted and (int(wanted[1]), int(wanted[2])) != (width, height):
        raise CaseFailure(
            f"the model takes {wanted[2]}x{wanted[1]} pixels, not {height}x{width}; set preprocess.size"
        )


def _notes(job: Job, answers: list[Answer], dtype: str) -> Iterator[str]:
    preprocess = job.case.settings.preprocess
    if job.inputs and (preprocess.mean or preprocess.std) and not _sends_tensors(job):
        yield "mean and std were not applied: zhouyi subtracts 127, unless preprocess.dtype is int8"
    scores = [entry.score or 0 for answer in answers for entry in answer.topk]
    if any(score > 127 if dtype == "int8" else score < 0 for score in scores):
        yield f"this build of zhouyi ignores its sign argument: its scores are not {dtype}"
