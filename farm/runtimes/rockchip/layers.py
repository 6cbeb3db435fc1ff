"""The table of operators that Rockchip's runtime prints at RKNN_LOG_LEVEL=4. Its columns vary by release."""

import re
import statistics
from dataclasses import dataclass, field

from farm.results import Layer, Placement
from farm.runtimes.common.accelerators import placement_of
from farm.runtimes.common.numbers import COUNT, NUMBER, from_microseconds

_PREFIX = re.compile(r"^[DI] RKNN: \[[\d:.]+\] *", re.MULTILINE)
_HEADER = re.compile(r"^(ID +OpType +DataType +Target\b.*)\n", re.MULTILINE)
_ROW = re.compile(rf"{COUNT} +\S+ +\S+ +(?:CPU|NPU|GPU) ")
_TARGETS: dict[str, Placement] = {"CPU": "cpu", "NPU": "npu", "GPU": "gpu"}
# Every model has these, and the table always lays them to the CPU.
_COPIES = ("InputOperator", "OutputOperator")


@dataclass
class Profile:
    layers: list[Layer] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def placement(self) -> Placement:
        return placement_of(layer.on for layer in self.layers)


def read_profile(text: str) -> Profile:
    """A table may come for each inference, so a layer's time is its median over the whole ones."""
    _, *pieces = _HEADER.split(_PREFIX.sub("", text))
    tables = [_read_table(*pair) for pair in zip(pieces[::2], pieces[1::2], strict=True)]
    whole = [table for table in tables if table]
    warnings = ["a table of layers is cut short or damaged, and was left out"] if whole != tables else []
    if not whole:
        return Profile(warnings=warnings)
    alike = [table for table in whole if _outline(table) == _outline(whole[-1])]
    return Profile([_typical(runs) for runs in zip(*alike, strict=True)], warnings)


def _read_table(header: str, body: str) -> list[Layer] | None:
    """None unless its rows are numbered without a gap, and a rule closes it."""
    # Old releases have titles of two words, such as `NPU Cycles`. No cell before the time is ever blank.
    titles = re.sub(r" (Cycles|Number)(?= )", r"\1", header).split()
    rows = [line.split() for line in body.split("\n")[:-1] if _ROW.match(line)]
    numbers = [int(row[0]) for row in rows]
    if not rows or numbers != list(range(numbers[0], numbers[0] + len(rows))) or numbers[0] > 1:
        return None
    closed = re.search(r"^(?:-{20}|Total Operator)", body[body.rfind(f" {rows[-1][1]} ") :], re.MULTILINE)
    if not closed:
        return None
    column = titles.index("Time(us)") if "Time(us)" in titles else None
    times = ["".join(row[column : column + 1]) if column else "" for row in rows]
    if column and not all(re.fullmatch(NUMBER, time) for time in times):
        return None
    return [
        Layer(name=_name(row), op=row[1], ms=from_microseconds(time) if time else None, on=_TARGETS[row[3]])
        for row, time in zip(rows, times, strict=True)
        if row[1] not in _COPIES
    ]


def _name(row: list[str]) -> str:
    """`Conv:/stem/conv` less its type. An operator that the compiler added has no name."""
    kind, _, name = row[-1].partition(":")
    return name if name and kind[:1].isalpha() else f"{row[1]} {row[0]}"


def _outline(table: list[Layer]) -> list[tuple[str, Placement, bool]]:
    return [(layer.name, layer.on, layer.ms is None) for layer in table]


def _typical(runs: tuple[Layer, ...]) -> Layer:
    times = [layer.ms for layer in runs if layer.ms is not None]
    return runs[-1].model_copy(update={"ms": statistics.median_low(times) if times else None})
