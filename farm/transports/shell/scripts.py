"""The shell text that every transport shares. It needs POSIX `sh`, /proc and a few BusyBox applets."""

import re
import shlex
import time
from collections.abc import Iterable, Iterator, Mapping

from farm.errors import UsageError

# Every process that a command starts inherits this variable, which is how orphans are found.
TAG = "FARM_JOB"
PARTIAL = ".npu-farm-partial"
SESSIONS = ".sessions"

TOOLS = "awk base64 gzip head hexdump md5sum od openssl sha1sum sha256sum stat stty tar tee"
# Listed among the tools where the CPU has them, and OpenSSL is there to use them.
SHA_INSTRUCTIONS = "sha-instructions"
# Linux refuses a single argument of 128 KiB.
_LONGEST_ARGUMENT = 100_000
_NAMES_A_COMMAND = 400

# farm_kill TAG [PARENT] kills what carries the tag, PARENT's children, and all their descendants.
# Each is stopped as it is found, so that none can fork away. farm_forget FOLDER removes a session's files.
FUNCTIONS = f"""\
farm_add() {{ case "$all " in *" $1 "*) ;; *) all="$all $1"; new="$new $1";; esac; }}
farm_kill() {{
all=; new=1
while [ -n "$new" ]; do new=
for p in $(grep -l "{TAG}=$1" /proc/[0-9]*/environ); do p=${{p%/*}}; farm_add ${{p##*/}}; done
for p in /proc/[0-9]*; do
read -r s <$p/stat || continue; s=${{s##*) ? }}
case "$all $2 " in *" ${{s%% *}} "*) farm_add ${{p##*/}};; esac
done
[ -z "$new" ] || kill -STOP $new
done 2>/dev/null
[ -z "$all" ] || kill -KILL $all 2>/dev/null
}}
farm_forget() {{
for f in "$1"/partial-*; do
[ -f "$f" ] && p=$(cat "$f") && case ${{p##*/}} in {PARTIAL}*) rm -rf "$p";; esac
done
rm -rf "$1"
}}
"""


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def hello(workdir: str, session: str) -> str:
    """Make the session's folder if there is room, and print the lines that `Facts.parse` reads."""
    folder = f'"${{HOME%/}}"{shlex.quote(workdir[1:])}' if is_in_home(workdir) else shlex.quote(workdir)
    return f"""\
w={folder}; case $w in /*) ;; *) w=${{PWD%/}}/$w;; esac
case $w in /tmp/*) [ -d /tmp ] || [ ! -d /data/local/tmp ] || w=/data/local$w;; esac
mkdir -p "$w"/{SESSIONS}/{session} 2>&1; printf '\\0'
for t in {TOOLS}; do command -v $t >/dev/null && echo $t; done
command -v openssl >/dev/null &&
grep -q -e ' sha2' -e ' sha_ni' /proc/cpuinfo 2>/dev/null && echo {SHA_INSTRUCTIONS}
printf '\\0%s' "$w" "$HOME" "$PWD" "$(command -v sh)"
"""


def is_in_home(path: str) -> bool:
    return path == "~" or path.startswith("~/")


def launch(command: str, sh: str | None, tag: str, cwd: str | None, env: Mapping[str, str]) -> str:
    """The body of a subshell that becomes `sh`, or else runs the command itself.

    `export` is built in, so `ps` shows no value.
    """
    if bad := [name for name in env if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)]:
        raise UsageError(f"{bad[0]!r} cannot name an environment variable; use letters, digits and _")
    steps = ["export " + " ".join(f"{name}={shlex.quote(text)}" for name, text in {**env, TAG: tag}.items())]
    if cwd:
        steps.append(f"cd {shlex.quote(cwd)} || exit")
    # A shell of its own gives the command its own $$. The space keeps a leading dash from being an option.
    runner = f"exec {shlex.quote(sh)} -c" if sh and len(encode(command)) < _LONGEST_ARGUMENT else "eval"
    script = "; ".join([*steps, f"{runner} {shlex.quote(' ' + command)}"])
    if "\0" in script:
        raise UsageError("a command, its folder and its variables cannot hold a NUL character")
    return script


def landing_time() -> int:
    """The date for pushed files: far enough back that an overwrite shows in `ls`, which gives minutes."""
    return int(time.time()) - 180


def stamp(mode: int, names: str) -> str:
    """Give pushed files their mode and date. FAT has no modes, which is no reason to fail."""
    date = time.strftime("%Y%m%d%H%M.%S", time.gmtime(landing_time()))
    return f'set -- {names}; {{ chmod {mode:o} "$@"; TZ=UTC0 touch -t {date} "$@"; }} 2>/dev/null || :'


def batches(names: Iterable[str]) -> Iterator[str]:
    """Quoted names, in groups that fit one command line."""
    quoted = [shlex.quote(name) for name in names]
    for start in range(0, len(quoted), _NAMES_A_COMMAND):
        yield " ".join(quoted[start : start + _NAMES_A_COMMAND])


def printf_lines(data: bytes, width: int) -> Iterator[bytes]:
    """Plain-ASCII `printf` formats, about `width` long and safe in single quotes, that print `data`."""
    line = bytearray()
    for byte in data:
        line += _ESCAPES[byte] if line or byte != ord("-") else b"\\055"
        if len(line) >= width:
            yield bytes(line)
            line.clear()
    if line:
        yield bytes(line)


_ESCAPES = [
    bytes([byte]) if 32 <= byte < 127 and byte not in b"'\\%!" else b"\\n" if byte == 10 else b"\\%03o" % byte
    for byte in range(256)
]
