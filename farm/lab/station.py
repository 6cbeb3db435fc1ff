"""A board in use: leased, connected, and put back as it was found."""

import itertools
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.config.board import Board
from farm.config.links import SerialLink
from farm.errors import Cancelled, CaseFailure, FarmError, LabError, LinkError
from farm.host.capacity import naming_shortages, turns_to_connect
from farm.host.secrets import masked
from farm.lab.conditions import (
    pin_governor_script,
    restore_governor_script,
    sensor_files,
    snapshot_of,
    snapshot_script,
)
from farm.lab.identity import Identity, identify
from farm.lab.lease import Lease
from farm.results import Snapshot
from farm.text import printable, size_text
from farm.transports.connect import connect
from farm.transports.files.cache import DeployCache
from farm.transports.files.transfer import read_folder
from farm.transports.serial.boot import BootWatch
from farm.transports.serial.port import Console
from farm.transports.serial.shell import SerialShell
from farm.transports.shell.base import Completed, Shell

if TYPE_CHECKING:
    from farm.lab.labgrid import Place
_CONSOLE_BYTES = 256 * 1024


def _silent(board: str, text: str) -> None:
    pass


@dataclass(frozen=True)
class LeaseOptions:
    """What one job asks of all the boards that it uses."""

    job: str
    wait: float = 600
    verify: bool = False
    cancel: threading.Event = field(default_factory=threading.Event)
    status: Callable[[str, str], None] = _silent  # what a board is doing now
    notice: Callable[[str, str], None] = _silent  # what a person would want to read in a log
    setup: bool = False  # whether each board's `setup` runs before its first case
    unit: tuple[str, str] | None = None  # the board under acceptance, and its unit's serial number
    token: str = field(default_factory=lambda: secrets.token_hex(8))  # tells this job from every other


class Station(AbstractContextManager["Station"]):
    """Used by one thread at a time; only `interrupt` may come from another."""

    def __init__(self, board: Board, options: LeaseOptions) -> None:
        self.board = self._written = board
        self.options = options
        self.identity = Identity()
        self.learnt: dict[str, Any] = {}
        self.recorder = ConsoleRecorder()
        self.place: Place | None = None
        self.lease: Lease | None = None
        self.fault: str | None = None  # set once the board is given up for the rest of the job
        self.image: str | None = None  # the last line that the board's `setup` printed
        self.was_connected = False
        self._shell: Shell | None = None
        self._cache: DeployCache | None = None
        self._console: Console | None = None
        self._scratch_names = (f"{secrets.token_hex(4)}-{number}" for number in itertools.count())
        self._untidy = self._tidying = False
        self._workloads: list[Station] = [self]  # shared with its neighbours
        self._deploying = threading.Lock()
        self._slot = ""  # of the deploy cache, as last used

    def __exit__(self, *exception: object) -> None:
        self.release()

    def acquire(self) -> None:
        if self.fault:
            raise LabError(self.fault)
        if self.lease:
            return
        try:
            if self._written.labgrid:
                from farm.lab.labgrid import Place

                self.place = Place(self._written, self._written.labgrid)
                self.board = self.place.acquire(self.options.wait, self.options.cancel, self.notice)
            lease = Lease(self.board)
            with naming_shortages():
                lease.acquire(self.options.job, self.options.wait, self.options.cancel, self.notice)
        except LabError as error:
            self.fault = str(error)
            self.release()
            raise
        self.lease = lease
        name, serial = self.options.unit or (None, None)
        if name == self.board.name and self.board.ssh:
            ssh = self.board.ssh.model_copy(update={"unit": serial})
            self.board = self.board.model_copy(update={"ssh": ssh})

    def release(self) -> None:
        try:
            self.tidy()
            self.disconnect()
            self.recorder.stop()
        finally:
            lease, place, self.lease, self.place = self.lease, self.place, None, None
            if lease:
                lease.release()
            if place:
                place.release()

    def lease_holds(self) -> bool:
        """Whether the labgrid lock is still ours. If not, let go of the board, which may be in use."""
        if self.place is None or self.place.still_held():
            return True
        self._untidy = False
        self.release()
        return False

    @property
    def shell(self) -> Shell:
        if self._shell is None:
            if not self.board.shell:
                raise LabError(f"{self.board.name} is a microcontroller, and has no shell")
            self._shell = self.open_shell(self.board)
            if self._shell.warning:
                self.notice(self._shell.warning)
        return self._shell

    def open_shell(self, board: Board) -> Shell:
        """Log in to this board, or to a copy of its entry that names another transport."""
        if board.link == "serial":
            self.recorder.stop()
        return connect(board, on_console=self.recorder.add, boot=self.recorder.boot)

    @contextmanager
    def restarting(self) -> Iterator[None]:
        """Wrap whatever restarts the board, so that nothing is typed on its console until it is up."""
        began = time.monotonic()
        yield
        self.recorder.boot.expect_boot(began, self.board.boot_timeout)

    @property
    def connected(self) -> bool:
        return self._cache is not None or self._console is not None

    def connect(self) -> None:
        """Log in, undo whatever a killed job left behind, and learn who the board is."""
        self.status("connecting")
        takes_a_turn = self.board.link in ("ssh", "adb")
        turn = turns_to_connect.take(self.raise_if_cancelled) if takes_a_turn else nullcontext()
        with naming_shortages(), turn:
            self._connect()

    def give_way(self) -> None:
        """Wait while other boards queue to connect, since the last to start sets the run's length."""
        while turns_to_connect.are_moving:
            self.pause(0.5)

    def _connect(self) -> None:
        if not self.board.shell:
            self.console()
        else:
            if self.board.link != "serial":
                self.record_console()
            self.shell.reap_leftovers()
            self.shell.chore(restore_governor_script(self.shell.workdir), timeout=60)
            self.identity = identify(self.shell, self.board)
            self.learnt = {"LD_LIBRARY_PATH": self.identity.library_path}
            self._cache = DeployCache(self.shell, self.board.limits.cache_size, self._slots_of_others)
        if self.image:
            self.identity = replace(self.identity, versions=self.identity.versions | {"image": self.image})
        self.was_connected = True

    def disconnect(self) -> None:
        shell, self._shell, self._cache = self._shell, None, None
        if shell:
            shell.close()
        if self._console:
            self.release_console()

    def check_health(self) -> None:
        if self.board.probes.health and self.board.shell:
            try:
                done = self.shell.run(self.board.probes.health, timeout=30, env=self.board.env)
            except CaseFailure as error:
                raise LinkError(f"its health check hung: {error}") from None
            if done.exit_code:
                said = masked(printable((done.stderr or done.stdout).decode(errors="replace"))).strip()[-200:]
                raise LinkError(f"its health check exited with status {done.exit_code} {said}".strip())

    def snapshot(self) -> Snapshot | None:
        if not self.board.shell:
            return None
        return snapshot_of(sensor_files(self.ask(snapshot_script(self.board.sensors))))

    def ask(self, script: str, *, env: Mapping[str, str] | None = None, then_tidy: bool = False) -> str:
        """Run a script for its output. Tidying rides along, to save a round trip."""
        if then_tidy and self._untidy:
            script += "\n" + self._tidy_script()
        said = self.shell.chore(script, timeout=60, env=env).text
        self._untidy = self._untidy and not then_tidy
        return said

    def pin_governor(self, governor: str) -> str | None:
        """Set every online cpufreq policy until `tidy`. Returns what went wrong, if anything did."""
        self._untidy = True
        script = pin_governor_script(self.board.sensors, governor, self.shell.workdir)
        if (found := set(self.shell.run(script).text.split())) == {governor}:
            return None
        others = ", ".join(sorted(found - {governor}))
        cause = f"it reads back as {others}" if found else "there is no cpufreq"
        return f"the governor could not be pinned to {governor}: {cause}"

    def tidy(self) -> None:
        """Restore the governor and remove outputs. If the link is down, the next login does it."""
        if self._untidy and self._shell:
            self._tidying = True
            with suppress(FarmError):
                self._shell.chore(self._tidy_script(), timeout=20)
                self._untidy = False
            self._tidying = False

    def _tidy_script(self) -> str:
        outputs = shlex.quote(self._scratch_root)
        return f"{restore_governor_script(self.shell.workdir)}\n[ ! -e {outputs} ] || rm -rf {outputs}"

    @property
    def _scratch_root(self) -> str:
        """The session's own, so that nobody else's tidying reaches it."""
        return f"{self.shell.tempdir}/outputs"

    def scratch(self) -> str:
        self.shell.require_writable_workdir()
        self._untidy = True
        return f"{self._scratch_root}/{next(self._scratch_names)}"

    def deploy(self, slot: str, files: Mapping[str, Path | bytes]) -> str:
        assert self._cache
        self.raise_if_cancelled()
        with self._deploying:
            # A model may run beside itself, and each launch empties its folder.
            while slot in self._slots_of_others():
                slot += "-beside"
            self._slot = slot
            folder = self._cache.deploy(slot, files, verify=self.options.verify, progress=self.show_push)
        self.status("measuring")
        return folder

    def _slots_of_others(self) -> list[str]:
        return [other._slot for other in self._workloads if other is not self]

    def run(self, command: str, **options: Any) -> Completed:
        return self.shell.run(command, **options)

    def fetch(self, folder: str) -> dict[str, bytes]:
        return read_folder(self.shell, folder)

    @contextmanager
    def neighbour(self) -> Iterator["Neighbour"]:
        """The same board for a second workload. Leaving the block ends all that it started."""
        shell = self.shell.sibling() if isinstance(self.shell, SerialShell) else connect(self.board)
        neighbour = Neighbour(self, shell)
        self._workloads.append(neighbour)
        try:
            yield neighbour
        finally:
            neighbour.stop()
            self._workloads.remove(neighbour)
            with shell, suppress(LinkError):  # with the link gone, the board ends them itself
                shell.kill_all()

    def show_push(self, done: int, total: int) -> None:
        self.status(f"pushing {size_text(done)} of {size_text(total)}")

    def console(self) -> Console:
        if self._console is None:
            link = self.board.serial
            if link is None:
                raise LabError(f"{self.board.name} has no serial port; add `serial:` to it")
            if not self.board.shell:
                # On these boards DTR is wired to RESET and RTS to BOOT.
                link = link.model_copy(update={"dtr": bool(link.dtr), "rts": bool(link.rts)})
            self.recorder.stop()
            self._console = Console(link)
        return self._console

    def release_console(self) -> None:
        self.recorder.stop()
        console, self._console = self._console, None
        if console:
            console.close()

    def record_console(self) -> None:
        if self.board.serial and self.board.shell:
            try:
                self.recorder.listen(self.board.serial)
            except LabError as error:
                self.recorder.add(f"[the console could not be recorded: {error}]\n".encode())

    def interrupt(self) -> None:
        for workload in list(self._workloads):
            if (shell := workload._shell) and not workload._tidying:
                shell.interrupt()

    def raise_if_cancelled(self) -> None:
        if self.options.cancel.is_set():
            raise Cancelled("stopped")

    def pause(self, seconds: float) -> None:
        self.options.cancel.wait(seconds)
        self.raise_if_cancelled()

    def status(self, text: str) -> None:
        self.options.status(self.board.name, text)

    def notice(self, text: str) -> None:
        self.options.notice(self.board.name, masked(text))


class Neighbour(Station):
    """A station's board as a second workload sees it. Used from one thread; `stop` may come from another."""

    def __init__(self, station: Station, shell: Shell) -> None:
        super().__init__(station.board, replace(station.options, status=_silent))
        self.identity, self.learnt = station.identity, dict(station.learnt)
        self._workloads, self._deploying = station._workloads, station._deploying
        self._shell = shell
        self._cache = DeployCache(shell, self.board.limits.cache_size, self._slots_of_others)
        self._stopped = threading.Event()
        self.is_running = threading.Event()  # set while one of its commands is on the board

    def run(self, command: str, **options: Any) -> Completed:
        self.raise_if_cancelled()
        self.is_running.set()
        try:
            return super().run(command, **options)
        finally:
            self.is_running.clear()

    def tidy(self) -> None:
        """Remove its outputs so far. The governor is the station's to restore."""
        with suppress(FarmError):
            self.shell.chore(f"rm -rf {shlex.quote(self._scratch_root)}", timeout=20)

    def stop(self) -> None:
        """Kill its command, whose caller gets Cancelled, as does every later one."""
        self._stopped.set()
        self.shell.refuse_commands()

    def raise_if_cancelled(self) -> None:
        if self._stopped.is_set():
            raise Cancelled("stopped")
        super().raise_if_cancelled()


class ConsoleRecorder:
    """Keeps the end of what a serial console printed, to be saved with a failure."""

    def __init__(self) -> None:
        self.boot = BootWatch()
        self._text = bytearray()
        self._stop = threading.Event()
        self._thread: threading.Thread | None = None

    def add(self, data: bytes) -> None:
        self._text += data
        del self._text[:-_CONSOLE_BYTES]

    def text(self) -> bytes:
        return bytes(self._text)

    def listen(self, link: SerialLink) -> None:
        """Read a port that no transport is using."""
        if self._thread and self._thread.is_alive():
            return
        console = Console(link)
        self._stop.clear()
        self._thread = threading.Thread(target=self._read, args=(console,), daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()
        if self._thread:
            self._thread.join()

    def _read(self, console: Console) -> None:
        # A USB adapter vanishes when its board loses power; `listen` opens it again after recovery.
        with console, suppress(LabError):
            while not self._stop.is_set():
                self.add(data := console.read(0.1))
                self.boot.feed(data)
