"""The page of `farm diff`: what differs between two runs, then each case's change."""

from collections import Counter
from pathlib import Path

from farm.history.diff import WORST_FIRST, RunDiff
from farm.report.links import RunLinks
from farm.report.render import render, replace_file
from farm.report.views.formatting import MISSING, count
from farm.report.views.status import DisplayStatus, Tone
from farm.results import Difference
from farm.text import file_name

FOLDER = "diffs"

_TONES: dict[str, Tone] = {"worse": "bad", "undecided": "lab", "removed": "warn", "better": "good"}
_STATES = {word: DisplayStatus(rank, word, _TONES.get(word, "none")) for rank, word in enumerate(WORST_FIRST)}


def diff_headline(diff: RunDiff) -> str:
    tally = Counter(case.verdict for case in diff.cases)
    counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in WORST_FIRST if tally[verdict])
    return f"{count(len(diff.cases), 'case')}: {counts}" if diff.cases else "Neither run has a case"


def change_text(difference: Difference) -> str:
    return MISSING if difference.change is None else f"{difference.change:+z.1%}"


def write_diff_page(reports: Path, diff: RunDiff) -> Path:
    path = reports / FOLDER / f"{'--'.join(file_name(folder.name) for folder in diff.folders)}.html"
    sides = zip(("Old", "New"), (diff.old, diff.new), (folder.name for folder in diff.folders), strict=True)
    page = render(
        "diff.html",
        diff=diff,
        title=diff_headline(diff),
        tone=_STATES[diff.cases[0].verdict].tone if diff.cases else "lab",
        states=_STATES,
        sides=list(sides),
        links=RunLinks(reports, "../"),
        shared=sum(bool(case.old and case.new) for case in diff.cases),
        change_text=change_text,
    )
    replace_file(path, page)
    return path
