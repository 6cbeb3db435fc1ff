"""The keys under `task_options` for segmentation."""

import re
from typing import Annotated, Literal

from pydantic import Field, field_validator

from farm.config.fields import AnyCase, Fraction, Section, Text
from farm.tasks.instances.objects import AnyYolo

Colour = tuple[int, ...]
Value = int | Colour  # what a pixel of a labelled mask holds

IGNORED = -1  # a pixel that the label leaves open


class SegmentOptions(Section):
    decoder: Annotated[Literal["logits", "class_map", "mask", "yolo"], AnyYolo, AnyCase] | None = None
    layout: Annotated[Literal["nchw", "nhwc"], AnyCase] | None = None
    threshold: Fraction = 0.5
    mask_values: dict[Text, Text] = Field(default_factory=dict)

    @field_validator("mask_values")
    @classmethod
    def _greys_or_colours(cls, written: dict[str, str]) -> dict[str, str]:
        for key in written:
            mask_value(key)
        return written


def mask_value(written: str) -> Value:
    if re.fullmatch(r"#[0-9a-fA-F]{6}", written):
        return tuple(bytes.fromhex(written[1:]))
    if re.fullmatch(r"\d{1,5}", written):
        return int(written)
    numbers = re.fullmatch(r"\(?(\d{1,3})[, ]+(\d{1,3})[, ]+(\d{1,3})\)?", written)
    if not numbers:
        raise ValueError(f"'{written}' is no value of a mask; write a number, or a colour such as '#804080'")
    return tuple(map(int, numbers.groups()))
