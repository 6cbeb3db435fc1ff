"""Rockchip's .rknn: a header, the compiled graph as a FlatBuffer, then a JSON index of its tensors.

The layout is unpublished. This is version 6, as rknn-toolkit2 1.6 to 2.5 write it.
"""

import ast
import re
from collections.abc import Sequence

from pydantic import BaseModel, ConfigDict, PositiveInt, TypeAdapter, ValidationError

from farm.formats.base import Format
from farm.formats.binary.flatbuffer import Table
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo, TensorInfo

_START = b"RKNN\0\0\0\0\6"
_HEADER_SIZE = 64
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
    norm_tensor: tuple[_Tensor, ...]
    graph: tuple[_End, ...]


class _Note(_Part):
    shape: tuple[PositiveInt, ...]
    dtype: str
    layout: str = "nchw"
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()


def matches(file: Span) -> bool:
    head = file.peek(0, len(_START))
    return len(head) >= 4 and _START.startswith(head)


def read(file: Span) -> ModelInfo:
    graph = file.part(_HEADER_SIZE, file.number("Q", 16))
    index_at = _HEADER_SIZE + graph.size
    text = file.part(index_at + 8, file.number("Q", index_at))
    try:
        index = _Index.model_validate_json(text.peek(0, _MOST_TEXT).rstrip(b"\0"))
    except ValidationError:
        raise Damaged("is corrupt: the index of its tensors cannot be read") from None
    notes = _notes(graph)
    inputs, outputs = _ends(index, "input", notes), _ends(index, "output", notes)
    facts: dict[str, str | int | float | bool] = {}
    if fed := [notes[tensor.name] for tensor in inputs if tensor.name in notes]:
        facts["layout"] = fed[0].layout
        facts["normalises"] = any(set(note.mean) - {0} or set(note.std) - {1} for note in fed)
    return ModelInfo(
        format="rknn",
        compiler=f"rknn-toolkit2 {index.version}".strip(),
        target=",".join(index.target_platform) or None,
        precision=next((kind for tensor in index.norm_tensor if (kind := tensor.dtype.qnt_type)), "fp16"),
        inputs=inputs,
        outputs=outputs,
        facts=facts,
    )


def _notes(graph: Span) -> dict[str, _Note]:
    if graph.peek(0, 8)[4:] != b"RKNN":
        return {}
    text = Table.root(graph).vector(_NOTES).peek(0, _MOST_TEXT).decode(errors="replace")
    written = re.match(r"\{'attrs': (\{[^\\]*?\}\}), '", text)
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
        shape = note.shape if note else tuple(size if size > 0 else None for size in tensor.size)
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
