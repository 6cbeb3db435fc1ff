"""The files of one build. They are copied to a folder of its own, which is all that a container must see."""

import hashlib
import os
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path

from farm.config.build import Build
from farm.digests import file_digest
from farm.errors import CaseFailure, UsageError
from farm.formats.inspect import inspect_model
from farm.text import read_text, shown

_LARGEST_CONFIG = 16 << 20
_VENDOR_MOUNT = "/data/"


class BadBuild(UsageError):
    """A mistake under `build:`, or in a file that it names."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
        self.place = f"build.{key}" if key else "build"


class Stage:
    def __init__(self, build: Build) -> None:
        self.build = build
        self.files: dict[str, Path | bytes] = {}
        self.archives: dict[str, dict[str, Path]] = {}
        self.programs: list[Path] = []  # run where they are, but part of the build's identity
        for path in build.files:
            self.add(path, path.name)

    def add(self, path: Path, name: str) -> str:
        if not path.is_dir():
            self.files[name] = path
        else:
            self.files |= {f"{name}/{inner}": file for inner, file in walk(path)}
        return name

    def add_source(self, path: Path) -> str:
        """A source model, with any weights that it keeps beside it."""
        try:
            external = inspect_model(path).external_files
        except CaseFailure:
            external = ()
        for name in external:
            if not Path(name).is_absolute() and ".." not in Path(name).parts:
                self.add(path.parent / name, f"source/{name}")
        return self.add(path, f"source/{path.name}")

    def add_data(self, path: Path) -> str:
        """A file that the configuration refers to. Each gets its own folder, since names may repeat."""
        return self.add(path, f"data/{len(self.files)}/{path.name}")

    def add_archive(self, folder: Path) -> str:
        members = {inner: file for inner, file in walk(folder) if not file.name.startswith(".")}
        if not members:
            raise BadBuild("calibration", f"{shown(folder)} is empty; put the calibration data in it")
        name = f"data/calibration{len(self.archives)}.tar"
        self.archives[name] = members
        return name

    def config_text(self) -> str:
        assert self.build.config
        try:
            return read_text(self.build.config, _LARGEST_CONFIG)
        except UsageError as error:
            raise BadBuild("config", str(error)) from None

    def locate(self, written: str) -> Path | None:
        """What a path in a configuration means. Vendors' examples are run from above their config/ folder."""
        assert self.build.config
        folders = (self.build.config.parent, self.build.config.parent.parent, self.build.folder)
        spellings = (written, written.removeprefix(_VENDOR_MOUNT)) if written.strip("./") else ()
        paths = (folder / spelling for spelling in spellings for folder in folders)
        return next((path for path in paths if os.path.exists(path)), None)  # noqa: PTH110 (any text is safe)

    def require(self, written: str, setting: str) -> Path | None:
        """As `locate`, for a file that must exist. None is an absolute path that only the prefix can see."""
        assert self.build.config
        if (path := self.locate(written)) or (self.build.prefix and written.startswith("/")):
            return path
        raise BadBuild(
            "config",
            f"{shown(self.build.config)}: {setting} names '{written}', which does not exist; "
            "write it relative to that file",
        )

    def digest(self) -> str:
        members = {
            f"{name}/{inner}": file for name, files in self.archives.items() for inner, file in files.items()
        }
        whole = hashlib.sha256()
        for name, content in [
            *sorted((self.files | members).items()),
            *(("", path) for path in self.programs),
        ]:
            part = hashlib.sha256(content).hexdigest() if isinstance(content, bytes) else file_digest(content)
            whole.update(os.fsencode(name) + b"\0" + part.encode())
        return whole.hexdigest()

    def write(self, folder: Path) -> None:
        """Copies, never links: a tool that writes to its inputs must not reach the user's files."""
        for name in (*self.files, *self.archives):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            if isinstance(content, bytes):
                (folder / name).write_bytes(content)
            else:
                shutil.copy(content, folder / name)
        for name, members in self.archives.items():
            with tarfile.open(folder / name, "w", dereference=True) as archive:
                for inner, file in members.items():
                    archive.add(file, inner)


def walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[tuple[str, Path]]:
    """Each file under a folder, by its path within it. Links are followed, but not in circles."""
    above = (*above, folder.resolve())
    for entry in sorted(folder.iterdir()):
        if entry.is_file():
            yield entry.name, entry
        elif entry.is_dir() and entry.name not in (".git", "__pycache__") and entry.resolve() not in above:
            yield from ((f"{entry.name}/{inner}", file) for inner, file in walk(entry, above))
