"""A photo, WAV, array or raw file to the bytes that a model takes."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.config.inputs import is_photo, is_wav
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.tensors.arrays import load_array, refuse_oversize
from farm.tensors.photo import fitted_photo
from farm.tensors.raw import COMPRESSED_SUFFIXES, Tensor
from farm.tensors.shapes import geometry, shape_for, shape_text
from farm.text import shown


def complete(settings: Preprocess, wanted: TensorInfo | None, defaults: Mapping[str, Any]) -> Preprocess:
    """Fill what the suite left out from the model's input, and then from a runtime's defaults."""
    known = Preprocess.model_validate(defaults).model_dump(exclude_unset=True, exclude_none=True)
    if wanted:
        known |= geometry(wanted.shape)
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


def numpy_type(wanted: TensorInfo) -> np.dtype[Any]:
    try:
        return np.dtype(wanted.dtype or "float32")
    except TypeError:
        raise CaseFailure(
            f"the input '{wanted.name}' is {wanted.dtype}, which cannot be fed; export it with a plain type"
        ) from None


def input_tensor(source: Path, settings: Preprocess, wanted: TensorInfo) -> Tensor:
    numpy_type(wanted)
    if is_photo(source):
        tensor = Tensor.from_array(photo_array(source, settings))
        return _shaped(tensor, wanted, source.name, "check the file, and preprocess.size and layout")
    refuse_oversize(shown(source), source.stat().st_size)
    if is_wav(source):
        from farm.tensors.audio import pcm

        sound = pcm(source, "float32" if settings.scale or wanted.scale else settings.dtype or "int16")
        fix = "cut or pad the sound, or make features of it with preprocess.function"
        return array_tensor(sound, settings, wanted, shown(source), fix)
    if source.suffix.lower() == ".npy":
        return array_tensor(load_array(source), settings, wanted, shown(source))
    if source.suffix.lower() in COMPRESSED_SUFFIXES:
        raise CaseFailure(
            f"{shown(source)}: a {source.suffix} file is not decoded; save it as a WAV or a PNG, "
            "or read it with preprocess.function"
        )
    tensor = Tensor(source.read_bytes(), settings.dtype or "uint8")
    return _shaped(tensor, wanted, shown(source), "check the file, and preprocess.dtype")


def array_tensor(
    array: NDArray[Any], settings: Preprocess, wanted: TensorInfo, what: str, fix: str = "give it that shape"
) -> Tensor:
    """An array at the model's type and shape. `what` names it in a refusal."""
    refuse_oversize(what, array.nbytes)
    numpy_type(wanted)
    return _shaped(Tensor.from_array(_converted(array, settings, wanted)), wanted, what, fix)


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


def _shaped(tensor: Tensor, wanted: TensorInfo, what: str, fix: str) -> Tensor:
    """Give a tensor the model's own name and shape, or refuse it."""
    if wanted.dtype and tensor.dtype != wanted.dtype:
        raise CaseFailure(
            f"{what} gives {tensor.dtype}, but the model takes {wanted.dtype}; "
            "convert the values, or correct preprocess.dtype"
        )
    if wanted.shape is None:
        return replace(tensor, name=wanted.name)
    width = np.dtype(tensor.dtype).itemsize
    shape = shape_for((len(tensor.data) // width,) if tensor.shape is None else tensor.shape, wanted.shape)
    if shape is None or len(tensor.data) % width:
        given = f"{list(tensor.shape)}, " if tensor.shape else ""
        needed = f", {math.prod(side or 1 for side in wanted.shape) * width} bytes"
        if None in wanted.shape[1:]:
            needed, fix = "", fix if tensor.shape else "set its dynamic dimensions with `shapes`"
        raise CaseFailure(
            f"the input size is wrong: {what} gives {given}{len(tensor.data)} bytes, but the model "
            f"takes {shape_text(wanted.shape)}{needed}; {fix}"
        )
    return replace(tensor, name=wanted.name, shape=shape)
