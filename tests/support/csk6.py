"""A CSK6 on a pty: a file for its flash, and a thread that plays whichever firmware that holds.

A pty has no reset line, so the chip boots when the stand-in cskburn has run and the port is opened again.
Firmware is a text file, `KIND TRAP`. The timings are made up.
"""

import fcntl
import os
import pty
import select
import struct
import termios
import threading
import tty
from pathlib import Path

from tests.support.scene import SIDE, logits

MODEL_ADDRESS, INPUT_ADDRESS = 0x2000, 0x3000
BUILT_IN_PIXEL = (200, 30, 10)
_MIDDLE = SIDE // 2 * SIDE + SIDE // 2
_BUFFER_BYTES = 200


class Csk6:
    def __init__(self, folder: Path):
        folder.mkdir(parents=True, exist_ok=True)
        self.flash, self.burnt, self._reset = (folder / name for name in ("flash", "burnt", "reset"))
        self.flash.write_bytes(b"\xff" * 0x10000)
        self.burnt.touch()
        self._master, self._slave = pty.openpty()
        tty.setraw(self._slave)
        # In packet mode the flush that follows each opening of the port is reported to this side.
        fcntl.ioctl(self._master, termios.TIOCPKT, struct.pack("i", 1))
        os.set_blocking(self._master, False)
        self.inventory = {
            "type": "csk6",
            "serial": os.ttyname(self._slave),
            "tools": {"cskburn": str(Path(__file__).parent / "tools" / "cskburn.py")},
            "env": {"CSK6_STATE": str(folder)},
        }
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._kind = self._trap = self._typed = ""
        self._buffer, self._expected, self._clock = b"", 0, 2**32 - 30_000

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def _serve(self):
        while not self._stop.is_set():
            if not select.select([self._master], [], [], 0.02)[0]:
                if self._trap == "forever":
                    self._print("run took 30 ms")
                continue
            packet = os.read(self._master, 4096)
            if packet[0] & termios.TIOCPKT_FLUSHREAD and self._reset.exists():
                self._reset.unlink()
                self._boot()
            elif packet[0] == termios.TIOCPKT_DATA:
                self._receive(packet[1:].decode("latin1"))

    def _print(self, *lines):
        if select.select([], [self._master], [], 0)[1]:
            os.write(self._master, "".join(f"{line}\r\n" for line in lines).encode())

    def _boot(self):
        self._kind, _, self._trap = (
            self.flash.read_bytes().partition(b"\n")[0][:40].decode("latin1").partition(" ")
        )
        self._typed = ""
        if self._trap == "dead":
            return
        self._print("*** Booting Zephyr OS build 000000000000  ***")
        if self._kind == "mlperf":
            self._typed = "\0"  # line noise from the reset
            self._print("m-init-done", "m-ready")
        elif self._kind == "thinker" and self._trap != "prompt":
            self._run_thinker(5)

    def _run_thinker(self, runs):
        flash = self.flash.read_bytes()
        if not flash[MODEL_ADDRESS:].startswith(b"model"):
            self._print("2023070,5148827tGetMemoryPlan failed, error code:20002")
            return
        self._print("init model successful!")
        if self._trap == "hang":
            return
        pixel = BUILT_IN_PIXEL
        if self._trap == "flashed-input":
            planes = flash[INPUT_ADDRESS + _MIDDLE :: SIDE * SIDE][:3]
            pixel = [(value + 128) % 256 for value in planes]
        scores = logits(*pixel)
        self._print(*(f"run took {30 if run else 99} ms" for run in range(runs)))
        self._print(
            f"Max probability: {max(scores)}", f"Predicted category index: {scores.index(max(scores))}"
        )
        self._print("Predicted label: apple")
        if self._trap == "flashed-input":
            self._print(f"found {scores.index(max(scores))} at 3 3 6 6")
        if self._trap == "flicker":
            self._print("Max probability: 90", "Predicted category index: 5", "arena used: 48 KiB")

    def _receive(self, text):
        *commands, self._typed = (self._typed + text).split("%" if self._kind == "mlperf" else "\n")
        for command in commands:
            if self._kind == "mlperf":
                self._obey(*command[:80].split(" "))
            elif self._trap == "prompt":
                self._run_thinker(sum(map(int, command.split()[1:])))

    def _obey(self, word, *arguments):
        if word == "name":
            self._print("m-name-dut-[stand-in]")
        elif word == "profile":
            self._print("m-profile-[stand-in V0]", "m-model-[colours]")
        elif word == "db":
            self._load(*arguments)
        elif word != "infer":
            self._print(f"e-[Unknown command: {word}]")
        elif self._trap == "hang":
            return
        elif self._trap == "watchdog":
            self._print("m-init-done")
        else:
            self._infer(*map(int, arguments))
        self._print("m-ready")

    def _load(self, digits, size=None):
        if digits != "load":
            self._buffer += bytes.fromhex(digits)
            if len(self._buffer) == self._expected:
                self._print("m-load-done")
        elif int(size) > _BUFFER_BYTES:
            self._print(f"Supplied buffer size {size} exceeds maximum of {_BUFFER_BYTES}")
        else:
            self._buffer, self._expected = b"", int(size)
            self._print(f"m-[Expecting {size} bytes]")

    def _infer(self, runs, warmup=10):
        # This runtime overwrites its input, so any inference after the first sees rubbish.
        pixel = self._buffer[_MIDDLE * 3 :][:3] if runs + warmup == 1 else (0, 0, 255)
        if len(self._buffer) != 3 * SIDE * SIDE:
            self._print(f"Input db has {len(self._buffer)} elemented, expected {3 * SIDE * SIDE}")
            pixel = BUILT_IN_PIXEL
        start, self._clock = self._clock, (self._clock + 12_500 * runs) % 2**32
        self._print(f"m-warmup-start-{warmup}", "m-warmup-done", f"m-infer-start-{runs}")
        if self._trap != "energy":
            self._print(f"m-lap-us-{start}", f"m-lap-us-{self._clock}")
        self._print(
            "m-infer-done", f"m-results-[{','.join(f'{score / 128:.3f}' for score in logits(*pixel))}]"
        )
