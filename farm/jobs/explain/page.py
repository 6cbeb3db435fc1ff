"""What `farm explain` says: the layer at fault, the layers that are worst alone, and what to try."""

from typing import Any

from farm.report.job_page import JobPage, PlainTable
from farm.results import Run
from farm.results.explanations import MOST_DB, Explanation

_WORST_SHOWN = 5
_HEADLINES = {
    "weights": "the weights of {} are at fault",
    "layer": "the layer {} is at fault",
    "fusion": "the layer {} is at fault when fused",
    "input": "the input {} is at fault",
    "spread": "the outputs differ, and no single layer is at fault",
}


def _explanations(run: Run) -> list[Explanation]:
    return [case.explanation for case in run.cases if case.explanation]


class Page(JobPage):
    title = "The layer at fault"
    shows_explanations = True

    def phrases(self) -> list[str]:
        causes = [_HEADLINES[one.cause].format(one.suspect) for one in _explanations(self.run) if one.cause]
        return causes or ["could not look inside" if self.run.exit_code else "the two agree"]

    def tables(self) -> list[PlainTable]:
        return [
            PlainTable("Worst alone", ("Layer", "Operator", "Alone", "Whole run"), _worst(one))
            for one in _explanations(self.run)
        ]

    def notes(self) -> list[str]:
        return [
            line
            for one in _explanations(self.run)
            for line in (
                *[f"Compared: {one.compared}."] * bool(one.compared),
                *one.notes,
                *(f"Try: {advice}" for advice in one.advice if one.cause),
            )
        ]

    def json(self) -> dict[str, Any]:
        return {"explanations": [one.as_json() for one in _explanations(self.run)]}


def _worst(explanation: Explanation) -> list[list[str]]:
    def text(db: float | None) -> str:
        return "" if db is None else "exact" if db >= MOST_DB else f"{db:.1f} dB"

    ranked = sorted(
        (layer for layer in explanation.layers if layer.local_db is not None and layer.local_db < MOST_DB),
        key=lambda layer: (layer.name != explanation.suspect, layer.local_db),
    )
    return [[one.name, one.op, text(one.local_db), text(one.whole_db)] for one in ranked[:_WORST_SHOWN]]
