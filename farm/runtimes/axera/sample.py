"""AXera's classification sample. It exits 0 on most failures, so only its closing line means success."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from farm.config.case import Case
from farm.errors import CaseFailure
from farm.results import Latency, Prediction
from farm.runtimes.base import Reading, Runtime, clean_log
from farm.runtimes.common.invoke import launch_each, model_path, require_result
from farm.runtimes.common.numbers import COUNT, END, NUMBER, SCORE, first_match, no_result
from farm.runtimes.common.photos import bitmap, check_photos, photo_size, photos
from farm.runtimes.job import Job
from farm.tasks.base import Answer

if TYPE_CHECKING:
    from PIL.Image import Image

_WARMUP = 5
_SHORT_SIDE = 256  # the sample scales every photo to this, then crops the centre

_TIMING = re.compile(
    rf"Repeat (?P<n>{COUNT}) times, avg time (?P<mean>{NUMBER}) ms, "
    rf"max_time (?P<max>{NUMBER}) ms, min_time (?P<min>{NUMBER}) ms"
)
_CLASS = re.compile(rf"^ *({SCORE}), ({COUNT}){END}", re.MULTILINE)
_FAILURE = (
    r"The input data size is not matched.*|Input .* is not (?:exist|allowed).*|Read .*failed\."
    r"|Failed to open /proc/ax_proc.*|Segmentation fault"
)


class AxSample(Runtime):
    backends = ("npu",)
    formats = ("axmodel",)

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        return check_photos(case)

    def run(self, job: Job) -> Reading:
        height, width = photo_size(job)
        if max(height, width) > _SHORT_SIDE:
            raise CaseFailure(f"ax_sample cannot crop more than {_SHORT_SIDE} pixels; use ax_run_model")
        cropped = photos(job, "bgr")
        images = {f"{position}.bmp": _framed(photo) for position, photo in enumerate(cropped)}
        job.deploy({"model.axmodel": model_path(job), **images})
        tool = job.tool("sample_npu_classification", "ax_classification")
        command = f"{tool} -m model.axmodel -g {height},{width}"
        first, *others = images
        timed = job.run(f"{command} -i {first} -r {job.repeat} 2>&1")
        reading = require_result(self.parse(timed.stdout), timed, "ax_sample")
        for done in launch_each(job, f"{command} -i $each -r 1", others):
            reading.answers += require_result(self.parse(done.stdout), done, "ax_sample").answers
        reading.answers = reading.answers[: len(job.inputs)]
        if job.timed and job.warmup != _WARMUP:
            reading.notes.append(f"ax_sample has a fixed warm-up of {_WARMUP} runs, not {job.warmup}")
        return reading

    def parse(self, log: str) -> Reading:
        text = clean_log(log)
        timing = _TIMING.search(text)
        if not timing:
            failure = first_match(_FAILURE, text)
            return Reading(failure=failure) if failure else no_result("there is no `Repeat N times` line")
        classes = _CLASS.findall(text[: timing.start()])
        return Reading(
            latency=Latency.model_validate(timing.groupdict()),
            answers=[
                Answer(topk=[Prediction(index=int(index), score=float(score)) for score, index in classes])
            ],
            placement="npu",
            warmup_done=_WARMUP,
            resolution_ms=0.01,
        )


def _framed(photo: "Image") -> bytes:
    """The crop in the middle of a square that the sample need not scale, so that it cuts out just that."""
    from PIL import Image

    frame = photo.resize((_SHORT_SIDE, _SHORT_SIDE), Image.Resampling.NEAREST)
    frame.paste(photo, (_SHORT_SIDE // 2 - photo.width // 2, _SHORT_SIDE // 2 - photo.height // 2))
    return bitmap(frame)
