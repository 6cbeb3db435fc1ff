"""What the tools that load a photo, and print classes, have in common."""

import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from farm.config.case import Case
from farm.config.inputs import is_photo
from farm.runtimes.job import Job
from farm.tasks.labels import read_labels

if TYPE_CHECKING:
    from PIL.Image import Image

USUAL_SIZE = (224, 224)
_IMAGENET_CLASSES = 1001


def check_photos(case: Case) -> Iterator[tuple[str, str]]:
    for path in case.inputs:
        if not is_photo(path):
            yield "inputs", f"{case.runtime} loads photos only; replace {path.name} with one"
            return


def photo_size(job: Job) -> tuple[int, int]:
    return job.preprocess(size=USUAL_SIZE).size or USUAL_SIZE


def photos(job: Job, tool_order: str = "rgb") -> Iterator["Image"]:
    """Each input at the model's size, or a grey photo when only a timing is wanted.

    A tool feeds channels in its own order, so they are swapped for a model that wants the other.
    """
    from PIL import Image

    height, width = photo_size(job)
    if not job.inputs:
        yield Image.new("RGB", (width, height), "grey")
    for source in job.inputs:
        photo = Image.open(io.BytesIO(job.photo(source, "BMP", size=USUAL_SIZE))).convert("RGB")
        swapped = {job.case.settings.preprocess.order, tool_order} == {"rgb", "bgr"}
        yield Image.merge("RGB", photo.split()[::-1]) if swapped else photo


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
