"""Leases a board through labgrid, by driving `labgrid-client` from labgrid's own environment."""

import ast
import os
import re
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from farm.config.board import Board
from farm.config.links import LabgridLink, SerialLink, SshLink
from farm.errors import BoardBusy, Cancelled, LabError
from farm.host.process import HostTimeout, last_words, run_on_host
from farm.host.secrets import protect
from farm.host.user import start_time, user_name

_CLIENT_TIMEOUT = 60
# labgrid's locks never expire, so an owner's name says which process to look for.
_OWNER = re.compile(r"(?P<host>[^/]+)/.*-farm-(?P<namespace>\d+)-(?P<pid>\d+)-(?P<start>\d+)-\w+")

Fields = dict[str, str]
Resource = dict[str, Any]

_RESOURCE = re.compile(r"^Acquired resource .*:\n((?:  .*\n)+)", re.MULTILINE)


class Place:
    """One lease. Each has an owner name of its own, so releasing by owner cannot hit a later holder."""

    def __init__(self, board: Board, link: LabgridLink) -> None:
        self._board = board
        self._link = link
        self._filter = {"name": link.place} if link.place else link.tags
        process = f"{_namespace()}-{os.getpid()}-{start_time(os.getpid())}"
        self._user = f"{user_name()}-farm-{process}-{secrets.token_hex(3)}"
        self._owner = f"{socket.gethostname()}/{self._user}"
        self._token: str | None = None
        self.name: str | None = None
        self.has_power = False
        self._tunnels = ExitStack()

    def acquire(self, wait: float, cancel: threading.Event, say: Callable[[str], None]) -> Board:
        """Returns the board with the place's addresses filled in."""
        deadline = time.monotonic() + wait
        self._reap_dead_owners()
        filters = [f"{key}={value}" for key, value in self._filter.items()]
        began = time.monotonic()
        self._token = self._client("reserve", "--shell", *filters).strip().rpartition("=")[2]
        # On a busy host, the client needs seconds just to start.
        announced, patience = None, 3 + 2 * (time.monotonic() - began)
        while not self._allocated(patience):
            holders = self._reap_dead_owners()
            if holders and time.monotonic() > deadline:
                raise BoardBusy(
                    f"{self._board.name} is busy: held by {holders}", advice="try later, or raise --wait"
                )
            if holders and holders != announced:
                say(f"waiting: held by {holders}")
            announced = holders
            if time.monotonic() > deadline + _CLIENT_TIMEOUT:
                raise LabError(f"labgrid gave {self._board.name} no place; see `labgrid-client reservations`")
            if cancel.wait(0.2):
                raise Cancelled("stopped while waiting for the board")
        self._client("-p", f"+{self._token}", "acquire")
        return self._addressed_board()

    @property
    def environment(self) -> dict[str, str]:
        """With these variables, `labgrid-client` acts as the holder of this lease."""
        return {
            "LG_COORDINATOR": self._link.coordinator,
            "LG_USERNAME": self._user,
            "LG_HOSTNAME": socket.gethostname(),
            "LG_PLACE": self.name or "",
        }

    def still_held(self) -> bool:
        """Whether we still own the place. A coordinator's restart or a kick takes it away."""
        try:
            return self._places().get(self.name or "", {}).get("acquired") == self._owner
        except LabError:
            return False

    def holders(self) -> str | None:
        return _describe(self._places())

    def power_cycle(self) -> None:
        self._client("-p", str(self.name), "power", "cycle")

    def release(self) -> None:
        self._tunnels.close()
        name, token, self.name, self._token = self.name, self._token, None, None
        if name:
            with suppress(LabError):
                self._client("-p", name, "release-from", self._owner)
        if token:
            # A reservation outlives its lock, and would keep the place from the next user.
            with suppress(LabError):
                self._client("cancel-reservation", token)

    def _allocated(self, patience: float) -> bool:
        try:
            # Waiting is also what keeps a reservation from expiring.
            self._client("wait", str(self._token), timeout=patience)
        except HostTimeout:
            return False
        reservation = _blocks(self._client("reservations"), "Reservation").get(self._token or "", {})
        if reservation.get("state") != "allocated":
            raise LabError(f"the labgrid reservation for {self._board.name} expired or was cancelled")
        self.name = reservation["main"]
        return True

    def _places(self) -> dict[str, Fields]:
        wanted = {f"{key}={value}" for key, value in self._filter.items()}
        places = {
            name: fields
            for name, fields in _blocks(self._client("-v", "places"), "Place").items()
            if wanted <= {f"name={name}", *fields.get("tags", "").split(", ")}
        }
        if not places:
            # labgrid itself would wait for ever.
            raise LabError(
                f"no labgrid place matches {' '.join(sorted(wanted))}; see `labgrid-client places`"
            )
        return places

    def _reap_dead_owners(self) -> str | None:
        """Free what dead jobs of this host left, and say who holds the rest."""
        places = self._places()
        for name, fields in places.items():
            if _is_dead(fields["acquired"]):
                self._client("-p", name, "release-from", fields["acquired"])
                fields["acquired"] = "None"
        for token, fields in _blocks(self._client("reservations"), "Reservation").items():
            if _is_dead(fields["owner"]):
                with suppress(LabError):  # another job may have reaped it first
                    self._client("cancel-reservation", token)
        return _describe(places)

    def _addressed_board(self) -> Board:
        # This output holds the board's password, so it goes into no log or message.
        resources = read_resources(self._client("-p", str(self.name), "show"))
        self.has_power = any(re.search("Power|PDU|GPIO", kind) for kind in resources)
        links: dict[str, Any] = {}
        if service := resources.get("NetworkService"):
            links["ssh"] = ssh_link(self._board.ssh, service)
        if port := resources.get("NetworkSerialPort"):
            if proxy := proxy_of(self._board.ssh, port):
                from farm.transports.ssh.route import route
                from farm.transports.ssh.tunnel import Tunnel

                tunnel = Tunnel(route(self._board, proxy), port["host"], port["port"])
                self._tunnels.callback(tunnel.close)
                port |= {"host": "127.0.0.1", "port": tunnel.port}
            links["serial"] = serial_link(self._board.serial, port)
        board = self._board.model_copy(update=links)
        if board.link is None or (board.link != "local" and getattr(board, board.link) is None):
            raise LabError(f"labgrid place {self.name} has no ssh or serial resource; is its exporter up?")
        return board

    def _client(self, *arguments: str, timeout: float = _CLIENT_TIMEOUT) -> str:
        program = self._link.client or os.environ.get("FARM_LABGRID_CLIENT") or "labgrid-client"
        if "/" in program:
            program = str(self._board.folder / Path(program).expanduser())
        if not shutil.which(program):
            raise LabError(f"{program} is not installed; try `pipx install labgrid`, or set labgrid.client")
        env = self.environment | dict.fromkeys(("LG_ENV", "LG_PLACE", "LG_TOKEN"), "")
        try:
            done = run_on_host([program, *arguments], what="labgrid-client", timeout=timeout, env=env)
        except HostTimeout as error:
            raise HostTimeout(f"{error}; is the coordinator at {self._link.coordinator} up?") from None
        if done.returncode:
            # Never from stdout, where a place's password may be.
            done.stdout = ""
            raise LabError(f"labgrid at {self._link.coordinator}: {last_words(done)}")
        return done.stdout


def _blocks(output: str, heading: str) -> dict[str, Fields]:
    """labgrid-client's `Place 'name':` blocks of `key: value` lines. A repeated key keeps its last value."""
    parts = re.split(rf"^{heading} '(.*)':$", output, flags=re.MULTILINE)
    return {
        name: dict(re.findall(r"^ +([\w ]+): (.*)$", body, re.MULTILINE))
        for name, body in zip(parts[1::2], parts[2::2], strict=True)
    }


def _describe(places: dict[str, Fields]) -> str | None:
    held = [
        f"{fields['acquired']} (place {name}) since {fields['changed'].partition('.')[0]}"
        for name, fields in places.items()
        if fields["acquired"] != "None"
    ]
    return ", ".join(held) or None


def _namespace() -> int:
    """Containers can share a host name and not their process ids."""
    return Path("/proc/self/ns/pid").stat().st_ino


def _is_dead(owner: str) -> bool:
    match = _OWNER.fullmatch(owner)
    if not match or (match["host"], int(match["namespace"])) != (socket.gethostname(), _namespace()):
        return False
    pid = int(match["pid"])
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except PermissionError:
        pass
    # Process ids are reused. Another user's process may be hidden, and then counts as alive.
    return start_time(pid) not in (None, int(match["start"]))


def read_resources(shown: str) -> dict[str, Resource]:
    """The first of each class in the output of `show`, which unlike `env` says what needs a proxy."""
    try:
        found = [ast.literal_eval(text.strip()) for text in _RESOURCE.findall(shown)]
        return {resource["cls"]: resource["params"] for resource in reversed(found)}
    except (SyntaxError, ValueError, KeyError, TypeError):
        raise LabError("the output of `labgrid-client show` cannot be read; use labgrid 26") from None


def proxy_of(own: SshLink | None, resource: Resource) -> SshLink | None:
    """The ssh host through which labgrid would reach it: its exporter if that is isolated, or LG_PROXY."""
    extra = resource.get("extra") or {}
    if not (host := extra.get("proxy") if extra.get("proxy_required") else os.environ.get("LG_PROXY")):
        return None
    # A jump host in the inventory is the user's own way in, with its own key and user.
    return own.jump if own and own.jump else _checked(host)


def ssh_link(own: SshLink | None, service: Resource) -> SshLink:
    """The place gives the address; the inventory may still give the key and other settings."""
    link = own or SshLink(host="labgrid")
    address = {"host": service["address"], "port": service.get("port", 22), "user": service["username"]}
    if re.fullmatch(r"[\d.]+%.*", address["host"]):
        raise LabError(
            f"labgrid binds {address['host']} to an interface, which ssh can do only for IPv6; "
            "export the board's link-local address"
        )
    checked = _checked(address)
    password = SecretStr(str(service["password"])) if service.get("password") else None
    protect(str(service.get("password") or ""))
    changes = {key: getattr(checked, key) for key in address}
    return link.model_copy(
        update=changes | {"password": password, "jump": proxy_of(own, service) or link.jump}
    )


def serial_link(own: SerialLink | None, port: Resource) -> SerialLink:
    address = f"{port['host']}:{port['port']}"
    # ser2net does not answer pyserial's requests to set the control lines.
    url = f"socket://{address}" if port.get("protocol") == "raw" else f"rfc2217://{address}?ign_set_control"
    return (own or SerialLink(port=url)).model_copy(update={"port": url, "baud": port.get("speed", 115200)})


def _checked(address: object) -> SshLink:
    try:
        return SshLink.model_validate(address)
    except ValueError:
        raise LabError("labgrid gave an ssh address that cannot be used; see `labgrid-client show`") from None
