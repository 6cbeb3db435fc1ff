"""The history's views, as text for a terminal."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from farm.text import printable

if TYPE_CHECKING:
    from farm.history.baselines import Accepted
    from farm.history.views import AcceptanceView, PastRun, SeriesView

_STATES = {
    "learning": "too few runs for the statistics, so only a slowdown of 25% fails",
    "watching": "the runs marked `in`",
    "frozen": "the runs marked `in`, frozen by a regression",
}


def print_acceptances(views: list["AcceptanceView"]) -> None:
    _print_table(
        ("Date", "Serial", "Verdict", "Board", "Operator", "Report"),
        [
            (f"{v.started:%Y-%m-%d %H:%M}", v.serial, _outcome(v), v.board, v.operator, v.report)
            for v in views
        ],
    )
    for view in views:
        if view.void:
            print(one_line(f"Run {view.run} was set aside by {view.void.by}: {view.void.why}"))


def _outcome(view: "AcceptanceView") -> str:
    return f"VOID (was {view.verdict})" if view.void else view.verdict


def print_overview(views: list["SeriesView"]) -> None:
    _print_table(
        ("Case", "Last status", "Last ms", "Baseline ms", "Baseline", "First bad run"),
        [
            row
            for view in sorted(views, key=lambda view: view.status == "passed")
            for row in _overview_rows(view)
        ],
    )


def _overview_rows(view: "SeriesView") -> Iterator[Sequence[str | None]]:
    """A case's line, and one under it for each other metric."""
    yield view.case, view.status, _ms(view.ms), _ms(view.baseline_ms), view.state, view.first_bad_run
    for name, metric in view.metrics.items():
        figures = (_amount(value, metric.unit) for value in (metric.value, metric.baseline))
        yield f"  {name}", " ", *figures, metric.state, metric.first_bad_run


def accepted_figures(event: "Accepted") -> str:
    figures = [f"{name} {_amount(figure.value, figure.unit)}" for name, figure in event.metrics.items()]
    return ", ".join(filter(None, [_amount(event.ms, "ms"), *figures])) or "its answers"


def print_series(view: "SeriesView") -> None:
    print(one_line(view.case + (f" on unit {view.unit_id}" if view.unit_id else "")))
    _print_table(
        ("Run", "Board", "Status", "ms", "Verdict", "Baseline", *view.metrics),
        [
            (run.run, run.board, run.status, _ms(run.ms), run.verdict, run.baseline, *_figures(run, view))
            for run in view.runs or ()
        ],
    )
    if view.baseline_ms:
        print(f"Baseline: {_ms(view.baseline_ms)} ms; {_STATES[view.state]}")
    if view.detectable_change:
        print(f"Smallest detectable change: {view.detectable_change:.1%}")
    for name, metric in view.metrics.items():
        smallest = (
            f"; smallest detectable change {metric.detectable_change:.1%}" if metric.detectable_change else ""
        )
        print(
            one_line(f"Baseline of {name}: {_amount(metric.baseline, metric.unit)}, {metric.state}{smallest}")
        )
    for event in view.accepted or ():
        print(one_line(f"Accepted {accepted_figures(event)} at run {event.run}, by {event.by}: {event.why}"))
    print()


def _figures(run: "PastRun", view: "SeriesView") -> Iterator[str | None]:
    for name in view.metrics:
        figure = run.metrics.get(name)
        verdict = f" {figure.verdict}" if figure and figure.verdict not in (None, "ok", "learning") else ""
        yield f"{_amount(figure.value, figure.unit)}{verdict}" if figure else None


def _print_table(titles: Sequence[str], rows: Iterable[Sequence[str | None]]) -> None:
    # Plain columns, so that a long case id is never wrapped or cut and can be copied.
    lines = [[one_line(cell or "-") for cell in row] for row in (titles, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip())


def _ms(value: float | None) -> str | None:
    return None if value is None else f"{value:.4g}" if value < 1000 else f"{value:.0f}"


def _amount(value: float | None, unit: str) -> str | None:
    return None if value is None else f"{_ms(value)} {unit}".rstrip()


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
