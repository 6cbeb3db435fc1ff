"""What a board says of itself: its own id, versions and memory."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from farm.config.board import Board
from farm.text import printable
from farm.transports.shell.base import Completed, Shell

_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_SERIAL_NUMBER = (
    "for f in /sys/devices/soc0/serial_number /proc/device-tree/serial-number; do\n"
    '[ -r "$f" ] && cat "$f" && exit; done\n'
    "sed -n 's/^Serial[^:]*: *//p' /proc/cpuinfo"
)
_OWN_PROBES = (
    "uname -r",
    'read -r name size unit </proc/meminfo; echo "$size"',
    f'read -r id <{_BOOT_ID}; echo "$id"',
    'echo "$LD_LIBRARY_PATH"',
    _SERIAL_NUMBER,  # last, since it may exit
)
_SEPARATOR = "--farm-fact--"


@dataclass(frozen=True)
class Identity:
    unit_id: str | None = None
    versions: dict[str, str] = field(default_factory=dict)
    memory_bytes: int | None = None
    boot_id: str = ""
    library_path: str = ""

    @property
    def may_be_this_computer(self) -> bool:
        """True for a host, a container on it, or ssh to localhost: none of them may be rebooted."""
        own = Path(_BOOT_ID)
        return not self.boot_id or not own.exists() or own.read_text().strip() == self.boot_id


def is_placeholder(serial: str) -> bool:
    """Whether this is an id that every unit of an image shares, such as adb's 0123456789ABCDEF."""
    return bool(re.fullmatch(r"(0x)?(0*|f+|0123456789(abcdef)?|unknown)", serial.strip(), re.IGNORECASE))


def identify(shell: Shell, board: Board) -> Identity:
    kernel, memory, boot_id, library_path, unit_id = _answers(_OWN_PROBES, partial(shell.chore, timeout=60))
    driver = ""
    if board.probes.unit_id or board.probes.driver:
        # Apart from ours, which an `env` that narrows PATH would break.
        probes = [board.probes.unit_id or ":", board.probes.driver or ":"]
        probed_id, driver = _answers(
            [f"(\n{probe}\n)" for probe in probes], partial(shell.run, env=board.env)
        )
        unit_id = probed_id if board.probes.unit_id else unit_id
    unit_id, kernel, driver = (" ".join(printable(part).split())[:200] for part in (unit_id, kernel, driver))
    return Identity(
        unit_id=None if is_placeholder(unit_id) else unit_id,
        versions={name: value for name, value in (("kernel", kernel), ("driver", driver)) if value},
        memory_bytes=int(memory) * 1024 if memory.isdecimal() else None,
        boot_id=boot_id,
        library_path=library_path,
    )


def _answers(commands: Sequence[str], run: Callable[[str], Completed]) -> list[str]:
    parts = run(f"\necho {_SEPARATOR}\n".join(commands)).text.replace("\0", "").split(_SEPARATOR)
    return [part.strip() for part in (parts + [""] * len(commands))[: len(commands)]]
