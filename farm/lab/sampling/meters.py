"""Turns what a meter prints into watts, and keeps a meter's command running on the host."""

import math
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from farm.config.meter import Meter
from farm.errors import LabError
from farm.host.process import ready
from farm.text import exit_text, printable, strip_ansi

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
# Where a Jetson has one of these, the other rails are parts of it.
_TOTAL_RAILS = ("VDD_IN", "POM_5V_IN")
_MOST_READINGS = 200_000
_LONGEST_LINE = 4096
_GRACE_SECONDS = 1

# A command that exits well is run again. The first line ends them all once stdin closes with the harness.
_KEEP_RUNNING = """\
exec 3<&0 </dev/null; (trap '' TERM; read -r _ <&3; kill -KILL 0) >/dev/null 2>&1 &
while :; do sh -c "$1" 3<&- || exit; echo; sleep "$2"; done"""


def watts(meter: Meter, line: str) -> float | None:
    """The reading in a line, or None unless it holds exactly one."""
    text = strip_ansi(line)
    found = re.findall(meter.pattern, text) if meter.pattern else _NUMBER.findall(text)
    with suppress(ValueError):
        (number,) = found
        if math.isfinite(value := float(number)):
            return value * meter.watts_per_unit
    return None


def board_watts(meter: Meter, columns: Sequence[tuple[str, str]], texts: Sequence[str]) -> float | None:
    """One reading from a meter's files. `columns` has each one's kind and, for a rail, its label."""
    with suppress(ValueError, IndexError):
        if not meter.rails:
            reading = watts(meter, texts[0])
            return reading and reading * math.prod(map(float, texts[1:]))
        rails: list[tuple[str, float]] = []
        for (kind, label), text in zip(columns, texts, strict=True):
            label, value = rails.pop() if kind == "times" else (label, 1.0)
            rails.append((label, value * float(text) / 1000))
        total = [value for label, value in rails if label in _TOTAL_RAILS]
        return meter.scale * sum(total or [value for _, value in rails])
    return None


def unreadable(meter: Meter, line: str) -> str:
    said = printable(line.strip())[:100]
    if meter.pattern:
        return f"it gave '{said}', in which meter.pattern does not find one number"
    return f"it gave '{said}', which is not one number; pick the reading out with meter.pattern"


class HostMeter:
    """Each reading is timed as it arrives, by `time.monotonic`."""

    def __init__(self, meter: Meter, folder: Path) -> None:
        self.readings: list[tuple[float, float]] = []
        self._meter = meter
        self._other_line = self._errors = ""
        self._spacing = 0.0
        self._stopping = threading.Event()
        # On a terminal, programs send each line as they print it; into a pipe they would hold it back.
        self._output, terminal = os.openpty()
        try:
            self._process = subprocess.Popen(
                ["sh", "-c", _KEEP_RUNNING, "meter", meter.command or "", f"{meter.interval:g}"],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=terminal,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            os.close(self._output)
            raise LabError(f"its command cannot be started: {error.strerror}") from None
        finally:
            os.close(terminal)
        self._thread = threading.Thread(target=self._listen, name="meter", daemon=True)
        self._thread.start()

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    def stop(self) -> str | None:
        """Returns why it stopped early or gave nothing, if it did."""
        status = self._process.wait() if self.ended else self._process.poll()
        # The shell that watches stdin ignores this, and so keeps the group's number from being reused.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGTERM)
            self._thread.join(_GRACE_SECONDS)
            os.killpg(self._process.pid, signal.SIGKILL)
        self._stopping.set()
        self._thread.join()
        with self._process:
            os.close(self._output)
        if status is not None:
            last_words = printable(self._errors.strip() or self._other_line).rpartition("\n")[2]
            return f"its command {exit_text(status)}" + (f": {last_words}" if last_words else "")
        if self.readings:
            return None
        return (
            unreadable(self._meter, self._other_line) if self._other_line else "its command printed nothing"
        )

    def _listen(self) -> None:
        assert self._process.stderr
        streams, rest = [self._output, self._process.stderr.fileno()], ""
        while streams and not self._stopping.is_set():
            for stream in ready(streams, 0.2):
                try:
                    text = os.read(stream, 65536).decode(errors="replace")
                except OSError:  # how a terminal ends
                    text = ""
                if not text:
                    streams.remove(stream)
                elif stream == self._output:
                    *lines, rest = re.split(r"[\r\n]", rest[-_LONGEST_LINE:] + text)
                    self._take(lines)
                else:
                    self._errors = (self._errors + text)[-300:]

    def _take(self, lines: list[str]) -> None:
        """Lines that arrive together count as one reading, their mean."""
        now, values = time.monotonic(), []
        for line in filter(str.strip, lines):
            if (value := watts(self._meter, line[:_LONGEST_LINE])) is None:
                self._other_line = line[:300]
            else:
                values.append(value)
        if values and (not self.readings or now - self.readings[-1][0] >= self._spacing):
            self.readings.append((now, sum(values) / len(values)))
        if len(self.readings) > _MOST_READINGS:
            self.readings = self.readings[::2]
            self._spacing = (now - self.readings[0][0]) / len(self.readings)
