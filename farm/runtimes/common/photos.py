"""What the tools that load a photo, and print classes or boxes, have in common."""

import io
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from farm.config.case import Case
from farm.config.inputs import is_photo
from farm.results.answers import Box
from farm.runtimes.job import Job
from farm.tasks.base import Answer
from farm.tasks.labels import read_labels
from farm.tasks.registry import task_name

if TYPE_CHECKING:
    from PIL.Image import Image

USUAL_SIZE = (224, 224)
_USUAL_DETECTOR_SIZE = (640, 640)
_IMAGENET_CLASSES = 1001


def check_photos(case: Case) -> Iterator[tuple[str, str]]:
    for path in (path for sample in case.samples for path in sample.files.values()):
        if not is_photo(path):
            yield "inputs", f"{case.runtime} loads photos only; replace {path.name} with one"
            return
    if case.settings.preprocess.function:
        yield (
            "preprocess.function",
            f"{case.runtime} loads photos itself, and cannot be fed a function's array",
        )
    if several := next((sample for sample in case.samples if len(sample.files) > 1), None):
        yield "inputs", f"{case.runtime} loads one photo an inference, and {several.name} has several"


def detects(case: Case) -> bool:
    return task_name(case.settings) == "detect"


def input_size(job: Job) -> tuple[int, int]:
    """The height and width that the model takes."""
    usual = _USUAL_DETECTOR_SIZE if detects(job.case) else USUAL_SIZE
    return job.preprocess(size=usual).size or usual


def photos(job: Job, tool_order: str = "rgb") -> Iterator["Image"]:
    """Each input at the model's size, or a grey photo when only a timing is wanted.

    A tool feeds channels in its own order, so they are swapped for a model that wants the other.
    """
    from PIL import Image

    height, width = input_size(job)
    if not job.inputs:
        yield Image.new("RGB", (width, height), "grey")
    for source in job.inputs:
        photo = Image.open(io.BytesIO(job.photo(source, "BMP", size=(height, width)))).convert("RGB")
        yield _in_order(job, photo, tool_order)


def detector_photos(job: Job, tool_order: str = "rgb") -> Iterator["Image"]:
    """Each input whole, for the tool to scale in its own way, unless the suite says how."""
    from farm.tensors.photo import open_photo

    if _fits_on_host(job) or not job.inputs:
        return photos(job, tool_order)
    return (_in_order(job, open_photo(source), tool_order) for source in job.inputs)


def on_the_photo(
    job: Job, source: Path, answer: Answer, *, fractions: bool = False, fitted: bool = False
) -> Answer:
    """Boxes that a tool printed for one of `detector_photos`, in the pixels of the user's own photo.

    `fitted` is for a tool that was given the model's input instead.
    """
    from farm.tensors import photo
    from farm.tensors.fit import fit_of

    width, height = size = photo.photo_size(source)
    fit = fit_of(size, job.preprocess(size=input_size(job))) if fitted or _fits_on_host(job) else None
    if fit:
        height, width = input_size(job)
    scales = (width, height) * 2 if fractions else (1,) * 4

    def moved(box: Box) -> Box:
        x0, y0, x1, y1 = (corner * scale for corner, scale in zip(box.box, scales, strict=True))
        return box.model_copy(update={"box": fit.to_photo((x0, y0, x1, y1)) if fit else (x0, y0, x1, y1)})

    return replace(
        answer,
        boxes=[moved(box) for box in answer.boxes or ()],
        repeats=[
            on_the_photo(job, source, other, fractions=fractions, fitted=fitted) for other in answer.repeats
        ],
    )


def _fits_on_host(job: Job) -> bool:
    written = job.case.settings.preprocess
    return written.letterbox is not None or written.resize is not None


def _in_order(job: Job, photo: "Image", tool_order: str) -> "Image":
    from PIL import Image

    swapped = {job.case.settings.preprocess.order, tool_order} == {"rgb", "bgr"}
    return Image.merge("RGB", photo.split()[::-1]) if swapped else photo


def bitmap(photo: "Image") -> bytes:
    from farm.tensors.photo import encoded

    return encoded(photo, "BMP")


def numbered_labels(job: Job) -> bytes:
    """A label file whose line N is `class N`, long enough for the model as far as that is known."""
    settings = job.case.settings
    counts = [_IMAGENET_CLASSES]
    if settings.labels:
        counts.append(len(read_labels(settings.labels)) + max(settings.label_offset, 1))
    if job.info and job.info.outputs:
        counts += [side for side in job.info.outputs[0].shape or () if side]
    return "".join(f"class {index}\n" for index in range(max(counts))).encode()
