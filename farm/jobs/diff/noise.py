"""The noise of `farm diff`: how far chance moves a figure, by the stored runs or the launches."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from farm.history.comparison import Movement, measured_metrics
from farm.results import CaseResult, Metric, Run
from farm.results.differences import ChangeVerdict
from farm.stats.paired import t_quantile

_SMALLEST_CHANGE = 0.01
# With no noise known, the nightly verdict acts on a change this large too.
_GROSS_CHANGE = 0.25
# A share of a labelled set, or of the time.
_SMALLEST_SHARE = 0.005
_CONFIDENCE = 0.995
_FEWEST_STEPS, _ENOUGH_STEPS = 3, 8
_SPIKE_DEVIATIONS = 5
# _Margin wider than this could hide a change that matters.
_WIDEST_SAME = 0.1
_SETUP = {"settings_key", "model_hash", "runtime_hashes", "versions", "unit_id", "fed_shapes", "settings"}

Steps = Mapping[str, Sequence[float]]  # by metric


class _Margin(NamedTuple):
    """`margin` is the largest `distance` that chance would give."""

    margin: float
    source: str


def distance(old: float, new: float) -> float:
    """The change as a share of the two figures' mean: close to a log ratio, and defined at zero."""
    return 0.0 if old == new else 2 * (new - old) / (abs(old) + abs(new))


def stored_steps(runs: Iterable[Run], ends: tuple[str, str]) -> dict[str, Steps]:
    """By case id, how far each figure moved from one run to the next, where nothing had changed.

    `runs` come oldest first, and `ends` are the ids of the two that are being compared.
    """
    series: dict[tuple[str, str, str], list[tuple[bool, float]]] = defaultdict(list)
    passed = 0
    for run in runs:
        # A trial's label often names a change that is not on record, such as a new image.
        trial = "" if run.history else run.label
        for case in filter(lambda case: case.has_fair_figures, run.cases):
            setup = f"{case.conditions.model_dump_json(include=_SETUP)} {trial}"
            for name, metric in measured_metrics(case).items():
                series[case.id, name, setup].append((passed == 1, metric.value or 0.0))
        passed += run.run in ends
    steps: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (case_id, name, _), points in series.items():
        steps[case_id][name] += _chance_steps(points)
    return dict(steps)


def _chance_steps(points: Sequence[tuple[bool, float]]) -> list[float]:
    """Each value comes with whether it follows the first of the two runs, up to the second."""
    values = [value for _, value in points]
    steps = {at: distance(*pair) for at, pair in enumerate(pairwise(values), 1)}
    # The largest step between the two runs may be the very change that is being judged.
    if between := [at for at in steps if points[at][0]]:
        del steps[max(between, key=lambda at: abs(steps[at]))]
    # A step that dwarfs the rest and never goes back is a change too.
    while len(steps) > _FEWEST_STEPS:
        *rest, at = sorted(steps, key=lambda at: abs(steps[at]))
        lasts = max(values[:at]) < min(values[at:]) or min(values[:at]) > max(values[at:])
        if not (lasts and abs(steps[at]) > _SPIKE_DEVIATIONS * _root_mean_square([steps[n] for n in rest])):
            break
        del steps[at]
    return list(steps.values())


def stored_noise(old: CaseResult, new: CaseResult, steps: Steps, was: Metric, now: Metric) -> Movement:
    assert was.value is not None and now.value is not None
    moved: ChangeVerdict = "worse" if (now.value > was.value) == (now.better == "lower") else "better"
    if noise := _known_noise(was, now, steps.get(now.name, ())):
        interval = None
        if was.value and noise.margin < 1:
            low, high = (now.value / was.value * math.exp(side * noise.margin) - 1 for side in (-1, 1))
            interval = (low, high)
        if _is_negligible(was, now):
            moved = "same"
        elif abs(distance(was.value, now.value)) <= noise.margin:
            moved = "same" if noise.margin <= _WIDEST_SAME else "undecided"
        return Movement(moved, f"noise of ±{noise.margin:.1%}, from {noise.source}", interval)
    if _is_negligible(was, now):
        return Movement("same")
    if now.kind == "quality":
        return Movement(moved, "on one labelled set, which gives the same score each time")
    if _is_gross(old, new, was, now):
        return Movement(moved, f"one launch each, and a change of over {_GROSS_CHANGE:.0%}")
    return Movement("undecided", "its noise is unknown; set `runs: 3`, or store more runs")


def _is_gross(old: CaseResult, new: CaseResult, was: Metric, now: Metric) -> bool:
    low, high = sorted((abs(was.value or 0), abs(now.value or 0)))
    if now.name == "load" or high - low <= _GROSS_CHANGE * low + max(
        was.resolution or 0, now.resolution or 0
    ):
        return False
    # If the slower launch had iterations as quick as the other's usual one, something disturbed it.
    slower = (new if now.value == high else old).latency_ms
    return now.name != "latency" or slower is None or slower.min is None or slower.min > low


def _is_negligible(old: Metric, new: Metric) -> bool:
    """Within one tick of the tool's figures, or too small to matter."""
    assert old.value is not None and new.value is not None
    is_share = new.kind == "quality" or new.name == "cpu_share"
    least = _SMALLEST_SHARE if is_share else _SMALLEST_CHANGE * abs(old.value)
    return abs(new.value - old.value) <= 1.000001 * max(least, old.resolution or 0, new.resolution or 0)


def _known_noise(old: Metric, new: Metric, steps: Sequence[float]) -> _Margin | None:
    """`steps` are the distances between stored runs in a row, where nothing had changed.

    Launches share their run's luck, so a history that is long enough counts before them.
    """
    noise = _seen(old, new, steps)
    # Launches that all print the same figure hide what the tool rounded away.
    tick = max(old.resolution or 0, new.resolution or 0) / abs(old.value or math.inf)
    return noise and noise._replace(margin=max(noise.margin, tick))


def _seen(old: Metric, new: Metric, steps: Sequence[float]) -> _Margin | None:
    past, launches = _of_history(steps), _of_launches(old.runs, new.runs)
    if past and (len(steps) >= _ENOUGH_STEPS or not launches):
        return past
    if launches and steps and (seen := 2 * _root_mean_square(steps)) > launches.margin:
        return _Margin(seen, "the earlier runs")
    return launches


def _root_mean_square(values: Sequence[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))


def _of_history(steps: Sequence[float]) -> _Margin | None:
    if len(steps) < _FEWEST_STEPS:
        return None
    sizes = sorted(map(abs, steps))
    # One bad night gives two large steps. A board with two speeds gives many, and they stay.
    if len(sizes) >= 2 * _ENOUGH_STEPS and sizes[-1] > _SPIKE_DEVIATIONS * _root_mean_square(sizes[:-2]):
        sizes = sizes[:-2]
    # Neighbouring steps share a run, so they tell less than as many separate ones.
    margin = t_quantile(_CONFIDENCE, round(2 * len(sizes) / 3)) * _root_mean_square(sizes)
    return _Margin(margin, f"{len(steps) + 1} stored runs")


def _of_launches(old: Sequence[float], new: Sequence[float]) -> _Margin | None:
    freedom = len(old) + len(new) - 2
    if not (old and new) or freedom < 2:
        return None
    squares = sum(distance(statistics.fmean(runs), run) ** 2 for runs in (old, new) for run in runs)
    error = math.sqrt(squares / freedom * (1 / len(old) + 1 / len(new)))
    return _Margin(t_quantile(_CONFIDENCE, freedom) * error, f"{len(old)} and {len(new)} launches")
