"""Errors, classed by who must act. Each message says what happened and how to mend it."""

from collections.abc import Iterable
from dataclasses import dataclass


class FarmError(Exception):
    """An expected failure: shown as one message, never as a traceback."""

    cause: str | None = None  # a word that the record keeps, for programs

    def __init__(self, what: object = "", *, evidence: Iterable[str] = (), advice: str | None = None) -> None:
        self.what, self.evidence, self.advice = str(what), tuple(evidence), advice
        super().__init__("; ".join(filter(None, [self.what, *self.evidence, advice])))


class UsageError(FarmError):
    """The command line or a file is wrong. The user must act; no board was touched."""


@dataclass(frozen=True, order=True)
class Problem:
    """One mistake in a file that the user wrote."""

    file: str
    line: int
    key: str
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return ": ".join(part for part in (place, self.key, self.message) if part)


class ConfigError(UsageError):
    """Every mistake found in the inventory and suites, reported together."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class CaseFailure(FarmError):
    """The model, its build or its tool is at fault. The case is `failed` and never retried."""


class CommandTimeout(CaseFailure):
    """A command passed its deadline and was killed, on a board that still answers."""

    def __init__(self, message: str, stdout: bytes = b"", stderr: bytes = b"") -> None:
        super().__init__(message)
        self.stdout = stdout
        self.stderr = stderr


class LabError(FarmError):
    """The lab is at fault in a way that no reboot mends: a refused login, a missing tool, a busy board."""


class BoardBusy(LabError):
    """Another job held the board for longer than this one would wait."""

    cause = "busy"


class DiskFull(LabError):
    """The board has no room for what had to be written."""


class HostShortage(LabError):
    """This computer ran out of files or threads. No board is to blame, so none is recovered."""


class LinkError(LabError):
    """The board cannot be reached, froze or went away. Recovery may help, so the case is retried."""


class Cancelled(FarmError):
    """Work was stopped on purpose: by Ctrl-C, SIGTERM or pytest's `-x`."""
