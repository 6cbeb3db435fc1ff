"""Virtual boards made of real daemons, for tests and benchmarks. Each is a context manager.

    with Dropbear(tmp_path) as virtual, connect(virtual.board()) as shell:
        virtual.install("/opt/bin/tool", "#!/bin/sh\\necho hello\\n")

A board has its own root folder and processes. It also sees this repository and its Python (read-only) and
the folder above `tmp` (writable) at their usual paths, so `sys.executable` runs stand-in tools on any board.
"""

from tests.support.boards.adb import Adb
from tests.support.boards.bootloader import UBootBoard
from tests.support.boards.serial import SerialBoard
from tests.support.boards.ssh import Dropbear, LegacySsh, OpenSsh

__all__ = ["Adb", "Dropbear", "LegacySsh", "OpenSsh", "SerialBoard", "UBootBoard"]
