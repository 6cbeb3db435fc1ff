"""A benchmark's inputs: which files make one inference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, TypeVar

from farm.config.validate import Entry
from farm.text import shown

T = TypeVar("T")

EVERY_INPUT = "*"
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
INPUT_SUFFIXES = (*PHOTO_SUFFIXES, ".npy", ".bin", ".raw")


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


def input_files(folder: Path) -> list[Path]:
    return sorted(
        file for file in folder.iterdir() if file.suffix.lower() in INPUT_SUFFIXES and file.name[0] != "."
    )


def read_samples(written: Sequence[Path], entry: Entry) -> tuple[Sample, ...]:
    """The samples under a target's `inputs`, with folders opened."""
    paths: list[Path] = []
    for position, path in enumerate(written):
        found = input_files(path) if path.is_dir() else [path]
        if not found:
            entry.report(["inputs", position], f"{shown(path)} holds no photo, .npy or .bin file")
        paths += found
    check_names(entry, "inputs", paths)
    return tuple(map(Sample.of, dict.fromkeys(paths)))


def check_names(entry: Entry, key: str, paths: Sequence[Path]) -> None:
    seen: dict[str, Path] = {}
    for path in paths:
        if seen.setdefault(path.name, path) != path:
            entry.report([key], f"{shown(seen[path.name])} and {shown(path)} have one name; rename one")
