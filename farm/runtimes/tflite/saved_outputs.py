"""`benchmark_model` saves all of a model's outputs in one file, end to end."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.runtimes.common.invoke import output_tensor
from farm.runtimes.common.logs import clean_log
from farm.tensors.raw import Tensor

# Makes the tool list every tensor's shape after the last inference.
STATE_FLAG = "print_postinvoke_state"

Shape = tuple[int | None, ...]


def needs_state(outputs: Sequence[TensorInfo]) -> bool:
    """A shape with no sides may be a scalar's, or one that only the operator knows."""
    return any(not item.shape or None in item.shape for item in outputs)


def split_outputs(outputs: Sequence[TensorInfo], data: bytes, fallback_dtype: str, log: str) -> list[Tensor]:
    import numpy as np

    outputs = outputs or (TensorInfo(""),)
    widths = [np.dtype(np.sctypeDict.get(item.dtype or fallback_dtype, "u1")).itemsize for item in outputs]
    declared = [item.shape or () for item in outputs]
    for shapes in (_printed_shapes(log), _inferred(declared, widths, len(data))):
        sizes = [_count(shape) * width for shape, width in zip(shapes, widths, strict=False)]
        if len(shapes) == len(outputs) and sum(sizes) == len(data):
            break
    else:
        if len(outputs) == 1:
            return [output_tensor(data, outputs[0], fallback_dtype)]
        fix = ", whose sizes only a build with --print_postinvoke_state tells" if needs_state(outputs) else ""
        raise CaseFailure(
            f"benchmark_model saved {len(data)} bytes, which do not fit the model's outputs{fix}"
        )
    tensors, start = [], 0
    for info, shape, size in zip(outputs, shapes, sizes, strict=True):
        empty = Tensor(b"", info.dtype or fallback_dtype, tuple(side or 0 for side in shape), info.name)
        part = data[start : start + size]
        tensors.append(output_tensor(part, replace(info, shape=shape), fallback_dtype) if size else empty)
        start += size
    return tensors


def _count(shape: Shape) -> int:
    return math.prod(1 if side is None else side for side in shape)


def _inferred(shapes: Sequence[Shape], widths: Sequence[int], total: int) -> list[Shape]:
    """A batch is 1, and the file's size gives one more open side. Any further side would be a guess."""
    shapes = [(1, *shape[1:]) if len(shape) > 1 and shape[0] is None else shape for shape in shapes]
    opened = [at for at, shape in enumerate(shapes) for side in shape if side is None]
    if len(opened) != 1:
        return [] if opened else shapes
    sizes = [_count(shape) * width for shape, width in zip(shapes, widths, strict=True)]
    length = max((total - sum(sizes)) // (sizes[opened[0]] or 1) + 1, 0)
    return [tuple(length if side is None else side for side in shape) for shape in shapes]


def _printed_shapes(log: str) -> list[Shape]:
    graph = clean_log(log).rpartition("Subgraph-0 has")[2].partition("Subgraph-0 dump has completed")[0]
    if not (listed := re.search(r"^\d+ Outputs: \[([\d,-]+)\]", graph, re.MULTILINE)):
        return []
    rows = dict(re.findall(r"(?m)^Tensor +(\d+) .* / [\d.]+ (\[[\d,]+\]|\(null\))", graph))
    shapes: list[Shape] = []
    for first, last in re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", listed[1]):
        for index in map(str, range(int(first), int(last or first) + 1)):
            if index not in rows:
                return []
            shapes.append(tuple(map(int, re.findall(r"\d{1,9}", rows[index]))))
    return shapes
