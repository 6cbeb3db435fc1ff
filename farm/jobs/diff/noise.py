"""The noise of `farm diff`: how far chance moves a figure, by the stored runs or the launches."""

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from farm.history.comparison import Movement, measured_metrics
from farm.history.record import RECORD_NAME, read_results
from farm.history.runs import run_starts
from farm.results import CaseResult, Metric, Run
from farm.results.differences import ChangeVerdict
from farm.stats.paired import t_quantile
from farm.stats.quality import tolerance

_RUNS_FOR_NOISE = 30
_SMALLEST_CHANGE = 0.01
# With no noise known, the nightly verdict acts on a change this large too.
_GROSS_CHANGE = 0.25
# A share of a labelled set, or of the time.
_SMALLEST_SHARE = 0.005
_CONFIDENCE = 0.995
_FEWEST_STEPS, _ENOUGH_STEPS = 3, 8
_SPIKE_DEVIATIONS = 5
# Noise wider than this could hide a change that matters.
_WIDEST_SAME = 0.1
_BEYOND_TAIL = {"p90": 0.1, "p99": 0.01}
_SETUP = {"settings_key", "model_hash", "runtime_hashes", "versions", "unit_id", "fed_shapes", "settings"}

Steps = Mapping[tuple[str, str], Sequence[float]]  # by case id and metric


def distance(old: float, new: float) -> float:
    """The change as a share of the two figures' mean: close to a log ratio, and defined at zero."""
    return 0.0 if old == new else 2 * (new - old) / (abs(old) + abs(new))


def stored_steps(reports: Path, old: Run, new: Run) -> Steps:
    """How far each figure moved from one stored run to the next, where nothing had changed."""
    ends, passed = (old.run, new.run), 0
    starts = [(folder, start) for folder, start in run_starts(reports) if start.kind == old.kind]
    newest = [start.run for _, start in starts if not start.void][-_RUNS_FOR_NOISE - 1 :]
    series: dict[tuple[str, str, str], list[tuple[bool, float]]] = defaultdict(list)
    for folder, start in (found for found in starts if found[1].run in (*newest, *ends)):
        # A trial's label often names a change that is not on record, such as a new image.
        trial = "" if start.history else start.label
        _, cases = read_results(folder / RECORD_NAME, lambda _: None) or (start, [])
        for _, case in cases:
            setup = f"{case.conditions.model_dump_json(include=_SETUP)} {trial}"
            for name, metric in measured_metrics(case).items() if case.has_fair_figures else ():
                series[case.id, name, setup].append((passed == 1, metric.value or 0.0))
        passed += start.run in ends
    steps: dict[tuple[str, str], list[float]] = defaultdict(list)
    for (case_id, name, _), points in series.items():
        steps[case_id, name] += _chance_steps(points)
    return steps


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


def stored_noise(
    old: CaseResult | None, new: CaseResult | None, steps: Steps, was: Metric, now: Metric
) -> Movement:
    assert old and new and was.value is not None and now.value is not None
    moved: ChangeVerdict = "worse" if (now.value > was.value) == (now.better == "lower") else "better"
    tick, gap = max(was.resolution or 0, now.resolution or 0), abs(now.value - was.value)
    is_share = now.kind == "quality" or now.name == "cpu_share"
    least = 1.000001 * max(tick, _SMALLEST_SHARE if is_share else _SMALLEST_CHANGE * abs(was.value))
    if gap <= (min(least, tolerance(was.value, tick)) if now.kind == "quality" else least):
        moved = "same"
    if noise := _known_noise(steps.get((old.id, now.name), ()), was.runs, now.runs):
        # Launches that all print the same figure hide what the tool rounded away.
        margin, interval = max(noise[0], tick / abs(was.value or math.inf)), None
        if was.value and margin < 1:
            ratio = now.value / was.value
            interval = (ratio * math.exp(-margin) - 1, ratio * math.exp(margin) - 1)
        if moved != "same" and abs(distance(was.value, now.value)) <= margin:
            moved = "same" if margin <= _WIDEST_SAME else "undecided"
        return Movement(moved, f"noise of ±{margin:.1%}, from {noise[1]}", interval)
    if moved == "same":
        return Movement(moved)
    if now.kind == "quality":
        return Movement(moved, "on one labelled set, which gives the same score each time")
    low, slower = min(abs(was.value), abs(now.value)), (new if now.value > was.value else old).latency_ms
    # If the slower launch had iterations as quick as the other's usual one, something disturbed it.
    was_disturbed = now.name == "latency" and slower and (slower.min or math.inf) <= low
    if share := _BEYOND_TAIL.get(now.name):
        # One stall more or less can move a percentile from the usual times to the stalls'.
        times = (new if now.value > was.value else old).samples_ms
        was_disturbed = sum(ms > 2 * low for ms in times) <= 2 * share * len(times)
    if now.name == "load" or was_disturbed or gap <= _GROSS_CHANGE * low + tick:
        return Movement("undecided", "its noise is unknown; set `runs: 3`, or store more runs")
    return Movement(moved, f"one launch each, and a change of over {_GROSS_CHANGE:.0%}")


def _known_noise(
    steps: Sequence[float], old: Sequence[float], new: Sequence[float]
) -> tuple[float, str] | None:
    """The largest `distance` that chance would give, and its source. `old` and `new` are the launches.

    Launches share their run's luck, so a history that is long enough counts before them.
    """
    freedom = len(old) + len(new) - 2 if old and new else 0
    if len(steps) >= (_FEWEST_STEPS if freedom < 2 else _ENOUGH_STEPS):
        sizes = sorted(map(abs, steps))
        # One bad night gives two large steps. A board with two speeds gives many, and they stay.
        if len(sizes) >= 2 * _ENOUGH_STEPS and sizes[-1] > _SPIKE_DEVIATIONS * _root_mean_square(sizes[:-2]):
            sizes = sizes[:-2]
        # Neighbouring steps share a run, so they tell less than as many separate ones.
        margin = t_quantile(_CONFIDENCE, round(2 * len(sizes) / 3)) * _root_mean_square(sizes)
        return margin, f"{len(steps) + 1} stored runs"
    if freedom < 2:
        return None
    squares = sum(distance(statistics.fmean(runs), run) ** 2 for runs in (old, new) for run in runs)
    margin = t_quantile(_CONFIDENCE, freedom) * math.sqrt(squares / freedom * (1 / len(old) + 1 / len(new)))
    seen = 2 * _root_mean_square(steps) if steps else 0
    return (seen, "the earlier runs") if seen > margin else (margin, f"{len(old)} and {len(new)} launches")


def _root_mean_square(values: Sequence[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))
