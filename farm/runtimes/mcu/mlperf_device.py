"""The MLPerf Tiny serial protocol: commands end with `%`, and each reply ends with `m-ready`."""

import re
from typing import TYPE_CHECKING, NoReturn

from farm.errors import CaseFailure, LinkError
from farm.host import clock
from farm.runtimes.common.logs import clean_log
from farm.runtimes.common.numbers import first_match
from farm.runtimes.job import Job
from farm.runtimes.mcu.console import MAX_CAPTURE

if TYPE_CHECKING:
    from farm.transports.serial.port import Console

ERROR = r"(?<![\w-])e-\[(.*)\]"
_BYTES_A_COMMAND = 31  # as the reference runner sends; a command may have 80 characters
_GREETING_SECONDS = 1


class Device:
    def __init__(self, job: Job, console: "Console") -> None:
        self.job = job
        self.console = console
        self.unread = b""
        self.transcript = ""

    def greet(self) -> str:
        """Ask until the firmware has booted and answers. Returns its name and profile."""
        deadline = clock.now() + self.job.case.settings.timeout
        name = ""
        while "m-name-" not in name:
            if clock.now() > deadline:
                self._give_up("name")
            self._send("name")
            name = self._reply(_GREETING_SECONDS) or ""
        self._send("profile")
        # Greetings sent while it booted may still be answered.
        while re.search(r"m-name-|m-init-done", profile := self._require_reply("profile")):
            if clock.now() > deadline + _GREETING_SECONDS:
                self._give_up("profile")
        return name + profile

    def load(self, data: bytes) -> None:
        if "Expecting" not in (reply := self._ask(f"db load {len(data)}")):
            raise CaseFailure(f"the firmware refused an input of {len(data)} bytes: {reply.strip()[:200]}")
        for start in range(0, len(data), _BYTES_A_COMMAND):
            reply = self._ask(f"db {data[start : start + _BYTES_A_COMMAND].hex()}", logged=False)
        if "m-load-done" not in reply:
            raise LinkError("bytes of the input were lost on the serial line; check the cable and baud rate")

    def infer(self, repeat: int, warmup: int) -> str:
        return self._ask(f"infer {repeat} {warmup}")

    def _ask(self, command: str, logged: bool = True) -> str:
        self._send(command, logged)
        reply = self._require_reply(command)
        if error := first_match(ERROR, reply):
            raise CaseFailure(f"the firmware reported: {error}")
        return reply

    def _send(self, command: str, logged: bool = True) -> None:
        if logged:
            self.job.log(f"> {command}%\n")
        self.console.write(f"{command}%".encode())

    def _require_reply(self, command: str) -> str:
        reply = self._reply(self.job.case.settings.timeout)
        if reply is None:
            self._give_up(command)
        if "m-init-done" in reply and command != "profile":
            raise CaseFailure(f"the firmware restarted during `{command[:20]}`")
        return reply

    def _reply(self, seconds: float) -> str | None:
        """Everything before the next `m-ready`, or None if that does not come in time."""
        deadline = clock.now() + seconds
        while not (end := re.search(rb"m-ready\r*\n", self.unread)):
            self.job.board.raise_if_cancelled()
            if clock.now() > deadline:
                return None
            self.unread = (self.unread + self.console.read(0.1))[-MAX_CAPTURE:]
        reply, self.unread = (
            clean_log(self.unread[: end.start()].decode(errors="replace")),
            self.unread[end.end() :],
        )
        if reply.strip():
            self.job.log(f"{reply}m-ready\n")
            self.transcript = (self.transcript + reply)[:MAX_CAPTURE]
        return reply

    def _give_up(self, command: str) -> NoReturn:
        self.job.log(self.unread.decode(errors="replace"))
        board, timeout = self.job.case.board.name, self.job.case.settings.timeout
        if not (self.transcript or self.unread):
            raise LinkError(f"{board} printed nothing in {timeout:g} s; check its power and the baud rate")
        advice = "; is it MLPerf Tiny firmware, at this baud rate?" if command == "name" else ""
        raise CaseFailure(f"timed out: the firmware did not finish `{command[:20]}` in {timeout:g} s{advice}")
