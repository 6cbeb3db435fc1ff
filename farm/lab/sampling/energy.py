"""Power and energy from a meter's readings. All times are seconds of the host's `time.monotonic`."""

import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from farm.results import Metric
from farm.runtimes.base import Reading

Interval = tuple[float, float]
Readings = Sequence[tuple[float, float]]

_FEWEST_READINGS = 3
# The share of a window that may lie before its first reading or after its last.
_UNSEEN = 0.5
# How much of a launch may be unaccounted for, as a share of its timed part.
_MOST_SLACK = 0.25
# Two clocks, and a tool's rounding, can make the timed part seem a little longer than its launch.
_OVERRUN = 0.02


class MeteredLaunch(NamedTuple):
    """One fresh process: what it reported, when its commands ran, and how many inferences were asked for."""

    reading: Reading
    spans: Sequence[Interval]
    repeat: int


class Clock(NamedTuple):
    """The host's time is the board's uptime plus `offset`, give or take `error`."""

    offset: float
    error: float


@dataclass
class Consumption:
    metrics: list[Metric] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def consumption(
    readings: Readings, launches: Sequence[MeteredLaunch], clock: Clock | None, *, on_board: bool
) -> Consumption:
    """The median over the launches. `on_board` says that the readings were timed by the board's clock."""
    timed, energies, whole, placed = [], [], [], False
    for launch in launches:
        summary = launch.reading.summary
        window = timed_window(launch, clock, on_board=on_board)
        placed |= window is not None
        if window and (power := mean_power(readings, window)):
            timed.append(power)
            if summary and (ms := summary.mean or summary.median):
                energies.append(power * ms)
        elif launch.spans and (power := mean_power(readings, _timed_command(launch))):
            whole.append(power)
    if timed:
        return Consumption([_metric("power", timed), *([_metric("energy", energies)] if energies else [])])
    if whole:
        why = (
            "the timed inferences were too short for the meter; raise repeat"
            if placed
            else "the timed inferences cannot be told apart from them; raise repeat to fill the launch"
        )
        note = f"power includes loading and warm-up, and there is no energy, since {why}"
        return Consumption([_metric("power", whole)], notes=[note])
    if not (launches and readings):
        return Consumption()
    if not any(launch.spans for launch in launches):
        why = "this runtime does not say when its tool ran"
    elif not any(value > 0 for _, value in readings):
        why = "the meter never read above 0 W; check its wiring"
    else:
        few = f"the meter gave fewer than {_FEWEST_READINGS} readings over a launch"
        why = f"{few}; raise repeat, or lower meter.interval"
    return Consumption(warnings=[f"no power was measured: {why}"])


def _metric(name: str, runs: list[float]) -> Metric:
    return Metric.built_in(name, statistics.median(runs)).model_copy(update={"runs": runs})


def _timed_command(launch: MeteredLaunch) -> Interval:
    """The first command that was long enough to hold the timed inferences, or else the longest.

    Those before it ask a tool for its help. Those after it get further inputs' answers, and may take longer.
    """
    lead, timed = _lead_and_timed_seconds(launch)
    fitting = (span for span in launch.spans if timed and span[1] - span[0] >= lead + (1 - _OVERRUN) * timed)
    return next(fitting, max(launch.spans, key=lambda span: span[1] - span[0]))


def _lead_and_timed_seconds(launch: MeteredLaunch) -> tuple[float, float]:
    """By the tool's own account: loading and warm-up, then the timed inferences."""
    reading, summary = launch.reading, launch.reading.summary
    if not (summary and (ms := summary.mean or summary.median)):
        return 0, 0
    warm_ups = [summary.min or ms] * (reading.warmup_done or 0)
    if warm_ups and reading.first_inference_ms:
        warm_ups[0] = reading.first_inference_ms
    return ((reading.load_ms or 0) + sum(warm_ups)) / 1000, (summary.n or launch.repeat) * ms / 1000


def timed_window(launch: MeteredLaunch, clock: Clock | None, *, on_board: bool) -> Interval | None:
    """A time that surely held nothing but timed inferences, if one can be found."""
    error = clock.error if clock else 0
    if (span := launch.reading.timed_span) and clock:
        margin = 0 if on_board else error
        return span[0] + clock.offset + margin, span[1] + clock.offset - margin
    lead, timed = _lead_and_timed_seconds(launch)
    if not (launch.spans and timed):
        return None
    start, end = _timed_command(launch)
    slack = end - start - lead - timed
    if not -_OVERRUN * timed <= slack <= _MOST_SLACK * timed:
        return None
    # Trim the untimed duration from both ends of the launch, since we cannot tell where it fell.
    margin = max(slack, 0) + (error if on_board else 0)
    return start + lead + margin, end - margin


def mean_power(readings: Readings, window: Interval) -> float | None:
    """Weighted by time. Readings outside the window play no part: they saw other work."""
    start, end = window
    inside = [(at, value) for at, value in readings if start <= at <= end]
    if len(inside) < _FEWEST_READINGS or inside[-1][0] - inside[0][0] <= (1 - _UNSEEN) * (end - start):
        return None
    steps = itertools.pairwise([(start, inside[0][1]), *inside, (end, inside[-1][1])])
    power = sum((t1 - t0) * (w0 + w1) / 2 for (t0, w0), (t1, w1) in steps) / (end - start)
    return power if power > 0 else None
