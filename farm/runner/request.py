"""What the user asked of a run, and who hears of its progress."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from farm.config.board import Board
from farm.config.document import files_under
from farm.results import CaseResult
from farm.text import shown


class Watcher:
    """Hears of a run's progress, on the boards' threads. This one does nothing."""

    def planned(self, ids_by_board: dict[str, list[str]]) -> None: ...

    def status(self, board: str, text: str) -> None: ...

    def notice(self, board: str, text: str) -> None: ...

    def finished(self, result: CaseResult) -> None: ...


@dataclass(frozen=True)
class Request:
    """What the user asked of a run."""

    devices: Path = Path("devices")
    out: Path = Path("reports")
    boards: Sequence[str] = ()
    case_ids: Sequence[str] = ()
    wait: float = 600
    verify: bool = False
    title: str | None = None
    label: str | None = None
    history: bool = True
    profile: bool = False
    save_outputs: bool = False
    rerun: str | None = None  # the command that reproduces a case, when it is not the job's own
    watcher: Watcher = field(default_factory=Watcher)

    def scope(self, paths: Sequence[Path], pytest_selection: Sequence[str]) -> str:
        """The arguments that narrow the run, or nothing if it takes in every suite."""
        words = [] if _covers_all(paths, self.devices) else sorted(map(shown, paths))
        for option, values in (("--board", self.boards), ("--case", self.case_ids)):
            words += [word for value in sorted(values) for word in (option, value)]
        return shlex.join([*words, *pytest_selection])


def _covers_all(paths: Sequence[Path], devices: Path) -> bool:
    """Whether the paths take in every suite and test of the `suites/` beside the inventory."""
    asked = [path.resolve() for path in paths]
    folder = (devices.resolve().parent / "suites").resolve()
    if not folder.is_dir():
        return True
    if any(folder.is_relative_to(path) for path in asked):
        return True
    files = files_under(folder, (".yaml", ".yml", ".py"))
    return bool(files) and all(any(file.resolve().is_relative_to(path) for path in asked) for file in files)


@dataclass(frozen=True)
class PythonTest:
    id: str
    board: Board | None
