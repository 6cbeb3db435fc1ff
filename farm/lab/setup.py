"""A board's `setup`: a command on the host that readies it for a job, by flashing an image for instance."""

import hashlib
import os
import subprocess

from farm.errors import LabError
from farm.host.process import run_on_host
from farm.lab.health import state_file
from farm.lab.lease import open_shared
from farm.lab.station import Station
from farm.runtimes.common.blame import with_cause
from farm.text import exit_text, printable
from farm.transports.connect import expect_new_host_key

TIMEOUT = 2 * 3600


def set_up(station: Station) -> bool:
    """Run the command unless this job already has. True if it ran, so that the board may be booting.

    A job gives a board back while it has no work for it. Should another setup run meanwhile, this one is
    due again: the record would otherwise name an image that is no longer there.
    """
    board = station.board
    if not (station.terms.setup and board.setup):
        return False
    place = station.place and station.place.name
    stamp = hashlib.sha256(ascii((station.terms.token, board.name, place)).encode()).digest()
    with os.fdopen(open_shared(state_file(board, "setup")), "r+b", buffering=0) as last_setup:
        if last_setup.read() == stamp:
            return False
        # Emptied first, since a setup that fails may have changed the board too.
        last_setup.truncate(0)
        with station.restarting():
            station.image = _run(station, board.setup)
        try:
            os.pwrite(last_setup.fileno(), stamp, 0)
        except OSError as error:
            raise LabError(
                f"cannot note the setup of {board.name}: {error.strerror}; set FARM_LOCK_DIR"
            ) from None
    expect_new_host_key(board)
    return True


def _run(station: Station, command: str) -> str | None:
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
        timeout=TIMEOUT,
        cwd=board.folder,
        env={"FARM_BOARD": board.name} | (station.place.environment if station.place else {}),
        raise_if_cancelled=station.raise_if_cancelled,
    )
    if done.returncode:
        raise _failure(what, done)
    return next(reversed(_lines(done.stdout)), None)


def _failure(what: str, done: subprocess.CompletedProcess[str]) -> LabError:
    said = "".join(f": {line}" for line in (_lines(done.stderr) or _lines(done.stdout))[-1:])
    failure = with_cause(f"{what} {exit_text(done.returncode)}{said}", f"{done.stderr}\n{done.stdout}")
    return LabError(f"{failure}; no case runs on the board until that is mended")


def _lines(text: str) -> list[str]:
    """A progress bar's carriage returns end lines too."""
    return [line[:200] for part in text.splitlines() if (line := printable(part).strip())]
