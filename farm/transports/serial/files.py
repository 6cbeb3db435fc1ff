"""Files over a console, in checksummed chunks and the quickest encoding that the board has."""

import base64
import binascii
import gzip
from collections.abc import Callable

from farm.errors import DiskFull, LabError, LinkError
from farm.transports.serial.framing import LONGEST_REQUEST, Wire, checksum
from farm.transports.shell import scripts

# Each appends to $T or reads from the spool $D. W holds the tty raw for one block; `time` ends a short one.
_RAW = (
    'W(){ t=$(stty -g);stty raw -echo min 0 time 30;echo {fg}{fg};head -c $1 >"$D/b";stty $t;'
    'case $(md5sum <"$D/b") in $2*)cat "$D/b" >>"$T"||r=full;;'
    '*)r=bad;[ -s "$D/b" ]||echo >"$D/b"||r=full;;esac;}'
)
_BASE64 = 'B(){ echo $1|base64 -d >>"$T"||r=full;}'
# Old BusyBox awk cannot print a NUL, so it writes escapes for printf.
_BASE64_BY_AWK = (
    'B(){ printf "$(awk -v s=$1 \'BEGIN{A="ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";'
    "m=1;for(i=1;i<=length(s);i++)if(k=index(A,substr(s,i,1))){v=v*64+k-1;m*=64;"
    'if(m>=256){m/=256;printf "\\\\%03o",int(v/m);v%=m}}}\')" >>"$T"||r=full;}'
)
_ENCODERS = {"base64": "base64", "hexdump": "hexdump -ve '1/1 \"%02x\"'", "od": "od -An -vtx1"}
_SMALLEST = 256
# A block that lost bytes takes these instead of waiting. The loop ignores those left over.
_PADDING = b"\n" * 12
_LONGEST_CHUNK_SECONDS = 2


class SerialFiles:
    def __init__(self, wire: Wire, tools: frozenset[str]) -> None:
        self._wire = wire
        self._is_raw = {"stty", "head"} <= tools
        self._has_base64 = bool({"base64", "awk"} & tools)
        self._has_gzip = "gzip" in tools
        self._largest = max(_SMALLEST, min(int(wire.bytes_a_second * _LONGEST_CHUNK_SECONDS), 32768))
        self._send_size = self._fetch_size = min(2048, self._largest)
        self._encoder = next((name for name in _ENCODERS if name in tools), None)
        if not self._encoder:
            raise LabError(f"{wire.name} cannot send output over serial: it needs base64, hexdump or od")
        squeeze = "|gzip" * self._has_gzip
        wire.request(f'G(){{ tail -c +$2 "$D/$1"|head -c $3{squeeze}|{_ENCODERS[self._encoder]};}}')
        wire.request(_BASE64 if "base64" in tools else _BASE64_BY_AWK)
        if self._is_raw:
            wire.request(_RAW)

    def append(self, target: str, data: bytes, advance: Callable[[int], None]) -> None:
        """Add to the file that the shell word `target` names. `advance` counts bytes of `data`."""
        packed = gzip.compress(data, mtime=0) if self._has_gzip and len(data) > LONGEST_REQUEST else data
        if len(packed) > 0.9 * len(data):
            self._write(f"T={target}", data, advance)
            return
        counted = sent = 0

        def advance_in_proportion(count: int) -> None:
            nonlocal counted, sent
            sent += count
            step = len(data) * sent // len(packed) - counted
            counted += step
            advance(step)

        self._write('T=$D/z;: >"$T"', packed, advance_in_proportion)
        self._store(f'gzip -dc <"$D/z" >>{target}||r=full')

    def _write(self, choose_target: str, data: bytes, advance: Callable[[int], None]) -> None:
        self._store(choose_target)
        position = failures = 0
        while position < len(data):
            if self._is_raw and len(data) - position > LONGEST_REQUEST:
                count = self._send_block(data[position : position + self._send_size])
            else:
                count = self._send_line(data[position : position + LONGEST_REQUEST])
            failures = 0 if count else failures + 1
            # A link that is not 8-bit clean, or has no flow control, can still carry lines.
            self._is_raw &= failures < 8
            position += count
            advance(count)

    def _send_block(self, block: bytes) -> int:
        arrived = self._store(f"W {len(block)} {checksum(block)}", block + _PADDING) != b"bad"
        self._send_size = self._resized(self._send_size, arrived)
        return len(block) if arrived else 0

    def _send_line(self, data: bytes) -> int:
        room = LONGEST_REQUEST - 32
        text = next(scripts.printf_lines(data, room))
        count = len(text) - 3 * text.count(b"\\") + 2 * text.count(b"\\n")
        if self._has_base64 and count < len(piece := data[: room * 3 // 4]):
            self._store(f"B {base64.b64encode(piece).decode()}")
            return len(piece)
        self._store(f"printf '{text.decode()}' >>\"$T\"||r=full")
        return count

    def _store(self, script: str, block: bytes = b"") -> bytes | None:
        if (reply := self._wire.request(script, block=block)) == b"full":
            raise DiskFull(f"{self._wire.name} has no room for what was sent to it; free some space")
        return reply

    def fetch(self, positions: tuple[int, int]) -> tuple[bytes, bytes]:
        """The next part of the spooled stdout and stderr."""
        for _ in range(30):
            size = self._fetch_size
            parts = (f"$(G {name} {start + 1} {size})" for name, start in zip("oe", positions, strict=True))
            reply = self._wire.request(f"r=$(echo {','.join(parts)})", resend=False)
            if reply is None:
                self._fetch_size = self._resized(size, False)
                continue
            stdout, stderr = map(self._decode, reply.split(b","))
            if size in (len(stdout), len(stderr)):
                self._fetch_size = self._resized(size, True)
            return stdout, stderr
        raise LinkError("has a console that garbles every reply; check the cable and baud")

    def _decode(self, text: bytes) -> bytes:
        try:
            data = base64.b64decode(text) if self._encoder == "base64" else bytes.fromhex(text.decode())
            return gzip.decompress(data) if self._has_gzip else data
        except (binascii.Error, ValueError, OSError, EOFError):
            raise LinkError("could not encode a command's output; it may be out of memory") from None

    def _resized(self, size: int, succeeded: bool) -> int:
        return min(size * 3 // 2, self._largest) if succeeded else max(size // 2, _SMALLEST)


def assign(wire: Wire, variable: str, text: str) -> None:
    """Set one of the loop's variables to text of any length."""
    start = ""
    for line in scripts.printf_lines(scripts.encode(text), LONGEST_REQUEST - 60):
        # The dot keeps trailing newlines.
        wire.request(f"{variable}={start}$(printf '{line.decode()}.');{variable}=${{{variable}%.}}")
        start = f"${variable}"
