"""What `farm history` prints."""

from collections.abc import Iterator, Sequence

from farm.cli.terminal import one_line, print_table, wrapped
from farm.history.views import View
from farm.report.views.formatting import moment, ms, number, quantity

_STATES = {
    "learning": "still learning, so only a large slowdown or an A/B test can fail",
    "watching": "the runs marked `in`",
    "frozen": "the runs marked `in`, frozen by a regression",
}


def print_acceptances(views: list[View]) -> None:
    rows: list[Sequence[str]] = [("date", "serial", "verdict", "board", "operator", "report")]
    for view in views:
        verdict = f"VOID (was {view['verdict']})" if view["void"] else view["verdict"]
        rows.append(
            (
                moment(view["started"]),
                view["serial"],
                verdict,
                view["board"],
                view["operator"],
                view["report"],
            )
        )
    print_table(rows)
    for view in views:
        if void := view["void"]:
            print(wrapped(f"Run {view['run']} was set aside by {void.by}: {void.why}"))


def print_overview(views: list[View]) -> None:
    """A line for each case, and one under it for each other metric."""
    rows: list[Sequence[str | None]] = [
        ("case", "status", "latest (ms)", "baseline (ms)", "state", "first bad run")
    ]
    for view in sorted(views, key=lambda view: view["status"] == "passed"):
        figures = _bare(view["ms"]), _bare(view["baseline_ms"])
        rows.append((view["case"], view["status"], *figures, view["state"], view["first_bad_run"]))
        for name, metric in view["metrics"].items():
            figures = quantity(metric["value"], metric["unit"]), quantity(metric["baseline"], metric["unit"])
            rows.append((f"  {name}", None, *figures, metric["state"], metric["first_bad_run"]))
    print_table(rows)


def accepted_figures(event: View) -> str:
    figures = [f"{name} {quantity(one['value'], one['unit'])}" for name, one in event["metrics"].items()]
    return ", ".join([ms(event["ms"]), *figures] if event["ms"] else figures) or "its answers"


def print_series(view: View) -> None:
    print(wrapped(view["case"] + (f" on unit {view['unit_id']}" if view["unit_id"] else "")))
    rows = [list(_cells(run, view)) for run in view["runs"]]
    print_table([("run", "board", "status", "ms", "verdict", "baseline", *view["metrics"]), *rows])
    if view["baseline_ms"]:
        print(f"Baseline: {ms(view['baseline_ms'])}; {_STATES[view['state']]}")
    if change := view["detectable_change"]:
        print(f"Smallest detectable change: {change:.1%}")
    for name, metric in view["metrics"].items():
        change, level = metric["detectable_change"], quantity(metric["baseline"], metric["unit"])
        smallest = f"; smallest detectable change {change:.1%}" if change else ""
        print(wrapped(f"Baseline of {name}: {level}, {metric['state']}{smallest}"))
    for event in view["accepted"]:
        print(
            one_line(
                f"Accepted {accepted_figures(event)} at run {event['run']}, by {event['by']}: {event['why']}"
            )
        )
    print()


def _cells(run: View, view: View) -> Iterator[str | None]:
    yield from (run["run"], run["board"], run["status"], _bare(run["ms"]), run["verdict"], run["baseline"])
    for figure in map(run["metrics"].get, view["metrics"]):
        verdict = (
            f" {figure['verdict']}" if figure and figure["verdict"] not in (None, "ok", "learning") else ""
        )
        yield f"{quantity(figure['value'], figure['unit'])}{verdict}" if figure else None


def _bare(value: float | None) -> str | None:
    return None if value is None else number(value)
