"""Text from users and boards: decoding it, and making it harmless to show."""

import difflib
import hashlib
import heapq
import os
import re
import signal
from collections.abc import Iterable
from pathlib import Path

from farm.errors import UsageError

_ENCODINGS = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "gb18030",
    "cp1252",
)
_TYPO_LIKENESS = 0.8
_MOST_COMPARED, _LONGEST_COMPARED = 2000, 200
_ANSI = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[=>78M])")
# What XML forbids, and what a terminal would obey.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def decode(data: bytes) -> str:
    """Decode a file as editors save it: UTF-8, UTF-16, GBK or Windows-1252, with any line ends."""
    import chardet

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)
    text = data.decode(found["encoding"] or "utf-8", errors="replace")
    # Text pasted from a web page has no-break spaces where the original had plain ones.
    return re.sub(r"\r*\n|\r", "\n", text.replace("\ufeff", "").replace("\u00a0", " "))


def read_text(path: Path, max_bytes: int) -> str:
    """Read a file that a user supplied, refusing one past `max_bytes`."""
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size  # 0 for a pipe
            data = file.read(max_bytes + 1) if size <= max_bytes else b""
    except OSError as error:
        raise UsageError(f"{shown(path)}: cannot be read: {error.strerror}") from None
    if max(size, len(data)) > max_bytes:
        raise UsageError(f"{shown(path)}: larger than the limit of {size_text(max_bytes)}; split the file")
    return decode(data)


def strip_ansi(text: str) -> str:
    return _ANSI.sub("", text)


def printable(text: str) -> str:
    """Drop colour codes and spell out other control characters, for terminals, HTML, XML and CSV."""
    text = re.sub(r"\r+\n", "\n", strip_ansi(text))
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def file_name(text: str) -> str:
    """A short name that is safe on any file system and differs for different texts."""
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:48]
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{stem}-{digest}" if stem else digest


def did_you_mean(word: str, choices: Iterable[str], *, typos_only: bool = False) -> str:
    """The nearest choice as a question, or else the choices themselves.

    Keys and fixed values need `typos_only`, since a word that is merely similar means something else.
    """
    by_folded = {choice.casefold(): choice for choice in choices}
    folded, candidates = word.casefold()[:_LONGEST_COMPARED], list(by_folded)
    if len(candidates) > _MOST_COMPARED:
        # difflib takes a tenth of a millisecond a word, so it gets those that share most letter pairs.
        pairs = {folded[at : at + 2] for at in range(len(folded))}
        candidates = heapq.nlargest(
            _MOST_COMPARED,
            candidates,
            key=lambda c: sum(map(c.__contains__, pairs)) - abs(len(c) - len(folded)) / 2,
        )
    near = difflib.get_close_matches(folded, candidates, n=1, cutoff=_TYPO_LIKENESS if typos_only else 0.6)
    if near := near or [choice for choice in candidates if _is_respelt(folded, choice)]:
        return f"did you mean '{by_folded[near[0]]}'?"
    names = sorted(by_folded.values())
    if not names:
        return "there are none to choose from"
    return "choose from " + ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")


def _is_respelt(word: str, choice: str) -> bool:
    """Whether its letters are swapped, or one of the two is the other cut short."""
    short, long = sorted((word, choice), key=len)
    return sorted(word) == sorted(choice) or (len(short) > 2 and long.startswith(short) and long.isalpha())


def shown(path: Path) -> str:
    """A path as the user would type it: relative where it lies under the current folder."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def exit_text(status: int) -> str:
    """How a program ended, from a shell's status or a negative one of `subprocess`."""
    names = {number.value: number.name for number in signal.Signals}
    crash = names.get(-status if status < 0 else status - 128)
    return f"crashed with {crash}" if crash else f"exited with status {status}"


def size_text(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} GiB"
