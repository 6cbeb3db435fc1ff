"""A sample's files to one tensor for each of a model's inputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.config.answers import TaskSettings
from farm.config.inputs import Sample, is_photo, is_wav
from farm.config.preprocess import Function, Preprocess
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.tensors.arrays import load_arrays, refuse_oversize
from farm.tensors.hooks import call_function
from farm.tensors.preprocess import array_tensor, complete, input_tensor, numpy_type
from farm.tensors.raw import Tensor
from farm.tensors.shapes import blank_shape, image_input, input_named, with_shapes
from farm.text import shown


def recipe(settings: TaskSettings, inputs: Sequence[TensorInfo], defaults: Mapping[str, Any]) -> Preprocess:
    """The suite's `preprocess`, completed from the model's image input and a runtime's defaults."""
    return complete(settings.preprocess, image_input(with_shapes(inputs, settings.shapes)), defaults)


def feeds(
    sample: Sample, settings: TaskSettings, inputs: Sequence[TensorInfo], defaults: Mapping[str, Any]
) -> list[Tensor]:
    """In the model's order, under its names. An input that the sample lacks gets zeros, and says so."""
    feeder = _Feeder(settings, inputs, defaults)
    given = feeder.given(sample)
    if not inputs and given:
        return list(given.values())
    return [given.get(wanted.name) or feeder.zeros(wanted, sample) for wanted in feeder.closed]


def file_feed(
    source: Path, settings: TaskSettings, inputs: Sequence[TensorInfo], defaults: Mapping[str, Any]
) -> Tensor:
    """One file's tensor, for a tool that takes no more than one."""
    first, *others = _Feeder(settings, inputs, defaults).given(Sample.of(source)).values()
    if others:
        raise CaseFailure(f"{shown(source)} gives {1 + len(others)} inputs, and this runtime can feed one")
    return first


@dataclass(frozen=True)
class _Feeder:
    settings: TaskSettings
    inputs: Sequence[TensorInfo]
    defaults: Mapping[str, Any]

    @property
    def closed(self) -> list[TensorInfo]:
        return with_shapes(self.inputs, self.settings.shapes)

    def given(self, sample: Sample) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for name, path in sample.files.items():
            for tensor in self._from_file(name, path):
                if tensors.setdefault(tensor.name, tensor) is not tensor:
                    raise CaseFailure(f"{sample.name} gives the input '{tensor.name}' twice; keep one")
        return tensors

    def _from_file(self, name: str, path: Path) -> Iterator[Tensor]:
        written, suffix = self.settings.preprocess, path.suffix.lower()
        if is_wav(path) and written.sample_rate:
            from farm.tensors.audio import require_rate

            require_rate(path, written.sample_rate)
        # In a map of files, saved tensors stand beside the file that the function is for.
        if written.function and not (name and suffix in (".npy", ".npz")):
            source = f"{written.function.name}({path.name})"
            yield from self._from_arrays(name, _returned(written.function, path), source)
        elif suffix == ".npz":
            yield from self._from_arrays(name, load_arrays(path), shown(path))
        else:
            wanted = self._input(name, shown(path), photo=is_photo(path))
            how = self._recipe(wanted, described=not name or is_photo(path) or is_wav(path))
            sized = suffix == ".npy" or is_wav(path) or is_photo(path)
            yield input_tensor(path, how, self._as_declared(wanted) if sized else wanted)

    def _from_arrays(self, name: str, arrays: Mapping[str, NDArray[Any]], source: str) -> Iterator[Tensor]:
        if name:
            if name not in arrays and len(arrays) > 1:
                raise CaseFailure(f"{source} holds several arrays, and none named '{name}'; name one so")
            arrays = {name: arrays[name] if name in arrays else next(iter(arrays.values()))}
        elif list(arrays) == [f"arr_{at}" for at in range(len(self.inputs))]:  # saved without names
            arrays = {item.name: array for item, array in zip(self.inputs, arrays.values(), strict=True)}
        for key, array in arrays.items():
            wanted = self._input(key, source)
            how = self._recipe(wanted, described=len(arrays) == 1 and not name)
            what = f"'{key}' of {source}" if key else source
            yield array_tensor(array, how, self._as_declared(wanted), what)

    def _input(self, name: str, source: str, *, photo: bool = False) -> TensorInfo:
        closed = self.closed
        if not name:
            return (image_input(closed) if photo else next(iter(closed), None)) or TensorInfo("")
        if not self.inputs:
            return next((item for item in closed if item.name == name), TensorInfo(name))
        try:
            return input_named(name, closed)
        except CaseFailure as failure:
            raise CaseFailure(f"{source}: {failure}") from None

    def _as_declared(self, wanted: TensorInfo) -> TensorInfo:
        """A file that has a shape of its own is not bound by `shapes`."""
        return next((item for item in self.inputs if item.name == wanted.name), wanted)

    def _recipe(self, wanted: TensorInfo, *, described: bool) -> Preprocess:
        """`preprocess` describes one input. The others of a model take their own types."""
        if described or len(self.inputs) == 1:
            return complete(self.settings.preprocess, wanted, self.defaults)
        return complete(Preprocess(), wanted, {})

    def zeros(self, wanted: TensorInfo, sample: Sample) -> Tensor:
        shape = blank_shape(wanted, self.closed, self.settings.preprocess, sample)
        dtype = numpy_type(wanted)
        size = math.prod(shape) * dtype.itemsize
        refuse_oversize(f"'{wanted.name}', of shape {list(shape)}", size)
        return Tensor(bytes(size), dtype.name, shape, wanted.name, made_up=True)


def _returned(function: Function, path: Path) -> dict[str, NDArray[Any]]:
    result = call_function(function, shown(path), path)
    arrays = {}
    for name, value in result.items() if isinstance(result, Mapping) and result else [("", result)]:
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError):
            array = np.asarray(None)
        if array.dtype.kind not in "biuf":
            raise CaseFailure(
                f"{shown(function.file)}: {function.name} returned {type(value).__name__} for {path.name}; "
                "return an array, or a dict of arrays by input name"
            )
        arrays[str(name)] = array
    return arrays
