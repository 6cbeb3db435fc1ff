"""Builds a case's model once, and keeps it under the hash of everything that went in."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from farm.config.case import Case
from farm.digests import tree_digest
from farm.errors import CaseFailure, LabError
from farm.formats.inspect import UnknownFormat, inspect_model
from farm.host.process import HostTimeout
from farm.results import Fact, Layer
from farm.text import exit_text, file_name, printable, shown
from farm.toolchains.base import (
    CANNOT_START,
    Findings,
    Recipe,
    Toolchain,
    raise_if_set,
    run_line,
    with_prefix,
)
from farm.toolchains.installed import Installed, find_installed
from farm.toolchains.registry import find_toolchain
from farm.toolchains.stage import BadBuild

_LAYOUT = 1  # of a cache entry; part of the key
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_LEAST_ROOM = 1 << 20  # with less left on the disk, a compiler's failure says nothing of the model

_failures: dict[Path, str] = {}


@dataclass(frozen=True)
class Built:
    model: Path
    cached: bool
    log: Path
    version: str | None = None
    facts: dict[str, Fact] = field(default_factory=dict)
    output_scale: float | None = None  # real = raw * output_scale
    placement: Literal["npu", "partial"] | None = None
    layers: tuple[Layer, ...] = ()  # the compiler's estimate
    warnings: tuple[str, ...] = ()


class BuildFailure(CaseFailure):
    def __init__(self, message: str, log: Path) -> None:
        super().__init__(message)
        self.log = log


def build_model(case: Case, cache: Path, *, cancel: threading.Event | None = None) -> Built:
    """Compile the case's `build:`, unless `cache` holds the result. Any thread or process may call it."""
    build = case.settings.build
    assert build
    cache = cache.absolute()
    try:
        cache.mkdir(parents=True, exist_ok=True)
        try:
            toolchain = find_toolchain(build, case)
            installed = find_installed(toolchain, cache, cancel)
            recipe = toolchain.recipe(installed.tool)
            entry = _CacheEntry(cache, toolchain, installed, recipe)
        except (BadBuild, OSError) as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise
            log = cache / f"{file_name(case.id)}.log"
            message = f"{error.place}: {error}" if isinstance(error, BadBuild) else _trouble(error)
            log.write_text(printable(message) + "\n", encoding="utf-8")
            raise BuildFailure(message, log) from None
        with _locked(entry.folder.with_suffix(".lock"), cancel):
            return entry.stored() or entry.make(cancel)
    except OSError as error:
        raise LabError(f"cannot build in {shown(cache)}: {_trouble(error)}") from None


def _trouble(error: OSError) -> str:
    return ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)


@contextmanager
def _locked(path: Path, cancel: threading.Event | None) -> Iterator[None]:
    lock = FileLock(path)
    while not lock.is_locked:
        raise_if_set(cancel)
        with suppress(Timeout):
            lock.acquire(timeout=0.2)
    try:
        yield
    finally:
        lock.release()


class _CacheEntry:
    """One folder of the cache. Its record is written last, so a build that was cut off is never used."""

    def __init__(self, cache: Path, toolchain: Toolchain, installed: Installed, recipe: Recipe) -> None:
        self.toolchain, self.installed, self.recipe = toolchain, installed, recipe
        self.build = build = toolchain.build
        self.digest = recipe.stage.digest()
        settings = [recipe.command, recipe.output, build.prefix, sorted(build.env.items())]
        judged_for = toolchain.backend.name if toolchain.judges_by_backend else None
        key = json.dumps([_LAYOUT, self.digest, installed.identity, settings, judged_for])
        self.folder = cache / f"{toolchain.name}-{hashlib.sha256(key.encode()).hexdigest()[:20]}"
        self.model = self.folder / "model" / Path(recipe.output).name
        self.log = self.folder / "build.log"
        self.record = self.folder / "build.json"

    def stored(self) -> Built | None:
        if self.folder in _failures:
            raise BuildFailure(_failures[self.folder], self.log)
        try:
            record = json.loads(self.record.read_bytes())
            if record["digest"] == tree_digest(self.model.parent) and self.log.is_file():
                with suppress(OSError):
                    self.record.touch()  # `farm prune` goes by its date
                layers = tuple(map(Layer.model_validate, record.get("layers", ())))
                warnings = tuple(record.get("warnings", ()))
                return Built(self.model, True, self.log, **record["told"], layers=layers, warnings=warnings)
        except (OSError, ValueError, KeyError, TypeError):
            pass  # absent or damaged: build it again
        return None

    def make(self, cancel: threading.Event | None) -> Built:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(exist_ok=True)
        work = Path(tempfile.mkdtemp(prefix="work-", dir=self.folder))
        try:
            work.chmod(self.folder.stat().st_mode)  # a container's user may not be ours
            findings = self._compile(work, cancel)
            self._keep(work / self.recipe.output)
        except CaseFailure as failure:
            self._blame_a_full_disk(work)
            message = printable(f"the {self.toolchain.name} build failed: {failure}; see {shown(self.log)}")
            _failures[self.folder] = message
            raise BuildFailure(message, self.log) from None
        finally:
            shutil.rmtree(work, ignore_errors=True)
        told: dict[str, Any] = {
            name: getattr(findings, name) for name in ("facts", "output_scale", "placement")
        }
        told["version"] = self.installed.version or findings.version
        record: dict[str, Any] = {
            "digest": tree_digest(self.model.parent),
            "told": told,
            "warnings": findings.warnings,
        }
        record["layers"] = [layer.model_dump() for layer in findings.layers]
        self.record.write_text(json.dumps(record, indent=1))
        layers, warnings = tuple(findings.layers), tuple(findings.warnings)
        return Built(self.model, False, self.log, **told, layers=layers, warnings=warnings)

    def _compile(self, work: Path, cancel: threading.Event | None) -> Findings:
        build = self.build
        line = with_prefix(build.prefix, self.recipe.command, work, build.folder)
        heading = os.fsencode(f"$ {line}\n")
        with self.log.open("wb") as log:
            log.write(heading)
            self.recipe.stage.write(work)
            if self.recipe.stage.digest() != self.digest:
                raise LabError("the build's files changed while they were being copied; run it again")
            (work / self.recipe.output).parent.mkdir(parents=True, exist_ok=True)
            try:
                status = run_line(line, build, work, log, build.timeout, cancel)
            except HostTimeout:
                raise CaseFailure(
                    f"it was still running after {build.timeout:g} s; raise build.timeout"
                ) from None
        text = printable(self.log.read_bytes()[len(heading) :].decode(errors="replace").replace("\r", "\n"))
        if status in CANNOT_START:
            raise LabError(
                f"the {self.toolchain.name} toolchain could not be started{_last_words(text)}; "
                f"install it, or mend build.prefix (see {shown(self.log)})"
            )
        findings = self.toolchain.read(text)
        if findings.failure:
            raise CaseFailure(findings.failure[:300])
        if status:
            raise CaseFailure(f"it {exit_text(status)}{_last_words(text)}")
        if not (work / self.recipe.output).exists():
            raise CaseFailure(f"it exited with status 0 but wrote no {self.recipe.output}{_last_words(text)}")
        self.toolchain.read_files(work, findings)
        return findings

    def _blame_a_full_disk(self, work: Path) -> None:
        """The compiler's words count too: it may have filled another disk, or cleared up since."""
        said = self.log.read_bytes().partition(b"\n")[2]
        if shutil.disk_usage(work).free < _LEAST_ROOM or any(
            os.strerror(code).encode() in said for code in _NO_ROOM
        ):
            raise LabError(
                f"this computer's disk filled up during the {self.toolchain.name} build; "
                f"free some space, in {shown(self.folder.parent)} for instance (see {shown(self.log)})"
            )

    def _keep(self, made: Path) -> None:
        """Copied, not moved: what a container wrote may belong to root."""
        self.model.parent.mkdir(exist_ok=True)
        if made.is_dir():
            if not any(made.iterdir()):
                raise CaseFailure(f"it left {self.recipe.output} empty")
            shutil.copytree(made, self.model)
            return
        shutil.copyfile(made, self.model)
        with suppress(UnknownFormat):
            for name in inspect_model(self.model).external_files:
                if Path(name).name == name and (made.parent / name).is_file():
                    shutil.copyfile(made.parent / name, self.model.parent / name)


def _last_words(log: str) -> str:
    """The last line that says something: not a rule, nor the shell's own word of a crash."""
    for line in map(str.strip, reversed(log.splitlines()[-50:])):
        if any(map(str.isalpha, line)) and not line.startswith(("Aborted", "Segmentation fault")):
            return f": {line[:300]}"
    return ""
