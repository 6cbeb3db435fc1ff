"""Why a tool failed, in its own words, and whether the lab or the case is at fault."""

import re
from subprocess import CompletedProcess

from farm.errors import CaseFailure, LabError
from farm.runtimes.common.logs import clean_log
from farm.text import exit_text, printable

_QUOTED_END = 200  # characters from each end of a long line, as its point may come last
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127

_ERROR = re.compile(
    r"^\[?[EF][ \]\d]|\bwhat\(\):|\w(?:Error|Exception):"
    r"|(?i:\b(?:error|fatal|fail|failed|failure|cannot|can't|could not|couldn't|unable to|assertion"
    r"|not found|no such|permission denied|out of memory|timed out)\b)"
)
# Warnings, settings, and errors that healthy runs print too.
_HARMLESS = re.compile(
    r"^\[?W[ \]\d:]|^\[W:|(?i:\bwarn(?:ing)?\b|\b(?:0|no) (?:errors?|failed|failures?)\b|^usage:)"
    r"|(?i:\b(?:error|failed)\s*[:=]\s*0(?![\dx]))"
    r"|Error in cpuinfo|ax_syslog\.conf|Fallback unsupported op"
)
_SIGNAL = re.compile(r"Segmentation fault|Aborted|Bus error|Illegal instruction|Killed|core dumped")

_INSTALL_LIBRARY = "install the library, push it with files:, or add its folder to LD_LIBRARY_PATH under env:"
_REBUILD = "it was built for another processor or C library; use a build for this board"
# The loaders of glibc, musl, uClibc and Android, and shells that were handed a foreign program.
_LOADER = {
    r"Exec format error|cannot execute binary file|wrong ELF class|not executable: \d\d-bit ELF"
    r"|version [`'][\w.]+' not found|required file not found|ELF.*: not found": _REBUILD,
    r"failed to map segment from shared object": "its folder is mounted noexec; move the board's workdir",
    r"error while loading shared libraries|Error loading shared library|Error relocating"
    r"|can't load library|CANNOT LINK EXECUTABLE|symbol lookup error": _INSTALL_LIBRARY,
}
_DLOPEN = re.compile(r"cannot open shared object file|dlopen failed")
_BY_STATUS = {
    _NOT_EXECUTABLE: "make it executable, or move the board's workdir to a folder that is not mounted noexec",
    _NOT_FOUND: "install it, push it with files:, or correct its path. If the file is there, " + _REBUILD,
}
_SHELL_REFUSAL = re.compile(r"not found|No such file|Permission denied|can't execute|Operation not permitted")


def first_cause(log: str) -> str | None:
    """The first line that reports a real error. Later ones are mostly its echoes."""
    in_traceback = False
    lines = _lines(log)
    # A delegate calls each operator that it leaves to the CPU an error, and is applied all the same.
    applied = max((at for at, line in enumerate(lines) if re.search(r"pplied \w+ delegate", line)), default=0)
    for line in [*(line for line in lines[:applied] if "support" not in line), *lines[applied:]]:
        if line.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif in_traceback:
            if re.match(r"[\w.]+(?:Error|Exception|Fail|Argument|Graph|Protobuf|Implemented)(?:: |$)", line):
                return line
        elif _ERROR.search(line) and not _HARMLESS.search(line):
            return line
    return None


def with_cause(failure: str, log: str) -> str:
    """Add the log's first error to a reason that does not quote it already."""
    cause = first_cause(log)
    if not cause or cause in failure or failure in cause or failure.rpartition(": ")[2] in cause:
        return failure
    return f"{failure} (first error: {cause})"


def require_started(done: CompletedProcess[str], tool: str) -> None:
    """A tool that is missing, lacks a library or may not be executed is the lab's fault."""
    lines = _lines(output_of(done))
    for words, fix in _LOADER.items():
        if said := next((line for line in lines if re.search(words, line)), None):
            raise LabError(f"{tool} could not start: {said}; {fix}")
    if done.returncode in _BY_STATUS:
        said = next(filter(_SHELL_REFUSAL.search, reversed(lines)), f"it {exit_text(done.returncode)}")
        raise LabError(f"{tool} could not start: {said}; {_BY_STATUS[done.returncode]}")
    # Tools also try libraries that they can do without, so this counts only as the cause of a failure.
    if done.returncode and _DLOPEN.search(cause := first_cause(output_of(done)) or ""):
        raise LabError(f"{tool} lacks a library: {cause}; {_INSTALL_LIBRARY}")


def require_success(done: CompletedProcess[str], tool: str, said: str | None = None) -> None:
    """Fail the case when a tool exited with an error or crashed. `said` is the reason that a parser found."""
    if not done.returncode:
        return
    require_started(done, tool)
    reason = with_cause(said, output_of(done)) if said else _reason(done)
    raise CaseFailure(f"{tool} {exit_text(done.returncode)}" + (f": {reason}" if reason else ""))


def output_of(done: CompletedProcess[str]) -> str:
    return f"{done.stdout or ''}\n{done.stderr or ''}"


def _reason(done: CompletedProcess[str]) -> str:
    """The first error, and the last words where they add to it."""
    lines = [line for line in _lines(output_of(done)) if not _SIGNAL.search(line) or _ERROR.search(line)]
    cause = first_cause(output_of(done))
    return " ... ".join(dict.fromkeys(filter(None, [cause, *lines[-1:]])))


def _lines(log: str) -> list[str]:
    return [printable(_shortened(line)) for line in clean_log(log).split("\n") if line]


def _shortened(line: str) -> str:
    return line if len(line) <= 2 * _QUOTED_END else f"{line[:_QUOTED_END]} ... {line[-_QUOTED_END:]}"
