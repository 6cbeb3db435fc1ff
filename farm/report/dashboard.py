"""The page that shows the lab at a glance, above the list of all runs."""

import contextlib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from markupsafe import Markup

from farm.history import baselines
from farm.history.entry import short_key
from farm.report.links import DIFFS, PAGE_NAME, RunLinks, lot_link
from farm.report.render import TEMPLATES, render
from farm.report.summaries import ListedRun, boards_of, lab_of, record_stamp
from farm.report.views.boards import BoardTable
from farm.report.views.lab import Lab
from farm.report.views.status import MARKS, Tone, natural
from farm.text import file_name

_FLAWS = {"lab": "is incomplete", "warn": "has warnings"}


def dashboard(reports: Path, runs: Sequence[ListedRun], links: RunLinks) -> str:
    """`runs` come newest first."""
    lab = lab_of(runs)
    counted = [run for run in runs if run.summary.void is None and not run.is_ahead]
    nightly = _last_nightly(counted, lab)
    tone, findings = _verdict(lab, nightly)
    board_table = boards_of(lab, runs)
    return render(
        "dashboard.html",
        tables=_tables(reports, lab, board_table, links),
        runs=runs,
        links=links,
        lab=lab,
        tone=tone,
        findings=findings,
        newest=[run for run in counted if run is counted[0] or any(run is last for last in nightly)],
        ahead=sum(run.is_ahead for run in runs),
        board_table=board_table,
        lots=_lots(reports, runs),
        releases=_releases(runs),
        diffs=_diffs(reports, runs),
    )


def _tables(reports: Path, lab: Lab, board_table: BoardTable, links: RunLinks) -> Markup:
    """Nearly all of the work. The old page's are kept while their runs are the same, as at a run's start."""
    names = {night.name for night in lab.nights} | {
        e.run for model in board_table.models for e in model.entries
    }
    sources = [(name, record_stamp(reports / name), links.to(name)) for name in sorted(names)]
    accepted = sorted(path.name for path in (reports / baselines.FOLDER).glob("*.json"))
    start, end = f"<!--tables {short_key(sources, accepted, _code_stamp())}-->", "<!--/tables-->"
    with contextlib.suppress(OSError, ValueError):
        tables, found, _ = (
            (reports / PAGE_NAME).read_text(encoding="utf-8").partition(start)[2].partition(end)
        )
        if found:
            return Markup(start + tables + end)
    return Markup(
        start + render("dashboard/tables.html", lab=lab, board_table=board_table, links=links) + end
    )


@cache
def _code_stamp() -> int:
    """Changes when the code that draws the tables does."""
    return max(p.stat().st_mtime_ns for p in TEMPLATES.parent.rglob("*") if p.suffix in (".py", ".html"))


def _last_nightly(runs: Sequence[ListedRun], lab: Lab) -> list[ListedRun]:
    """The newest `farm run` and, after a selection, the last recent one that was asked for everything."""
    found: list[ListedRun] = []
    for run in runs:
        # A run that cannot be read has no kind, and may have been a nightly one.
        if (run.summary.kind and not run.summary.rules.feeds_history) or not run.summary.history:
            continue
        if not found or (not run.summary.scope and run.started and lab.is_recent(run.started)):
            found.append(run)
        if not run.summary.scope:
            break
    return found


def _verdict(lab: Lab, nightly: Sequence[ListedRun]) -> tuple[Tone, list[str]]:
    """Not green after a run that was cut short, or that has gaps or warnings of its own."""
    findings = lab.findings if lab.cases else []
    for run in nightly:
        name, tone = "last run" if run is nightly[0] else "last full run", run.summary.tone
        start = run.summary.headline.partition(":")[0]
        if start in ("Unfinished", "Interrupted", "Cannot be read"):
            findings.insert(0, ("lab", f"{name} {start.lower()}"))
        elif tone in _FLAWS and _worst([tone, *(told for told, _ in findings)]) not in dict(findings):
            findings.insert(0, (tone, f"{name} {_FLAWS[tone]}"))
    line = ", ".join(text for _, text in findings)
    return _worst([tone for tone, _ in findings]), (line[0].upper() + line[1:]).split(", ") if line else []


def _worst(tones: Sequence[Tone]) -> Tone:
    return min(tones, key=list(MARKS).index, default="none")


def _lots(reports: Path, runs: Sequence[ListedRun]) -> dict[str, str | None]:
    """Each delivery's name, and the link to its page if that was drawn."""
    names = dict.fromkeys(run.summary.lot for run in runs if run.summary.lot)
    links = {name: lot_link(name) for name in names}
    return {name: link if (reports / link).exists() else None for name, link in links.items()}


def _releases(runs: Sequence[ListedRun]) -> list[tuple[ListedRun, dict[str, Any]]]:
    """What each folder of each board held when last seen. A void run has changed its boards too."""
    seen = {(one["board"], one["to"]): (run, one) for run in reversed(runs) for one in run.summary.releases}
    return [seen[place] for place in sorted(seen, key=lambda place: (natural(place[0]), place[1]))]


def _diffs(reports: Path, runs: Sequence[ListedRun]) -> list[tuple[str, ListedRun, ListedRun]]:
    """The link to each page of `farm diff`, with its old and its new run. The newest come first."""
    pages = sorted(
        (reports / DIFFS).glob("*--*.html"), key=lambda page: page.name.partition("--")[2], reverse=True
    )
    by_name = {file_name(run.name): run for run in runs} if pages else {}
    sides = ((page, [by_name.get(name) for name in page.stem.split("--", 1)]) for page in pages)
    return [(f"{DIFFS}/{page.name}", old, new) for page, (old, new) in sides if old and new]
