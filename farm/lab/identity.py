"""What a board says of itself: its own id, versions and memory."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from farm.config.board import Board
from farm.text import printable
from farm.transports.shell.base import Shell

_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_SERIAL_NUMBER = (
    "cat /sys/devices/soc0/serial_number || cat /proc/device-tree/serial-number"
    " || sed -n 's/^Serial[^:]*: *//p' /proc/cpuinfo"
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
    commands = [
        board.probes.unit_id or _SERIAL_NUMBER,
        "uname -r",
        board.probes.driver or ":",
        'read -r name size unit </proc/meminfo; echo "$size"',
        f'read -r id <{_BOOT_ID}; echo "$id"',
        'echo "$LD_LIBRARY_PATH"',
    ]
    script = f"echo {_SEPARATOR}\n".join(f"(\n{command}\n)\n" for command in commands)
    parts = shell.run(script).stdout.decode(errors="replace").replace("\0", "").split(_SEPARATOR)
    parts += [""] * len(commands)
    unit_id, kernel, driver, memory, boot_id = (" ".join(printable(part).split())[:200] for part in parts[:5])
    return Identity(
        unit_id=None if is_placeholder(unit_id) else unit_id,
        versions={name: value for name, value in (("kernel", kernel), ("driver", driver)) if value},
        memory_bytes=int(memory) * 1024 if memory.isdecimal() else None,
        boot_id=boot_id,
        library_path=parts[5].strip(),
    )
