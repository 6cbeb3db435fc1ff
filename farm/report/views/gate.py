"""What a gate found, worst first: for its page, the terminal and a pull request's comment."""

from farm.report.views import formatting
from farm.report.views.status import DIFFERENCES
from farm.results import Difference, Run

COLUMNS = ("Verdict", "Case", "Metric", "Old", "New", "Change")


def worst_first(run: Run) -> list[Difference]:
    return sorted(run.differences, key=lambda one: (DIFFERENCES[one.verdict], -abs(one.change or 0), one.id))


def cells(one: Difference) -> list[str]:
    """A row under `COLUMNS`."""
    figures = [formatting.metric(value, one.unit, one.metric) for value in (one.old, one.new)]
    return [one.verdict, one.id, one.metric, *figures, change(one)]


def change(one: Difference) -> str:
    if one.change is None:
        return ""
    size, *ends = map(formatting.signed_percent, (one.change, *(one.interval or ())))
    return f"{size} ({' to '.join(ends)})" if len(set(ends)) == 2 and one.verdict != "same" else size
