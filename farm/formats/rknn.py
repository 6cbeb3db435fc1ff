"""Rockchip's .rknn: a header, the compiled graph as a FlatBuffer, then a JSON index of its tensors.

The layout is unpublished. It was read from files of versions 1, 2 and 6, and of 4100, which is
the compact form for the RV1103 and RV1106.
"""

import ast
import re
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from farm.formats.base import Format
from farm.formats.binary.flatbuffer import Table
from farm.formats.binary.window import CutShort, Damaged, Span
from farm.formats.info import ModelInfo, TensorInfo

_START = b"RKNN\0\0\0\0"
_HEADER_SIZES = {1: 24, 2: 64, 6: 64, 4100: 64}  # by version
_CURRENT = 6
_NOTES = 3  # the graph's field that describes the source model's tensors, as a Python literal
_MOST_TEXT = 1 << 20


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Steps(_Part):
    qnt_type: str = ""


class _Tensor(_Part):
    tensor_id: int
    url: str
    size: tuple[int, ...]
    dtype: _Steps = _Steps.model_construct()


class _End(_Part):
    left: str
    left_tensor_id: int
    right_tensor_id: int


class _Index(_Part):
    target_platform: tuple[str, ...]
    version: str = ""
    norm_tensor: tuple[_Tensor, ...] = ()
    graph: tuple[_End, ...] = ()


class _Note(_Part):
    shape: tuple[int | str | None, ...] = ()  # a dynamic dimension keeps its name
    dtype: str | None = None
    layout: str = "nchw"
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


def matches(file: Span) -> bool:
    head = file.peek(0, len(_START))
    return len(head) >= 4 and _START.startswith(head)


def read(file: Span) -> ModelInfo:
    version = file.number("Q", 8)
    try:
        return _described(file, version)
    except Damaged as damage:
        # A layout that we have not seen is no sign of damage. The board's runtime will judge the file.
        if version == _CURRENT or (version in _HEADER_SIZES and isinstance(damage, CutShort)):
            raise
        return ModelInfo(format="rknn", facts={"format_version": version})


def _described(file: Span, version: int) -> ModelInfo:
    graph = file.part(_HEADER_SIZES.get(version, _HEADER_SIZES[_CURRENT]), file.number("Q", 16))
    index_at = graph.start + graph.size
    text = file.part(index_at + 8, file.number("Q", index_at))
    try:
        index = _Index.model_validate_json(text.peek(0, _MOST_TEXT).rstrip(b"\0"))
    except ValidationError:
        raise Damaged("is corrupt: the index of its tensors cannot be read") from None
    notes = _notes(graph)
    has_ends = index.graph or version == _CURRENT
    inputs, outputs = (_ends(index, side, notes) if has_ends else () for side in ("input", "output"))
    quantised = (tensor.dtype.qnt_type for tensor in index.norm_tensor)
    facts: dict[str, str | int | float | bool] = {"format_version": version}
    if fed := [notes[tensor.name] for tensor in inputs if tensor.name in notes]:
        facts["layout"] = fed[0].layout
        facts["normalises"] = any(set(note.mean) - {0} or set(note.std) - {1} for note in fed)
    return ModelInfo(
        format="rknn",
        compiler=f"rknn-toolkit2 {index.version}".strip(),
        target=",".join(index.target_platform) or None,
        precision=next(filter(None, quantised), "fp16" if inputs else None),
        inputs=inputs,
        outputs=outputs,
        facts=facts,
    )


def _notes(graph: Span) -> dict[str, _Note]:
    if graph.peek(0, 8)[4:] == b"RKNN":
        data = Table.root(graph).vector(_NOTES).peek(0, _MOST_TEXT)
    else:  # the compact form keeps them near its end
        data = graph.peek(max(graph.size - _MOST_TEXT, 0), _MOST_TEXT)
    text = data.partition(b"{'attrs': ")[2].decode(errors="replace")
    written = re.match(r"(\{[^\\]*?\}\}), '", text)
    try:
        return TypeAdapter(dict[str, _Note]).validate_python(ast.literal_eval(written[1])) if written else {}
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return {}  # the index alone names and sizes every tensor


def _ends(index: _Index, side: str, notes: dict[str, _Note]) -> tuple[TensorInfo, ...]:
    """The inputs or outputs, with the source model's types, which the board's runtime converts."""
    tensors = {tensor.tensor_id: tensor for tensor in index.norm_tensor}
    ends = sorted((end.left_tensor_id, end.right_tensor_id) for end in index.graph if end.left == side)
    if not ends or any(number not in tensors for _, number in ends):
        raise Damaged(f"is corrupt: its index lacks an {side}")
    found = []
    for tensor in (tensors[number] for _, number in ends):
        note = notes.get(tensor.url)
        is_fixed = note and note.shape and all(isinstance(size, int) and size > 0 for size in note.shape)
        sizes = note.shape if note and is_fixed else tensor.size
        shape = tuple(size if isinstance(size, int) and size > 0 else None for size in sizes)
        found.append(TensorInfo(tensor.url, shape, note.dtype if note else None))
    return tuple(found)


def _names_a_rockchip(compiled_for: Sequence[str] | None) -> bool:
    """A user's own type for a Rockchip board may extend any other, whose chip then says nothing of it."""
    return any(re.match(r"(?i)r[kv]\d", name) for name in compiled_for or ())


FORMAT = Format(
    "rknn",
    "a Rockchip .rknn",
    matches,
    read,
    made_for=lambda info: info.target.split(",") if info.target else [],
    judged_by=_names_a_rockchip,
    only_where_named=True,
)
