"""The `parse:` key: patterns that read a program's output."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, field_validator

from farm.config.fields import AnyCase, Pattern, Section, ShortForm, Text, spelt

_CORNERS, _CORNER_AND_SIZE = {"x0", "y0", "x1", "y1"}, {"x", "y", "w", "h"}


def _captures_a_number(pattern: str) -> str:
    if not re.compile(pattern).groups:
        raise ValueError(r"put the number in brackets, as in 'took ([\d.]+) ms'")
    return pattern


MetricName = Annotated[
    str,
    spelt(
        r"[A-Za-z]\w{0,63}", "a metric's name starts with a letter, and has up to 64 letters, digits and _"
    ),
    AnyCase,
]
NumberPattern = Annotated[Pattern, AfterValidator(_captures_a_number)]


class ParsedMetric(ShortForm):
    """Any figure that a program prints. A built-in metric's name brings its unit and direction."""

    pattern: NumberPattern
    unit: Text | None = None
    better: Annotated[Literal["lower", "higher"], AnyCase] | None = None

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"pattern": text}


class Parse(Section):
    """Patterns that read a program's output. Each timing pattern captures one number."""

    sample: NumberPattern | None = None
    mean: NumberPattern | None = None
    median: NumberPattern | None = None
    p90: NumberPattern | None = None
    p99: NumberPattern | None = None
    min: NumberPattern | None = None
    max: NumberPattern | None = None
    unit: Annotated[Literal["s", "ms", "us", "ns"], AnyCase] = "ms"
    topk: Pattern | None = None
    box: Pattern | None = None
    box_unit: Annotated[Literal["pixels", "fractions"], AnyCase] = "pixels"
    metrics: dict[MetricName, ParsedMetric] = Field(default_factory=dict)
    npu: Pattern | None = None
    partial: Pattern | None = None
    gpu: Pattern | None = None
    error: Pattern | None = None
    lab_error: Pattern | None = None
    done: Pattern | None = None

    @field_validator("topk", "box")
    @classmethod
    def _captures_a_class(cls, pattern: str | None) -> str | None:
        if pattern is not None and not {"index", "label"} & set(re.compile(pattern).groupindex):
            raise ValueError(r"name the class with (?P<index>\d+) or (?P<label>.+)")
        return pattern

    @field_validator("box")
    @classmethod
    def _captures_a_box(cls, pattern: str | None) -> str | None:
        groups = set(re.compile(pattern or "").groupindex)
        if pattern is not None and not (groups >= _CORNERS or groups >= _CORNER_AND_SIZE):
            raise ValueError(r"name the corners x0, y0, x1 and y1, as in (?P<x0>\d+); or name x, y, w and h")
        return pattern
