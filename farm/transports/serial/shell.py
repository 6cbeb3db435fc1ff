"""The shell protocol on a serial console.

Output cannot be sent as it is printed, since lost bytes must be asked for again. It is spooled to files of
limited size, outside the workdir so that a full one does no harm, and fetched in checksummed chunks.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from farm.config.links import SerialLink
from farm.errors import CaseFailure, DiskFull, LabError, LinkError
from farm.host import clock
from farm.text import size_text
from farm.transports.credentials import password_for
from farm.transports.serial.boot import BootWatch
from farm.transports.serial.files import SerialFiles, assign
from farm.transports.serial.framing import Wire
from farm.transports.serial.login import log_in
from farm.transports.serial.port import Console
from farm.transports.shell import base, checksums, scripts
from farm.transports.shell.base import Facts, Shell
from farm.transports.shell.output import Command, Until, new_marker
from farm.transports.shell.sources import Source

_OUTPUT_LIMIT = 16 * 1024**2
# How much more of a killed command's output is worth the wait.
_PARTIAL_SECONDS = 3
_STREAM_INTERVAL = 0.5

# The spool $D holds the command j, its shell's pid p, its outputs o and e, x once it has ended, and v if an
# output passed $L blocks. On a real console, kernel messages below errors are held back for the session.
_SETUP = """\
exec 2>/dev/null; export {tag}={session}.0.; unset CDPATH GREP_OPTIONS TMOUT
for D in /dev/shm /tmp /run /data/local/tmp "$HOME" ""; do
[ -d "$D" ] && D=$D/{spool} && mkdir -m 700 "$D" && printf %9999s . >"$D/b" && break
case $D in */{spool}) rm -rf "$D";; esac
done
C() {{ exec 6<&0
{{ (ulimit -c 0; ulimit -f $L; exec cat) >>"$D/$1" || {{ : >"$D/v"; : >"$D/x"; }}; }} <&6 & }}
S() {{ L=$1; rm -f "$D"/[oevxp]; : >"$D/o"; : >"$D/e"
({{ {{ sh "$D/j" 4>&1 >&5 5>&- | C e 5>&-; }} 5>&1 | C o; : >"$D/x"; echo {{fx}}; }} </dev/null &); }}
K=; k=/proc/sys/kernel/printk
case $(readlink /proc/$$/fd/0) in /dev/tty*|/dev/console) read K y <$k; [ $K -gt 4 ] && echo 4 >$k;; esac
Y=$(stty -g) && stty -echo
Q() {{ [ -z "$K" ] || echo $K >$k; stty $Y; farm_forget "$Z"; rm -rf "$D"; }}
trap 'unset {tag}; farm_kill {session}.; Q; exit' INT HUP
"""


class SerialShell(Shell):
    def __init__(
        self,
        name: str,
        link: SerialLink,
        workdir: str,
        on_console: Callable[[bytes], None] | None,
        boot: BootWatch,
    ) -> None:
        password = password_for(name, link)
        self._wire = Wire(name, Console(link), link.baud, on_console, boot)
        super().__init__(name)
        self.output_limit = _OUTPUT_LIMIT
        self._left_a_script = False  # one that ran to its end has removed itself
        try:
            log_in(self._wire, link.user, password, link.connect_timeout)
            with self._on_wire():
                self._begin(workdir)
        except BaseException:
            self._lost("could not start a shell")
            self.close()
            raise

    def _begin(self, workdir: str) -> None:
        setup = _SETUP.format(
            tag=scripts.TAG, session=self._session, spool=f"{scripts.PARTIAL}-{self._session}"
        )
        assign(self._wire, "u", scripts.FUNCTIONS + setup)
        probe = f"for t in {scripts.TOOLS};do command -v $t >/dev/null&&r=$r,$t;done"
        tools = self._wire.request(f'eval "$u";{probe};[ -n "$D" ]||r=')
        if not tools:
            raise DiskFull(f"{self.name} has no room in /dev/shm, /tmp or /run to hold a command's output")
        self._files = SerialFiles(self._wire, frozenset(tools.decode().split(",")))
        free = self._wire.request('set -- $(df -Pk "$D"|tail -n 1);r=$4') or b""
        # Two outputs share the spool, and a third of it stays free.
        self._spool_limit = int(free) * 1024 // 3 if free.isdigit() else _OUTPUT_LIMIT
        self.facts = Facts(frozenset(), "", "", "", "sh")
        self.facts = Facts.parse(self.require(scripts.hello(workdir, self._session), "start a session"))
        assign(self._wire, "Z", self.tempdir)
        self._wire.request('printf %s "$D" >"$Z/partial-spool"')

    @contextlib.contextmanager
    def _on_wire(self) -> Iterator[None]:
        try:
            yield
        except LinkError as error:
            raise self._lost(str(error).replace("the serial port", "was lost: its serial port")) from None

    def _start(self, command: Command) -> None:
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
            self._wire.command_ended = False
            self._wire.request(f"S {self._limit // 512 + 1}")
        self._asked = clock.now()

    def _collect(self, command: Command, wait: float) -> None:
        with self._on_wire():
            if not self._wire.command_ended:
                self._wire.listen(wait)
            if clock.now() - self._asked > (_STREAM_INTERVAL if self._streams else base.QUIET):
                self._wire.ping()
                if self._streams:
                    self._fetch()
                self._asked = clock.now()
            if not self._wire.command_ended:
                return
            # Most output fits one reply, and then it cannot have passed the limit.
            self._fetch()
            if not self._has_all() and self._wire.request('[ -f "$D/v" ]&&r=over'):
                raise CaseFailure(
                    f"the command printed more than {size_text(self._limit)}, the most that {self.name} can "
                    "hold for its serial link, and was stopped; make it quieter, or use ssh or adb"
                )
            # The command has ended, so the time its output takes on the wire is not held against it.
            while not self._has_all() and not self._interrupted.is_set() and self._fetch():
                pass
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

    def _kill(self, command: Command) -> None:
        with self._on_wire():
            give_up = clock.now() + 2 * self._wire.patience
            kill = f'[ -f "$D/x" ]&&r=ended;(farm_kill {command.tag} $([ $r ]||cat "$D/p"))'
            while not self._wire.request(kill):
                if clock.now() > give_up:
                    raise LinkError("cannot kill the command, which is probably stuck in a driver")
            enough = clock.now() + _PARTIAL_SECONDS
            while not self._has_all() and clock.now() < enough and self._fetch():
                pass

    def upload(self, folder: str, files: Mapping[str, Source], advance: Callable[[int], None]) -> set[str]:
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

    def _disconnect(self) -> None:
        if not self._death:
            with contextlib.suppress(LabError):
                self._wire.request("Q;trap - INT")
                self._wire.console.write(b"\x03")
        self._wire.console.close()
