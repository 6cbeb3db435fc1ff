"""What a gate found, worst first: for its page, the terminal and a pull request's comment."""

from farm.report.views import formatting
from farm.report.views.status import DisplayStatus
from farm.results import Difference, Run

COLUMNS = ("Verdict", "Case", "Metric", "Old", "New", "Change")
STATES = {
    "worse": DisplayStatus(0, "worse", "bad"),
    "undecided": DisplayStatus(1, "undecided", "lab"),
    "removed": DisplayStatus(2, "removed", "warn"),
    "better": DisplayStatus(3, "better", "good"),
    "added": DisplayStatus(4, "added", "none"),
    "same": DisplayStatus(5, "same", "good"),
}


def worst_first(run: Run) -> list[Difference]:
    return sorted(run.differences, key=lambda one: (STATES[one.verdict].rank, -abs(one.change or 0), one.id))


def cells(one: Difference) -> list[str]:
    """A row under `COLUMNS`."""
    figures = [formatting.metric(value, one.unit, one.metric) for value in (one.old, one.new)]
    return [one.verdict, one.id, formatting.metric_title(one.metric), *figures, _change(one)]


def _change(one: Difference) -> str:
    if one.change is None:
        return ""
    change, *ends = (f"{value:+z.1%}" for value in (one.change, *(one.interval or ())))
    return f"{change} ({' to '.join(ends)})" if len(set(ends)) == 2 and one.verdict != "same" else change
