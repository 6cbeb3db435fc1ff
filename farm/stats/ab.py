"""Old files against new, in turn on one board, with pairs added until every metric is decided."""

import math
import statistics
from collections.abc import Mapping
from typing import NamedTuple

from farm.results import Metric
from farm.results.trend import ABVerdict
from farm.stats.paired import Shift
from farm.stats.quality import tolerance
from farm.stats.scale import JUMP, Scale, is_figure

Figures = Mapping[str, float]  # of one launch, by the metric's name

FEWEST_PAIRS = 3  # where the deadline comes before the first look

_LOOKS = (6, 12, 18, 24, 30, 42, 60, 84, 120, 168, 240)
_SPARE_PAIRS = 3
_FALSE_ALARMS = 0.004  # the chance that chance alone makes any metric of any case worse
_INDEPENDENT_LOOKS = 6  # successive looks share most of their pairs
_MATTERS = math.log(1.04)  # `same` rules out a loss of this size
_INTERVAL = 0.995  # one side of a two-sided 0.99
_HINT = 0.95


class ABResult(NamedTuple):
    """One metric. `change` is new / old - 1, with its 99% interval; None where old is 0 or unmeasured."""

    verdict: ABVerdict
    old: float | None
    new: float | None
    change: float | None
    interval: tuple[float, float] | None
    olds: list[float]
    news: list[float]
    lost: int = 0  # pairs in which a side gave no figure


class PairedTest:
    """Takes pairs of launches until `pairs_wanted` is 0, or until the job runs out of time.

    Of each metric only the name, direction, kind and resolution are read. `cases` is how many such tests
    share one verdict. A `quality` metric is decided by its first pair, and so is one that later launches
    leave out. `smallest` raises the least change that counts, as a fraction.
    """

    def __init__(
        self,
        metrics: Mapping[str, Metric],
        *,
        cases: int = 1,
        most_pairs: int = _LOOKS[-1],
        smallest: float = 0,
    ) -> None:
        # Latency has half of the allowance for false alarms, and the other metrics share the rest.
        shares = {name: 1 if name == "latency" else len(metrics.keys() - {"latency"}) for name in metrics}
        chance = _FALSE_ALARMS / cases / min(2, len(metrics) or 1) / _INDEPENDENT_LOOKS
        self._pairs = {
            name: _Pairs(metric, chance / shares[name], math.log1p(smallest))
            for name, metric in metrics.items()
        }
        self._open, self._most_pairs, self._turn = dict(self._pairs), most_pairs, 0

    @property
    def pairs_wanted(self) -> int:
        """How many more pairs it takes to look again; 0 once every metric is decided."""
        return min((pairs.until_next_look() for pairs in self._open.values()), default=0)

    @property
    def old_goes_first(self) -> bool:
        """In the next pair. The sides take turns, so that a board that warms up favours neither."""
        return self._turn % 2 == 0

    def add(self, old: Figures | None, new: Figures | None) -> None:
        """One pair. A side is None if its launch gave no figures to trust."""
        self._turn += 1
        for name, pairs in list(self._open.items()):
            pairs.add((old or {}).get(name), (new or {}).get(name), launched=bool(old and new))
            if pairs.is_over() or len(pairs.olds) >= self._most_pairs:
                del self._open[name]

    def results(self) -> dict[str, ABResult]:
        return {name: pairs.result() for name, pairs in self._pairs.items()}


class _Pairs:
    """One metric's figures, old and new."""

    def __init__(self, metric: Metric, chance: float, smallest: float) -> None:
        self._metric, self._scale, self._chance = metric, Scale.of(metric), chance
        self._smallest = max(smallest, self._scale.smallest_change)
        self.olds: list[float] = []
        self.news: list[float] = []
        self._losses: list[float] = []  # how much worse the new side was in each pair
        self._lost = self._left_out = 0

    def add(self, old: float | None, new: float | None, *, launched: bool) -> None:
        if is_figure(old) and is_figure(new) and (self._scale.strict or min(old, new) > 0):
            self.olds.append(old)
            self.news.append(new)
            self._losses.append(self._scale.score(new) - self._scale.score(old))
        else:
            self._lost += 1
            self._left_out += launched and old is None and new is None

    def until_next_look(self) -> int:
        count = len(self.olds)
        return 1 if self._metric.kind == "quality" else next(look for look in _LOOKS if look > count) - count

    def is_over(self) -> bool:
        if self._is_plain() or self._lost > _SPARE_PAIRS + len(self.olds) // 4:
            return True
        return len(self.olds) in _LOOKS and self._verdict(last=False) != "undecided"

    def result(self) -> ABResult:
        if not self.olds:
            return ABResult("undecided", None, None, None, None, [], [], self._lost)
        scale, shift, old = self._scale, Shift(self._losses), statistics.median(self.olds)
        bounds = shift.interval(_INTERVAL) if len(self.olds) >= FEWEST_PAIRS else None
        new, *ends = (scale.value(scale.score(old) + loss) for loss in (shift.size, *(bounds or (0, 0))))
        low, high = sorted(end / old - 1 for end in ends) if old else (0, 0)
        return ABResult(
            verdict=self._verdict(last=True),
            old=old,
            new=new if old else statistics.median(self.news),
            change=round(new / old - 1, 9) if old else None,
            interval=(round(low, 9), round(high, 9)) if old and bounds else None,
            olds=self.olds,
            news=self.news,
            lost=self._lost,
        )

    def _is_plain(self) -> bool:
        return len(self.olds) == 1 and (self._metric.kind == "quality" or self._left_out > 1)

    def _verdict(self, *, last: bool) -> ABVerdict:
        if self._is_plain():
            return self._plain_verdict()
        if len(self.olds) < FEWEST_PAIRS:
            return "undecided"
        shift = Shift(self._losses)
        # A steady difference of one tick may be next to nothing before rounding.
        tick = self._scale.step(min(map(abs, self.olds + self.news)), self._metric.resolution or 0)
        smallest = max(self._smallest, min(1.01 * tick, _MATTERS))
        is_large = abs(shift.size) > smallest
        if is_large and shift.is_sure(1 - self._chance):
            return "worse" if shift.size > 0 else "better"
        may_become_sure = is_large and not last and shift.is_sure(_HINT)
        return "same" if shift.interval(_INTERVAL)[1] < _MATTERS and not may_become_sure else "undecided"

    def _plain_verdict(self) -> ABVerdict:
        (old,), (new,), (loss,) = self.olds, self.news, self._losses
        if self._metric.kind == "quality":
            differs = abs(new - old) > tolerance(old, self._metric.resolution)
        else:
            differs = abs(loss) >= JUMP
        return "same" if not differs else "worse" if loss > 0 else "better"
