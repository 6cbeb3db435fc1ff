"""ssh through paramiko: one connection, and a channel for each pipe."""

import contextlib
import logging
import socket
import subprocess
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from pathlib import Path

import paramiko

from farm.errors import LabError, LinkError
from farm.host import clock
from farm.host.capacity import shortage
from farm.text import shown
from farm.transports.shell.pipes import READ_SIZE, Pipe
from farm.transports.ssh.hostkeys import HostKey
from farm.transports.ssh.route import Hop

# Without a handler, logging prints paramiko's traceback for every failed connection.
logging.getLogger("paramiko").addHandler(logging.NullHandler())

# One pass over the data instead of a cipher and a MAC.
_FAST_CIPHER = "aes128-gcm@openssh.com"
_NEVER = 86400
# paramiko wakes ten times a second to see whether it was closed. Our `close` wakes it instead.
_IDLE_SECONDS = 5


class ChannelPipe:
    def __init__(self, channel: paramiko.Channel) -> None:
        self._channel = channel
        self._arrived = threading.Event()
        channel.in_buffer.set_event(self._arrived)
        channel.in_stderr_buffer.set_event(self._arrived)

    def write(self, data: bytes) -> None:
        # `sendall` copies all that is left after each packet.
        sent = 0
        while sent < len(data):
            if not (count := self._channel.send(data[sent : sent + 32768])):
                raise EOFError
            sent += count

    def end_input(self) -> None:
        self._channel.shutdown_write()

    def read(self, timeout: float) -> tuple[bytes, bytes]:
        channel = self._channel
        if not (channel.recv_ready() or channel.recv_stderr_ready()):
            self._arrived.wait(timeout)
        ended = channel.eof_received or channel.closed
        stdout = channel.recv(READ_SIZE) if channel.recv_ready() else b""
        stderr = channel.recv_stderr(READ_SIZE) if channel.recv_stderr_ready() else b""
        # Wait for the process too. dropbear 2022.83 shuts a channel that is opening when it reaps another's.
        if ended and not (stdout or stderr) and channel.status_event.wait(timeout):
            raise EOFError
        return stdout, stderr

    def close(self) -> None:
        with contextlib.suppress(OSError, EOFError):
            self._channel.close()


class ParamikoLink:
    def __init__(self) -> None:
        self._transports: list[paramiko.Transport] = []
        self._proxy: subprocess.Popen[bytes] | None = None

    def connect(self, hops: Sequence[Hop]) -> None:
        for hop in hops:
            with self._reaching(hop):
                hop.known.check(self._greet(hop))
                _log_in(self._transports[-1], hop)

    def present_key(self, hops: Sequence[Hop]) -> HostKey:
        """The key that the last host shows, without logging in to it."""
        self.connect(hops[:-1])
        with self._reaching(hops[-1]):
            return self._greet(hops[-1])

    @contextlib.contextmanager
    def _reaching(self, hop: Hop) -> Iterator[None]:
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.close()

        try:
            with clock.deadline(hop.link.connect_timeout, give_up):
                yield
        except BaseException as error:
            self.close()
            if isinstance(error, paramiko.ssh_exception.IncompatiblePeer) or "Incompatible ssh" in str(error):
                raise hop.mismatch(str(error)) from None
            if late.is_set():
                raise LinkError(f"{hop} gave no answer in {hop.link.connect_timeout:g} s") from None
            if isinstance(error, OSError | EOFError | paramiko.SSHException):
                reason = getattr(error, "strerror", None) or str(error) or "it closed the connection"
                raise LinkError(f"cannot reach {hop}: {reason}; check its power and address") from None
            raise

    def _greet(self, hop: Hop) -> HostKey:
        known = {key.kind for key in hop.known.keys()}  # noqa: SIM118
        transport = paramiko.Transport(self._dial(hop))
        self._transports.append(transport)
        # paramiko's own deadlines run on while the host is late, so ours comes first.
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = _NEVER
        if isinstance(transport.sock, socket.socket):
            transport.sock.settimeout(_IDLE_SECONDS)
        options = transport.get_security_options()
        options.ciphers = sorted(options.ciphers, key=lambda cipher: cipher != _FAST_CIPHER)
        # A server has several keys. Asking for another kind than the one on record would look like a change.
        options.key_types = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in known
        )
        transport.start_client()
        key = transport.get_remote_server_key()
        return HostKey(key.get_name(), key.get_base64())

    def _dial(self, hop: Hop) -> socket.socket | paramiko.Channel:
        if self._transports:
            return self.reach(hop.host, hop.port)
        if hop.proxy_command:
            ours, theirs = socket.socketpair()
            with theirs:
                self._proxy = subprocess.Popen(
                    ["/bin/sh", "-c", f"exec {hop.proxy_command}"],
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )
            return ours
        connection = socket.create_connection((hop.host, hop.port), hop.link.connect_timeout)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    @property
    def is_up(self) -> bool:
        return self._transports[-1].is_active()

    def reach(self, host: str, port: int) -> paramiko.Channel:
        """A connection that the last host makes for us."""
        return self._transports[-1].open_channel("direct-tcpip", (host, port), ("127.0.0.1", 0))

    def open(self, command: str) -> Pipe:
        try:
            channel = self._transports[-1].open_session()
            pipe = ChannelPipe(channel)
            channel.exec_command(command.encode(errors="surrogateescape"))
        except paramiko.ChannelException as error:
            raise LabError(f"the ssh server refused a session ({error}); set its MaxSessions to 3+") from None
        except paramiko.SSHException as error:
            raise EOFError from error
        return pipe

    def close(self) -> None:
        for transport in self._transports:
            # First, or closing a channel would wait behind a write to a frozen board.
            if isinstance(transport.sock, socket.socket):
                with contextlib.suppress(OSError):
                    transport.sock.shutdown(socket.SHUT_RDWR)
            with contextlib.suppress(OSError, EOFError):
                transport.close()
            transport.sock.close()
        if self._proxy:
            self._proxy.kill()
            self._proxy.wait()


def _log_in(transport: paramiko.Transport, hop: Hop) -> None:
    notes: list[str] = []
    with contextlib.closing(_attempts(transport, hop, notes)) as attempts:
        refusals = 0
        for attempt in attempts:
            try:
                attempt()
            except paramiko.SSHException:
                if not transport.is_active():
                    # Servers hang up on a client that has been refused a few times.
                    if refusals < 3:
                        raise EOFError from None
                    break
                refusals += 1
            if transport.is_authenticated():
                return
    raise hop.refusal("".join(dict.fromkeys(notes)))


def _attempts(
    transport: paramiko.Transport, hop: Hop, notes: list[str]
) -> Generator[Callable[[], object], None, None]:
    def with_key(key: paramiko.PKey) -> Callable[[], object]:
        accepted = getattr(transport, "server_extensions", {}).get("server-sig-algs", b"")
        if key.get_name() == "ssh-rsa" and b"rsa-sha2" not in accepted:
            notes.append(". It takes RSA keys only with SHA-1: set legacy: true")
        return partial(transport.auth_publickey, hop.user, key)

    # Boards whose root has no password let this in, and refuse an empty password.
    yield partial(transport.auth_none, hop.user)
    if hop.keys_are_chosen:
        yield from map(with_key, _load(hop.keys, notes))
    if hop.password is not None:
        yield partial(transport.auth_password, hop.user, hop.password)
    with contextlib.suppress(paramiko.SSHException), contextlib.closing(paramiko.Agent()) as agent:
        yield from map(with_key, agent.get_keys())
    if not hop.keys_are_chosen:
        yield from map(with_key, _load(hop.keys, notes))


def _load(paths: Sequence[Path], notes: list[str]) -> Iterator[paramiko.PKey]:
    for path in paths:
        try:
            yield paramiko.PKey.from_path(path)
        except (TypeError, paramiko.PasswordRequiredException):
            notes.append(f". {shown(path)} has a passphrase: load it with ssh-add")
        except (OSError, ValueError, paramiko.SSHException, paramiko.pkey.UnknownKeyType) as error:
            if found := shortage(error):
                raise found from None
            notes.append(f". {shown(path)} cannot be read as a private key")
