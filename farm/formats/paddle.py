"""Paddle Lite's .nb: a version stamp, the graph as a FlatBuffer, then the weights."""

import re

from farm.formats.base import Format, precision_of
from farm.formats.binary.flatbuffer import Table
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo, TensorInfo

_GRAPH_AT = 26
# After the layout's number comes opt's release or, in a build between releases, its commit.
_STAMP = re.compile(rb"[\x01\x02]\0(v\d+\.\d+[ -~]*|[0-9a-f]{7,15}(?=\0))")

# Field positions of framework.fbs.
_BLOCKS = 0
_VARIABLES, _OPERATORS = 2, 3
_TYPE, _INPUTS, _OUTPUTS, _ATTRIBUTES = 0, 1, 2, 3
_INTEGER, _STRING = 2, 4

_DTYPES = {
    0: "bool", 1: "int16", 2: "int32", 3: "int64", 4: "float16", 5: "float32", 6: "float64",
    20: "uint8", 21: "int8",
}  # fmt: skip
_TARGETS = {"2": "x86", "3": "cuda", "4": "arm", "5": "opencl", "9": "xpu", "17": "metal", "18": "nnadapter"}
_NOT_FOR_BOARDS = ("x86", "cuda", "xpu", "metal")


def matches(file: Span) -> bool:
    return bool(_STAMP.match(file.peek(0, 18)))


def read(file: Span) -> ModelInfo:
    graph = file.part(_GRAPH_AT, file.number("Q", 18))
    if file.number("H", 0) == 2:
        _step_over_weights(file, _GRAPH_AT + graph.size)
    blocks = Table.root(graph).tables(_BLOCKS)
    if not blocks:
        raise Damaged("is corrupt: it holds no graph")
    operators = blocks[0].tables(_OPERATORS)
    tensors = {variable.text(0): _tensor(variable) for variable in blocks[0].tables(_VARIABLES)}
    kinds = [operator.text(_TYPE) for operator in operators]
    targets = sorted({target for operator in operators if (target := _target(operator))})
    variables = (variable for block in blocks for variable in block.tables(_VARIABLES))
    weights = [_tensor(variable) for variable in variables if variable.number(2, "B")]
    return ModelInfo(
        format="paddle",
        compiler=f"opt {file.part(2, 16).text()}",
        target=",".join(targets) or None,
        precision=precision_of((tensor.dtype, tensor.shape) for tensor in weights if tensor.shape),
        inputs=_ends(operators, "feed", _OUTPUTS, tensors),
        outputs=_ends(operators, "fetch", _INPUTS, tensors),
        facts={
            "subgraph": "subgraph" in kinds,
            "subgraphs": kinds.count("subgraph"),
            "cpu_operators": sum(kind not in ("subgraph", "feed", "fetch") for kind in kinds),
        },
    )


def _step_over_weights(file: Span, at: int) -> None:
    at += 4 + file.number("H", at + 2)
    header_size, count = file.unpack("HH", at)
    at += 2 + header_size
    for _ in range(count):
        at += 4 + file.number("I", at)
    file.require(0, at)


def _attribute(operator: Table, name: str) -> Table | None:
    return next((entry for entry in operator.tables(_ATTRIBUTES) if entry.text(0) == name), None)


def _target(operator: Table) -> str | None:
    """The kernel that opt picked is written as operator/alias/target/precision/layout."""
    kernel = _attribute(operator, "__@kernel_type_attr@__")
    parts = kernel.text(_STRING).split("/") if kernel else []
    return _TARGETS.get(parts[2]) if len(parts) == 5 else None


def _tensor(variable: Table) -> TensorInfo:
    table: Table | None = variable
    for field in (1, 2, 0):  # type, lod_tensor, tensor
        table = table.table(field) if table else None
    if not table:
        return TensorInfo(variable.text(0))
    shape = tuple(side if side > 0 else None for side in table.numbers(1, "q"))
    return TensorInfo(variable.text(0), shape or None, _DTYPES.get(table.number(0, "i")) if shape else None)


def _ends(
    operators: list[Table], kind: str, side: int, tensors: dict[str, TensorInfo]
) -> tuple[TensorInfo, ...]:
    by_column = {}
    for operator in operators:
        if operator.text(_TYPE) == kind:
            column = _attribute(operator, "col")
            for name in (name for slot in operator.tables(side) for name in slot.texts(1)):
                by_column[column.number(_INTEGER, "i") if column else 0] = tensors.get(name, TensorInfo(name))
    return tuple(by_column[column] for column in sorted(by_column))


def _made_for(info: ModelInfo) -> list[str]:
    return [kernels for kernels in (info.target or "").split(",") if kernels in _NOT_FOR_BOARDS]


FORMAT = Format("paddle", "a Paddle Lite .nb", matches, read, _made_for)
