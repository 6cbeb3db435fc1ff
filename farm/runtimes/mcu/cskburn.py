"""Flashing a CSK6 with the vendor's `cskburn`, which runs on the host, and restarting it."""

import hashlib
import os
import re
import shlex
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import AfterValidator, Field

from farm.config.case import Case
from farm.config.fields import Address, LocalPath, Many, Seconds, Section, Text
from farm.errors import CaseFailure, LabError
from farm.host.process import HostTimeout, run_on_host
from farm.runtimes.common.failures import known_cause
from farm.runtimes.common.logs import clean_log, first_match
from farm.runtimes.job import Job

if TYPE_CHECKING:
    from farm.transports.serial.port import Console

_SECTOR = 4096
_MAX_PARTS = 20
_RESET_SECONDS = 0.5


def _aligned(address: int) -> int:
    if address % _SECTOR:
        raise ValueError(f"{address:#x} is not at the start of a flash sector; use a multiple of 0x1000")
    return address


FlashAddress = Annotated[Address, Field(lt=2**32), AfterValidator(_aligned)]


class FlashOptions(Section):
    firmware: LocalPath | None = None
    firmware_address: FlashAddress = 0
    model_address: FlashAddress | None = None
    images: dict[FlashAddress, LocalPath] = Field(default_factory=dict)
    flash_baud: Annotated[int, Field(gt=0)] = 748800
    flash_args: Many[Text] = ()
    flash_timeout: Seconds = 600
    reset: bool = True

    def parts(self, model: Path | None) -> list[tuple[int, Path]]:
        named = [(self.firmware_address, self.firmware), (self.model_address, model), *self.images.items()]
        return sorted((address, path) for address, path in named if address is not None and path)


def check_flashing(case: Case, options: FlashOptions) -> Iterator[tuple[str, str]]:
    parts = options.parts(case.settings.model)
    if (parts or options.model_address is not None) and case.board.serial and "://" in case.board.serial.port:
        yield "options", f"cskburn needs a port on this computer, but {case.board.name} has a network one"
    if options.model_address is not None and not (case.settings.model or case.settings.build):
        yield "options.model_address", "there is no model to put there; name one with model:"
    if len(parts) > _MAX_PARTS:
        yield "options.images", f"cskburn writes at most {_MAX_PARTS} files; join some"
    for _, path in parts:
        if path.suffix.lower() in (".hex", ".elf") or not path.is_file():
            yield "options", f"{path.name} is not a raw image; name the build's .bin file"
    if overlap := _overlap([(address, path.name, path.stat().st_size) for address, path in parts]):
        yield "options", overlap


def _overlap(parts: list[tuple[int, str, int]]) -> str | None:
    for (start, name, size), (next_start, next_name, _) in pairwise(sorted(parts)):
        if start + size > next_start:
            return f"{name} ends at {start + size:#x}, over {next_name} at {next_start:#x}; move one of them"
    return None


def flash(job: Job, extra: Mapping[int, bytes] | None = None) -> None:
    """Write the parts that differ from what the flash holds."""
    with tempfile.TemporaryDirectory() as folder:
        parts: list[tuple[int, Path]] = job.options.parts(job.model)
        for address, data in (extra or {}).items():
            parts.append((address, Path(folder, f"input-{address:#x}.bin")))
            parts[-1][1].write_bytes(data)
        if overlap := _overlap([(address, path.name, path.stat().st_size) for address, path in parts]):
            raise CaseFailure(overlap)
        if changed := _changed(job, parts) if parts else []:
            _cskburn(
                job,
                ["--verify-all", *(word for address, path in changed for word in (hex(address), str(path)))],
            )


def _changed(job: Job, parts: list[tuple[int, Path]]) -> list[tuple[int, Path]]:
    """Ask the board, not a record on the host: someone may have flashed it by hand."""
    regions = [
        word for address, path in parts for word in ("--verify", f"{address:#x}:{path.stat().st_size}")
    ]
    printed = re.findall(r"md5 \((0x\w{1,8})-0x\w+\): (\w{32})", _cskburn(job, regions))
    held = {(address.lower(), digest.lower()) for address, digest in printed}
    return [
        (address, path)
        for address, path in parts
        if (f"{address:#010x}", hashlib.md5(path.read_bytes(), usedforsecurity=False).hexdigest()) not in held
    ]


def _program(job: Job) -> str:
    case = job.case
    folder, own = case.suite.parent, case.settings.tool
    if not own:
        folder = case.board.folder
    names = [own] if own else case.board.tools.get("cskburn", ["cskburn"])
    for name in names:
        if found := shutil.which(folder / Path(name).expanduser() if os.sep in name else name):
            return str(found)
    raise LabError(
        f"cskburn is not on this computer (looked for {', '.join(names)}); "
        "install it, or give its path with the board's tools.cskburn"
    )


def _cskburn(job: Job, arguments: list[str]) -> str:
    options: FlashOptions = job.options
    link = job.case.board.serial
    if link is None or "://" in link.port:
        raise LabError(f"cskburn needs a serial port on this computer, and {job.case.board.name} has none")
    command = [_program(job), "-C", "6", "-s", link.port, "-b", str(options.flash_baud)]
    command += [*options.flash_args, *arguments]
    job.board.release_console()
    job.log(f"$ {shlex.join(command)}\n")
    try:
        done = run_on_host(
            command,
            what="cskburn",
            timeout=options.flash_timeout,
            env={**job.case.board.env, **job.case.settings.env},
            log=lambda output: job.log(clean_log(output)),
            raise_if_cancelled=job.board.raise_if_cancelled,
        )
    except HostTimeout as late:
        raise LabError(f"{late}; check the cable, or raise flash_timeout") from None
    return require_finished(clean_log(done.stdout))


def require_finished(output: str) -> str:
    """The exit status cannot be trusted: it is the error's code modulo 256, and 0 after an unknown flag."""
    errors = re.findall(r"ERROR \[\w+\]: .*", output)[:1]
    if not errors and re.search(r"^Finished\b", output, re.MULTILINE):
        return output
    # Old releases also print the errors of attempts that they go on to repeat, so the last one counts.
    if known := known_cause("".join(errors or re.findall(r"ERROR: .*", output)[-1:]), "cskburn"):
        raise known[1].error(f"cskburn: {known[0]}")
    last_line = output.strip().rpartition("\n")[2][:300] or "no output"
    said = first_match(r"^.*(?:unrecognized|invalid) option.*", output) or last_line
    raise LabError(f"cskburn stopped without saying `Finished`: {said}")


def restart(job: Job) -> tuple["Console", bool]:
    """Open the console, then reset the chip so that no early output is lost. False if it was not reset.

    DTR holds the chip in reset, and RTS during the pulse would start its ROM loader.
    """
    console = job.board.console()
    if not (job.options.reset and console.set_lines(dtr=True, rts=False)):
        return console, False
    try:
        until = time.monotonic() + _RESET_SECONDS
        while (left := until - time.monotonic()) > 0:
            console.read(left)  # what an earlier boot printed is no result of this one
    finally:
        console.set_lines(dtr=False, rts=False)
    return console, True
