"""Takes addresses, user names and secrets out of what a bundle holds."""

import re
import socket
from collections.abc import Iterable, Iterator
from typing import Any

from farm.config.board import Board
from farm.host.secrets import masked
from farm.host.user import user_name

# Every board has these, so they give nobody away, and paths and commands hold them as plain words.
_NOBODY = {"root", "admin", "user", "shell", "pi", "debian", "ubuntu", "localhost"}
_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_IPV4 = rf"(?<![\w.]){_OCTET}(?:\.{_OCTET}){{3}}(?::\d{{1,5}})?(?!\w|\.\d)"
_GROUP = r"[0-9a-f]{1,4}"
_IPV6 = rf"(?<![\w:])(?:(?:{_GROUP}:){{7}}{_GROUP}|(?:{_GROUP}:){{1,6}}(?::{_GROUP}){{1,6}})(?![\w:])"
_MAC = r"(?<![\w:])(?:[0-9a-f]{2}:){5}[0-9a-f]{2}(?![\w:])"
# Not a build's hash@date, nor a device tree's npu@fdab0000.
_LOGIN = rf"(?<![\w.+@-])[a-z][\w.+-]{{0,63}}@(?:{_IPV4}|(?![0-9a-f]{{6}})[a-z][\w.-]{{0,253}})"
_VERSION = re.compile(r"(?i)(?:version|driver|firmware|release)\W{0,4}$")
_HOME = re.compile(r"(?<![\w.])/(home|Users)/[^/\s\"':]+")
# Fields of the record with fixed words or with paths within the bundle, and those that name the unit.
_VERBATIM = {"status", "backend", "placement", "answer", "kind", "bound", "better", "on", "cause"}
_VERBATIM |= {"transport", "runtime", "task", "thumbnail", "started"}


class Censor:
    """Knows the lab's own names from the inventory, and any other address by its form."""

    def __init__(self, boards: Iterable[Board], unit_id: str | None, versions: Iterable[str]) -> None:
        named = [("user", user_name()), ("address", socket.gethostname()), ("unit", unit_id)]
        named += [pair for board in boards for pair in _names_in(board)]
        self._stand_ins = {name.lower(): what for what, name in named if name and name.lower() not in _NOBODY}
        words = "|".join(map(re.escape, sorted(self._stand_ins, key=len, reverse=True))) or "(?!)"
        self._private = re.compile(rf"{_LOGIN}|{_IPV4}|{_MAC}|{_IPV6}|(?<![^\W_])(?:{words})(?![^\W_])", re.I)
        self._versions = " ".join(versions)

    def text(self, text: str) -> str:
        def stand_in(found: re.Match[str]) -> str:
            if known := self._stand_ins.get(found[0].lower()):
                return known.upper()
            is_version = found[0] in self._versions or _VERSION.search(
                text[max(found.start() - 12, 0) : found.start()]
            )
            return found[0] if is_version and re.fullmatch(r"[\d.]+", found[0]) else "ADDRESS"

        text = _HOME.sub(r"/\1/USER", masked(text))
        return self._private.sub(stand_in, text)

    def fields(self, value: Any) -> Any:
        """A part of the record, as JSON."""
        if isinstance(value, dict):
            return {
                key: item if key in _VERBATIM and isinstance(item, str) else self.fields(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return list(map(self.fields, value))
        return self.text(value) if isinstance(value, str) else value


def _names_in(board: Board) -> Iterator[tuple[str, str | None]]:
    ssh = board.ssh
    while ssh:
        yield from (("address", ssh.host), ("user", ssh.user))
        ssh = ssh.jump
    addresses: list[str | None] = []
    if board.adb:
        addresses += [board.adb.serial, board.adb.server]
    if board.serial:
        yield "user", board.serial.user
        addresses.append(board.serial.port.rpartition("://")[2])
    if board.labgrid:
        addresses += [board.labgrid.coordinator, board.labgrid.place]
    for address in filter(None, addresses):
        yield from (("address", address), ("address", address.rpartition(":")[0]))
