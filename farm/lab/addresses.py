"""A board's addresses in one spelling, so that two names for one board meet at the same lock."""

import os
import socket
from functools import cache
from urllib.parse import urlsplit

from farm.config.board import Board
from farm.config.links import AdbLink, SshLink
from farm.errors import LabError
from farm.host.capacity import raise_if_shortage


def addresses_of(board: Board) -> list[str]:
    """The address that runs commands comes first."""
    found = {
        "local": "local" if board.link == "local" else None,
        "ssh": board.ssh and _ssh(board, board.ssh),
        "adb": board.adb and _adb(board.adb),
        "serial": board.serial and _serial(board.serial.port),
    }
    return [
        address for kind in sorted(found, key=lambda kind: kind != board.link) if (address := found[kind])
    ]


def _ssh(board: Board, link: SshLink) -> str:
    from farm.transports.ssh.route import route

    try:
        first, *rest = [(hop.host, hop.port) for hop in route(board, link)]
    except LabError:
        # The login will say what is wrong with the key or the password.
        first, rest = (link.host, link.port or 22), []
    # Only the first hop's name can be looked up from here, and private addresses repeat behind gateways.
    return " ".join(f"{host}:{port}" for host, port in [(_resolved(first[0]), first[1]), *rest])


def _adb(link: AdbLink) -> str:
    host, _, port = (link.serial or "").rpartition(":")
    server = _host_and_port(link.server or "127.0.0.1:5037")
    if host and port.isdecimal() and not _resolved(host).startswith("127."):
        return f"{_resolved(host)}:{port}"
    return f"adb {server} " + (f"usb:{link.usb.removeprefix('usb:')}" if link.usb else str(link.serial))


def _serial(port: str) -> str:
    if "://" not in port:
        return os.path.realpath(port)
    location = urlsplit(port).netloc
    return _host_and_port(location) if ":" in location else port


def _host_and_port(text: str) -> str:
    host, _, port = text.rpartition(":")
    return f"{_resolved(host.strip('[]'))}:{port}"


@cache
def _resolved(host: str) -> str:
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise_if_shortage(error)
        return host.lower()
    return min((family, str(address[0])) for family, _, _, _, address in answers)[1]
