"""From a board to a shell on it. Each transport's library is imported only when it is used."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from farm.config.board import Board
from farm.config.links import SshLink
from farm.errors import LabError, UsageError
from farm.transports.serial.boot import BootWatch
from farm.transports.shell.base import PATIENCE, Shell
from farm.transports.shell.piped import PipedShell
from farm.transports.shell.pipes import LocalLink

if TYPE_CHECKING:
    from farm.transports.ssh.openssh import OpenSshLink
    from farm.transports.ssh.paramiko_link import ParamikoLink
    from farm.transports.ssh.route import Hop

_DEFAULT_WORKDIR = "/tmp/npu-farm"


def connect(
    board: Board, *, on_console: Callable[[bytes], None] | None = None, boot: BootWatch | None = None
) -> Shell:
    """Raises LinkError if the board cannot be reached, and a plain LabError where retrying cannot help.

    `on_console` gets what a serial link carries beside the protocol, such as kernel lines and boot text.
    `boot` holds what is already known of a boot under way.
    """
    workdir = board.workdir or _DEFAULT_WORKDIR
    if board.link == "local":
        import platformdirs

        workdir = board.workdir or platformdirs.user_cache_dir("npu-farm")
        return PipedShell(board.name, LocalLink(), workdir, PATIENCE, log_in=False)
    if board.link == "ssh" and board.ssh:
        link, hops = _ssh_client(board, board.ssh)
        link.connect(hops)
        return PipedShell(board.name, link, workdir, board.ssh.connect_timeout)
    if board.link == "adb" and board.adb:
        from farm.transports.adb import AdbShell

        return AdbShell(board.name, board.adb, workdir)
    if board.link == "serial" and board.serial:
        from farm.transports.serial.shell import SerialShell

        return SerialShell.open(board.name, board.serial, workdir, on_console, boot or BootWatch())
    raise LabError(f"{board.name} has no {board.link or 'ssh, adb or serial'} address; add one")


def trust_host_key(board: Board) -> str:
    """Record the key that the board shows now in place of any other, and return its fingerprint."""
    if not board.ssh:
        raise UsageError(f"{board.name} is not reached by ssh, so it has no host key")
    link, hops = _ssh_client(board, board.ssh)
    with contextlib.closing(link):
        key = link.present_key(hops)
    hops[-1].known.replace(key)
    return key.fingerprint


def expect_new_host_key(board: Board) -> None:
    """After a re-flash. A strict board still needs `farm trust`."""
    if board.ssh:
        from farm.transports.ssh.route import route

        route(board, board.ssh)[-1].known.expect_new_key()


def _ssh_client(board: Board, ssh: SshLink) -> "tuple[OpenSshLink | ParamikoLink, list[Hop]]":
    from farm.transports.ssh.openssh import OpenSshLink
    from farm.transports.ssh.paramiko_link import ParamikoLink
    from farm.transports.ssh.route import route

    hops = route(board, ssh)
    return OpenSshLink() if any(hop.link.legacy for hop in hops) else ParamikoLink(), hops
