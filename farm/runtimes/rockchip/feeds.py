"""Inputs as Rockchip's runtime and simulator take them: NHWC, and as pixels if the model normalises."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from farm.config.inputs import Sample, is_photo
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.runtimes.job import Job
from farm.tensors.raw import Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray


def npy_files(job: Job, sample: Sample) -> list[bytes]:
    """One file for each of the model's inputs, in its order."""
    import numpy as np

    files = []
    for tensor in job.feeds(sample, layout="nhwc", dtype="float32"):
        array, from_photo = tensor.raw(), _is_photo(job, sample, tensor)
        if array.ndim == 4 and _channels_first(job, array.shape, from_photo):
            array = array.transpose(0, 2, 3, 1)
        if from_photo:
            array = _photo(job, array)
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(array, _loadable(array.dtype.name)))
        files.append(buffer.getvalue())
    return files


def normalisation_notes(job: Job) -> list[str]:
    if any(sample.photo for sample in job.samples) and _has_recipe(job) and _sends_pixels(job):
        return ["mean and std were not applied on the host: the model has its own compiled in"]
    return []


def saved_output(data: bytes | None, name: str) -> Tensor:
    """An output that the tool saved as .npy, already dequantised."""
    from farm.tensors.arrays import written_array

    if not data:
        raise CaseFailure(f"the tool wrote no output for {name}; see the log")
    return Tensor.from_array(written_array(data, f"what the tool wrote for {name}"), name)


def _is_photo(job: Job, sample: Sample, tensor: Tensor) -> bool:
    file = sample.files.get(tensor.name) or (None if tensor.made_up else sample.files.get(""))
    return bool(file and is_photo(file)) and not job.case.settings.preprocess.function


def _channels_first(job: Job, shape: Sequence[int], from_photo: bool) -> bool:
    if from_photo:
        return shape[-1] not in (1, 3)
    layout = job.case.settings.preprocess.layout or (job.info and job.info.facts.get("layout"))
    return layout != "nhwc"


def _has_recipe(job: Job) -> bool:
    return bool(job.case.settings.preprocess.mean or job.case.settings.preprocess.std)


def _sends_pixels(job: Job) -> bool:
    """Whether to feed plain pixels. A model is taken to normalise them unless its file says otherwise."""
    if job.case.settings.preprocess.dtype:
        return False
    return not _has_recipe(job) or not job.info or job.info.facts.get("normalises") is not False


def _photo(job: Job, values: "NDArray[Any]") -> "NDArray[Any]":
    import numpy as np

    if not _sends_pixels(job) or values.dtype.kind != "f":
        return values
    recipe: Preprocess = job.case.settings.preprocess
    pixels: NDArray[Any] = np.rint(values * np.array(recipe.std or 1) + np.array(recipe.mean or 0))
    return pixels.clip(0, 255).astype("uint8")


def _loadable(dtype: str) -> str:
    """The nearest type that the tool knows. It would silently read any other as bytes."""
    if dtype in ("int8", "uint8", "float16", "float32", "int64", "bool"):
        return dtype
    return "int64" if "int" in dtype else "float32"
