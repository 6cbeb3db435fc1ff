"""The `parse:` key: patterns that read a program's output."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from farm.config.fields import (
    AnyCase,
    Pattern,
    Section,
    Text,
)
from farm.config.links import ShortForm

MetricName = Annotated[str, Field(pattern=r"^[A-Za-z]\w{0,63}$"), AnyCase]


class ParsedMetric(ShortForm):
    """Any figure that a program prints. A built-in metric's name brings its unit and direction."""

    pattern: Pattern
    unit: Text | None = None
    better: Annotated[Literal["lower", "higher"], AnyCase] | None = None

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"pattern": text}


class Parse(Section):
    """Patterns that read a program's output. Each timing pattern captures one number."""

    sample: Pattern | None = None
    mean: Pattern | None = None
    min: Pattern | None = None
    max: Pattern | None = None
    unit: Annotated[Literal["s", "ms", "us", "ns"], AnyCase] = "ms"
    topk: Pattern | None = None
    box: Pattern | None = None
    metrics: dict[MetricName, ParsedMetric] = Field(default_factory=dict)
    npu: Pattern | None = None
    error: Pattern | None = None
    done: Pattern | None = None

    @field_validator("sample", "mean", "min", "max")
    @classmethod
    def _captures_a_number(cls, pattern: str | None) -> str | None:
        if pattern is not None and not re.compile(pattern).groups:
            raise ValueError(r"put the number in brackets, as in 'took ([\d.]+) ms'")
        return pattern

    @field_validator("topk")
    @classmethod
    def _captures_a_class(cls, pattern: str | None) -> str | None:
        if pattern is not None and not {"index", "label"} & set(re.compile(pattern).groupindex):
            raise ValueError(r"name the class with (?P<index>\d+) or (?P<label>.+)")
        return pattern
