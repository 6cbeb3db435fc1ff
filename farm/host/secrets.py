"""The secrets that this process knows of, and masking them in text that is stored or shown."""

import os
import re
import shlex
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

T = TypeVar("T")

MASK = "***"

_SECRET_NAME = re.compile(
    r"PASSW(OR)?D|PASSPHRASE|SECRET|CREDENTIAL|(TOKEN|APIKEY|SSHPASS)(_|$)|_(KEY|PWD|PAT)$"
    r"|(^|_)(PASS|AUTH|WEBHOOK)(_|$)|^FARM_NOTIFY$",
    re.IGNORECASE,
)
_SWITCH = re.compile(r".{0,3}|true|false|none", re.IGNORECASE)
# A shorter secret, such as `root`, is masked only as a whole word.
_UNMISTAKABLE = 8
# A message may have been cut in the middle of a secret. This much of either end of one is masked too.
_FRAGMENT = 12
# Fields of the record by which results and files are found. They never hold what a program printed.
_IDENTIFIERS = re.compile(
    r"id|run|benchmark|board(_type)?|(\w+_)?case|target|suite|sweep|task|runtime|transport|name|unit|kind"
    r"|log|profile|evidence|thumbnail|reproduce|planned|serial"
)

_lock = threading.Lock()
_known: set[str] = set()
_pattern: re.Pattern[str] | None = None


def protect(secret: str) -> None:
    """Mask this value from now on, also where it is quoted, escaped or split into its lines or URLs."""
    global _pattern
    parts = map(str.strip, re.split(r"[\r\n]|[\s,]+(?=[\w+-]+://)", secret))
    lines = [part for part in parts if len(part) >= _UNMISTAKABLE]
    escaped = [repr(secret)[1:-1], quote(secret, safe="", errors="replace")]
    escaped += [shlex.quote(secret)] if "'" in secret else []
    with _lock:
        if secret.strip() and secret.strip() not in _known:
            _known.update([secret.strip(), *lines, *escaped])
            _pattern = re.compile("|".join(map(_expression, sorted(_known, key=len, reverse=True))))


def protect_variables(variables: Mapping[str, str] = os.environ) -> None:
    """Protect each variable whose name marks it as a secret, unless it only names a file or is a switch."""
    for name in filter(_SECRET_NAME.search, list(variables)):
        value = variables[name]
        is_file = value.startswith("/") and len(value) < 256 and os.access(Path(value), os.F_OK)
        if not (is_file or _SWITCH.fullmatch(value)):
            protect(value)


def _expression(secret: str) -> str:
    if len(secret) < _UNMISTAKABLE:
        return rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
    if len(secret) <= _FRAGMENT or "://" in secret:  # the start of a URL is no secret
        return re.escape(secret)
    head, tail = re.escape(secret[:_FRAGMENT]), re.escape(secret[-_FRAGMENT:])
    return f"{re.escape(secret)}|{head}|{tail}"


def masked(text: str) -> str:
    pieces, done = [], 0
    for found in _pattern.finditer(text) if _pattern else ():
        start, end = _whole_fragment(text, *found.span())
        pieces += [text[done:start], MASK] if end > done else []
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text


def _whole_fragment(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a match for as long as the text goes on to agree with a secret."""
    with _lock:
        secrets = [secret for secret in _known if len(secret) > _FRAGMENT == end - start]
    for secret in secrets:
        while end < len(text) and secret.startswith(text[start : end + 1]):
            end += 1
        while start and secret.endswith(text[start - 1 : end]):
            start -= 1
    return start, end


def masked_bytes(data: bytes) -> bytes:
    return masked(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


def masked_record(record: T) -> T:
    """A copy of a part of the record, with every text in it masked."""
    return _masked_value(record) if _pattern else record


def _masked_value(value: Any) -> Any:
    if isinstance(value, str):
        return masked(value)
    if isinstance(value, dict):
        return {key: _masked_value(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_masked_value, value))
    if fields := getattr(type(value), "model_fields", None):
        texts = (
            name
            for name, field in fields.items()
            if not _IDENTIFIERS.fullmatch(name) and "Literal[" not in str(field.annotation)
        )
        return value.model_copy(update={name: _masked_value(getattr(value, name)) for name in texts})
    return value


protect_variables()
