"""AXera's classification and detection samples. They exit 0 on most failures, so a result is required."""

import re
from collections.abc import Iterator
from subprocess import CompletedProcess
from typing import TYPE_CHECKING

from farm.config.case import Case
from farm.errors import CaseFailure
from farm.results import Latency, Prediction
from farm.results.answers import Box
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.launches import (
    deployed_from_outputs,
    joined,
    launch_each,
    model_path,
    outside_cache,
    require_result,
    synthetic_warnings,
)
from farm.runtimes.common.logs import COUNT, END, NUMBER, SCORE, clean_log, first_match
from farm.runtimes.common.photos import (
    bitmap,
    check_photos,
    detector_photos,
    detects,
    input_size,
    on_the_photo,
    photos,
)
from farm.runtimes.job import Job
from farm.tasks.base import Answer

if TYPE_CHECKING:
    from PIL.Image import Image

_TOOL = "ax_sample"
_WARMUP = 5
_SHORT_SIDE = 256  # the sample scales every photo to this, then crops the centre

_TIMING = re.compile(
    rf"Repeat (?P<n>{COUNT}) times, avg time (?P<mean>{NUMBER}) ms, "
    rf"max_time (?P<max>{NUMBER}) ms, min_time (?P<min>{NUMBER}) ms"
)
_CLASS = re.compile(rf"^({SCORE}), ({COUNT}){END}", re.MULTILINE)
_CORNER = rf" *(-?{NUMBER})"
_BOX = re.compile(rf"^({COUNT}): +({NUMBER})%, \[{','.join([_CORNER] * 4)}\], ?(.*)\n", re.MULTILINE)
_FAILURE = (
    r"The input data size is not matched.*|Input .* is not (?:exist|allowed).*|Read .*failed\."
    r"|Failed to open /proc/ax_proc.*|Segmentation fault"
)


class AxSample(Runtime):
    backends = ("npu",)
    formats = ("axmodel",)
    streams = "summary"
    tasks = ("classify", "detect")

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        yield from check_photos(case)
        own_tools = [tool for tool in case.board.tools.get(_TOOL, ()) if "classification" not in tool]
        if detects(case) and not (case.settings.tool or own_tools):
            yield "tool", "each detector has a sample of its own; name it, as in tool: /opt/bin/ax_yolov8"

    def run(self, job: Job) -> Reading:
        height, width = input_size(job)
        images = {f"{position}.bmp": image for position, image in enumerate(_images(job))}
        job.deploy({"model.axmodel": model_path(job), **images})
        tool, files = job.tool("sample_npu_classification", "ax_classification"), deployed_from_outputs(job)

        def launch(names: list[str], repeat: int) -> list[Reading]:
            arguments = f"-m {files}/model.axmodel -g {height},{width} -i {files}/$each -r {repeat}"
            command = outside_cache(job, "$each", tool, arguments)  # a detector saves a drawing
            return [self._require_answer(job, done) for done in launch_each(job, command, names)]

        first, *others = images
        reading = joined(job, launch([first], job.repeat)[0], launch(others, 1))
        reading.warnings += synthetic_warnings(job, lambda: reading.answers)
        reading.answers = reading.answers[: len(job.inputs)]
        if detects(job.case):
            reading.answers = [
                on_the_photo(job, *pair) for pair in zip(job.inputs, reading.answers, strict=True)
            ]
        if job.timed and job.warmup != _WARMUP:
            reading.notes.append(f"ax_sample has a fixed warm-up of {_WARMUP} runs, not {job.warmup}")
        return reading

    def _require_answer(self, job: Job, done: CompletedProcess[str]) -> Reading:
        reading = self.parse(done.stdout)
        require_result(reading, done, _TOOL)
        if not reading.answers and job.inputs:
            raise CaseFailure(f"{_TOOL} printed neither classes nor boxes; use ax_run_model for this model")
        if job.inputs and detects(job.case) != (reading.answers[0].boxes is not None):
            advice = (
                "classes; name a detector's sample with tool:"
                if detects(job.case)
                else "boxes; set task: detect"
            )
            raise CaseFailure(f"{_TOOL} printed {advice}")
        return reading

    def parse(self, log: str) -> Reading:
        text = clean_log(log)
        timing = _TIMING.search(text)
        if not timing:
            failure = first_match(_FAILURE, text)
            return Reading(failure=failure) if failure else no_result("there is no `Repeat N times` line")
        before, after = text[: timing.start()], _TIMING.split(text[timing.end() :], maxsplit=1)[0]
        reading = Reading(
            latency=Latency.model_validate(timing.groupdict()),
            placement="npu",
            warmup_done=_WARMUP,
            resolution_ms=0.01,
        )
        if count := first_match(rf"^detection num: ({COUNT}){END}", after):
            boxes = [_box(*found) for found in _BOX.findall(after)]
            if len(boxes) != int(count):
                return no_result(f"only {len(boxes)} of its {count} boxes can be read")
            reading.answers = [Answer(boxes=boxes)]
        else:
            _read_classes(before, reading)
        if _TIMING.search(text, timing.end()):
            reading.warnings.append("the log holds several runs, and only the first was read")
        return reading


def _read_classes(text: str, reading: Reading) -> None:
    topk = [Prediction(index=int(index), score=float(score)) for score, index in _CLASS.findall(text)]
    listed = text.partition("topk cost time")[2].partition("\n--")[0].split("\n")[1:]
    if not topk:
        reading.warnings.append("the log has a timing, but no classes and no `detection num` line")
        return
    reading.answers = [Answer(topk=topk)]
    if len([line for line in listed if line]) > len(topk):
        reading.warnings.append("some lines among the classes cannot be read, and were left out")


def _box(index: str, percent: str, x0: str, y0: str, x1: str, y1: str, label: str) -> Box:
    corners = (float(x0), float(y0), float(x1), float(y1))
    return Box(index=int(index), label=label or None, score=float(percent) / 100, box=corners)


def _images(job: Job) -> Iterator[bytes]:
    if detects(job.case):
        return map(bitmap, detector_photos(job, "bgr"))
    if max(input_size(job)) > _SHORT_SIDE:
        raise CaseFailure(
            f"ax_sample cannot crop more than {_SHORT_SIDE} pixels; use ax_run_model, or set task: detect"
        )
    return map(_framed, photos(job, "bgr"))


def _framed(photo: "Image") -> bytes:
    """The crop in the middle of a square that the sample need not scale, so that it cuts out just that."""
    from PIL import Image

    frame = photo.resize((_SHORT_SIDE, _SHORT_SIDE), Image.Resampling.NEAREST)
    frame.paste(photo, (_SHORT_SIDE // 2 - photo.width // 2, _SHORT_SIDE // 2 - photo.height // 2))
    return bitmap(frame)
