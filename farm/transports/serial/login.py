"""From whatever state a console is in to the request loop, as a person at a terminal would get there."""

import re
import secrets
import time

from farm.errors import LabError, LinkError
from farm.host import clock
from farm.transports.serial import boot
from farm.transports.serial.framing import Wire

_PROMPT = r"[#$>%] *$"
_LOGIN = re.compile(r"(?<!Last )login: *$", re.IGNORECASE)
_PASSWORD = re.compile(r"password: *$", re.IGNORECASE)
_NEW_PASSWORD = re.compile(r"(current|new|old)\b.*password: *$", re.IGNORECASE)
# Seconds to wait for the loop to start, at each try. A slow board gets these whatever the timeout.
_LOOP_WAITS = (2, 4, 8, 16)


def log_in(wire: Wire, user: str | None, password: str | None, timeout: float) -> None:
    deadline, patience, refusals = clock.now() + timeout, 0.5, 0
    loop_waits = list(_LOOP_WAITS)
    wire.converse(b"", None, boot.COUNTDOWN_TICK)
    while True:
        _wait_for_boot(wire, deadline)
        if (seen := _fresh_prompt(wire, patience)) is None:
            continue
        if _LOGIN.search(seen):
            refusals += not _answer_login(wire, user, password, timeout)
            if refusals > 1:
                raise LabError(f"{wire.name} refused the login; check user and password_env under serial")
        has_shell = not _PASSWORD.search(seen) and _shell_answers(wire, patience + 0.5)
        if has_shell and wire.start_loop(loop_waits.pop(0) if loop_waits else _LOOP_WAITS[0]):
            return
        patience = min(2 * patience, 8)
        if clock.now() > deadline and not (has_shell and loop_waits):
            break
    if readers := wire.console.other_readers():
        raise LabError(f"the console of {wire.name} is also open in {readers}; close that first")
    hint = "its shell needs md5sum and printf" if has_shell else "check its power, the cable and baud"
    raise LinkError(f"no shell answered on the console of {wire.name} in {timeout:g} s; {hint}")


def _wait_for_boot(wire: Wire, deadline: float) -> None:
    """Types nothing. Even in Linux, Ctrl-C could end a start-up script."""
    while wire.boot.is_booting or (wire.boot.boot_prompt and not wire.boot.is_quiet):
        if wire.boot.is_quiet:
            wire.boot.raise_if_at_boot_prompt(wire.name)
        if clock.now() > deadline and not wire.boot.boot_prompt:
            said = f'last said "{wire.boot.last_words}"' if wire.boot.last_words else "is silent"
            raise LinkError(f"{wire.name} has not come up: its console {said}; check its power and image")
        wire.converse(b"", None, 0.1)


def _fresh_prompt(wire: Wire, patience: float) -> str | None:
    """What the console shows after Ctrl-C and Enter; None if the board turns out to be booting."""
    # Ctrl-C ends a half-typed line, a running program, or the loop of a harness that died.
    seen = wire.converse(b"\x03", None, 1, quiet=0.1)
    # Enter would make U-Boot repeat its last command.
    wire.boot.raise_if_at_boot_prompt(wire.name)
    if not wire.boot.is_booting:
        seen += wire.converse(b"\n", f": *$|{_PROMPT}", patience)
        wire.boot.raise_if_at_boot_prompt(wire.name)
    return None if wire.boot.is_booting else seen


def _answer_login(wire: Wire, user: str | None, password: str | None, timeout: float) -> bool:
    seen = wire.converse(f"{user or 'root'}\n".encode(), f"assword: *$|incorrect|{_PROMPT}", timeout)
    if _PASSWORD.search(seen) and not _NEW_PASSWORD.search(seen):
        if password is None:
            raise LabError(f"{wire.name} asks for a password; set user and password_env under its serial key")
        # Never shown: a console may echo it.
        time.sleep(0.1)
        seen = wire.converse(
            f"{password}\n".encode(), f"assword: *$|incorrect|{_PROMPT}", timeout, show=False
        )
    if _NEW_PASSWORD.search(seen):
        # Whatever was typed next would become the password.
        wire.console.write(b"\x03")
        raise LabError(
            f"{wire.name} wants a new password, as the old one has expired; log in by hand and set one"
        )
    return "incorrect" not in seen


def _shell_answers(wire: Wire, wait: float) -> bool:
    # No quotes, so a lost character cannot leave the shell waiting for one. Its echo cannot match.
    word = secrets.token_hex(3)
    line = f"echo {word}$((6*7))\n".encode()
    return not wire.boot.is_booting and f"{word}42" in wire.converse(
        line, f"{word}42|assword: *$", wait, show=False
    )
