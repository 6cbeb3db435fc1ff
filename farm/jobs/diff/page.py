"""The page of `farm diff`: what differs between two runs, then each case's change."""

from collections import Counter
from pathlib import Path

from farm.jobs.diff.runs import RunDiff
from farm.report.links import DIFFS, RunLinks
from farm.report.render import render, replace_file
from farm.report.views.formatting import MISSING, count, signed_percent
from farm.report.views.status import DIFFERENCES
from farm.results import Difference
from farm.results.differences import WORST_FIRST
from farm.text import file_name


def diff_headline(diff: RunDiff) -> str:
    tally = Counter(case.verdict for case in diff.cases)
    counts = ", ".join(f"{tally[verdict]} {verdict}" for verdict in WORST_FIRST if tally[verdict])
    if not diff.cases:
        return "Neither run has a case"
    return "Nothing ran in the new run, " * diff.nothing_ran + f"{count(len(diff.cases), 'case')}: {counts}"


def change_text(difference: Difference) -> str:
    return MISSING if difference.change is None else signed_percent(difference.change)


def write_diff_page(reports: Path, diff: RunDiff) -> Path:
    path = reports / DIFFS / f"{'--'.join(file_name(folder.name) for folder in diff.folders)}.html"
    page = render(
        "jobs/diff/page.html",
        diff=diff,
        title=diff_headline(diff),
        tone=DIFFERENCES[diff.verdict].tone,
        sides=[("Old", diff.old, diff.folders[0].name), ("New", diff.new, diff.folders[1].name)],
        links=RunLinks(reports, "../"),
        shared=sum(bool(case.old and case.new) for case in diff.cases),
        change_text=change_text,
    )
    replace_file(path, page)
    return path
