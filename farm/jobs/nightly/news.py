"""`farm run --notify`: tell people what tonight changed, through Apprise."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from farm.host.files import write_whole
from farm.host.secrets import masked
from farm.jobs.nightly.session import RunSession
from farm.report.job_page import cut_short, headline
from farm.report.summaries import lab_of, listed_runs
from farm.report.views.formatting import count
from farm.report.views.lab import Lab
from farm.report.views.status import FAILED, boards_out, case_status, failures_first, natural
from farm.results import CaseResult, Run
from farm.text import printable

URLS = "FARM_NOTIFY"
REPORTS_URL = "FARM_REPORTS_URL"
_MOST_LINES, _MOST_UNSENT_LINES, _LONGEST_LINE = 10, 40, 200
_UNSENT = "Earlier news, which could not be sent:"


class News(NamedTuple):
    kind: str
    text: str


class NotifyingSession(RunSession):
    def finish(self, *, interrupted: bool, complete: bool) -> None:
        super().finish(interrupted=interrupted, complete=complete)
        assert self.writer
        run = self.writer.run
        before = lab_of([listed for listed in listed_runs(self.request.out) if listed.name != run.run])
        news = list(news_of(run, before))
        message = _message(news, self.report, self.request.out) if news else ""
        if fault := send(headline(run), message, self.request.out):
            self.writer.warn(fault)
            self.draw()


def news_of(run: Run, before: Lab) -> Iterator[News]:
    """What the earlier runs had not shown, the worst first."""
    cases, down = failures_first(run.cases), boards_out(run.cases)
    was_down = {
        out.board: "busy" if " is busy: " in (out.problem.brief.reason or "") else "down"
        for out in before.down
    }
    failing = {case.latest.brief.id for case in before.cases if case.failure}
    faulty = {case.latest.brief.id for case in before.cases if case.fault}
    for case in cases:
        # A Python test has no history of its own, so it is never marked as known.
        if case_status(case) == FAILED and (case.trend or case.id not in failing):
            yield News("failed", _told(case))
    for board, how_out in sorted(down.items() - was_down.items()):
        cause = next(case for case in cases if case.board == board and case.status == "error")
        yield News(how_out, f"{board}: {cause.why[0].what}")
    if how := cut_short(run):
        yield News("incomplete", f"the run was {how}, and {count(len(run.unfinished), 'case')} did not run")
    elif not run.planned:
        yield News("incomplete", "no case matched")
    yield from (News("incomplete", gap) for gap in run.gaps)
    for case in cases:
        is_new = case.id not in faulty or case.board in was_down
        if case.status in ("error", "invalid") and case.board not in down and is_new:
            yield News("no result", _told(case))
    answered = {case.board for case in cases if case.status not in ("error", "skipped")}
    yield from (News("up again", board) for board in sorted(was_down.keys() & answered, key=natural))
    for case in cases:
        if case.status == "passed" and (
            case.id in failing or (case.id in faulty and case.board not in was_down)
        ):
            yield News("recovered", case.id)


def _told(case: CaseResult) -> str:
    return ": ".join([case.id, *(reason.what for reason in case.why[:1])])


def _message(news: Sequence[News], report: Path | None, reports: Path) -> str:
    lines = [" ".join(f"{kind.capitalize()}: {text}".split()) for kind, text in news[:_MOST_LINES]]
    lines = [line[:_LONGEST_LINE] + "…" * bool(line[_LONGEST_LINE:]) for line in lines]
    if rest := [kind for kind, _ in news[_MOST_LINES:]]:
        lines.append("And more: " + ", ".join(f"{rest.count(kind)} {kind}" for kind in dict.fromkeys(rest)))
    if report and (served := os.environ.get(REPORTS_URL)):
        lines.append(f"Report: {served.rstrip('/')}/{quote(os.path.relpath(report, reports))}")
    elif report:
        lines.append(f"Report: {report.absolute()}")
    return "\n".join(lines)


def send(title: str, body: str, reports: Path) -> str | None:
    """Returns what went wrong. What a URL did not take waits in `reports` for the next message."""
    urls = re.split(r"[\s,]+(?=[\w+-]+://)", os.environ.get(URLS, "").strip(" \t\r\n,"))
    if not urls[0]:
        return f"--notify has nowhere to send to; put Apprise URLs in {URLS}"
    try:
        import apprise
    except ImportError:
        return "--notify needs Apprise; pip install 'npu-farm[notify]'"
    # Its log quotes URLs and servers' answers.
    logging.getLogger("apprise").disabled = True
    faults, body = [], masked(printable(body))
    for number, url in enumerate(urls, 1):
        service, unsent = apprise.Apprise(), reports / f".unsent-news-{number}"
        text, fault = _with_unsent(body, unsent), None
        if not service.add(url):
            fault = f"URL {number} of {URLS} is not one that Apprise knows"
        elif text and not service.notify(text, f"npu-farm: {title}", body_format=apprise.NotifyFormat.TEXT):
            fault = f"the news could not be sent to URL {number} of {URLS}"
        _keep_unsent(text if fault else "", unsent)
        faults.append(fault)
    return "; ".join(filter(None, faults)) or None


def _with_unsent(body: str, unsent: Path) -> str:
    with suppress(OSError):
        return f"{body}\n\n{_UNSENT}\n{unsent.read_text('utf-8', 'replace')}".lstrip()
    return body


def _keep_unsent(text: str, unsent: Path) -> None:
    lines = text.replace(f"{_UNSENT}\n", "").splitlines()[:_MOST_UNSENT_LINES]
    with suppress(OSError):
        if lines:
            write_whole(unsent, "\n".join(lines))
        else:
            unsent.unlink(missing_ok=True)
