"""As much of a case's result as the dashboard needs."""

from typing import NamedTuple

from farm.report.views.formatting import is_finite, short_hash
from farm.report.views.metrics import figure, main_name
from farm.report.views.status import BY_RANK, DisplayStatus, case_status, is_unchecked, placement
from farm.report.views.trends import since
from farm.results import CaseResult

_LONGEST_REASON = 240


class Brief(NamedTuple):
    id: str
    benchmark: str
    board: str
    backend: str | None
    target: str | None
    placement: str  # in words
    rank: int  # of its status
    sound: bool  # its figures are of the right answer, in the right place, under valid conditions
    unchecked: bool
    reason: str | None
    first_bad_run: str | None
    last_good_run: str | None
    model: str | None
    values: list[float]
    units: dict[str, str]  # by metric, in the order of `values`
    setup: dict[str, str]  # versions and files: a change in one is marked on the charts

    @classmethod
    def of(cls, case: CaseResult) -> "Brief":
        known = case.conditions
        metrics = [(m, m.value) for m in case.all_metrics.values() if m.name != "load" and is_finite(m.value)]
        reason = case.reason or "; ".join(case.warnings)
        setup = known.versions | known.runtime_hashes | {"unit": known.unit_id, "precision": known.precision}
        first_bad, last_good = since(case)
        return cls(
            id=case.id,
            benchmark=case.benchmark,
            board=case.board,
            backend=case.backend,
            target=case.target,
            placement=placement(case),
            rank=case_status(case).rank,
            sound=case.has_fair_figures,
            unchecked=is_unchecked(case),
            reason=(reason[:_LONGEST_REASON] + "…" if reason[_LONGEST_REASON:] else reason) or None,
            first_bad_run=first_bad,
            last_good_run=last_good,
            model=known.model_hash and short_hash(known.model_hash),
            values=[value for _, value in metrics],
            units={metric.name: metric.unit for metric, _ in metrics},
            setup={name: short_hash(value) for name, value in setup.items() if value},
        )

    @property
    def status(self) -> DisplayStatus:
        return BY_RANK[self.rank]

    @property
    def metrics(self) -> dict[str, float]:
        return dict(zip(self.units, self.values, strict=True))

    def value(self, name: str) -> float:
        return self.values[list(self.units).index(name)]

    @property
    def main(self) -> str | None:
        return main_name(list(self.units))

    @property
    def figure(self) -> str:
        name = self.main
        return figure(name, self.value(name), self.units[name]) if name else ""

    @property
    def search_text(self) -> str:
        marks = {
            "failed": self.status.tone == "bad",
            "fallback": "fell" in self.placement,
            "unchecked": self.unchecked,
        }
        words = [self.id, self.board, self.backend, self.status.word, self.placement]
        return " ".join(dict.fromkeys(filter(None, words + [word for word, holds in marks.items() if holds])))
