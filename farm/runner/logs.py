"""The files that a case leaves in its run's folder."""

from pathlib import Path

from farm.host.capacity import shortage
from farm.host.secrets import masked, masked_bytes
from farm.text import file_name, shown, size_text

MAX_LOG_BYTES = 8 * 1024**2


class CaseLog:
    """The raw log, written as it comes. Past the limit only a note is added."""

    def __init__(self, folder: Path, case_id: str) -> None:
        self._folder = folder
        self._stem = f"logs/{file_name(case_id)}"
        self._written = 0
        self.evidence: dict[str, str] = {}  # the path of each attachment, by its kind
        self.fault: str | None = None  # why the log is not whole

    @property
    def path(self) -> str | None:
        return f"{self._stem}.log" if self._written else None

    def write(self, text: str) -> None:
        if self._written > MAX_LOG_BYTES or not text:
            return
        data = masked(text if text.endswith("\n") else text + "\n").encode(errors="replace")
        room = MAX_LOG_BYTES - self._written
        if len(data) > room:
            data = data[:room] + f"\n[the log stops at its limit of {size_text(MAX_LOG_BYTES)}]\n".encode()
        self._append(f"{self._stem}.log", data)
        self._written += len(data)

    def attach(self, kind: str, data: bytes) -> None:
        """The first of each kind is kept, as the nearest to the trouble."""
        if kind not in self.evidence:
            self.evidence[kind] = f"{self._stem}.{kind}.txt"
            self._append(self.evidence[kind], masked_bytes(data)[-MAX_LOG_BYTES:])

    def _append(self, name: str, data: bytes) -> None:
        """A full disk must not hide what the case goes on to show."""
        try:
            (self._folder / "logs").mkdir(exist_ok=True)
            with (self._folder / name).open("ab") as file:
                file.write(data)
        except OSError as error:
            no_room = f"cannot write to {shown(self._folder.parent)}: {error.strerror}; free some space there"
            self.fault = str(shortage(error) or no_room)
