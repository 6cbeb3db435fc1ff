"""A model's input shapes: which input takes the photo, and how dynamic dimensions are set."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from farm.config.inputs import Sample
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.tensors.raw import Tensor
from farm.text import did_you_mean

Sides = Sequence[int | None]


def shape_text(shape: Sides) -> str:
    return "[" + ", ".join("?" if side is None else str(side) for side in shape) + "]"


def long_sides(shape: Sides) -> int:
    """How many sides are over 1. A dynamic one is, unless it is the batch."""
    batch = len(shape) > 1 and shape[0] is None
    return sum(side != 1 for side in shape[batch:])


def geometry(shape: Sides | None) -> dict[str, Any]:
    """The `preprocess` values that an image's shape implies; none for any other shape."""
    if shape is None or len(shape) not in (3, 4):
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


def image_input(inputs: Sequence[TensorInfo]) -> TensorInfo | None:
    """The input that a photo goes to: the first that is shaped like one, else the first."""
    images = (item for item in inputs if geometry(item.shape) or len(item.shape or ()) == 4)
    return next(images, next(iter(inputs), None))


def input_named(name: str, inputs: Sequence[TensorInfo]) -> TensorInfo:
    found = [item for item in inputs if item.name == name] or [item for item in inputs if item.alias == name]
    if not found:
        hint = did_you_mean(name, [item.alias or item.name for item in inputs])
        raise CaseFailure(f"the model has no input '{name}'; {hint}")
    return found[0]


def with_shapes(inputs: Sequence[TensorInfo], shapes: Mapping[str, Sequence[int]]) -> list[TensorInfo]:
    """The inputs under a suite's `shapes`. Where the model file names none, those are the inputs."""
    if not inputs:
        return [TensorInfo(name, tuple(shape)) for name, shape in shapes.items()]
    closed = {}
    for name, shape in shapes.items():
        wanted = input_named(name, inputs)
        if wanted.shape is not None and not fits(shape, wanted.shape):
            raise CaseFailure(
                f"the model's '{wanted.name}' is {shape_text(wanted.shape)}, so it cannot be "
                f"{shape_text(shape)}; shapes may set only the dynamic dimensions"
            )
        closed[wanted.name] = replace(wanted, shape=tuple(shape))
    return [closed.get(item.name, item) for item in inputs]


def fits(shape: Sides, wanted: Sides) -> bool:
    return len(shape) == len(wanted) and all(b in (None, a) for a, b in zip(shape, wanted, strict=True))


def shape_for(given: Sequence[int], wanted: Sides) -> tuple[int, ...] | None:
    """The shape that `given` takes in the model, where only sides of 1 differ or one of them is flat."""
    padded = [1] * (len(wanted) - len(given)) + list(given)
    while len(padded) > len(wanted) and padded[0] == 1:
        del padded[0]
    if fits(padded, wanted):
        return tuple(padded)
    count, sides = math.prod(given), list(wanted)
    if sides.count(None) > 1 and sides[0] is None:
        sides[0] = 1
    # A lone open first side is a batch, which a flat file must not grow.
    grows = sides.count(None) == 1 and (len(sides) == 1 or sides[0] is not None)
    rest = count // math.prod(side or 1 for side in sides) if grows else 1
    shape = tuple(side or rest for side in sides)
    ours, theirs = ([side for side in each if side != 1] for each in (given, shape))
    alike = ours == theirs or len(ours) <= 1 or (len(theirs) <= 1 and not grows)
    return shape if count and math.prod(shape) == count and alike else None


def declarations(outputs: Sequence[Tensor], declared: Sequence[TensorInfo]) -> list[TensorInfo]:
    """What the model file says of each output: by name, else by position."""
    by_name = {name: info for info in declared for name in (info.name, info.alias) if name}
    if all(tensor.name in by_name for tensor in outputs):
        return [by_name[tensor.name] for tensor in outputs]
    return list(declared) if len(declared) == len(outputs) else [TensorInfo("")] * len(outputs)


def as_declared(outputs: Sequence[Tensor], declared: Sequence[TensorInfo]) -> list[Tensor]:
    """An output that came as bare bytes takes its shape from the model file."""
    return [
        replace(tensor, shape=shape_for([tensor.raw().size], info.shape))
        if tensor.shape is None and info.shape is not None
        else tensor
        for tensor, info in zip(outputs, declarations(outputs, declared), strict=True)
    ]


def blank_shape(
    wanted: TensorInfo, inputs: Sequence[TensorInfo], settings: Preprocess, sample: Sample
) -> tuple[int, ...]:
    """The shape of an input that no file gives. A batch is 1; a guess at any other side is no timing."""
    sides = list(wanted.shape or ())
    image = geometry(sides)
    if settings.size and wanted is image_input(inputs) and (image or len(sides) == 4):
        channels = 1 if settings.order == "gray" else 3
        last = (image.get("layout") or settings.layout or (wanted.dtype == "uint8" and "nhwc")) == "nhwc"
        implied = (*settings.size, channels) if last else (channels, *settings.size)
        sides[-3:] = [side or other for side, other in zip(sides[-3:], implied, strict=True)]
    batched = any(item.shape and len(item.shape) > 1 and item.shape[0] is None for item in inputs)
    if batched and sides and sides[0] is None:
        sides[0] = 1
    if None in sides:
        name, example = wanted.alias or wanted.name, shape_text(sides).replace("?", "N")
        fix = f"write `shapes: {{{name}: {example}}}`"
        if sample.files:
            cause, fix = f"{sample.name} does not give it", f"feed it by name, or {fix}"
        else:
            flag = f"--shape {name}={'x'.join(str(side or 'N') for side in sides)}"
            cause, fix = "no file feeds it", f"{fix}, or give farm bench `{flag}`"
        raise CaseFailure(
            f"the input '{name}' has dynamic dimensions, {shape_text(wanted.shape or ())}, and {cause}; {fix}"
        )
    return tuple(side or 0 for side in sides)
