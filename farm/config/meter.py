"""The `meter` key of a board: where its power is read."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from farm.config.fields import Pattern, Seconds, Section

_WATTS = {"W": 1.0, "mW": 1e-3, "uW": 1e-6}


def _unit(value: object) -> object:
    # The micro sign folds to the Greek letter.
    written = str(value).strip().casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return next((unit for unit in _WATTS if unit.casefold() == written), value)


class Meter(Section):
    """Files on the board, or a command on the host that prints one reading or a stream of them."""

    file: str | None = None
    times: str | None = None  # a second file to multiply by, such as the voltage beside a current
    rails: str | None = None  # the files that name an INA3221's rails
    command: str | None = None
    unit: Annotated[Literal["W", "mW", "uW"], BeforeValidator(_unit)] | None = None
    scale: Annotated[float, Field(allow_inf_nan=False)] = 1
    pattern: Pattern | None = None  # for lines that hold more than one number
    interval: Annotated[Seconds, Field(ge=0.01, le=60)] = 0.1

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(map(bool, (self.file, self.rails, self.command))) != 1:
            raise ValueError(
                "give either file or rails, which are read on the board, or command, which runs on the host"
            )
        if bool(self.unit) == bool(self.rails):
            raise ValueError("rails have their own unit" if self.rails else "give unit: W, mW or uW")
        if self.times and not self.file:
            raise ValueError("times multiplies the reading of a file; give file too")
        if not self.scale:
            raise ValueError("scale cannot be 0")
        if self.pattern and re.compile(self.pattern).groups != 1:
            raise ValueError(r"pattern needs one group around the reading, such as 'power=([\d.]+)'")
        return self

    @property
    def watts_per_unit(self) -> float:
        return _WATTS[self.unit or "W"] * self.scale
