"""A benchmark's inputs: which files make one inference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from farm.config.fields import LocalPath, Section, Text, spelt
from farm.config.validate import Entry
from farm.text import shown

T = TypeVar("T")

EVERY_INPUT = "*"
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
INPUT_SUFFIXES = (*PHOTO_SUFFIXES, ".wav", ".npy", ".npz", ".bin", ".raw", ".dat")


class NamedFiles(Section):
    """One inference's files, by the names of the model's inputs."""

    name: Annotated[Text, spelt(r"[^/\n\r\x00]+", "must be a name on one line, with no /")]
    files: Annotated[dict[Text, LocalPath], Field(min_length=1)]


def _file_or_map(value: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
    """Chooses the form here, so that a mistake is reported against that form alone."""
    if isinstance(value, dict) and value.keys() & NamedFiles.model_fields.keys():
        return NamedFiles.model_validate(value, context=info.context)
    if not isinstance(value, str | Path | NamedFiles) or "\0" in str(value):
        raise ValueError("must be a path, or a map such as `{name: long, files: {input_ids: ids.npy}}`")
    return handler(value)


WrittenInput = Annotated[LocalPath | NamedFiles, WrapValidator(_file_or_map)]


@dataclass(frozen=True)
class Sample:
    """One inference's input. `files` is keyed by the model's input names; "" is a file that stands alone."""

    name: str
    files: Mapping[str, Path] = field(hash=False)

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path.name, {"": path})

    @property
    def path(self) -> Path | None:
        """Its first file."""
        return next(iter(self.files.values()), None)

    @property
    def photo(self) -> Path | None:
        return next(filter(is_photo, self.files.values()), None)

    def pick(self, by_input: Mapping[str, T] | None) -> T | None:
        """Its entry in a map by input name, where a name may leave out the suffix."""
        by_name = {Path(key).name: value for key, value in (by_input or {}).items()}
        keys = (self.name, Path(self.name).stem, EVERY_INPUT)
        return next((by_name[key] for key in keys if key in by_name), None)


# What a case with no inputs runs on: made-up tensors, or whatever its tool has of its own.
NO_INPUT = Sample("built in", {})


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def is_wav(path: Path) -> bool:
    return path.suffix.lower() == ".wav"


def input_files(folder: Path) -> list[Path]:
    return sorted(
        file for file in folder.iterdir() if file.suffix.lower() in INPUT_SUFFIXES and file.name[0] != "."
    )


def read_samples(written: Sequence[Path | NamedFiles], entry: Entry) -> tuple[Sample, ...]:
    """The samples under a target's `inputs`, with folders opened."""
    found: list[Sample] = []
    for position, item in enumerate(written):
        if isinstance(item, NamedFiles):
            found.append(Sample(item.name, item.files))
            for name in (name for name, path in item.files.items() if path.is_dir()):
                entry.report(["inputs", position, "files", name], "is a folder; name one file")
        elif paths := input_files(item) if item.is_dir() else [item]:
            found += map(Sample.of, paths)
        else:
            entry.report(["inputs", position], f"{shown(item)} holds no photo, WAV, .npy, .npz or .bin file")
    by_name: dict[str, Sample] = {}
    for sample in found:
        if (other := by_name.setdefault(sample.name, sample)) != sample:
            first, second = (shown(one.files[""]) if "" in one.files else one.name for one in (other, sample))
            entry.report(["inputs"], f"{first} and {second} have one name; rename one")
    return tuple(by_name.values())


def check_names(entry: Entry, key: str, paths: Sequence[Path]) -> None:
    seen: dict[str, Path] = {}
    for path in paths:
        if seen.setdefault(path.name, path) != path:
            entry.report([key], f"{shown(seen[path.name])} and {shown(path)} have one name; rename one")
