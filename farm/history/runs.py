"""Finds a stored run by what a user calls it, and sets one aside."""

from datetime import UTC, datetime
from pathlib import Path

from farm.errors import UsageError
from farm.history.record import RECORD_NAME, VOID_NAME, read_start, run_folders, run_order
from farm.host.files import write_whole
from farm.host.user import user_name
from farm.results import Run, Void
from farm.text import did_you_mean, printable, shown

_MOST_NAMED = 5


def run_starts(reports: Path) -> list[tuple[Path, Run]]:
    """Each readable run's folder and start, oldest first. A run copied under a second name counts once."""
    found: dict[tuple[datetime, str], tuple[Path, Run]] = {}
    for folder in run_folders(reports):
        if start := read_start(folder / RECORD_NAME, lambda _: None):
            key = (start.started, start.run)
            if key not in found or folder.name == start.run:
                found[key] = (folder, start.model_copy(update={"planned": []}))  # most of a start's size
    return sorted(found.values(), key=lambda pair: (run_order(pair[1].started), pair[1].run))


def find_run(reports: Path, name: str) -> Path:
    """The folder of the run with this id or label. `latest` is the newest, unless it is a label.

    A void run answers to its label only where no other run has it.
    """
    folders = {folder.name: folder for folder in run_folders(reports)}
    if not folders:
        raise UsageError(f"there are no runs in {shown(reports)}; `farm run` makes one, or pass --out DIR")
    if name in folders:
        return folders[name]
    starts = run_starts(reports)
    labelled = [(folder, start) for folder, start in starts if start.label == name]
    meant = [folder for folder, start in labelled if not start.void] or [folder for folder, _ in labelled]
    if len(meant) > 1:
        ids = ", ".join(folder.name for folder in meant[: -_MOST_NAMED - 1 : -1])
        more = ", ..." if len(meant) > _MOST_NAMED else ""
        raise UsageError(f"{len(meant)} runs have the label '{name}'; name one by its id: {ids}{more}")
    if meant:
        return meant[0]
    if name == "latest" and starts:
        return starts[-1][0]
    if Path(name).name in folders:  # as a shell completes it: reports/RUN/
        return folders[Path(name).name]
    known = [*folders, *(start.label for _, start in starts if start.label)]
    raise UsageError(f"there is no run '{name}' in {shown(reports)}; {did_you_mean(name, known)}")


def void_run(folder: Path, why: str) -> Void:
    """Set a run aside. The first reason stays on the record."""
    problems: list[str] = []
    start = read_start(folder / RECORD_NAME, problems.append)
    if start is None:
        raise UsageError(problems[0] if problems else f"{shown(folder)}: holds no run; delete this folder")
    if start.void:
        raise UsageError(f"run {folder.name} is void already, by {start.void.by}: {start.void.why}")
    void = Void(why=printable(why), by=user_name(), at=datetime.now(UTC))
    try:
        write_whole(folder / VOID_NAME, void.model_dump_json(indent=1) + "\n")
    except OSError as error:
        raise UsageError(f"cannot write to {shown(folder)}: {error.strerror}") from None
    return void
