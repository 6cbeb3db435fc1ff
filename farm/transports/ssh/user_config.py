"""What `~/.ssh/config` says of a host. OpenSSH itself is asked, since no other reader agrees with it."""

import getpass
import glob
import os
import re
import shlex
import shutil
import socket
from dataclasses import dataclass
from pathlib import Path

import paramiko

from farm.config.links import SshLink
from farm.host.process import last_words, run_on_host

_DEEPEST_INCLUDE = 8
_TIMEOUT = 30
# Naming a key keeps ssh from listing its default ones as if they had been chosen.
_NO_KEY = "/dev/null"

Options = dict[str, list[str]]


@dataclass(frozen=True)
class HostSettings:
    host: str
    port: int
    user: str
    keys: tuple[Path, ...]
    key_alias: str | None
    proxy_command: str | None
    proxy_jump: str | None


def path() -> Path:
    return Path.home() / ".ssh" / "config"


def look_up(link: SshLink) -> HostSettings:
    """The inventory's user and port come first. A file that cannot be used is a ValueError or an OSError."""
    options: Options = {}
    if path().is_file():
        options = _ask_ssh(link) if shutil.which("ssh") else _ask_paramiko(link)
    first = {name: values[0] for name, values in options.items() if values and values[0].lower() != "none"}
    host, port = first.get("hostname", link.host), link.port or int(first.get("port", 22))
    user = link.user or first.get("user") or getpass.getuser()
    here = socket.gethostname()
    tokens = {
        "%": "%",
        "h": host,
        "p": port,
        "r": user,
        "n": link.host,
        "k": first.get("hostkeyalias", link.host),
    }
    tokens |= {"d": Path.home(), "i": os.getuid(), "l": here, "L": here.partition(".")[0]}

    def expand(text: str) -> str:
        return re.sub(
            "%(.)", lambda at: getpass.getuser() if at[1] == "u" else str(tokens.get(at[1], at[0])), text
        )

    keys = (key for key in options.get("identityfile", ()) if key != _NO_KEY)
    return HostSettings(
        host=host,
        port=port,
        user=user,
        keys=tuple(Path(os.path.expandvars(expand(key))).expanduser() for key in keys),
        key_alias=first.get("hostkeyalias"),
        proxy_command=expand(first.get("proxycommand", "")) or None,
        proxy_jump=expand(first.get("proxyjump", "")) or None,
    )


def _ask_ssh(link: SshLink) -> Options:
    argv = ["ssh", "-G", "-T", "-F", str(path()), "-oIgnoreUnknown=*", f"-oIdentityFile={_NO_KEY}"]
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


def _ask_paramiko(link: SshLink) -> Options:
    """For a computer with no ssh client. The text is first spared what paramiko misreads."""
    text = re.sub(r"(?im)^(?![ \t]*proxycommand)(.*?)[ \t]+#.*", r"\1", _with_includes(path(), 0))
    text = re.sub(r"(?im)^([ \t]*match[ \t]+final)[ \t]+all\b", r"\1", text)
    try:
        found = paramiko.SSHConfig.from_text(text.replace("%%", "\0")).lookup(link.host)
    except paramiko.SSHException as error:
        raise ValueError(error) from None
    listed = {name: value if isinstance(value, list) else [value] for name, value in found.items() if value}
    return {
        name: [value.replace("\0", "%" if name == "hostname" else "%%") for value in values]
        for name, values in listed.items()
    }


def _with_includes(file: Path, depth: int) -> str:
    if depth > _DEEPEST_INCLUDE or not file.is_file():
        return ""
    lines, section = [], "Host *"
    for line in file.read_text(encoding="utf-8", errors="replace").splitlines():
        if re.match(r"\s*(host|match)[\s=]", line, re.IGNORECASE):
            section = line
        if include := re.match(r"\s*include[\s=]+(.*)", line, re.IGNORECASE):
            for pattern in shlex.split(include[1], comments=True):
                found = glob.glob(str(path().parent / Path(pattern).expanduser()))  # noqa: PTH207
                lines += [_with_includes(Path(name), depth + 1) for name in sorted(found)]
            line = section
        lines.append(line)
    return "\n".join(lines)
