"""Follows a boot by what the console prints, since one key at the wrong time stops it in the boot loader."""

import enum
import re
import time

from farm.errors import LinkError
from farm.text import printable, strip_ansi

# A countdown prints once a second, so a console that is silent for longer shows none.
COUNTDOWN_TICK = 1.2
# How long a booting board may be silent. After that, it is taken to be up with its prompt missed.
LONGEST_SILENCE = 20.0

_KERNEL_LINE = re.compile(r"\[ *\d+\.\d{6}\].*")
_GOING_DOWN = re.compile(r"(^|\d\] )(reboot: Restarting|Kernel panic|The system is going down)")
_LOADER = re.compile(
    r"^(\[[ \d.]+\])?\W*((U-Boot( [ST]PL)?|barebox) 20\d\d|GNU GRUB|UEFI firmware|NOTICE: +BL[12]:|DDR V)"
    r"|^[^#]*(HELLO! BOOT0|(stop|abort) autoboot|Autoboot(ing)? in)|\x08{3} ?\d+ "
)
_KERNEL = re.compile(r"(^|\d\] ?)(Starting kernel|Booting Linux|Linux version \d)")
_LOGIN = re.compile(r"(?<!Last )login: |press Enter to activate", re.IGNORECASE)
_SHELL_PROMPT = re.compile(r"^(\S*[@~/].{0,40}?)?[#$] ")
_BOOT_PROMPT = re.compile(r"(\S*=>|u-?boot ?[>#]|grub( rescue)?>|barebox@.*:/) ?", re.IGNORECASE)
# Vendors rename the prompt, as in `sunxi#`. These count only while a boot loader is known to run.
_ANY_PROMPT = re.compile(r"[^@~/]*[\w)] ?[>#] ?")


class AtBootPrompt(LinkError):
    """The board stands at its boot loader's prompt. Waiting cannot help, but a power cycle may."""


class BootStage(enum.Enum):
    UP = enum.auto()  # or nothing is known
    DOWN = enum.auto()
    LOADER = enum.auto()
    KERNEL = enum.auto()


class BootWatch:
    """Fed all that a console prints. It outlives connections, so that one made in mid-boot knows of it."""

    def __init__(self) -> None:
        self.stage = BootStage.UP
        self._line = self._last_line = ""
        self._heard = self._entered = self._booted = 0.0
        self._silence = LONGEST_SILENCE

    def expect_boot(self, since: float, timeout: float) -> None:
        """The board was told to restart at the time `since`, and has `timeout` seconds to come up."""
        self._silence = min(LONGEST_SILENCE, timeout / 2)
        if self._booted < since:
            self._line = ""
            self._enter(BootStage.DOWN, "")

    def feed(self, data: bytes) -> None:
        if not data:
            return
        if not self.is_booting:
            self.stage = BootStage.UP
        for line in (self._line + data.decode(errors="replace")).split("\n"):
            self._line = line[-500:]
            self._follow(strip_ansi(self._line).strip("\r\0").rpartition("\r")[2])

    def _follow(self, line: str) -> None:
        own = _KERNEL_LINE.sub("", line)
        if own.strip():
            self._heard, self._last_line = time.monotonic(), own
        if _GOING_DOWN.search(line):
            self._enter(BootStage.DOWN, line)
        elif _KERNEL.search(line):
            self._enter(BootStage.KERNEL, line)
        elif _LOADER.search(own) or own.endswith("<INTERRUPT>"):
            self._enter(BootStage.LOADER, own)
        # On its way down, a board shows its shell's prompt once more.
        elif _LOGIN.search(own) or (self.stage is not BootStage.DOWN and _SHELL_PROMPT.match(own)):
            self.stage = BootStage.UP

    def _enter(self, stage: BootStage, line: str) -> None:
        self.stage, self._last_line = stage, line
        self._heard = self._entered = time.monotonic()
        if stage is not BootStage.DOWN:
            self._booted = self._entered

    @property
    def is_booting(self) -> bool:
        now = time.monotonic()
        # A program that never stops printing can bury the prompt.
        is_overdue = self.stage is not BootStage.LOADER and now - self._entered > 3 * self._silence
        return self.stage is not BootStage.UP and now - self._heard < self._silence and not is_overdue

    @property
    def last_words(self) -> str:
        return printable(self._last_line).strip()[-120:]

    @property
    def boot_prompt(self) -> str | None:
        """The boot loader's prompt, if that is the last thing printed."""
        line = strip_ansi(self._line).rpartition("\r")[2]
        if _BOOT_PROMPT.fullmatch(line) or (self.stage is BootStage.LOADER and _ANY_PROMPT.fullmatch(line)):
            return printable(line).strip()
        return None

    @property
    def is_quiet(self) -> bool:
        return time.monotonic() - self._heard > COUNTDOWN_TICK

    def raise_if_at_boot_prompt(self, board: str) -> None:
        if prompt := self.boot_prompt:
            raise AtBootPrompt(
                f"{board} is at its boot loader's prompt ({prompt}), not in Linux; "
                "type boot on its console, or power-cycle it"
            )
