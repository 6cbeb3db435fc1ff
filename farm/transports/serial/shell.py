"""The shell protocol on a serial console.

Output cannot be sent as it is printed, since lost bytes must be asked for again. It is spooled to files of
limited size, outside the workdir so that a full one does no harm, and fetched in checksummed chunks.
"""

import contextlib
import itertools
import math
import re
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Self

from farm.config.links import SerialLink, password_for
from farm.errors import CaseFailure, DiskFull, LabError, LinkError
from farm.host import clock
from farm.text import size_text
from farm.transports.serial import boot
from farm.transports.serial.boot import BootWatch
from farm.transports.serial.files import SerialFiles, assign
from farm.transports.serial.framing import Wire
from farm.transports.serial.port import Console
from farm.transports.shell import base, checksums, scripts
from farm.transports.shell.base import Facts, Shell
from farm.transports.shell.output import OnBytes, RunningCommand, Until, new_marker
from farm.transports.shell.sources import Payload

_OUTPUT_LIMIT = 16 * 1024**2
# How much more of a killed command's output is worth the wait.
_PARTIAL_SECONDS = 3
_STREAM_INTERVAL = 0.5
# How long one channel listens before another may have the wire.
_LISTEN_SECONDS = 0.1
# A board ends what we started once it has not heard from us for between this and twice this.
WATCHDOG_SECONDS = 10

# The spool $D holds the command j, its shell's pid p, its outputs o and e, x once it has ended, and v if an
# output passed $L blocks. On a real console, kernel messages below errors are held back for the session.
# $N numbers the channel, and $E is the spool of the first, which holds the others'.
# Nothing tells a board that the host has gone. So a watchdog fills $H, which each line from the host
# empties, and ends the session when it finds it still full.
_SETUP = """\
exec 2>/dev/null; export {tag}={session}.0.; unset CDPATH GREP_OPTIONS TMOUT
for D in /dev/shm /tmp /run /data/local/tmp "$HOME" ""; do
[ -d "$D" ] && D=$D/{spool} && mkdir -m 700 "$D" && printf %9999s . >"$D/b" && break
case $D in */{spool}) rm -rf "$D";; esac
done
C() {{ exec 6<&0
{{ (ulimit -c 0; ulimit -f $L; exec cat) >>"$D/$1" || {{ : >"$D/v"; : >"$D/x"; }}; }} <&6 & }}
S() {{ L=$1; rm -f "$D"/[oevxp]; : >"$D/o"; : >"$D/e"
({{ {{ sh "$D/j" 4>&1 >&5 5>&- | C e 5>&-; }} 5>&1 | C o; : >"$D/x"; echo "{{fx$N}}"; }} </dev/null &); }}
K=; k=/proc/sys/kernel/printk
case $(readlink /proc/$$/fd/0) in /dev/tty*|/dev/console) read K y <$k; [ $K -gt 4 ] && echo 4 >$k;; esac
Y=$(stty -g) && stty -echo
Q() {{ [ -z "$K" ] || echo $K >$k; stty $Y; farm_kill {session}.w.; farm_forget "$Z"; rm -rf "$E"; }}
trap 'unset {tag}; farm_kill {session}.; Q; exit' INT HUP
N=0; E=$D; [ -z "$E" ] || {{ H=$E/h; ({tag}={session}.w. sh -c '
while echo >"$1"; sleep {seconds}; do [ -s "$1" ] && kill -HUP $2 && exit; done
' watchdog "$H" $$ </dev/null >/dev/null &); }}
"""
_PROMPT = r"[#$>%] *$"
_LOGIN = re.compile(r"(?<!Last )login: *$", re.IGNORECASE)
_PASSWORD = re.compile(r"password: *$", re.IGNORECASE)
_NEW_PASSWORD = re.compile(r"(current|new|old)\b.*password: *$", re.IGNORECASE)
# Seconds to wait for the loop to start, at each try. A slow board gets these whatever the timeout.
_LOOP_WAITS = (2, 4, 8, 16)


class SerialShell(Shell):
    """One channel of a console. Each has a spool of its own, so that their commands can run at once."""

    _files: SerialFiles
    _spool_limit: int

    def __init__(self, wire: Wire, session: str | None = None, channel: int = 0) -> None:
        super().__init__(wire.name, session)
        self._wire, self._channel = wire, channel
        self._channels = itertools.count(1)
        self.output_limit = _OUTPUT_LIMIT
        self._left_a_script = False  # one that ran to its end has removed itself
        self._closed = threading.Event()

    @classmethod
    def open(
        cls, name: str, link: SerialLink, workdir: str, on_console: OnBytes | None, boot: BootWatch
    ) -> Self:
        password = password_for(name, link)
        shell = cls(Wire(name, Console(link), link.baud, on_console, boot))
        try:
            log_in(shell._wire, link.user, password, link.connect_timeout)
            shell._begin(workdir)
        except BaseException:
            shell._lost("could not start a shell")
            shell.close()
            raise
        return shell

    def _begin(self, workdir: str) -> None:
        setup = _SETUP.format(
            tag=scripts.TAG,
            session=self._session,
            spool=f"{scripts.PARTIAL}-{self._session}",
            seconds=math.ceil(WATCHDOG_SECONDS + self._wire.patience - base.PATIENCE),
        )
        with self._on_wire():
            assign(self._wire, "u", scripts.FUNCTIONS + setup)
            probe = f"for t in {scripts.TOOLS};do command -v $t >/dev/null&&r=$r,$t;done"
            tools = self._wire.request(f'eval "$u";{probe};[ -n "$D" ]||r=')
            if not tools:
                raise DiskFull(f"{self.name} has no room in /dev/shm, /tmp or /run for a command's output")
            self._files = SerialFiles(self._wire, frozenset(tools.decode().split(",")))
            free = self._wire.request('set -- $(df -Pk "$D"|tail -n 1);r=$4') or b""
        # Two outputs share the spool, and a third of it stays free.
        self._spool_limit = int(free) * 1024 // 3 if free.isdigit() else _OUTPUT_LIMIT
        self.facts = Facts(frozenset(), "", "", "", "sh")
        self.facts = Facts.parse(self.require(scripts.hello(workdir, self._session), "start a session"))
        with self._on_wire():
            assign(self._wire, "Z", self.tempdir)
            self._wire.request('printf %s "$D" >"$Z/partial-spool"')
        threading.Thread(target=self._keep_alive, name=f"keep {self.name} alive", daemon=True).start()

    def _keep_alive(self) -> None:
        with contextlib.suppress(LabError):
            while not self._closed.wait(WATCHDOG_SECONDS / 10):
                with self._wire.turn():
                    is_idle = clock.now() - self._wire.last_sent > WATCHDOG_SECONDS / 5
                    if is_idle and not self._closed.is_set():
                        self._wire.keep_alive()

    def sibling(self) -> "SerialShell":
        """A second shell on the same console. Its tag extends ours, so whatever ends us ends it too."""
        channel = next(self._channels)
        other = SerialShell(self._wire, f"{self._session}.b{channel}", channel)
        other.facts, other._files, other._spool_limit = self.facts, self._files, self._spool_limit
        other._folder = f"{self._session}/b{channel}"
        with other._on_wire():
            self._wire.request('mkdir "$D" "$Z/b$N"')
        return other

    @contextlib.contextmanager
    def _on_wire(self) -> Iterator[None]:
        try:
            with self._wire.turn():
                if self._wire.channel != self._channel:
                    self._wire.request(f"N={self._channel};D=$E" + ("/$N" if self._channel else ""))
                    self._wire.channel = self._channel
                yield
        except LinkError as error:
            raise self._lost(str(error).replace("the serial port", "was lost: its serial port")) from None

    def _start(self, command: RunningCommand) -> None:
        marker = new_marker()
        self._ends = Until(marker, command.stdout.add), Until(marker, command.stderr.add)
        self._positions = (0, 0)
        self._streams = bool(command.stdout.listener or command.stderr.listener)
        self._limit = self._spool_limit if self._streams else min(self._spool_limit, self.output_limit)
        script = (
            f'echo $$ >"${{0%j}}p"; rm -f "$0"; trap : TERM; (exec 2>&4 4>&-; {command.script}); '
            f'echo "{marker}$?"; echo {marker} >&4\n'
        )
        with self._on_wire():
            if self._left_a_script:
                self._wire.request(': >"$D/j"')
            self._left_a_script = True
            self._files.append('"$D/j"', scripts.encode(script), lambda _: self.raise_if_interrupted())
            self._wire.ended.discard(self._channel)
            self._wire.request(f"S {self._limit // 512 + 1}")
        self._asked = clock.now()

    def _collect(self, command: RunningCommand, wait: float) -> None:
        with self._on_wire():
            if self._channel not in self._wire.ended:
                self._wire.listen(min(wait, _LISTEN_SECONDS))
            if clock.now() - self._asked > (_STREAM_INTERVAL if self._streams else base.QUIET):
                self._wire.ping()
                if self._streams:
                    self._fetch()
                self._asked = clock.now()
            if self._channel not in self._wire.ended:
                return
            # Most output fits one reply, and then it cannot have passed the limit.
            self._fetch()
            if not self._has_all() and self._wire.request('[ -f "$D/v" ]&&r=over'):
                raise CaseFailure(
                    f"the command printed more than {size_text(self._limit)}, the most that {self.name} can "
                    "hold for its serial link, and was stopped; make it quieter, or use ssh or adb"
                )
        # The command has ended, so the time its output takes on the wire is not held against it.
        while not self._has_all() and not self._interrupted.is_set():
            with self._on_wire():
                if not self._fetch():
                    break
        if self._has_all():
            command.exit_code = int(self._ends[0].trailer or b"")
            self._left_a_script = False

    def _has_all(self) -> bool:
        return all(end.trailer is not None for end in self._ends)

    def _fetch(self) -> bool:
        stdout, stderr = self._files.fetch(self._positions)
        self._positions = (self._positions[0] + len(stdout), self._positions[1] + len(stderr))
        self._ends[0].feed(stdout)
        self._ends[1].feed(stderr)
        return bool(stdout or stderr)

    def _kill(self, command: RunningCommand) -> None:
        with self._on_wire():
            give_up = clock.now() + 2 * self._wire.patience
            kill = f'[ -f "$D/x" ]&&r=ended;(farm_kill {command.tag} $([ $r ]||cat "$D/p"))'
            while not self._wire.request(kill):
                if clock.now() > give_up:
                    raise LinkError("cannot kill the command, which is probably stuck in a driver")
            enough = clock.now() + _PARTIAL_SECONDS
            while not self._has_all() and clock.now() < enough and self._fetch():
                pass

    def upload(self, folder: str, files: Mapping[str, Payload], advance: Callable[[int], None]) -> set[str]:
        def advance_or_stop(count: int) -> None:
            advance(count)
            self.raise_if_interrupted()

        algorithm = checksums.quickest(self, files.values())
        with self._on_wire():
            for name, source in files.items():
                assign(self._wire, "F", f"{folder}/{name}")
                self._wire.request('true >"$F"')
                for chunk in source.hashed_chunks(algorithm):
                    self._files.append('"$F"', chunk, advance_or_stop)
        return set()

    def _kill_session(self) -> None:
        with self._on_wire():
            self._wire.request(f"(farm_kill '{self._session}.[1-9]')")

    def _disconnect(self) -> None:
        self._closed.set()
        with contextlib.suppress(LabError), self._on_wire():
            if self._channel:
                self._wire.request('farm_forget "$Z/b$N";rm -rf "$D"')
            elif not self._death:
                self._wire.death = "is no longer connected"
                self._wire.request("Q;trap - INT")
                self._wire.console.write(b"\x03")
        if not self._channel:
            self._wire.console.close()


def log_in(wire: Wire, user: str | None, password: str | None, timeout: float) -> None:
    """Go from whatever state the console is in to the request loop, as a person at a terminal would."""
    deadline, patience, refusals = clock.now() + timeout, 0.5, 0
    loop_waits = list(_LOOP_WAITS)
    wire.converse(b"", None, boot.COUNTDOWN_TICK)
    while True:
        _wait_for_boot(wire, deadline)
        if (seen := _fresh_prompt(wire, patience)) is None:
            continue
        if _LOGIN.search(seen):
            refusals += not _answer_login(wire, user, password, timeout)
            if refusals > 1:
                raise LabError(f"{wire.name} refused the login; check user and password_env under serial")
        has_shell = not _PASSWORD.search(seen) and _shell_answers(wire, patience + 0.5)
        if has_shell and wire.start_loop(loop_waits.pop(0) if loop_waits else _LOOP_WAITS[0]):
            return
        patience = min(2 * patience, 8)
        if clock.now() > deadline and not (has_shell and loop_waits):
            break
    if readers := wire.console.other_readers():
        raise LabError(f"the console of {wire.name} is also open in {readers}; close that first")
    hint = "its shell needs md5sum and printf" if has_shell else "check its power, the cable and baud"
    raise LinkError(f"no shell answered on the console of {wire.name} in {timeout:g} s; {hint}")


def _wait_for_boot(wire: Wire, deadline: float) -> None:
    """Wait for a boot to end, typing nothing: Ctrl-C could end a start-up script."""
    while wire.boot.is_booting or (wire.boot.boot_prompt and not wire.boot.is_quiet):
        if wire.boot.is_quiet:
            wire.boot.raise_if_at_boot_prompt(wire.name)
        if clock.now() > deadline and not wire.boot.boot_prompt:
            said = f'last said "{wire.boot.last_words}"' if wire.boot.last_words else "is silent"
            raise LinkError(f"{wire.name} has not come up: its console {said}; check its power and image")
        wire.converse(b"", None, 0.1)


def _fresh_prompt(wire: Wire, patience: float) -> str | None:
    """What the console shows after Ctrl-C and Enter; None if the board turns out to be booting."""
    # Ctrl-C ends a half-typed line, a running program, or the loop of a harness that died.
    seen = wire.converse(b"\x03", None, 1, quiet=0.1)
    # Enter would make U-Boot repeat its last command.
    wire.boot.raise_if_at_boot_prompt(wire.name)
    if not wire.boot.is_booting:
        seen += wire.converse(b"\n", f": *$|{_PROMPT}", patience)
        wire.boot.raise_if_at_boot_prompt(wire.name)
    return None if wire.boot.is_booting else seen


def _answer_login(wire: Wire, user: str | None, password: str | None, timeout: float) -> bool:
    seen = wire.converse(f"{user or 'root'}\n".encode(), f"assword: *$|incorrect|{_PROMPT}", timeout)
    if _PASSWORD.search(seen) and not _NEW_PASSWORD.search(seen):
        if password is None:
            raise LabError(f"{wire.name} asks for a password; set user and password_env under its serial key")
        # Never shown: a console may echo it.
        time.sleep(0.1)
        seen = wire.converse(
            f"{password}\n".encode(), f"assword: *$|incorrect|{_PROMPT}", timeout, show=False
        )
    if _NEW_PASSWORD.search(seen):
        # Whatever was typed next would become the password.
        wire.console.write(b"\x03")
        raise LabError(
            f"{wire.name} wants a new password, as the old one has expired; log in by hand and set one"
        )
    return "incorrect" not in seen


def _shell_answers(wire: Wire, wait: float) -> bool:
    # No quotes, so a lost character cannot leave the shell waiting for one. Its echo cannot match.
    word = secrets.token_hex(3)
    line = f"echo {word}$((6*7))\n".encode()
    return not wire.boot.is_booting and f"{word}42" in wire.converse(
        line, f"{word}42|assword: *$", wait, show=False
    )
