"""A photo, `.npy` or raw file to the bytes that a model takes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.config.inputs import is_photo
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.tensors.photo import encoded, fitted_photo
from farm.tensors.raw import Tensor
from farm.text import shown, size_text

MAX_TENSOR_BYTES = 1024**3


def complete(settings: Preprocess, wanted: TensorInfo | None, defaults: Mapping[str, Any]) -> Preprocess:
    """Fill what the suite left out from the model's first input, and then from a runtime's defaults."""
    known = Preprocess.model_validate(defaults).model_dump(exclude_unset=True, exclude_none=True)
    if wanted:
        known |= _geometry(wanted.shape or ())
        if wanted.dtype:
            known["dtype"] = wanted.dtype
        # With no mean or std, a quantised model takes the pixels as they are.
        if wanted.scale and (settings.mean or settings.std):
            known |= {"scale": wanted.scale, "zero_point": wanted.zero_point}
    return settings.model_copy(
        update={key: value for key, value in known.items() if _left_out(settings, key)}
    )


def _left_out(settings: Preprocess, key: str) -> bool:
    return key not in settings.model_fields_set or getattr(settings, key) is None


def _geometry(shape: Sequence[int | None]) -> dict[str, Any]:
    if len(shape) not in (3, 4):
        return {}
    first, middle, last = shape[-3:]
    if last in (1, 3):
        layout, channels, size = "nhwc", last, (first, middle)
    elif first in (1, 3):
        layout, channels, size = "nchw", first, (middle, last)
    else:
        return {}
    known: dict[str, Any] = {"layout": layout}
    if all(size):
        known["size"] = size
    if channels == 1:
        known["order"] = "gray"
    return known


def input_tensor(source: Path, settings: Preprocess, model_inputs: Sequence[TensorInfo]) -> Tensor:
    wanted = model_inputs[0] if model_inputs else TensorInfo("")
    if is_photo(source):
        tensor = Tensor.from_array(photo_array(source, settings))
    elif source.stat().st_size > MAX_TENSOR_BYTES:
        raise CaseFailure(f"{shown(source)}: over the limit of {size_text(MAX_TENSOR_BYTES)} for an input")
    elif source.suffix.lower() == ".npy":
        tensor = Tensor.from_array(_converted(load_array(source), settings, wanted))
    else:
        tensor = Tensor(source.read_bytes(), settings.dtype or "uint8")
    return _shaped(replace(tensor, name=wanted.name), wanted, source)


def input_photo(source: Path, settings: Preprocess, kind: str) -> bytes:
    return encoded(fitted_photo(source, settings), kind)


def photo_array(source: Path, settings: Preprocess) -> NDArray[Any]:
    image = fitted_photo(source, settings)
    pixels = np.asarray(image.convert("L"))[..., None] if settings.order == "gray" else np.asarray(image)
    if settings.order == "bgr":
        pixels = pixels[..., ::-1]
    mean, std = (np.array(values, np.float32) for values in (settings.mean or [0], settings.std or [1]))
    if max(len(mean), len(std)) > pixels.shape[-1]:
        raise CaseFailure("a grey input has one channel; give preprocess one mean and one std")
    values = (pixels.astype(np.float32) - mean) / std
    dtype = settings.dtype or "float32"
    zero_point = settings.zero_point
    if zero_point is None:
        plain_pixels = not (settings.mean or settings.std or settings.scale)
        zero_point = -128 if dtype == "int8" and plain_pixels else 0
    if (settings.layout or ("nhwc" if dtype == "uint8" else "nchw")) == "nchw":
        values = values.transpose(2, 0, 1)
    return quantised(values[None], dtype, settings.scale or 1.0, zero_point)


def quantised(values: NDArray[Any], dtype: str, scale: float, zero_point: int) -> NDArray[Any]:
    if not np.issubdtype(dtype, np.integer):
        return values.astype(dtype)
    limits = np.iinfo(dtype)
    stepped: NDArray[Any] = np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)
    return stepped.astype(dtype)


def load_array(path: Path) -> NDArray[Any]:
    try:
        # Mapping first makes numpy check the header's shape against the file before it allocates.
        array = np.array(np.load(path, mmap_mode="r", allow_pickle=False))
    except (OSError, ValueError, EOFError) as error:
        raise CaseFailure(f"{shown(path)}: not a readable .npy file ({error}); use numpy.save") from None
    if array.dtype.kind not in "biuf":
        raise CaseFailure(f"{shown(path)}: holds {array.dtype}, not numbers; save a numeric array")
    return array


def _converted(array: NDArray[Any], settings: Preprocess, wanted: TensorInfo) -> NDArray[Any]:
    """Convert a saved array to the model's type, where that loses nothing but rounding."""
    dtype, scale = settings.dtype, settings.scale or wanted.scale
    if dtype is None or array.dtype.name == dtype:
        return array
    if array.dtype.kind == "f" and scale:
        zero_point = wanted.zero_point if settings.zero_point is None else settings.zero_point
        return quantised(array, dtype, scale, zero_point or 0)
    with np.errstate(invalid="ignore"):
        cast = array.astype(dtype)
    return cast if cast.dtype.kind == "f" or np.array_equal(cast, array) else array


def _shaped(tensor: Tensor, wanted: TensorInfo, source: Path) -> Tensor:
    """Give a tensor the model's own shape, or refuse it."""
    if wanted.dtype and tensor.dtype != wanted.dtype:
        raise CaseFailure(
            f"{source.name} gives {tensor.dtype}, but the model takes {wanted.dtype}; set preprocess.dtype"
        )
    if wanted.shape is None:
        return tensor
    if tensor.shape is not None and len(tensor.shape) == len(wanted.shape):
        shape = tuple(theirs or ours for ours, theirs in zip(tensor.shape, wanted.shape, strict=True))
    else:
        shape = tuple(side or 1 for side in wanted.shape)
    needed = math.prod(shape) * np.dtype(tensor.dtype).itemsize
    ours, theirs = ([side for side in sides or () if side != 1] for sides in (tensor.shape, shape))
    if len(tensor.data) != needed or (len(ours) > 1 and len(theirs) > 1 and ours != theirs):
        given = f"{list(tensor.shape)}, " if tensor.shape else ""
        raise CaseFailure(
            f"the input size is wrong: {source.name} gives {given}{len(tensor.data)} bytes, but the model "
            f"takes {list(shape)}, {needed} bytes; check the file, and preprocess.size and layout"
        )
    return replace(tensor, shape=shape)
