"""A shell on a board. Deadlines, limits and cancelling are here; a subclass carries the bytes."""

import contextlib
import hashlib
import itertools
import logging
import math
import os
import posixpath
import re
import secrets
import shlex
import socket
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from farm.errors import Cancelled, CaseFailure, CommandTimeout, DiskFull, LabError, LinkError
from farm.host import clock
from farm.host.secrets import masked, protect_variables
from farm.host.user import start_time
from farm.text import printable, size_text
from farm.transports.shell import scripts
from farm.transports.shell.output import OnBytes, OutputStream, RunningCommand
from farm.transports.shell.sources import Payload

log = logging.getLogger("farm.remote")

OUTPUT_LIMIT = 64 * 1024**2
# A board that has been silent for QUIET seconds is asked for a sign of life, and has PATIENCE to give it.
QUIET = 2.0
PATIENCE = 8.0
# How often the host looks at its clock and for an interrupt. The board sees nothing of it.
TICK = 0.1
_LONGEST_TICK = 0.5
# Past this many open shells, each wakes less often, or listening to them all would keep the host busy.
_CROWD, _MOST_POLLING_FACTOR = 32, 4

_NO_ROOM = ("No space left", "uota exceeded")
_NOT_WRITABLE = re.compile("Read-only file system|Permission denied")
_CANNOT_RUN = 126
# How glibc and musl fail to load a library from a noexec folder.
_CANNOT_LOAD = re.compile(rb"failed to map segment|Error loading shared library .*not permitted")
_SESSION_NAME = re.compile(r"(?P<owner>(?P<machine>[0-9a-f]{6})-(?P<pid>\d+)-\d+)-[0-9a-f]{6}")

_open_sessions: set[str] = set()


@dataclass(frozen=True)
class Completed:
    exit_code: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")


@dataclass(frozen=True)
class Facts:
    """What a board says of itself when a session begins."""

    tools: frozenset[str]
    workdir: str
    home: str
    login_folder: str
    sh: str
    workdir_complaint: str = ""

    @classmethod
    def parse(cls, reply: bytes) -> Self:
        complaint, tools, workdir, home, folder, sh = scripts.decode(reply).split("\0")[-6:]
        return cls(frozenset(tools.split()), posixpath.normpath(workdir), home, folder, sh or "sh", complaint)


def polling_factor() -> float:
    """A factor on a silent shell's polling intervals, which grows with the number of open shells."""
    return min(max(len(_open_sessions) / _CROWD, 1), _MOST_POLLING_FACTOR)


class Shell(contextlib.AbstractContextManager["Shell"]):
    """Runs one command at a time. After a LinkError it is dead: connect again."""

    facts: Facts
    # An interactive shell may have aliases, so even a chore needs a fresh one.
    is_interactive = True

    def __init__(self, name: str, session: str | None = None) -> None:
        self.name = name
        self.output_limit = OUTPUT_LIMIT
        self.warning: str | None = None  # of something amiss with the login that did not stop it
        self._session = session or _begin_session()
        self._folder = self._session
        self._numbers = itertools.count(1)
        self._turn = threading.RLock()
        self._depth = 0
        self._refuses = False
        self._shows_commands = True
        self._interrupted = threading.Event()
        self._death: str | None = None

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def workdir(self) -> str:
        return self.facts.workdir

    @property
    def tempdir(self) -> str:
        """A folder that is removed with this session, or by `reap_leftovers` if the harness dies."""
        return f"{self.workdir}/{scripts.SESSIONS}/{self._folder}"

    def absolute(self, path: str) -> str:
        """A board path as its login shell would read it."""
        if scripts.is_in_home(path):
            path = self.facts.home.rstrip("/") + path[1:] or "/"
        return posixpath.join(self.facts.login_folder, path)

    def run(
        self,
        command: str,
        *,
        timeout: float | None = 60,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        on_stdout: OnBytes | None = None,
        on_stderr: OnBytes | None = None,
        own_shell: bool = True,
    ) -> Completed:
        """Run shell text with no stdin. A stream that has a listener is passed on and not kept."""
        with self.operation():
            self.raise_if_interrupted()
            if self._shows_commands:
                log.debug("%s$ %s", self.name, masked(command))
            protect_variables(env or {})
            tag = f"{self._session}.{next(self._numbers)}."
            sh = self.facts.sh if own_shell else None
            script = scripts.launch(command, sh, tag, cwd and self.absolute(cwd), env or {})
            stdout, stderr = (
                OutputStream(listener, self.output_limit) for listener in (on_stdout, on_stderr)
            )
            running = RunningCommand(command, script, tag, stdout, stderr)
            self._run_to_end(running, math.inf if timeout is None else timeout)
            if stdout.overflowed or stderr.overflowed:
                raise CaseFailure(
                    f"the command printed more than {size_text(self.output_limit)} on {self.name} "
                    "and was stopped; make it quieter, or send its output to a file"
                )
            if running.exit_code is None:
                self.raise_if_interrupted()
                message = f"timed out after {timeout:g} s on {self.name} and was killed"
                raise CommandTimeout(message, bytes(stdout.kept), bytes(stderr.kept))
        done = Completed(running.exit_code, bytes(stdout.kept), bytes(stderr.kept))
        did_not_load = done.exit_code and _CANNOT_LOAD.search(done.stdout[-4096:] + done.stderr[-4096:])
        if cwd and cwd.startswith(self.workdir) and (done.exit_code == _CANNOT_RUN or did_not_load):
            self.require_usable_workdir()
        return done

    def chore(self, script: str, *, timeout: float | None = None, **options: Any) -> Completed:
        """Run the product's own housekeeping, which by default has no deadline while the board answers."""
        return self.run(script, timeout=timeout, own_shell=self.is_interactive, **options)

    def require_writable_workdir(self) -> None:
        if found := _NOT_WRITABLE.search(self.facts.workdir_complaint):
            raise self._bad_workdir(f"cannot be written ({found[0]})")

    def require_usable_workdir(self) -> None:
        """Raise unless it can both hold files and run programs."""
        self.require_writable_workdir()
        probe = shlex.quote(f"{self.tempdir}/runs")
        if self.run(f"echo : >{probe} && chmod 700 {probe} && {probe}").exit_code == _CANNOT_RUN:
            raise self._bad_workdir("lets no program run (it is mounted noexec)")

    def _bad_workdir(self, why: str) -> LabError:
        return LabError(
            f"the workdir of {self.name}, {self.workdir}, {why}; "
            "set workdir to a folder that allows it, or mount it rw,exec"
        )

    def _run_to_end(self, command: RunningCommand, timeout: float) -> None:
        """Return once the command has ended or, with no exit code, has been killed."""
        self._start(command)
        deadline, wait = clock.now() + timeout, TICK
        try:
            while command.exit_code is None:
                left = deadline - clock.now()
                self._collect(command, max(0, min(wait, left)))
                wait = min(wait * 2, _LONGEST_TICK * polling_factor())
                overflowed = command.stdout.overflowed or command.stderr.overflowed
                if left <= 0 or overflowed or self._interrupted.is_set():
                    break
        except LinkError:
            raise
        except BaseException:
            # Ctrl-C, or a listener that failed.
            command.stdout.listener = command.stderr.listener = None
            with contextlib.suppress(LinkError):
                self._kill(command)
            raise
        if command.exit_code is None:
            self._kill(command)

    def require(self, script: str, purpose: str) -> bytes:
        """A chore that must succeed."""
        done = self.chore(script)
        if done.exit_code:
            raise self.failure(purpose, done.stderr)
        return done.stdout

    def failure(self, purpose: str, complaint: bytes) -> LabError:
        text = printable(complaint.decode(errors="replace")).strip()
        if any(sign in text for sign in _NO_ROOM):
            return DiskFull(f"{self.name} has no room to {purpose}; free some space, or use another folder")
        cause = text.splitlines()[0] if text else "it failed"
        if _NOT_WRITABLE.search(cause):
            choice = "set workdir to" if self.workdir in purpose + cause else "use"
            cause += f"; {choice} a folder that this login can write to, or mount it rw"
        return LabError(f"cannot {purpose} on {self.name}: {cause}")

    @contextlib.contextmanager
    def operation(self) -> Iterator[None]:
        """Hold the shell for several steps, any of which `interrupt` cancels."""
        with self._turn:
            if self._death:
                raise LinkError(self._death)
            if not self._depth:
                self._interrupted.clear()
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1

    def interrupt(self) -> None:
        """From another thread: kill what is running, whose caller gets Cancelled."""
        self._interrupted.set()

    def refuse_commands(self) -> None:
        """Like `interrupt`, and it also cancels every later command."""
        self._refuses = True
        self.interrupt()

    def raise_if_interrupted(self) -> None:
        if self._refuses or self._interrupted.is_set():
            self._interrupted.clear()
            raise Cancelled(f"stopped on {self.name}")

    def reap_leftovers(self) -> None:
        """Kill what dead harnesses left running from this workdir, and remove their temporary files."""
        folder = shlex.quote(f"{self.workdir}/{scripts.SESSIONS}")
        listed = self.chore(f'cd {folder} && for s in *; do echo "$s"; done', timeout=60).stdout
        if dead := [name for name in scripts.decode(listed).split("\n") if is_abandoned(name)]:
            steps = "".join(f"farm_kill {name}.; farm_forget {folder}/{name}\n" for name in dead)
            self.run(scripts.FUNCTIONS + steps, timeout=None)

    def kill_all(self) -> None:
        """End whatever this shell's commands started, also in the background."""
        self.refuse_commands()
        with self._turn:
            if not self._death:
                self._kill_session()

    def close(self) -> None:
        self.interrupt()
        with self._turn:
            try:
                self._disconnect()
            finally:
                self._death = self._death or f"the connection to {self.name} is closed"
                _open_sessions.discard(self._session)

    def _lost(self, why: str) -> LinkError:
        """Mark the shell dead. The first reason given is the true one."""
        self._death = self._death or f"{self.name} {why}"
        _open_sessions.discard(self._session)
        return LinkError(self._death)

    @abstractmethod
    def upload(self, folder: str, files: Mapping[str, Payload], advance: Callable[[int], None]) -> set[str]:
        """Write files under `folder`, whose subfolders exist. Returns those it also verified and stamped."""

    @abstractmethod
    def _start(self, command: RunningCommand) -> None: ...

    @abstractmethod
    def _collect(self, command: RunningCommand, wait: float) -> None:
        """Take in output for up to `wait` seconds, and set the exit code once all of it is in."""

    @abstractmethod
    def _kill(self, command: RunningCommand) -> None:
        """Kill the command's processes, and take in what they had printed."""

    @abstractmethod
    def _kill_session(self) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None: ...


def _begin_session() -> str:
    """A name for a connection, from which a later run can tell whether its owner still lives."""
    _open_sessions.add(name := f"{_owner(os.getpid())}-{secrets.token_hex(3)}")
    return name


def is_abandoned(name: str) -> bool:
    """Whether this names a session that nobody will close. Ask only while holding the board's lease."""
    if name in _open_sessions or not (match := _SESSION_NAME.fullmatch(name)):
        return False
    pid = int(match["pid"])
    return pid == os.getpid() or match["owner"] != _owner(pid)


def _owner(pid: int) -> str:
    """Machine, process and its start time, since process ids are reused."""
    return f"{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:6]}-{pid}-{start_time(pid) or 0}"
