"""Exact requests and replies over a console that loses bytes and prints kernel lines.

A small loop runs on the board. It obeys only a line whose checksum holds, obeys it once however often it is
sent, and checksums its reply. Each line starts with `#`, so the shell of a rebooted board ignores it.
"""

import hashlib
import math
import re
import secrets
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from farm.errors import LinkError
from farm.host import clock
from farm.text import strip_ansi
from farm.transports.serial.boot import BootWatch
from farm.transports.serial.port import Console
from farm.transports.shell import base

# With its header, a request stays under the 512 characters of the smallest line editor.
LONGEST_REQUEST = 470

_LOOP = (
    'm(){ s=$(printf %s "$1"|md5sum);s=${s%????????????????????????  -};};l=;'
    'H=/dev/null;while read -r h n c d;do true >"$H";'
    'case $h$n in "#fp")echo "{fp$c}";[ -f "$D/x" ]&&echo "{fx$N}";;'
    '"#f"?*)m "$n $d";if [ "$s" = "$c" ];then [ $n = "$l" ]||{ l=$n;r=;eval "$d";};'
    'm "$n $r";echo "{f$n:$r:$s}";else echo {fn};fi;;esac;done'
)
_KERNEL_LINE = re.compile(rb"\[ *\d+\.\d{3,}\].*\n")
_FRAME = re.compile(rb"\{f([^{}]*)\}")
_DAMAGED_PROTOCOL = re.compile(
    rb"^#?f? ?(?:p|\d+) [0-9a-f]{6,8}|#f |\{f|:[0-9a-f]{7,8}\}|^\{?f?(?:[gn]|x\d*)\}?$"
)
_MOST_DAMAGED = 30
# A request that fetches output starts about this many times as many processes as the simplest.
_SLOWEST_REQUEST = 8


def checksum(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()[:8]


class Wire:
    def __init__(
        self,
        name: str,
        console: Console,
        baud: int,
        on_console: Callable[[bytes], object] | None,
        boot: BootWatch,
    ):
        self.boot = boot
        self.name = name
        self.console = console
        self.bytes_a_second = baud / 10
        self.ended: set[int] = set()  # the channels whose command has ended
        self.channel = 0  # the one that the loop's $D and $N stand for
        self.death: str | None = None
        self.last_sent = clock.now()
        self._queue, self._turn = threading.Lock(), threading.Lock()
        self._on_console = on_console or (lambda _: None)
        self._pending = b""
        self._frames: deque[bytes] = deque()
        self._number = 0
        self._pace = 0.0  # seconds that a request has lately taken, beyond its time on the wire

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the wire. Through the queue, a thread that waits goes before one that comes back at once."""
        with self._queue:
            self._turn.acquire()
        try:
            if self.death:
                raise LinkError(self.death)
            yield
        except LinkError as error:
            self.death = str(error)
            raise
        finally:
            self._turn.release()

    @property
    def patience(self) -> float:
        """How long the board may be silent before it counts as frozen."""
        return base.PATIENCE + _SLOWEST_REQUEST * self._pace

    def start_loop(self, wait: float) -> bool:
        """Type the loop at a shell's prompt. The time that it takes to start is the board's first pace."""
        check = f'case $(printf %s "$f"|md5sum) in {checksum(_LOOP.encode())}*)sh -c "$f";;esac'
        line = f" f='{_LOOP}';{check}\n".encode()
        self.converse(line, r"esac\s*$", 1 + 2 * len(line) / self.bytes_a_second, show=False)
        typed = clock.now()
        answered = self._answers_ping(wait)
        self._pace = clock.now() - typed
        return answered

    def converse(
        self, line: bytes, until: str | None, timeout: float, *, quiet: float = 0, show: bool = True
    ) -> str:
        """Type a line, and return what follows without kernel lines and escapes."""
        self.console.write(line)
        deadline, received, text = clock.now() + timeout, b"", ""
        while (left := deadline - clock.now()) > 0 and not (until and re.search(until, text)):
            if not (data := self.console.read(quiet or left)):
                break
            self.boot.feed(data)
            received += data
            text = strip_ansi(_KERNEL_LINE.sub(b"", received[-4096:]).decode(errors="replace"))
        if shown := received if show else b"".join(_KERNEL_LINE.findall(received)):
            self._on_console(shown)
        return text

    def listen(self, wait: float) -> bool:
        """Sort what arrives into frames and console text. False if nothing came."""
        data = self.console.read(wait)
        self._pending += data
        while (end := self._pending.find(b"\n") + 1) > 0:
            line, self._pending = self._pending[:end], self._pending[end:]
            if kernel := _KERNEL_LINE.search(line):
                # It may have landed in the middle of a reply, which carries on after it.
                self._show(kernel[0])
                self._pending = line[: kernel.start()] + self._pending
            elif frames := _FRAME.findall(line):
                self.ended |= {int(frame[1:]) for frame in frames if re.fullmatch(rb"x\d+", frame)}
                self._frames.extend(frames)
            elif _DAMAGED_PROTOCOL.search(line.strip()):
                if b"#f" not in line and len(line) > 12 and (b"{f" in line or b"}" in line):
                    self._frames.append(b"n")
            elif line.strip():
                self._show(line)
        self._pending = self._pending[-(1 << 17) :]
        return bool(data)

    def _show(self, line: bytes) -> None:
        self._on_console(line)
        self.boot.feed(line)
        if self.boot.is_booting:
            # Nothing more may be typed, not even a ping.
            raise LinkError(f'went down: its console said "{self.boot.last_words}"')

    def _await(self, silence: float) -> Iterator[bytes]:
        """Frames as they come, until the line has been silent for so long. A chatty kernel is no answer."""
        deadline = clock.now() + silence
        longest = deadline + base.PATIENCE
        while True:
            while self._frames:
                yield self._frames.popleft()
            if (left := min(deadline, longest) - clock.now()) <= 0:
                return
            if self.listen(left) and self._pending.startswith(b"{f"):
                deadline = clock.now() + silence

    def _send_ping(self, word: str) -> bytes:
        """Returns the frame that will answer it. It costs the board no process."""
        self.last_sent = clock.now()
        self.console.write(f"#f p {word}\n".encode())
        return f"p{word}".encode()

    def _answers_ping(self, wait: float) -> bool:
        deadline, word = clock.now() + wait, secrets.token_hex(4)
        while self._send_ping(word) not in self._await(min(wait, 1)):
            if clock.now() > deadline:
                return False
        return True

    def keep_alive(self) -> None:
        """Tell the board that the host is still here, without waiting for its answer."""
        for _ in range(64):  # what it printed meanwhile may show a boot, which a key would stop
            if not self.listen(0):
                break
        self._frames.clear()
        self._send_ping("0" * 8)

    def ping(self) -> None:
        if not self._answers_ping(self.patience):
            raise self._silence()

    def _silence(self) -> LinkError:
        return LinkError(
            f"gave no answer on its console for {self.patience:.0f} s: frozen, rebooted or cut off"
        )

    def request(self, script: str, *, block: bytes = b"", resend: bool = True) -> bytes | None:
        """Run one line of shell text in the loop, and return what it put in `$r`.

        `block` is sent raw once the script prints `{fg}`. Without `resend`, a damaged exchange returns None.
        """
        self._number += 1
        body = f"{self._number} {script}".encode()
        line = f"#f {self._number} {checksum(body)} {script}\n".encode()
        self._frames.clear()
        for _ in range(_MOST_DAMAGED):
            if (reply := self._exchange(line, block)) is not None or not resend:
                return reply
        raise LinkError("has a console that garbles every line; check the cable and baud")

    def _exchange(self, line: bytes, block: bytes) -> bytes | None:
        """None if the request or its reply was lost or damaged.

        Silence is met with pings, since sending the request again would put a slow board further behind. The
        loop answers in order, so a ping that is answered first shows that the reply is not coming.
        """
        self.console.write(line)
        self.last_sent = clock.now()
        sent, word, pong = clock.now(), secrets.token_hex(4), None
        due = sent + (len(line) + len(block)) / self.bytes_a_second
        while True:
            # A ping would be taken for part of a raw block.
            silence = 1 + max(0, due - clock.now()) + (3 + 4 * self._pace) * bool(block and not pong)
            for frame in self._await(silence):
                number, _, reply = frame[:-9].partition(b":")
                # Too late, and the board has left raw mode: the bytes would be taken for keys.
                if frame == b"g" and block and not pong and clock.now() < sent + 2 + 3 * self._pace:
                    self.console.write(block)
                    sent = -math.inf
                elif frame in (b"n", pong) or (
                    number.isdigit() and checksum(number + b" " + reply) != _text(frame[-8:])
                ):
                    return None
                elif number == b"%d" % self._number:
                    took = clock.now() - due - len(frame) / self.bytes_a_second
                    self._pace = max(took, 0.8 * self._pace)
                    return reply
            if clock.now() > due + self.patience:
                raise self._silence()
            pong = self._send_ping(word)


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
