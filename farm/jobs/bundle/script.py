"""A case's launch as a shell script. The runtime is rehearsed on a board that only takes notes."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NoReturn

from farm.errors import FarmError
from farm.runner.launcher import Launcher
from farm.runtimes.job import TELEMETRY_OFF, Job, shell_glob
from farm.runtimes.registry import find_runtime
from farm.transports.shell.base import Completed

# In a rehearsal, @NAME@ stands for what the script will have in $NAME.
_HERE = "/@HERE@"
_VARIABLE = re.compile(r"/?@(HERE|TOOL\d*)@")
_QUOTED_OR_VARIABLE = re.compile(rf"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|{_VARIABLE.pattern}""")
_HELP = re.compile(r" (--help|-h) 2>&1$")

_OPENING = """\
#!/bin/sh
# Repeats one launch of the case in this bundle. Run it on the board; it needs nothing of npu-farm.
# The tool's log goes to stdout, and what the tool saves goes to outputs/. Set TOOL to name another program.
HERE=$(cd "$(dirname "$0")" && pwd) || exit 2
mkdir -p "$HERE/files" && cd "$HERE/files" || exit 2

need() {
    [ -e "$1" ] && return
    echo "files/$1 is missing: add it, or ask for a bundle made with --with-files" >&2
    exit 2
}

find_tool() {
    for tool; do
        [ -f "./$tool" ] && echo "./$tool" && return
        command -v "$tool" && return
    done
    echo "found none of: $*; install it, or set TOOL" >&2
    return 1
}
"""


class _Over(FarmError):
    """The runtime wants what only a real board could give, so the launch is behind it."""


@dataclass
class Rehearsal:
    """A `BoardAccess`. It answers every command with the case's log, which shows what the tool can do."""

    log: bytes
    learnt: dict[str, Any] = field(default_factory=lambda: {"LD_LIBRARY_PATH": ""})
    files: dict[str, Path | bytes] = field(default_factory=dict)
    tools: list[Sequence[str]] = field(default_factory=list)  # the candidates for each
    steps: list[tuple[str, Mapping[str, str]]] = field(default_factory=list)
    _folders: int = 0

    @classmethod
    def of(cls, launcher: Launcher, log: bytes) -> "Rehearsal":
        board = cls(log)
        job = launcher.job(board, launcher.case.samples)
        rehearsed = _RehearsedJob(**{item.name: getattr(job, item.name) for item in fields(job)})
        rehearsed.tools = board.tools
        with suppress(FarmError):
            find_runtime(launcher.case.runtime)().run(rehearsed)
        return board

    def deploy(self, slot: str, files: Mapping[str, Path | bytes]) -> str:
        self.files |= files
        return f"{_HERE}/files"

    def scratch(self) -> str:
        self._folders += 1
        return f"{_HERE}/outputs" + f"/{self._folders}" * (self._folders > 1)

    def run(self, command: str, *, env: Mapping[str, str] | None = None, **_: Any) -> Completed:
        if not command.startswith(TELEMETRY_OFF):  # a question to the board, and no part of the launch
            return Completed(0, b"", b"")
        if not _HELP.search(command):
            self.steps.append((command.removeprefix(TELEMETRY_OFF), env or {}))
        return Completed(0, self.log, b"")

    def fetch(self, folder: str) -> NoReturn:
        raise _Over

    def console(self) -> NoReturn:
        raise _Over

    def release_console(self) -> NoReturn:
        raise _Over

    def raise_if_cancelled(self) -> None:
        return

    def script(
        self, needed: Sequence[str], programs: Sequence[str], is_private: Callable[[str], bool]
    ) -> str:
        """`needed` files must be there, and `programs` among them must be executable."""
        lines = [_OPENING, *(f"need {shlex.quote(name)}" for name in needed)]
        lines += [f"chmod +x {shlex.quote('./' + name)}" for name in programs]
        for number, candidates in enumerate(self.tools):
            # Another board has the tool in another place.
            names = [name for name in candidates if not is_private(name)]
            names += [
                "python3" if name.startswith("python") else name
                for name in map(posixpath.basename, candidates)
            ]
            tool, words = _tool(number), " ".join(map(shell_glob, dict.fromkeys(names)))
            lines.append(f'[ -n "${tool}" ] || {tool}=$(find_tool {words}) || exit 2')
        lines += ['rm -rf "$HERE/outputs"', TELEMETRY_OFF.rstrip("; "), "status=0"]
        for command, env in self.steps:
            lines += ["(", *_exports(env, is_private), _with_variables(command), ") || status=$?"]
        return "\n".join([*lines, "exit $status\n"])


class _RehearsedJob(Job):
    tools: list[Sequence[str]]

    def tool(self, *defaults: str, name: str | None = None) -> str:
        own = [self.case.settings.tool] if self.case.settings.tool and name is None else []
        candidates = own or list(self.case.board.tools.get(name or self.case.runtime, defaults))
        if candidates not in self.tools:
            self.tools.append(candidates)
        return f"@{_tool(self.tools.index(candidates))}@"


def _tool(number: int) -> str:
    return f"TOOL{number + 1}" if number else "TOOL"


def _exports(env: Mapping[str, str], is_private: Callable[[str], bool]) -> Iterator[str]:
    for name, value in env.items():
        if is_private(_VARIABLE.sub("", value)):
            yield f"# {name} was set too, and is left out as private."
        else:
            inherited = "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" if name == "LD_LIBRARY_PATH" else ""
            yield f"export {name}={_with_variables(shlex.quote(value))}" + f'"{inherited}"' * bool(inherited)


def _with_variables(command: str) -> str:
    """Each variable stays one word, whatever quotes it stands in."""

    def fill(found: re.Match[str]) -> str:
        forms = {"'": "'\"${\\1}\"'", '"': "${\\1}"}
        return _VARIABLE.sub(forms.get(found[0][0], '"${\\1}"'), found[0])

    return _QUOTED_OR_VARIABLE.sub(fill, command)
