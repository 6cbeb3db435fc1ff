"""From an inventory's `ssh` key and `~/.ssh/config` to the hosts that a connection passes through."""

from dataclasses import dataclass, field
from pathlib import Path

from farm.config.board import Board
from farm.config.links import SshLink
from farm.errors import LabError
from farm.text import shown
from farm.transports.credentials import password_for
from farm.transports.ssh import user_config
from farm.transports.ssh.hostkeys import KnownHost

_DEEPEST = 8
_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")


@dataclass(frozen=True)
class Hop:
    board: str
    link: SshLink
    host: str
    port: int
    user: str
    keys: tuple[Path, ...]
    # Whether the keys were named for this host, and so come before the agent's.
    keys_are_chosen: bool
    proxy_command: str | None
    known: KnownHost
    password: str | None = field(repr=False)

    def __str__(self) -> str:
        return f"{self.board} ({self.user}@{self.host}:{self.port})"

    def mismatch(self, detail: str) -> LabError:
        fix = (
            "update its ssh server"
            if self.link.legacy
            else "if it is old, set legacy: true under its ssh key"
        )
        return LabError(f"{self} shares no ssh algorithm with this machine ({detail}); {fix}")

    def refusal(self, notes: str = "") -> LabError:
        return LabError(
            f"{self} refused the login; check user, key and password_env under its ssh key{notes}"
        )


def route(board: Board, link: SshLink) -> list[Hop]:
    """The jump hosts in order, then the board."""
    try:
        return _route(board, link, 0)
    except (OSError, ValueError) as error:
        raise LabError(f"{shown(user_config.path())} cannot be used for {board.name}: {error}") from None


def _route(board: Board, link: SshLink, depth: int) -> list[Hop]:
    if depth > _DEEPEST:
        raise ValueError("its jump hosts form a loop")
    settings = user_config.look_up(link)
    jump = link.jump or _configured_jump(link, settings.proxy_jump)
    before = _route(board, jump, depth + 1) if jump else []
    return [*before, _hop(board, link, settings)]


def _configured_jump(link: SshLink, addresses: str | None) -> SshLink | None:
    jump = None
    for address in addresses.split(",") if addresses else ():
        inherited = {"jump": jump, "host_key": link.host_key, "connect_timeout": link.connect_timeout}
        jump = SshLink.model_validate(address).model_copy(update=inherited)
    return jump


def _hop(board: Board, link: SshLink, settings: user_config.HostSettings) -> Hop:
    host, port = settings.host, settings.port
    if link.key and not link.key.is_file():
        raise LabError(f"the ssh key of {board.name}, {shown(link.key)}, does not exist")
    chosen = (link.key,) if link.key else settings.keys
    keys = chosen or [Path.home() / ".ssh" / name for name in _DEFAULT_KEYS]
    name = settings.key_alias or (host if port == 22 else f"[{host}]:{port}")
    return Hop(
        board=board.name,
        link=link,
        host=host,
        port=port,
        user=settings.user,
        keys=tuple(key for key in keys if key.is_file()),
        keys_are_chosen=bool(chosen),
        proxy_command=settings.proxy_command,
        known=KnownHost(board, name.lower(), link.host_key, link.unit),
        password=password_for(board.name, link),
    )
