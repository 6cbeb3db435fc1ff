"""The history's views, as text for a terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from farm.cli.terminal import one_line, print_table
from farm.report.views.formatting import moment, ms, number, quantity

if TYPE_CHECKING:
    from farm.history.baselines import Accepted
    from farm.history.views import AcceptanceView, PastRun, SeriesView

_STATES = {
    "learning": "still learning, so only a slowdown of 25% or an A/B test can fail",
    "watching": "the runs marked `in`",
    "frozen": "the runs marked `in`, frozen by a regression",
}


def print_acceptances(views: list["AcceptanceView"]) -> None:
    rows = [(moment(v.started), v.serial, _outcome(v), v.board, v.operator, v.report) for v in views]
    print_table([("date", "serial", "verdict", "board", "operator", "report"), *rows])
    for view in views:
        if view.void:
            print(one_line(f"Run {view.run} was set aside by {view.void.by}: {view.void.why}"))


def _outcome(view: "AcceptanceView") -> str:
    return f"VOID (was {view.verdict})" if view.void else view.verdict


def print_overview(views: list["SeriesView"]) -> None:
    rows = [
        row
        for view in sorted(views, key=lambda view: view.status == "passed")
        for row in _overview_rows(view)
    ]
    print_table([("case", "status", "latest (ms)", "baseline (ms)", "state", "first bad run"), *rows])


def _overview_rows(view: "SeriesView") -> Iterator[Sequence[str | None]]:
    """A case's line, and one under it for each other metric."""
    yield view.case, view.status, _bare(view.ms), _bare(view.baseline_ms), view.state, view.first_bad_run
    for name, metric in view.metrics.items():
        figures = (quantity(value, metric.unit) for value in (metric.value, metric.baseline))
        yield f"  {name}", None, *figures, metric.state, metric.first_bad_run


def accepted_figures(event: "Accepted") -> str:
    figures = [f"{name} {quantity(figure.value, figure.unit)}" for name, figure in event.metrics.items()]
    return ", ".join([ms(event.ms), *figures] if event.ms else figures) or "its answers"


def print_series(view: "SeriesView") -> None:
    print(one_line(view.case + (f" on unit {view.unit_id}" if view.unit_id else "")))
    rows = [
        (run.run, run.board, run.status, _bare(run.ms), run.verdict, run.baseline, *_figures(run, view))
        for run in view.runs or ()
    ]
    print_table([("run", "board", "status", "ms", "verdict", "baseline", *view.metrics), *rows])
    if view.baseline_ms:
        print(f"Baseline: {ms(view.baseline_ms)}; {_STATES[view.state]}")
    if view.detectable_change:
        print(f"Smallest detectable change: {view.detectable_change:.1%}")
    for name, metric in view.metrics.items():
        smallest = (
            f"; smallest detectable change {metric.detectable_change:.1%}" if metric.detectable_change else ""
        )
        level = quantity(metric.baseline, metric.unit)
        print(one_line(f"Baseline of {name}: {level}, {metric.state}{smallest}"))
    for event in view.accepted or ():
        print(one_line(f"Accepted {accepted_figures(event)} at run {event.run}, by {event.by}: {event.why}"))
    print()


def _figures(run: "PastRun", view: "SeriesView") -> Iterator[str | None]:
    for name in view.metrics:
        figure = run.metrics.get(name)
        verdict = f" {figure.verdict}" if figure and figure.verdict not in (None, "ok", "learning") else ""
        yield f"{quantity(figure.value, figure.unit)}{verdict}" if figure else None


def _bare(value: float | None) -> str | None:
    return None if value is None else number(value)
