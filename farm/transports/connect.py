"""From a board to a shell on it. Each transport's library is imported only when it is used."""

from collections.abc import Callable

from farm.config.board import Board
from farm.config.links import SshLink
from farm.errors import LabError, UsageError
from farm.transports.piped import PipedShell
from farm.transports.pipes import LocalLink
from farm.transports.shell import PATIENCE, Shell

_DEFAULT_WORKDIR = "/tmp/npu-farm"


def connect(board: Board, *, on_console: Callable[[bytes], None] | None = None) -> Shell:
    """Raises LinkError if the board cannot be reached, and a plain LabError where retrying cannot help.

    `on_console` gets what a serial link carries beside the protocol, such as kernel lines and boot text.
    """
    workdir = board.workdir or _DEFAULT_WORKDIR
    if board.link == "local":
        import platformdirs

        workdir = board.workdir or platformdirs.user_cache_dir("npu-farm")
        return PipedShell(board.name, LocalLink(), workdir, PATIENCE)
    if board.link == "ssh" and board.ssh:
        return _over_ssh(board, board.ssh, workdir)
    raise LabError(
        f"{board.name} has no {board.link or 'ssh, adb or serial'} address; add it to the inventory"
    )


def _over_ssh(board: Board, ssh: SshLink, workdir: str) -> Shell:
    from farm.transports.ssh import ParamikoLink
    from farm.transports.sshroute import route

    link = ParamikoLink()
    link.connect(route(board, ssh))
    return PipedShell(board.name, link, workdir, ssh.connect_timeout)


def trust_host_key(board: Board) -> str:
    """Record the key that the board shows now in place of any other, and return its fingerprint."""
    from farm.transports.ssh import ParamikoLink
    from farm.transports.sshroute import route

    if not board.ssh:
        raise UsageError(f"{board.name} is not reached by ssh, so it has no host key")
    hops, link = route(board, board.ssh), ParamikoLink()
    key = link.present_key(hops)
    link.close()
    hops[-1].known.replace(key)
    return key.fingerprint
