"""A serial board that starts in a boot loader, which any key stops as U-Boot's does."""

import os
import select
import threading
import tty

from tests.support.boards.serial import SerialBoard


class UBootBoard(SerialBoard):
    """Its power command works from another process. `typed` holds every key that the boot loader got."""

    def __init__(self, tmp, *args, countdown=2, prompt="u-boot=> ", **options):
        super().__init__(tmp, *args, **options)
        self.countdown, self.prompt, self.typed = countdown, prompt, b""
        self._loader = None
        self._power_cut = threading.Event()
        self._switch = threading.Thread(target=self._obey_switch, daemon=True)

    @property
    def power(self):
        return f"touch {self.tmp}/cycle; while [ -e {self.tmp}/cycle ]; do sleep 0.05; done"

    def __enter__(self):
        self._switch.start()
        return super().__enter__()

    def __exit__(self, *_):
        self._leave_loader()
        super().__exit__()

    def reset(self, *, stopped=False):
        """Returns at once. With `stopped`, someone has already pressed a key."""
        self._leave_loader()
        self.power_off()
        tty.setraw(self._console)
        self.typed = b""
        self._loader = threading.Thread(target=self._load, args=[stopped], daemon=True)
        self._loader.start()

    def _leave_loader(self):
        if self._loader:
            self._power_cut.set()
            self._loader.join()
            self._power_cut.clear()

    def _obey_switch(self):
        while not self._stop.wait(0.02):
            if (self.tmp / "cycle").exists():
                self.reset()
                (self.tmp / "cycle").unlink()

    def _to_board(self, data):
        return data if self._loader and self._loader.is_alive() else super()._to_board(data)

    def _keys(self, wait):
        keys = os.read(self._console, 4096) if select.select([self._console], [], [], wait)[0] else b""
        self.typed += keys
        return keys

    def _load(self, stopped):
        if not stopped:
            # Its ROM is silent, and a key pressed meanwhile waits in the UART.
            self._power_cut.wait(0.5)
            self.say(f"\r\nU-Boot 2023.04\r\n\r\nHit any key to stop autoboot: {self.countdown:2} ")
            for left in reversed(range(self.countdown)):
                if stopped := self._keys(1):
                    break
                self.say(f"\b\b\b{left:2} ")
        if not stopped:
            self.say("\r\nStarting kernel ...\r\n")
            self.power_on()
            return
        self.say(f"\r\n{self.prompt}")
        while not self._power_cut.is_set():
            keys = self._keys(0.05)
            if b"\x03" in keys or b"\n" in keys:
                self.say("<INTERRUPT>" * (b"\x03" in keys) + f"\r\n{self.prompt}")
