"""From an inventory's `ssh` key and `~/.ssh/config` to the hosts that a connection passes through."""

import os
import re
import shutil
import socket
from dataclasses import dataclass, field
from pathlib import Path

from farm.config.board import Board
from farm.config.links import SshLink, password_for
from farm.errors import LabError
from farm.host.process import last_words, run_on_host
from farm.host.user import user_name
from farm.text import shown
from farm.transports.ssh.hostkeys import KnownHost

_DEEPEST = 8
_DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
_TIMEOUT = 30
# Naming a key keeps ssh from listing its default ones as if they had been chosen.
_NO_KEY = "/dev/null"

Options = dict[str, list[str]]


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
        raise LabError(f"{shown(config_path())} cannot be used for {board.name}: {error}") from None


def _route(board: Board, link: SshLink, depth: int) -> list[Hop]:
    if depth > _DEEPEST:
        raise ValueError("its jump hosts form a loop")
    if link.key and not link.key.is_file():
        raise LabError(f"the ssh key of {board.name}, {shown(link.key)}, does not exist")
    options = _ask_ssh(link) if config_path().is_file() else {}
    first = {name: values[0] for name, values in options.items() if values[0].lower() != "none"}
    host, port = first.get("hostname", link.host), link.port or int(first.get("port", 22))
    user, here = link.user or first.get("user") or user_name(), socket.gethostname()
    tokens = {"%": "%", "h": host, "p": port, "r": user, "n": link.host, "d": Path.home(), "i": os.getuid()}
    tokens |= {"k": first.get("hostkeyalias", link.host), "l": here, "L": here.partition(".")[0]}
    tokens |= {"u": user_name()}

    def expand(text: str) -> str:
        return re.sub("%(.)", lambda at: str(tokens.get(at[1], at[0])), text)

    named = (expand(key) for key in options.get("identityfile", ()) if key != _NO_KEY)
    chosen = [link.key] if link.key else [Path(os.path.expandvars(key)).expanduser() for key in named]
    keys = chosen or [Path.home() / ".ssh" / name for name in _DEFAULT_KEYS]
    name = first.get("hostkeyalias") or (host if port == 22 else f"[{host}]:{port}")
    hop = Hop(
        board=board.name,
        link=link,
        host=host,
        port=port,
        user=user,
        keys=tuple(key for key in keys if key.is_file()),
        keys_are_chosen=bool(chosen),
        proxy_command=expand(first.get("proxycommand", "")) or None,
        known=KnownHost(board, name.lower(), link.host_key, link.unit),
        password=password_for(board.name, link),
    )
    jump = link.jump or _configured_jump(link, expand(first.get("proxyjump", "")))
    return [*(_route(board, jump, depth + 1) if jump else ()), hop]


def _configured_jump(link: SshLink, addresses: str) -> SshLink | None:
    jump = None
    for address in filter(None, addresses.split(",")):
        inherited = {"jump": jump, "host_key": link.host_key, "connect_timeout": link.connect_timeout}
        jump = SshLink.model_validate(address).model_copy(update=inherited)
    return jump


def config_path() -> Path:
    return Path.home() / ".ssh" / "config"


def _ask_ssh(link: SshLink) -> Options:
    """OpenSSH reads its own config file, since no other reader agrees with it."""
    if not shutil.which("ssh"):
        raise ValueError("it is read by the system's ssh client; install openssh-client")
    argv = ["ssh", "-G", "-T", "-F", str(config_path()), "-oIgnoreUnknown=*", f"-oIdentityFile={_NO_KEY}"]
    argv += ["-l", link.user] if link.user else []
    argv += ["-p", str(link.port)] if link.port else []
    done = run_on_host([*argv, link.host], what="ssh -G", timeout=_TIMEOUT)
    if done.returncode:
        raise ValueError(done.stderr.strip().partition("\n")[0].strip() or last_words(done))
    options: Options = {}
    for line in done.stdout.splitlines():
        name, _, value = line.partition(" ")
        options.setdefault(name, []).append(value)
    return options
