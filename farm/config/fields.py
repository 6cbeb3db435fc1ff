"""Field types that accept values as people write them.

Every YAML scalar arrives as its source text, so `0123456701` stays an identifier and `"10"` is a number.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar, cast

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from farm.host.secrets import protect_variables

T = TypeVar("T")

_SECONDS = {"ms": 0.001, "": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power for power, prefix in enumerate("kmgt", 1) for suffix in ("", "b", "ib")
}
_CURLY_QUOTES = "\u2018\u2019\u201c\u201d\u201e"
_QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*([a-zµ]*)\s*")


class Section(BaseModel):
    """A map in a file. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )

    @classmethod
    def default(cls) -> Self:
        """With no key given. Unlike `cls()`, it builds no validator, which every command would wait for."""
        return cast(Self, cls.model_construct())


class ShortForm(Section):
    """A section that may also be written as one value."""

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        raise NotImplementedError

    @model_validator(mode="before")
    @classmethod
    def _accept_text(cls, value: object) -> object:
        return cls._expand(value.strip()) if isinstance(value, str) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [handler(schema), {"type": ["string", "number"]}]}


def _quantity(value: object, units: dict[str, Any], example: str) -> float:
    text = str(value).lower()
    parts = [_QUANTITY.fullmatch(part) for part in re.split(r"(?<=[a-df-z])\s*(?=\d)", text)]
    if not all(part and part[2] in units for part in parts):
        raise ValueError(f"'{value}' is not {example}")
    return float(sum(float(part[1]) * units[part[2]] for part in parts if part))


def parse_seconds(value: object) -> float:
    return _quantity(value, _SECONDS, "a time; write it as 0.5s, 2m or 1h30m")


def parse_milliseconds(value: object) -> float:
    units = {"": 1, "ms": 1, "us": 0.001, "µs": 0.001, "s": 1000}
    return _quantity(value, units, "a latency; write milliseconds, such as 0.8 or 4ms")


def _size(value: object) -> int:
    return round(_quantity(value, _BYTES, "a size; write it as 640KB or 2GB"))


def _fraction(value: object) -> object:
    if isinstance(value, str) and value.endswith("%"):
        return _quantity(value[:-1], {"": 1}, "a percentage") / 100
    return value


def within_0_and_1(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"must be from 0 to 1, not {share:g}; write a percentage with its sign, as in 25%")
    return share


def _integer(value: object) -> object:
    return int(value, 16) if isinstance(value, str) and re.fullmatch(r"0[xX][0-9a-fA-F_]+", value) else value


def _local_path(path: Path, info: ValidationInfo) -> Path:
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    # abspath, unlike resolve, keeps a symlink's own name, which is the name it gets on the board.
    written, with_slashes = (
        Path(os.path.abspath(folder / os.path.expanduser(text)))  # noqa: PTH100, PTH111
        for text in (str(path), str(path).replace("\\", "/"))
    )
    return written if os.path.lexists(written) or not os.path.lexists(with_slashes) else with_slashes


def _pattern(text: str) -> str:
    # YAML takes them for text, so the pattern would never match.
    if len(text) > 1 and text[0] in _CURLY_QUOTES and text[-1] in _CURLY_QUOTES:
        raise ValueError("is in curly quotes; write 'straight' ones, or put it in (?: ) to match them")
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a valid regular expression: {error}; escape literal brackets") from None
    return text


def spelt(pattern: str, rule: str) -> AfterValidator:
    """Refuses other text with `rule`, where pydantic would show the pattern."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(rule)
        return text

    return AfterValidator(check)


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


class _OneOrMany:
    """Tells editors that a single value may stand where the list goes."""

    @staticmethod
    def __get_pydantic_json_schema__(schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        many = handler(schema)
        return {"anyOf": [many, many.get("items", {})]}


def _number_or_text(example: str) -> WithJsonSchema:
    return WithJsonSchema({"type": ["number", "string"], "examples": [example]})


AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)

Many = Annotated[tuple[T, ...], BeforeValidator(_as_list), _OneOrMany]
Text = Annotated[str, WithJsonSchema({"type": ["string", "number", "boolean"]})]
Seconds = Annotated[float, Field(gt=0, le=30 * 86400), BeforeValidator(parse_seconds), _number_or_text("30s")]
Milliseconds = Annotated[float, Field(gt=0), BeforeValidator(parse_milliseconds), _number_or_text("4ms")]
Size = Annotated[int, Field(gt=0), BeforeValidator(_size), _number_or_text("512MB")]
Fraction = Annotated[
    float, AfterValidator(within_0_and_1), BeforeValidator(_fraction), _number_or_text("75%")
]
Figure = Annotated[float, BeforeValidator(_fraction), _number_or_text("12")]
Address = Annotated[int, Field(ge=0), BeforeValidator(_integer), _number_or_text("0x500000")]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Positive = Annotated[float, Field(gt=0)]
Port = Annotated[int, Field(ge=1, le=65535)]
LocalPath = Annotated[Path, AfterValidator(_local_path)]
Pattern = Annotated[str, AfterValidator(_pattern)]
VariableName = Annotated[
    str,
    spelt(r"[A-Za-z_][A-Za-z0-9_]*", "must be the name of an environment variable: letters, digits and _"),
]


def _protected(variables: dict[str, str]) -> dict[str, str]:
    protect_variables(variables)
    return variables


Environment = Annotated[dict[VariableName, Text], AfterValidator(_protected)]
