"""The `build:` key of a target."""

import shlex
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, WithJsonSchema, model_validator

from farm.config.fields import AnyCase, Environment, LocalPath, Many, Seconds, Section, Text

# For editors to offer. The toolchains' registry decides, and knows their other names too.
_TOOLCHAINS = ["pulsar2", "aipubuild", "paddle", "tpacker", "rknn", "vela", "command"]


def _shell_line(text: str) -> str:
    if "\0" in text:
        raise ValueError("a command cannot hold a NUL character")
    return text.strip()


def _split(value: object) -> object:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("a quote is not closed; close it, or write the arguments as a list") from None


def _inside_folder(name: str) -> str:
    path = PurePosixPath(_shell_line(name))
    if path.is_absolute() or ".." in path.parts or not path.name:
        raise ValueError("must be a name inside the build's own folder, such as model.tflite")
    return str(path)


_TEXT_OR_LIST = WithJsonSchema({"type": ["string", "array"]})

Word = Annotated[Text, AfterValidator(_shell_line)]
ShellLine = Annotated[
    Word,
    BeforeValidator(lambda value: shlex.join(map(str, value)) if isinstance(value, list) else value),
    _TEXT_OR_LIST,
]


class Build(Section):
    """How to compile a source model on this computer. Each toolchain says which keys it needs and takes."""

    toolchain: Annotated[str, AnyCase, Field(examples=_TOOLCHAINS)] = "command"
    source: LocalPath | None = None
    config: LocalPath | None = None
    calibration: Many[LocalPath] = ()
    files: Many[LocalPath] = ()
    target: Word | None = None
    prefix: ShellLine | None = None
    tool: Word | None = None
    args: Annotated[tuple[Word, ...], BeforeValidator(_split), _TEXT_OR_LIST] = ()
    command: ShellLine | None = None
    output: Annotated[str, AfterValidator(_inside_folder)] | None = None
    version: Text | None = None
    env: Environment = Field(default_factory=dict)
    timeout: Seconds = 3600

    _folder: Path = PrivateAttr()

    def model_post_init(self, context: Any, /) -> None:
        self._folder = Path((context or {}).get("folder", "")).absolute()

    @property
    def folder(self) -> Path:
        """Where the suite file is: the start of relative paths inside `tool`, `prefix` and `command`."""
        return self._folder

    @model_validator(mode="after")
    def _names_its_output(self) -> Self:
        if self.command and not self.output and "{output}" not in self.command:
            raise ValueError("write {output} in the command, or name the file that it makes with `output`")
        return self
