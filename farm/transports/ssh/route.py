"""From an inventory's `ssh` key and `~/.ssh/config` to the hosts that a connection passes through."""

import getpass
import glob
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import paramiko

from farm.config.board import Board
from farm.config.links import SshLink
from farm.errors import LabError
from farm.text import shown
from farm.transports.credentials import password_for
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
    path = Path.home() / ".ssh" / "config"
    try:
        return _route(board, link, paramiko.SSHConfig.from_text(_with_includes(path, 0)), 0)
    except (OSError, ValueError, paramiko.SSHException) as error:
        raise LabError(f"{shown(path)} cannot be used for {board.name}: {error}") from None


def _route(board: Board, link: SshLink, config: paramiko.SSHConfig, depth: int) -> list[Hop]:
    if depth > _DEEPEST:
        raise ValueError("its jump hosts form a loop")
    options = config.lookup(link.host)
    jump = link.jump or _configured_jump(link, options.get("proxyjump", "none"))
    before = _route(board, jump, config, depth + 1) if jump else []
    return [*before, _hop(board, link, options)]


def _configured_jump(link: SshLink, addresses: str) -> SshLink | None:
    jump = None
    for address in addresses.split(",") if addresses.lower() != "none" else ():
        inherited = {"jump": jump, "host_key": link.host_key, "connect_timeout": link.connect_timeout}
        jump = SshLink.model_validate(address).model_copy(update=inherited)
    return jump


def _hop(board: Board, link: SshLink, options: dict[str, Any]) -> Hop:
    host, port = options["hostname"], link.port or int(options.get("port", 22))
    if link.key and not link.key.is_file():
        raise LabError(f"the ssh key of {board.name}, {shown(link.key)}, does not exist")
    chosen = [link.key] if link.key else [Path(key).expanduser() for key in options.get("identityfile", ())]
    keys = chosen or [Path.home() / ".ssh" / name for name in _DEFAULT_KEYS]
    name = options.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}")
    return Hop(
        board=board.name,
        link=link,
        host=host,
        port=port,
        user=link.user or options.get("user") or getpass.getuser(),
        keys=tuple(key for key in keys if key.is_file()),
        keys_are_chosen=bool(chosen),
        proxy_command=options.get("proxycommand"),
        known=KnownHost(board, name.lower(), link.host_key, link.unit),
        password=password_for(board.name, link),
    )


def _with_includes(path: Path, depth: int) -> str:
    """paramiko does not follow Include."""
    if depth > _DEEPEST or not path.is_file():
        return ""
    lines, section = [], "Host *"
    for line in path.read_text(encoding="utf-8", errors="replace").splitlines():
        if re.match(r"\s*(host|match)[\s=]", line, re.IGNORECASE):
            section = line
        if include := re.match(r"\s*include[\s=]+(.*)", line, re.IGNORECASE):
            for pattern in shlex.split(include[1]):
                found = glob.glob(str(Path.home() / ".ssh" / Path(pattern).expanduser()))  # noqa: PTH207
                lines += [_with_includes(Path(name), depth + 1) for name in sorted(found)]
            line = section
        lines.append(line)
    return "\n".join(lines)
