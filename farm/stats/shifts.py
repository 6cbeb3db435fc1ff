"""Tests of whether a metric's newest runs have moved together: a shift, a dated step and a slow creep.

Correlated nights, as a room's temperature gives, say less than as many independent ones. Each test allows
for the correlation that the earlier runs show. The limits are tuned with benchmarks/regression.py.
"""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from farm.stats.baseline import Baseline

STEP_RUNS = 7  # for which a recorded change is watched
CREEP_OLDEST, CREEP_NEWEST = 20, 15

_SMALLEST_CREEP = math.log(1.03)
_MOST_CORRELATION = 0.8
_RUNS_FOR_CORRELATION = 120
_SPIKE_DEVIATIONS = 2
# A dated step is looked for on few nights, so it takes this much correlation for chance.
_CHANCE_CORRELATION = 0.25

Levels = tuple[float, float]  # the scores before and after


class _Limits(NamedTuple):
    """For the CUSUM, in deviations; then for each of the three tests, in standard errors."""

    clip: float
    slack: float
    total: float
    shift: float
    step: float
    creep: float


# One run never reaches latency's total, nor two the strict one.
_LIMITS = {False: _Limits(3.0, 1.0, 3.9, 3.48, 2.15, 5.0), True: _Limits(3.5, 1.5, 4.5, 3.45, 3.5, 6.0)}
# By the number of runs that have moved. Two may be an episode that is about to pass; more had many chances.
_SHIFT_CAUTION = {2: 1.7, 3: 1.0, 4: 1.25, 5: 1.3}


def shift(
    baseline: Baseline, past: Sequence[float], window: list[float], direction: int, *, strict: bool
) -> int:
    """How many of the newest scores have moved in this direction, or 0 if that is not shown."""
    moves, limits = [direction * (score - baseline.centre) for score in window], _LIMITS[strict]
    if len(window) < 2 or min(moves[-2:]) <= baseline.margin(1):
        return 0
    deviations, total = [move / baseline.deviation for move in moves], 0.0
    for size in deviations:
        total = max(0.0, total + min(size, limits.clip) - limits.slack)
    if total <= limits.total:
        return 0
    # That would do for independent nights. Allow for one standard error more correlation than is seen.
    correlation = _correlation(past, baseline) + 1 / math.sqrt(len(past))
    # Correlated runs also show less than their true spread.
    unseen = (_widening(correlation, baseline.count) ** 2 - 1) / baseline.count
    bar, counts = limits.shift / math.sqrt(1 - unseen), range(2, len(window) + 1)
    sizes = [min(size, sorted(deviations)[-2] + 1) for size in deviations]
    if all(
        statistics.fmean(sizes[-count:])
        <= bar * _SHIFT_CAUTION[count] * _error(correlation, count, baseline.count)
        for count in counts
    ):
        return 0
    capped = [min(size, max(deviations[-1], limits.clip)) for size in deviations]
    return max(counts, key=lambda count: sum(capped[-count:]) / math.sqrt(count))


def dated_step(
    before: Sequence[float], since: Sequence[float], floor: float, smallest: float, *, strict: bool
) -> Levels | None:
    """Whether the runs since a recorded change are worse than those before it.

    The date is known, so no search for it has to be allowed for, and a smaller step can be shown.
    """
    if len(since) < 3:
        return None
    baseline = Baseline.of(sorted(before), floor, smallest)
    spread = baseline.deviation / (1 + 3 / baseline.count)
    level = statistics.fmean(_clipped(since, statistics.median(since), _SPIKE_DEVIATIONS * spread))
    seen = _correlation(before, baseline)
    error = spread * _error(min(seen, 2 * (seen - _CHANCE_CORRELATION)), len(since), baseline.count)
    # As in O'Brien and Fleming's rule, early looks need more, so that nearly all chance is left for the last.
    bar = _LIMITS[strict].step * math.sqrt(STEP_RUNS / len(since))
    is_worse = level - baseline.centre > max(bar * error, smallest) and since[-1] > baseline.centre
    return (baseline.centre, level) if is_worse else None


def slow_creep(past: Sequence[float], newest: list[float], floor: float, *, strict: bool) -> Levels | None:
    """Whether the newest runs are worse than the first ones, by more than their scatter about a line."""
    if len(past) + len(newest) < CREEP_OLDEST + CREEP_NEWEST:
        return None
    was = _trimmed_mean(past[:CREEP_OLDEST])
    if newest[-1] - was <= _SMALLEST_CREEP / 2:
        return None  # as on most nights, of which a replay has millions
    now = _trimmed_mean([*past[len(newest) - CREEP_NEWEST :], *newest])
    if now - was <= _SMALLEST_CREEP or min(newest[-2:]) <= (was + now) / 2:
        return None
    scores = [*past[-_RUNS_FOR_CORRELATION:], *newest]
    slope, intercept = statistics.linear_regression(range(len(scores)), scores)
    residuals = [score - intercept - slope * run for run, score in enumerate(scores)]
    scatter = Baseline.of(sorted(residuals), floor, 0)
    error = scatter.deviation * _error(_correlation(residuals, scatter, fitted=2), CREEP_OLDEST, CREEP_NEWEST)
    return (was, now) if now - was > _LIMITS[strict].creep * error else None


def _trimmed_mean(scores: Sequence[float]) -> float:
    kept = sorted(scores)[2:-2]
    return sum(kept) / len(kept)


def _clipped(scores: Sequence[float], centre: float, reach: float) -> list[float]:
    return [min(max(score, centre - reach), centre + reach) for score in scores]


def _correlation(past: Sequence[float], baseline: Baseline, fitted: int = 1) -> float:
    """Of each run with the next. Each figure `fitted` to n runs hides about (1 + 4r) / n of it."""
    scores = _clipped(past[-_RUNS_FOR_CORRELATION:], baseline.centre, _SPIKE_DEVIATIONS * baseline.deviation)
    mean = statistics.fmean(scores)
    sizes = [score - mean for score in scores]
    squares = sum(size * size for size in sizes)
    seen = sum(one * other for one, other in pairwise(sizes)) / squares if squares > 1e-18 else 0
    return seen + fitted * (1 + 4 * seen) / len(scores)


def _widening(correlation: float, runs: int) -> float:
    """How much more the mean of so many runs in a row varies than that of independent runs."""
    kept = min(max(correlation, 0), _MOST_CORRELATION)
    return math.sqrt(1 + 2 * sum((1 - lag / runs) * kept**lag for lag in range(1, min(runs, 20))))


def _error(correlation: float, *runs: int) -> float:
    """The standard error of the difference between the means of two stretches of runs, in deviations."""
    return math.hypot(*(_widening(correlation, count) / math.sqrt(count) for count in runs))
