"""Whether one run's figure differs from another's by more than the noise that is known."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from farm.results import Metric
from farm.stats.paired import t_quantile

SMALLEST_CHANGE = 0.01
# With no noise known, the nightly verdict acts on a change this large too.
GROSS_CHANGE = 0.25
# A share of a labelled set, or of the time.
_SMALLEST_SHARE = 0.005
_CONFIDENCE = 0.995
_FEWEST_STEPS, _ENOUGH_STEPS = 3, 8
_SPIKE_DEVIATIONS = 5


class Noise(NamedTuple):
    """`margin` is the largest `distance` that chance would give."""

    margin: float
    source: str


def distance(old: float, new: float) -> float:
    """The change as a share of the two figures' mean: close to a log ratio, and defined at zero."""
    return 0.0 if old == new else 2 * (new - old) / (abs(old) + abs(new))


def is_negligible(old: Metric, new: Metric) -> bool:
    """Within one tick of the tool's figures, or too small to matter."""
    assert old.value is not None and new.value is not None
    is_share = new.kind == "quality" or new.name == "cpu_share"
    least = _SMALLEST_SHARE if is_share else SMALLEST_CHANGE * abs(old.value)
    return abs(new.value - old.value) <= 1.000001 * max(least, old.resolution or 0, new.resolution or 0)


def known_noise(old: Metric, new: Metric, steps: Sequence[float]) -> Noise | None:
    """`steps` are the distances between stored runs in a row, where nothing had changed.

    Launches share their run's luck, so a history that is long enough counts before them.
    """
    noise = _seen(old, new, steps)
    # Launches that all print the same figure hide what the tool rounded away.
    tick = max(old.resolution or 0, new.resolution or 0) / abs(old.value or math.inf)
    return noise and noise._replace(margin=max(noise.margin, tick))


def _seen(old: Metric, new: Metric, steps: Sequence[float]) -> Noise | None:
    past, launches = _of_history(steps), _of_launches(old.runs, new.runs)
    if past and (len(steps) >= _ENOUGH_STEPS or not launches):
        return past
    if launches and steps and (seen := 2 * _root_mean_square(steps)) > launches.margin:
        return Noise(seen, "the earlier runs")
    return launches


def _root_mean_square(values: Sequence[float]) -> float:
    return math.hypot(*values) / math.sqrt(len(values))


def _of_history(steps: Sequence[float]) -> Noise | None:
    if len(steps) < _FEWEST_STEPS:
        return None
    sizes = sorted(map(abs, steps))
    # One bad night gives two large steps. A board with two speeds gives many, and they stay.
    if len(sizes) >= 2 * _ENOUGH_STEPS and sizes[-1] > _SPIKE_DEVIATIONS * _root_mean_square(sizes[:-2]):
        sizes = sizes[:-2]
    # Neighbouring steps share a run, so they tell less than as many separate ones.
    margin = t_quantile(_CONFIDENCE, round(2 * len(sizes) / 3)) * _root_mean_square(sizes)
    return Noise(margin, f"{len(steps) + 1} stored runs")


def _of_launches(old: Sequence[float], new: Sequence[float]) -> Noise | None:
    freedom = len(old) + len(new) - 2
    if not (old and new) or freedom < 2:
        return None
    squares = sum(distance(statistics.fmean(runs), run) ** 2 for runs in (old, new) for run in runs)
    error = math.sqrt(squares / freedom * (1 / len(old) + 1 / len(new)))
    return Noise(t_quantile(_CONFIDENCE, freedom) * error, f"{len(old)} and {len(new)} launches")
