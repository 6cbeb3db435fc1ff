"""Gets a board ready: runs its `setup`, and brings it back by reconnect, reboot or power cycle."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from farm.config.board import Board, Traits
from farm.errors import CaseFailure, LabError, LinkError
from farm.host.capacity import shortage
from farm.host.clock import now
from farm.host.process import last_words, run_on_host
from farm.host.secrets import masked
from farm.lab.identity import identify
from farm.lab.lease import open_shared, record_health, state_file
from farm.lab.station import Station
from farm.runtimes.common.failures import with_cause
from farm.text import exit_text, printable
from farm.transports.connect import expect_new_host_key
from farm.transports.serial.boot import AtBootPrompt
from farm.transports.shell.base import Shell

_POWER_TIMEOUT = 120
_POWER_OFF_SECONDS = 2
# With a power switch at hand there is no point in waiting long for a board to return by itself.
_RECONNECT_BEFORE_POWER = 5
SETUP_TIMEOUT = 2 * 3600


def make_ready(station: Station) -> None:
    """Lease, set up and connect as needed, and check health. A LinkError from here calls for `recover`."""
    station.raise_if_cancelled()
    station.acquire()
    if station.connected:
        station.give_way()
        station.check_health()
        return
    try:
        if set_up(station):
            _wait_until_healthy(station, station.board.boot_timeout, keep_trying=True)
        else:
            station.connect()
            station.check_health()
    except LinkError:
        raise
    except LabError as error:
        # A refused login would be refused for every case, and repeating it can lock the account.
        station.fault = str(error)
        station.disconnect()
        raise
    record_health(station.board, None)


def recover(station: Station, cause: str, steps: list[str]) -> None:
    """Return with the board healthy, or quarantine it and raise. `steps` receives what was tried."""
    ladder: list[tuple[str, Callable[[Station], float | None]]] = [
        ("reconnect", _reconnect),
        ("reboot", partial(_reboot, steps=steps)),
        ("power-cycle", _power_cycle),
    ]
    fault = cause
    for name, step in ladder:
        if not station.lease_holds():
            raise LabError(f"{cause}; the labgrid lock was lost too, so the board was left alone")
        try:
            patience = step(station)
            if patience is None:
                continue
            station.notice(f"{name}, after: {fault}")
            _wait_until_healthy(station, patience, keep_trying=name != "reconnect")
        except LabError as error:
            if found := shortage(error):
                raise found from None
            steps.append(f"{name}: {error}")
            fault = str(error)
        else:
            steps.append(f"{name}: the board is back")
            record_health(station.board, None)
            return
    station.disconnect()
    reason = cause if fault == cause else f"{cause}; then: {fault}"
    station.fault = f"{station.board.name} is quarantined: {reason}"
    record_health(station.board, reason)
    raise LabError(station.fault)


def _wait_until_healthy(station: Station, patience: float, *, keep_trying: bool) -> None:
    """Connect until it works. `keep_trying` repeats the health check too, as drivers may load late."""
    deadline = now() + patience
    while True:
        station.disconnect()
        try:
            station.connect()
            station.check_health()
            return
        except AtBootPrompt:
            raise
        except LinkError:
            if now() > deadline or (station.connected and not keep_trying):
                raise
        if station.board.link != "serial" and station.recorder.boot.is_quiet:
            station.recorder.boot.raise_if_at_boot_prompt(station.board.name)
        station.pause(0.5)


def can_power_cycle(station: Station) -> bool:
    return bool(station.board.power or (station.place and station.place.has_power))


def _reconnect(station: Station) -> float:
    if not station.was_connected:
        return 0
    patience = station.board.reconnect_timeout
    return min(patience, _RECONNECT_BEFORE_POWER) if can_power_cycle(station) else patience


def _reboot(station: Station, steps: list[str]) -> float | None:
    """Through the shell if it answers, and else through the serial console."""
    board = station.board
    if not board.shell or board.reboot.lower() in ("", "false", "off", "no"):
        return None
    if station.connected:
        sent = _send_reboot(station, station.shell, board)
    elif _has_spare_console(board):
        with _console_shell(station) as shell:
            steps.append(f"console: {_only_the_link(board)}")
            sent = _send_reboot(station, shell, board)
    else:
        return None
    return board.boot_timeout if sent else None


def _has_spare_console(board: Board) -> bool:
    return bool(board.shell and board.serial and board.link != "serial")


def _console_shell(station: Station) -> Shell:
    station.release_console()
    return station.open_shell(station.board.model_copy(update={"transport": "serial"}))


def _only_the_link(board: Board) -> str:
    return f"it answers on its console, so the board is alive and only its {board.link} link is down"


def console_verdict(station: Station) -> str | None:
    """For a board whose link is down: whether the board itself is, as far as its console can tell."""
    if not _has_spare_console(station.board):
        return None
    try:
        _console_shell(station).close()
    except LabError as error:
        return str(error)
    return _only_the_link(station.board)


def _send_reboot(station: Station, shell: Shell, board: Board) -> bool:
    stock_command = board.reboot == Traits.model_fields["reboot"].default
    if stock_command and identify(shell, board).may_be_this_computer:
        return False
    with station.restarting(), suppress(LinkError, CaseFailure):
        if (done := shell.run(board.reboot, timeout=20)).exit_code:
            raise LabError(f"`{board.reboot}` exited with status {done.exit_code}")
        # A board answers for a while after `reboot`; measuring on it then would lose the case again.
        # A console is left alone instead, and shows when the board is back.
        seconds = min(board.boot_timeout, 30) if station.connected and board.link != "serial" else 0
        for _ in range(round(2 * seconds)):
            shell.run(":", timeout=5)
            station.pause(0.5)
    return True


def _power_cycle(station: Station) -> float | None:
    power = station.board.power
    if not can_power_cycle(station):
        return None
    station.disconnect()
    # A slow switch returns when the boot is well under way, or over.
    station.record_console()
    with station.restarting():
        if power and power.cycle:
            _switch(station, power.cycle)
        elif power and power.off and power.on:
            _switch(station, power.off)
            time.sleep(_POWER_OFF_SECONDS)  # not cancellable: a board must not be left off
            _switch(station, power.on)
        elif station.place:
            station.place.power_cycle()
    return station.board.boot_timeout


def _switch(station: Station, command: str) -> None:
    # The command is not quoted in messages, since it may hold a power switch's password.
    what = f"the power command of {station.board.name}"
    done = run_on_host(["sh", "-c", command], what=what, timeout=_POWER_TIMEOUT, cwd=station.board.folder)
    if done.returncode:
        raise LabError(f"{what} failed: {last_words(done)}")


def set_up(station: Station) -> bool:
    """Run the command unless this job already has. True if it ran, so that the board may be booting.

    A job gives a board back while it has no work for it. Should another setup run meanwhile, this one is
    due again: the record would otherwise name an image that is no longer there.
    """
    board = station.board
    if not (station.options.setup and board.setup):
        return False
    place = station.place and station.place.name
    stamp = hashlib.sha256(ascii((station.options.token, board.name, place)).encode()).digest()
    with os.fdopen(open_shared(state_file(board, "setup")), "r+b", buffering=0) as last_setup:
        if last_setup.read() == stamp:
            return False
        # Emptied first, since a setup that fails may have changed the board too.
        last_setup.truncate(0)
        with station.restarting():
            station.image = _run_setup(station, board.setup)
        try:
            os.pwrite(last_setup.fileno(), stamp, 0)
        except OSError as error:
            raise LabError(
                f"cannot note the setup of {board.name}: {error.strerror}; set FARM_LOCK_DIR"
            ) from None
    expect_new_host_key(board)
    return True


def _run_setup(station: Station, command: str) -> str | None:
    """Returns the last line that it printed."""
    board = station.board
    # The command is not quoted in messages, since it may hold a password.
    what = f"the setup command of {board.name}"
    station.disconnect()
    station.release_console()
    station.status("setting up")
    station.notice("running its setup command")
    done = run_on_host(
        ["sh", "-c", command],
        what=what,
        timeout=SETUP_TIMEOUT,
        cwd=board.folder,
        env={"FARM_BOARD": board.name} | (station.place.environment if station.place else {}),
        raise_if_cancelled=station.raise_if_cancelled,
    )
    if done.returncode:
        said = "".join(f": {line}" for line in (_lines(done.stderr) or _lines(done.stdout))[-1:])
        failure = with_cause(f"{what} {exit_text(done.returncode)}{said}", f"{done.stderr}\n{done.stdout}")
        raise LabError(f"{failure}; no case runs on the board until that is mended")
    return next(reversed(_lines(done.stdout)), None)


def _lines(text: str) -> list[str]:
    """The lines that are not blank, shortened. A progress bar's carriage return also ends one."""
    return [line[:200] for part in masked(text).splitlines() if (line := printable(part).strip())]
