"""The shell protocol on a link that has clean pipes: this machine, ssh and adb.

Two shells stay open. The worker runs each command and prints a random marker after it. The guard sleeps on
its input: it answers for the board, kills on request, and kills the whole session if its input ends unasked.
"""

import contextlib
import re
import shlex
import tarfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from farm.errors import CommandTimeout, HostShortage, LabError, LinkError
from farm.host import clock
from farm.host.secrets import protect_variables
from farm.transports.shell import base, checksums, login, scripts
from farm.transports.shell.base import TICK, Completed, Facts, Shell
from farm.transports.shell.output import RunningCommand, Until, new_marker
from farm.transports.shell.pipes import Link, Pipe
from farm.transports.shell.sources import Payload

_LEAVES_CHILDREN = re.compile(r"(?<![&<>|])&(?![&>])|\b(?:nohup|setsid)\b")
# The link's errors. Using a file that another thread has closed is a ValueError.
_BROKEN = (OSError, EOFError, ValueError)
# From this size, a file is worth a pipe of its own.
_LARGE = 4 << 20
_STAYS_IN_MEMORY = 128 << 20
# A whole number of ssh packets as paramiko fills them.
_BLOCK = 16 * (32768 - 64)
# On a board whose clock is slow, GNU tar's warnings of dates would bury a real complaint.
_UNPACK = "umask 0 && TAR_OPTIONS=--warning=no-timestamp tar xf -"
# dropbear drops the connection on a command of about 9,000 bytes.
_LONGEST_NAMES = 5000
# Small, so that the board unpacks while the host still packs.
_TAR_BLOCK = 28 << 10


class PipedShell(Shell):
    is_interactive = False

    def __init__(self, name: str, link: Link, workdir: str, timeout: float, *, log_in: bool = True) -> None:
        try:
            super().__init__(name)
        except HostShortage:
            link.close()
            raise
        self._link = link
        self._pipes: list[Pipe] = []
        self._guard_turn = threading.Lock()
        self._closed = threading.Event()
        self._heard = clock.now()
        timeout = max(timeout, base.PATIENCE)
        try:
            with self._within(timeout):
                self._begin(workdir)
            threading.Thread(target=self._watch, name=f"watch {name}", daemon=True).start()
            if log_in:
                self._shows_commands = False  # part of logging in, which `-v` does not show
                self._take_login_variables(timeout)
                self._shows_commands = True
        except BaseException:
            self._lost("could not start a shell")
            self.close()
            raise

    def _begin(self, workdir: str) -> None:
        with self.on_link():
            self._pipes.append(self._link.open("exec sh"))
            self._skip_greeting(self._pipes[0])
            self._pipes.append(self._link.open("exec sh"))
        self._worker, self._guard = self._pipes
        # The worker's own notes, such as "Killed", are not the command's output. It outlives a `kill 0`.
        setup = f"export {scripts.TAG}={self._session}.0.; exec 4>&2 2>/dev/null; trap : INT TERM QUIT\n"
        reply = self._ask(self._worker, f"{setup}{scripts.hello(workdir, self._session)}printf '\\0%s' $$")
        reply, _, pid = reply.rpartition(b"\0")
        self.facts, self._worker_pid = Facts.parse(reply), int(pid)
        self._ask(
            self._guard,
            f"exec 2>/dev/null\n{scripts.FUNCTIONS}session={shlex.quote(self.tempdir)}\n"
            f"trap 'farm_kill {self._session}. {self._worker_pid}; farm_forget \"$session\"' EXIT\n"
            "trap '' HUP PIPE",
        )

    def _skip_greeting(self, pipe: Pipe) -> None:
        """Drop what the server prints before the shell starts, or raise with it if no shell starts."""
        marker, said = new_marker(), bytearray()
        ends = Until(marker, said.extend), Until(marker, said.extend)
        with contextlib.suppress(*_BROKEN):
            pipe.write(f"echo {marker}; echo {marker} >&2\n".encode())
        try:
            while any(end.trailer is None for end in ends):
                for end, data in zip(ends, pipe.read(TICK), strict=True):
                    end.feed(data)
                del said[:-4096]
        except _BROKEN:
            if not (words := login.server_words(bytes(said))):
                raise
            if self._death or not login.is_final(words):
                raise LinkError(f'{self._drop("started no shell")}; it said "{words}"') from None
            raise LabError(f"{self.name} {login.refusal(words)}") from None

    def _take_login_variables(self, timeout: float) -> None:
        """Export the login profile's variables in the worker, once for all commands."""
        for style in login.STYLES:
            try:
                output = self.chore(login.script(style, self.facts.sh), timeout=timeout).stdout
            except CommandTimeout:
                continue
            if (variables := login.added_variables(output)) is not None:
                protect_variables(variables)
                self.facts = replace(self.facts, home=variables.get("HOME", self.facts.home))
                with self._within(timeout):
                    self._ask(self._worker, login.exports(variables))
                return
        self.warning = (
            "its login profile does not finish, so commands lack the variables that it sets; "
            "let the profile start programs only on a terminal ([ -t 0 ]), or set the variables with env"
        )

    @contextlib.contextmanager
    def on_link(self) -> Iterator[None]:
        """Turn a failure of the link into the death of the shell."""
        try:
            yield
        except _BROKEN:
            raise self._drop("dropped the connection: it rebooted, lost power or lost its link") from None

    def _drop(self, why: str) -> LinkError:
        error = self._lost(why)
        self._link.close()
        return error

    def _within(self, seconds: float) -> contextlib.AbstractContextManager[None]:
        """Close the link if the block takes longer, which frees a call that waits on a frozen board."""
        why = f"gave no answer for {seconds:g} s: frozen or cut off"
        return clock.deadline(seconds, lambda: self._drop(why))

    def _ask(self, pipe: Pipe, script: str) -> bytes:
        marker, reply = new_marker(), bytearray()
        end = Until(marker, reply.extend)
        with self.on_link():
            pipe.write(scripts.encode(f"{script}\necho {marker}\n"))
            while end.trailer is None:
                end.feed(pipe.read(TICK)[0])
        self._heard = clock.now()
        return bytes(reply)

    def _ask_guard(self, script: str) -> None:
        with self._guard_turn, self._within(base.PATIENCE):
            self._ask(self._guard, script)

    def _watch(self) -> None:
        with contextlib.suppress(LinkError):
            while not self._closed.wait((quiet := base.QUIET * base.polling_factor()) / 2):
                if self._depth and clock.now() - self._heard > quiet:
                    self._ask_guard(":")

    def _start(self, command: RunningCommand) -> None:
        marker = new_marker()
        self._ends = Until(marker, command.stdout.add), Until(marker, command.stderr.add)
        line = f'(exec </dev/null 2>&4 4>&-; {command.script}); echo "{marker}$?"; echo {marker} >&4'
        self._relayed = bool(_LEAVES_CHILDREN.search(command.text))
        if self._relayed:
            # Children left in the background write to relays, which discard once the command has ended.
            relay = (
                f"{{ exec 6<&0; ({scripts.TAG}=relay.{command.tag} cat; exec cat >/dev/null) <&6 4>&- & }}"
            )
            line = f"{{ {{ trap : INT TERM; {line}; }} 4>&1 >&5 5>&- | {relay} >&4 5>&-; }} 5>&1 | {relay}"
        self._send(line)

    def _send(self, line: str) -> None:
        self._heard = clock.now()
        try:
            with self.on_link():
                self._worker.write(scripts.encode(line + "\n"))
        except KeyboardInterrupt:
            self._drop("was left with half a command")
            raise

    def _receive(self, ends: tuple[Until, Until], wait: float) -> bool:
        with self.on_link():
            streams = self._worker.read(wait)
        for end, data in zip(ends, streams, strict=True):
            if data:
                self._heard = clock.now()
                end.feed(data)
        return all(end.trailer is not None for end in ends)

    def _collect(self, command: RunningCommand, wait: float) -> None:
        if not self._receive(self._ends, wait):
            return
        exit_code = int(self._ends[0].trailer or b"")
        if self._relayed:
            self._ask_guard(f"farm_kill relay.{command.tag}")
        elif exit_code > 128:
            # A board that is going down kills its processes first. That is no exit status.
            self._ask_guard(":")
        command.exit_code = exit_code

    def _kill(self, command: RunningCommand) -> None:
        marker = new_marker()
        idle = Until(marker, self._ends[0].feed), Until(marker, self._ends[1].feed)
        self._send(f"echo {marker}; echo {marker} >&4")
        give_up = clock.now() + 2 * base.PATIENCE
        # Again and again, since the first kill can overtake the command's start.
        while clock.now() < give_up:
            self._ask_guard(f"farm_kill {command.tag} {self._worker_pid}")
            retry = clock.now() + 1
            while clock.now() < retry:
                if self._receive(idle, TICK):
                    if self._relayed:
                        self._ask_guard(f"farm_kill relay.{command.tag}")
                    return
        raise self._drop("cannot kill the command, which is probably stuck in a driver")

    def upload(self, folder: str, files: Mapping[str, Payload], advance: Callable[[int], None]) -> set[str]:
        """Send the files as a command's input, which needs no sftp or scp."""
        algorithm, tools = checksums.quickest(self, files.values()), self.facts.tools
        hasher = checksums.program(self, algorithm)

        def counted(chunks: Iterable[bytes]) -> Iterator[bytes]:
            for chunk in chunks:
                yield chunk
                advance(len(chunk))

        def hashed(source: Payload) -> Iterator[bytes]:
            return counted(source.hashed_chunks(algorithm, _BLOCK))

        def send(script: str, chunks: Iterable[bytes], sources: Iterable[Payload] = ()) -> None:
            """`script` stores its input and prints the hash of each of `sources`."""
            done = self._feed(f"cd {shlex.quote(folder)} && {script}", chunks)
            if done.exit_code or checksums.parse(done.stdout) != [one.hash(algorithm) for one in sources]:
                raise self.failure("write the pushed files", done.stderr or b"they arrived damaged")

        small = {name: source for name, source in files.items() if source.size < _LARGE and "tar" in tools}
        for group in _archive_groups(small):
            send(
                f"{_UNPACK} && {hasher} {shlex.join(group)}",
                _in_blocks(_tar_entries(group, hashed)),
                group.values(),
            )
        finished = set(small)
        for name in files.keys() - small.keys():
            source, path = files[name], shlex.quote(name)
            # `tee` moves only 8 KiB at a time. A board with OpenSSL has the memory to read it back sooner.
            if "tee" not in tools or ("openssl" in tools and source.size <= _STAYS_IN_MEMORY):
                checksums.hash_ahead([source], algorithm)
                send(f"cat >{path}", counted(source.chunks(_BLOCK)))
            else:
                # A pipeline reports only its last status, so a failed write spoils the hash as well.
                store = f"{{ tee {path} || echo failed; }} | {hasher}"
                send(f"{store} && {{ {scripts.stamp(source.mode, path)}; }}", hashed(source), [source])
                finished.add(name)
        return finished

    def made_progress(self) -> None:
        """Called between the blocks of a transfer."""
        self._heard = clock.now()
        self.raise_if_interrupted()

    def _feed(self, script: str, chunks: Iterable[bytes]) -> Completed:
        """Run a short script on a pipe of its own, with `chunks` as its input."""
        base.log.debug("%s$ %s", self.name, script)
        start, marker, stdout, stderr = new_marker(), new_marker(), bytearray(), bytearray()
        end = Until(marker, stdout.extend)
        # Input is drained after a failure, so that the reason arrives instead of a broken pipe.
        whole = (
            f"export {scripts.TAG}={self._session}.0.; echo {start}; echo {start} >&2; "
            f'({script}); s=$?; cat >/dev/null; echo "{marker}$s"'
        )

        def receive(wait: float) -> None:
            out, err = pipe.read(wait)
            end.feed(out)
            stderr.extend(err[: max(0, 65536 - len(stderr))])
            self.raise_if_interrupted()

        with self.on_link(), contextlib.closing(self._link.open(f"sh -c {shlex.quote(whole)}")) as pipe:
            for chunk in chunks:
                pipe.write(chunk)
                self.made_progress()
                receive(0)
            pipe.end_input()
            with contextlib.suppress(EOFError):
                while True:
                    receive(TICK)
            if end.trailer is None:
                raise EOFError
        # A server may greet on every pipe.
        out, err = (bytes(stream.partition(f"{start}\n".encode())[2]) for stream in (stdout, stderr))
        return Completed(int(end.trailer), out, err)

    def _kill_session(self) -> None:
        # The worker carries the tag that ends in 0, and is spared.
        self._ask_guard(f"farm_kill '{self._session}.[1-9]'")

    def _disconnect(self) -> None:
        if self._closed.is_set():
            return
        self._closed.set()
        if not self._death:
            with contextlib.suppress(LabError):
                self._ask_guard('trap - EXIT; farm_forget "$session"')
        self._link.close()
        with self._guard_turn:
            for pipe in self._pipes:
                pipe.close()


def _archive_groups(files: Mapping[str, Payload]) -> Iterator[dict[str, Payload]]:
    """Small files share one tar archive and so one pipe: as many as one command can name."""
    group: dict[str, Payload] = {}
    length = 0
    for name, source in files.items():
        group[name] = source
        # It is quoted twice on its way.
        length += len(scripts.encode(shlex.quote(shlex.quote(name)))) + 1
        if length > _LONGEST_NAMES:
            yield group
            group, length = {}, 0
    if group:
        yield group


def _tar_entries(
    files: Mapping[str, Payload], content: Callable[[Payload], Iterator[bytes]]
) -> Iterator[bytes]:
    date = scripts.landing_time()
    for name, source in files.items():
        yield _tar_header(name, source, date)
        yield from content(source)
        yield bytes(-source.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _tar_header(name: str, source: Payload, date: int) -> bytes:
    """`tarfile` took a fifth of the host's time for small files, so it gets only the long names."""
    if len(path := scripts.encode(name)) > tarfile.LENGTH_NAME:
        entry = tarfile.TarInfo(name)
        entry.size, entry.mode, entry.mtime = source.size, source.mode, date
        return entry.tobuf(tarfile.GNU_FORMAT)
    head = path.ljust(100, b"\0") + b"%07o\0%07o\0%07o\0%011o\0%011o\0" % (
        source.mode,
        0,
        0,
        source.size,
        date,
    )
    tail = tarfile.REGTYPE + bytes(100) + tarfile.GNU_MAGIC
    checksum = b"%06o\0 " % sum(head + b" " * 8 + tail)
    return (head + checksum + tail).ljust(tarfile.BLOCKSIZE, b"\0")


def _in_blocks(pieces: Iterable[bytes]) -> Iterator[bytes]:
    block = bytearray()
    for piece in pieces:
        block += piece
        if len(block) >= _TAR_BLOCK:
            yield bytes(block)
            block.clear()
    yield bytes(block)
