"""Exact requests and replies over a console that loses bytes and prints kernel lines.

A small loop runs on the board. It obeys only a line whose checksum holds, obeys it once however often it is
sent, and checksums its reply. Each line starts with `#`, so the shell of a rebooted board ignores it.
"""

import hashlib
import re
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator

from farm.errors import LabError, LinkError
from farm.text import strip_ansi
from farm.transports.serial.port import Console
from farm.transports.shell import base

# With its header, a request stays under the 512 characters of the smallest line editor.
LONGEST_REQUEST = 470

_LOOP = (
    'm(){ s=$(printf %s "$1"|md5sum);s=${s%????????????????????????  -};};l=;'
    'while read -r h n c d;do case $h$n in "#fp")echo "{fp$c}";[ -f "$D/x" ]&&echo {fx};;'
    '"#f"?*)m "$n $d";if [ "$s" = "$c" ];then [ $n = "$l" ]||{ l=$n;r=;eval "$d";};'
    'm "$n $r";echo "{f$n:$r:$s}";else echo {fn};fi;;esac;done'
)
_KERNEL_LINE = re.compile(rb"\[ *\d+\.\d{3,}\].*\n")
_FRAME = re.compile(rb"\{f([^{}]*)\}")
_DAMAGED_PROTOCOL = re.compile(rb"^#?f? ?(?:p|\d+) [0-9a-f]{6,8}|#f |\{f|:[0-9a-f]{7,8}\}|^\{?f?[gnx]\}?$")
_LOGIN = re.compile(r"(?<!Last )login: *$", re.IGNORECASE)
_PASSWORD = re.compile(r"password: *$", re.IGNORECASE)
_MOST_DAMAGED = 30


def checksum(data: bytes) -> str:
    return hashlib.md5(data, usedforsecurity=False).hexdigest()[:8]


class Wire:
    def __init__(self, name: str, console: Console, baud: int, on_console: Callable[[bytes], None] | None):
        self.name = name
        self.console = console
        self.bytes_a_second = baud / 10
        self.command_ended = False
        self._on_console = on_console or (lambda _: None)
        self._pending = b""
        self._frames: deque[bytes] = deque()
        self._number = 0

    def log_in(self, user: str | None, password: str | None, timeout: float) -> None:
        """Get from whatever state the console is in to the request loop."""
        deadline, patience, refusals, has_shell = time.monotonic() + timeout, 0.5, 0, False
        # A key pressed while the board boots would stop it in its boot loader.
        self._converse(b"", None, min(timeout / 2, 5), quiet=0.1)
        while time.monotonic() < deadline:
            # Ctrl-C ends a half-typed line, a running program, or the loop of a harness that died.
            self.console.write(b"\x03")
            seen = self._converse(b"", None, 1, quiet=0.1) + self._converse(b"\n", r"[:#$>] *$", patience)
            if _LOGIN.search(seen):
                refusals += not self._answer_login(user, password)
                if refusals > 1:
                    raise LabError(f"{self.name} refused the login; check user and password_env under serial")
            # No quotes, so a lost character cannot leave the shell waiting for one. Its echo cannot match.
            word = secrets.token_hex(3)
            if not _PASSWORD.search(seen) and f"{word}42" in self._converse(
                f"echo {word}$((6*7))\n".encode(), f"{word}42|assword: *$", patience + 0.5, show=False
            ):
                has_shell = True
                if self._start_loop():
                    return
            patience = min(2 * patience, 4)
        if readers := self.console.other_readers():
            raise LabError(f"the console of {self.name} is also open in {readers}; close that first")
        hint = "its shell needs md5sum and printf" if has_shell else "check its power, the cable and baud"
        raise LinkError(f"no shell answered on the console of {self.name} in {timeout:g} s; {hint}")

    def _answer_login(self, user: str | None, password: str | None) -> bool:
        seen = self._converse(f"{user or 'root'}\n".encode(), r"assword: *$|[#$] *$", 5)
        if not _PASSWORD.search(seen):
            return True
        if password is None:
            raise LabError(f"{self.name} asks for a password; set user and password_env under its serial key")
        # Never shown: a console may echo it.
        time.sleep(0.1)
        return "incorrect" not in self._converse(
            f"{password}\n".encode(), r"incorrect|[#$] *$", 8, show=False
        )

    def _start_loop(self) -> bool:
        check = f'case $(printf %s "$f"|md5sum) in {checksum(_LOOP.encode())}*)sh -c "$f";;esac'
        line = f" f='{_LOOP}';{check}\n".encode()
        self._converse(line, r"esac\s*$", 1 + 2 * len(line) / self.bytes_a_second, show=False)
        return any(self._pinged(0.5) for _ in range(3))

    def _converse(
        self, line: bytes, until: str | None, timeout: float, *, quiet: float = 0, show: bool = True
    ) -> str:
        """Type a line, and return what follows without kernel lines and escapes."""
        self.console.write(line)
        deadline, received, text = time.monotonic() + timeout, b"", ""
        while (left := deadline - time.monotonic()) > 0 and not (until and re.search(until, text)):
            if not (data := self.console.read(quiet or left)):
                break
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
                self._on_console(kernel[0])
                self._pending = line[: kernel.start()] + self._pending
            elif frames := _FRAME.findall(line):
                self.command_ended |= b"x" in frames
                self._frames.extend(frames)
            elif _DAMAGED_PROTOCOL.search(line.strip()):
                if b"#f" not in line and len(line) > 12 and (b"{f" in line or b"}" in line):
                    self._frames.append(b"n")
            elif line.strip():
                self._on_console(line)
        self._pending = self._pending[-(1 << 17) :]
        return bool(data)

    def _await(self, silence: float) -> Iterator[bytes]:
        """Frames as they come, until the line has been silent for so long. A chatty kernel is no answer."""
        deadline = time.monotonic() + silence
        longest = deadline + base.PATIENCE
        while True:
            while self._frames:
                yield self._frames.popleft()
            if (left := min(deadline, longest) - time.monotonic()) <= 0:
                return
            if self.listen(left) and self._pending.startswith(b"{f"):
                deadline = time.monotonic() + silence

    def _pinged(self, wait: float) -> bool:
        word = secrets.token_hex(4)
        self.console.write(f"#f p {word}\n".encode())
        return f"p{word}".encode() in self._await(wait)

    def ping(self) -> None:
        """Costs the board two built-in commands and no process."""
        deadline = time.monotonic() + base.PATIENCE
        while not self._pinged(1):
            if time.monotonic() > deadline:
                raise self._silence()

    def _silence(self) -> LinkError:
        return LinkError(
            f"gave no answer on its console for {base.PATIENCE:g} s: frozen, rebooted or cut off"
        )

    def request(self, script: str, *, block: bytes = b"", resend: bool = True) -> bytes | None:
        """Run one line of shell text in the loop, and return what it put in `$r`.

        `block` is sent raw once the script prints `{fg}`. Without `resend`, a damaged exchange returns None.
        """
        self._number += 1
        body = f"{self._number} {script}".encode()
        line = f"#f {self._number} {checksum(body)} {script}\n".encode()
        self._frames.clear()
        give_up, damaged = time.monotonic() + base.PATIENCE, 0
        while time.monotonic() < give_up:
            self.console.write(line)
            sent = time.monotonic()
            for frame in self._await(1 + (len(line) + len(block)) / self.bytes_a_second + 3 * bool(block)):
                number, _, reply = frame[:-9].partition(b":")
                # Too late, and the board has left raw mode: the bytes would be taken for keys.
                if frame == b"g" and block and time.monotonic() < sent + 2:
                    self.console.write(block)
                    give_up, block = give_up + len(block) / self.bytes_a_second, b""
                elif frame == b"n" or (
                    number.isdigit() and checksum(number + b" " + reply) != _text(frame[-8:])
                ):
                    if not resend:
                        return None
                    give_up, damaged = time.monotonic() + base.PATIENCE, damaged + 1
                    break
                elif number == b"%d" % self._number:
                    return reply
            if damaged > _MOST_DAMAGED:
                raise LinkError("has a console that garbles every line; check the cable and baud")
        raise self._silence()


def _text(data: bytes) -> str:
    return data.decode(errors="replace")
