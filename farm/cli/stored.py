"""`farm report` and `farm prune`: the pages and logs of stored runs."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from farm.cli.options import REPORTS, Json, Out, require_writable, seconds, write_json
from farm.cli.terminal import print_table, tell, warn
from farm.errors import UsageError
from farm.text import shown, size_text


def report(
    run_id: Annotated[
        str | None, typer.Argument(metavar="RUN", help="An id or a label. Default: the newest.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Redraw every run's report.")] = False,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Redraw a report from its record. Exits as that run did."""
    from farm.cli.outcome import conclude
    from farm.history.record import read_run, run_folders
    from farm.history.runs import find_run
    from farm.report.pages import write_index, write_report
    from farm.report.pruning import is_pruned

    chosen = find_run(out, run_id or "latest")
    for folder in run_folders(out):
        if folder != chosen and not is_pruned(folder) and (every or not _has_final_page(folder)):
            try:
                write_report(read_run(folder), folder)
            except UsageError as error:
                warn(error)
    if is_pruned(chosen):
        tell(f"run {chosen.name} was pruned, so its page has no logs or pictures")
    stored = read_run(chosen)
    page = write_report(stored, chosen)
    write_index(out)
    conclude(stored, chosen, page, json)


def _has_final_page(folder: Path) -> bool:
    """A run that was killed has at most the page from its start."""
    from farm.history.record import RECORD_NAME
    from farm.report.pages import PAGE_NAME

    page = folder / PAGE_NAME
    return page.exists() and page.stat().st_mtime >= (folder / RECORD_NAME).stat().st_mtime


def prune(
    older_than: Annotated[str, typer.Option("--older-than", metavar="TIME", help="Such as 90d or 12h.")],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")
    ] = False,
    out: Out = REPORTS,
    json: Json = None,
) -> None:
    """Free old logs, pages and builds. Records and verdicts stay."""
    from farm.history.record import run_folders
    from farm.report import pruning
    from farm.report.views.formatting import moment

    cutoff = _cutoff(older_than)
    require_writable("--json", json)
    if not (run_folders(out) or (out / "builds").is_dir()):
        raise UsageError(f"there are no runs or builds in {shown(out)}; pass --out DIR")
    freed = list(pruning.prune(out, cutoff, dry_run=dry_run))
    total = sum(item.bytes for item in freed)
    listed = [item._asdict() | {"path": shown(item.path)} for item in freed]
    write_json(json, {"dry_run": dry_run, "before": cutoff.isoformat(), "bytes": total, "freed": listed})
    if json == "-":
        return
    print_table([(item.kind, shown(item.path), size_text(item.bytes)) for item in freed])
    amount = size_text(total) if freed else "nothing"
    print(f"{'Would free' if dry_run else 'Freed'} {amount} from before {moment(cutoff)}.")


def _cutoff(older_than: str) -> datetime:
    if found := re.fullmatch(r"\s*([\d.]+)\s*m\s*", older_than, re.IGNORECASE):
        raise UsageError(
            f"--older-than {older_than}: m could mean minutes or months",
            advice=f"give days, such as 180d, or write {found[1]}min",
        )
    age = seconds("--older-than", older_than)
    # Elsewhere a bare number is seconds. Here it is more likely meant as days, and removing cannot be undone.
    if age and not older_than.strip()[-1].isalpha():
        raise UsageError(f"--older-than {older_than}: give a unit, such as {older_than}d for days")
    try:
        return datetime.now(UTC) - timedelta(seconds=age)
    except OverflowError:
        raise UsageError(f"--older-than {older_than}: nothing is that old; give a shorter time") from None
