"""Why a tool failed, in its own words, and who must act. What each message means is in messages.yaml."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from subprocess import CompletedProcess

from farm.errors import CaseFailure, FarmError, LabError, LinkError
from farm.runtimes.common.logs import clean_log
from farm.text import exit_text, printable

NO_RESULT = "the tool printed no result"

_QUOTED_END = 200  # characters from each end of a long line, as its point may come last
_LONGEST_SEARCHED = 4000
_MOST_COMPLAINTS = 3
_BLAMED: dict[str, type[FarmError]] = {"case": CaseFailure, "lab": LabError, "link": LinkError}

_ERROR = re.compile(
    r"^\[?[EF][ \]\d]|\[E\] |\bwhat\(\):|\w(?:Error|Exception):"
    r"|(?i:\b(?:error|fatal|fail|failed|failure|cannot|can't|could not|couldn't|unable to|assertion"
    r"|not found|no such|permission denied|out of memory|timed out|resource busy)\b)"
)
# Settings, errors that healthy runs print too, what our own profiling causes, and bare numbers.
_NOISE = re.compile(
    r"(?i:\b(?:0|no) (?:errors?|failed|failures?)\b|^usage:|\b(?:error|failed)\s*[:=]\s*0(?![\dx]))"
    r"|Error in cpuinfo|ax_syslog\.conf|Fallback unsupported op|Could not write a profile"
    r"|Exception from src/"
    r"|^E RKNN: [][\d:., ]*$"
)
_WARNING = re.compile(r"^\[?W[ \]\d:]|\[W:|(?i:\bwarn(?:ing)?\b)")
# A finished run's results may hold a word such as "error", so there a line needs a logger's own mark.
_LOGGED_ERROR = re.compile(
    r"^\[?[EF] +(?:\w+: |\[|\d+/)|\[(?:E|F|E:\w+:.*|(?i: ?(?:\w+ )?(?:error|critical|fatal) ?))\]"
    r"|^(?:[\w./-]+: )?(?i:error|fatal): ?(?![\d. ])"
)
_VERSION_WARNING = re.compile(
    r"(?i)^(?=.*version).*(?:mismatch|not match|incompatible|different from|too (?:old|new)|upgrade)"
)
_SIGNAL = re.compile(r"Segmentation fault|Aborted|Bus error|Illegal instruction|Killed|core dumped")
_SHELL_REFUSAL = re.compile(r"not found|No such file|Permission denied|can't execute|Operation not permitted")
_ADVICE_BY_STATUS = {
    126: "make it executable, or move the board's workdir to a folder that is not mounted noexec",
    127: "install it, push it with files:, or correct its path. If the file is there, "
    "it was built for another processor or C library; use a build for this board",
}


@dataclass(frozen=True)
class Message:
    """An entry of messages.yaml."""

    says: str
    blame: str
    advice: str
    is_code: bool = False
    and_next: bool = False
    only_first: bool = False
    may_fall_back: bool = False
    cites_model: bool = False

    def error(self, what: str, board: str = "BOARD", evidence: Iterable[str] = ()) -> FarmError:
        return _BLAMED[self.blame](what, evidence=evidence, advice=self.advice.replace("{board}", board))


@cache
def _messages() -> dict[str, list[Message]]:
    from ruamel.yaml import YAML

    groups = YAML(typ="safe").load(Path(__file__).with_name("messages.yaml"))
    return {name: [Message(**entry) for entry in entries] for name, entries in groups.items()}


def known_cause(log: str, group: str = "any") -> tuple[str, Message] | None:
    """The line of a log that tells a known cause, and what it means."""
    lines = [line[:_LONGEST_SEARCHED] for line in dict.fromkeys(clean_log(log).split("\n"))]
    first = [_first_error(_lines(log)) or ""]
    for message in _messages()[group]:
        says = re.compile(message.says)
        if line := next(filter(says.search, first if message.only_first else lines), None):
            if message.and_next:
                line = " ".join(lines[lines.index(line) :][:2]).strip()
            return (message.is_code and first[0]) or printable(_shortened(line)), message
    return None


def first_cause(log: str) -> str | None:
    """The line that tells a known cause, or else the first real error. Later ones are mostly its echoes."""
    known = known_cause(log)
    return known[0] if known else _first_error(_lines(log))


def _first_error(lines: Sequence[str]) -> str | None:
    in_traceback = False
    # A delegate calls each operator that it leaves to the CPU an error, and is applied all the same.
    applied = max((at for at, line in enumerate(lines) if re.search(r"pplied \w+ delegate", line)), default=0)
    for line in [*(line for line in lines[:applied] if "support" not in line), *lines[applied:]]:
        if line.startswith("Traceback (most recent call last)"):
            in_traceback = True
        elif in_traceback:
            if re.match(r"[\w.]+(?:Error|Exception|Fail|Argument|Graph|Protobuf|Implemented)(?:: |$)", line):
                return line
        elif _ERROR.search(line) and not (_NOISE.search(line) or _WARNING.search(line)):
            return line
    return None


def with_cause(failure: str, log: str) -> str:
    """Add the log's cause to a reason that does not quote it already."""
    cause = first_cause(log)
    if not cause or cause in failure or _without_log_prefix(cause) in failure:
        return failure
    if failure in cause or failure.rpartition(": ")[2] in cause:
        return failure
    return f"{failure} (first error: {cause})"


def last_lines(failure: str, log: str) -> list[str]:
    """Evidence for a log in an unknown format: one that gave no result, and reports no error."""
    if not failure.startswith(NO_RESULT) or first_cause(log):
        return []
    lines = [line for line in _lines(log) if not line.startswith("[farm: ")]
    return [
        f"its output ends: {' | '.join(line[:80] for line in lines[-3:])}" if lines else "it printed nothing"
    ]


def complaints(log: str) -> list[str]:
    """Warnings that quote the errors and version mismatches in the log of a run that finished."""
    said = dict.fromkeys(
        _without_log_prefix(line)
        for line in _lines(log)
        if _VERSION_WARNING.search(line) or (_LOGGED_ERROR.search(line) and not _NOISE.search(line))
    )
    # A version mismatch explains the other errors, so it is never among those that are only counted.
    ranked = sorted(said, key=lambda line: not _VERSION_WARNING.search(line))
    warnings = [f"the tool finished, but reported: {line}" for line in ranked[:_MOST_COMPLAINTS]]
    if (more := len(ranked) - _MOST_COMPLAINTS) > 0:
        warnings.append(f"the tool reported {more} more errors, which are in its log")
    return warnings


def _without_log_prefix(line: str) -> str:
    """Drop a logger's time stamp, so that a message reads the same in every launch."""
    stamped = r"[^]\n]{0,60}?\d\d:\d\d:\d\d[^]\n]{0,200}\] *"
    return re.sub(rf"^{stamped}(?=.*[A-Za-z])", "", line)


def require_started(done: CompletedProcess[str], tool: str) -> None:
    """A tool that is missing, lacks a library or may not be executed is the lab's fault."""
    if known := known_cause(output_of(done), "start"):
        raise known[1].error(f"{tool} could not start: {known[0]}")
    if advice := _ADVICE_BY_STATUS.get(done.returncode):
        refusals = filter(_SHELL_REFUSAL.search, reversed(_lines(output_of(done))))
        said = next(refusals, f"it {exit_text(done.returncode)}")
        raise LabError(f"{tool} could not start: {said}", advice=advice)


def require_success(done: CompletedProcess[str], tool: str, said: str | None = None) -> None:
    """Fail the case when a tool exited with an error or crashed. `said` is the reason that a parser found."""
    if not done.returncode:
        return
    require_started(done, tool)
    reason = with_cause(said, output_of(done)) if said else _reason(output_of(done))
    raise CaseFailure(f"{tool} {exit_text(done.returncode)}" + (f": {reason}" if reason else ""))


def output_of(done: CompletedProcess[str]) -> str:
    return f"{done.stdout or ''}\n{done.stderr or ''}"


def _reason(log: str) -> str:
    """A known cause alone. Otherwise the first error, and the last line where it adds to that."""
    if known := known_cause(log):
        return known[0]
    lines = _lines(log)
    last = [line for line in lines if not _SIGNAL.search(line) or _ERROR.search(line)][-1:]
    return " ... ".join(dict.fromkeys(filter(None, [_first_error(lines), *last])))


def _lines(log: str) -> list[str]:
    return [printable(_shortened(line)) for line in clean_log(log).split("\n") if line]


def _shortened(line: str) -> str:
    return line if len(line) <= 2 * _QUOTED_END else f"{line[:_QUOTED_END]} ... {line[-_QUOTED_END:]}"
