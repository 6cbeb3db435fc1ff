"""The verdict on a time or a resource from the runs before it. See docs/reference/nightly-method.md."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from farm.results.trend import TrendVerdict
from farm.stats.baseline import SUSPECT_DEVIATIONS, Baseline, Ticks, is_stuck
from farm.stats.baseline_state import BACK_WITHOUT_STATISTICS, LEARNING_RUNS, BaselineState, Point
from farm.stats.scale import JUMP, is_latency
from farm.stats.shifts import STEP_RUNS, Levels, dated_step, shift, slow_creep

CLEARING_RUNS = 3

_DOUBTS_THAT_FAIL = 3
_FEWEST_BEFORE_CHANGE = 10
_MARGINAL_DEVIATIONS, _AGREEMENT_IF_MARGINAL = 6, 5
_LEANING_DEVIATIONS = 0.5
_BACK_DEVIATIONS = 2
_YOUNG_RUNS = 25

# What a night's own measurements showed: a large loss that re-runs confirmed ("jump"), one that the last
# good files shared ("board"), an A/B test that the new files lost ("trial"), or a loss that re-runs
# neither refuted nor proved ("doubt").
Proof = Literal["jump", "board", "trial", "doubt"]


@dataclass
class Alarm:
    """A regression that has not cleared."""

    usual: float
    limit: float  # at this value or a better one, the metric is back
    first_limit: float  # the one that applied on the night it was raised
    last_good: Point
    first_bad: Point
    last_bad: Point
    raised_in: str
    firm: bool = True  # otherwise it waits for the next run to agree
    agreement_due: int = 0  # later runs that must agree before a good run stops passing at once
    stuck: bool = False  # at the slower of two speeds, which one run at the faster refutes
    by_files: bool = False  # an A/B test raised it
    mean: float | None = None  # of the runs that raised it, where no single run could have
    creep: bool = False  # it grew slowly, and `usual` is the level of the first runs
    back: list[Point] = field(default_factory=list)


@dataclass
class WatchedChange:
    """A recorded change of the board's setup, and the runs since."""

    last_before: Point
    runs_before: int
    since: list[Point] = field(default_factory=list)


@dataclass
class Tracker(BaselineState):
    """Takes one metric's runs, oldest first. It can be stored, so that a new run needs no replay."""

    alarm: Alarm | None = None
    change: WatchedChange | None = None

    def add(self, point: Point, proof: Proof | None = None, first: float | None = None) -> TrendVerdict:
        """`first` is what the night's first launch gave, where re-runs put another figure in its place."""
        self.ticks.see(point.value)
        if self.alarm:
            if verdict := self._follow(self.alarm, point, proof):
                return verdict
            proof = None
        baseline, score = self.baseline(), self.scale.score(point.value)
        if proof != "trial" and (slow_runs := self._runs_as_slow(score)):
            return self._hold(point, slow_runs)
        if first is not None and self.is_beyond(point.value, first) and not self.stands_out(point.value):
            self._glimpse(first)
        if proof == "doubt" and baseline is None:
            return self._doubt(point)
        self.doubted = []
        if self.slower and score <= self._boundary():
            for held in self.slower:  # they do not wait, or the CUSUM would count them
                self.settle(held)
            self.slower = []
        self._watch(point)
        self.alarm = self._raise_alarm(baseline, point, None if proof == "doubt" else proof)
        if baseline and not (self.alarm or self.faster or self._fit().speeds):
            self.alarm = self._step_since_change(point) or self._creep(point)
        if self.alarm:
            self.faster, self.slower, self.change = [], [], None
            return "regressed"
        if baseline and self._improves(baseline, point):
            return "improved"
        self._keep([point])
        if baseline is None:
            return "learning"
        return "suspect" if baseline.is_suspect(score) else "ok"

    def suspects_a_step(self) -> bool:
        """Whether the runs since a recorded change lean so high that the next one should be measured well."""
        change, baseline = self.change, self.baseline()
        if not (change and baseline and 0 < len(change.since) < STEP_RUNS):
            return False
        return statistics.fmean(self._scores(change.since)) - baseline.centre > baseline.margin(
            _LEANING_DEVIATIONS
        )

    def restart(self, points: Iterable[Point]) -> None:
        self.alarm = self.change = None
        super().restart(points)

    def _doubt(self, point: Point) -> TrendVerdict:
        """Keep a run out of a short history, where it would pass for usual. A row of them is an alarm."""
        self.doubted.append(point)
        if len(self.doubted) < _DOUBTS_THAT_FAIL or (usual := self.usual()) is None:
            return "suspect"
        limit = self.scale.value(statistics.fmean([self.scale.score(usual), min(self._scores(self.doubted))]))
        self.alarm = Alarm(usual, limit, limit, self._newest(), self.doubted[0], point, point.run)
        self.doubted = []
        return "regressed"

    def _hold(self, point: Point, slow_runs: int) -> TrendVerdict:
        """Pass a run at a slower speed that the board has had before, unless it has stuck there."""
        self.slower.append(point)
        if not is_stuck(slow_runs, len(self.settled) + len(self.waiting), len(self.slower)):
            return "ok" if self.baseline() else "learning"
        limit, good = self.scale.value(self._boundary()), self._newest()
        self.alarm = Alarm(
            self._fast_level(), limit, limit, good, self.slower[0], point, point.run, stuck=True
        )
        self.faster, self.slower = [], []
        return "regressed"

    def _follow(self, alarm: Alarm, point: Point, proof: Proof | None) -> TrendVerdict | None:
        """The verdict while the baseline is frozen; None when this run clears the alarm."""
        # Back at the old level with new files is a fix, not luck, so it passes at once.
        waits: TrendVerdict = (
            "regressed" if not alarm.agreement_due and point.files == alarm.last_bad.files else "ok"
        )
        if proof == "trial" or self.is_beyond(alarm.limit, point.value):
            score, speeds = self.scale.score(point.value), self._fit().speeds
            is_between = speeds and score < speeds.slow.centre and not speeds.is_slow(score)
            if proof != "trial" and not (alarm.stuck or is_between) and self._runs_as_slow(score):
                if alarm.by_files or (
                    speeds and speeds.is_slow(score) and alarm.firm and not alarm.agreement_due
                ):
                    return waits
                self.alarm = None  # the board was only at its other speed
                return None
            alarm.firm, alarm.agreement_due = True, 0 if proof == "trial" else max(alarm.agreement_due - 1, 0)
            alarm.by_files |= proof == "trial"
            alarm.last_bad, alarm.back = point, []
            return "regressed"
        if not alarm.back and self._may_be_second_speed(alarm, point):
            self._glimpse(alarm.last_bad.value)
        if alarm.firm and not alarm.stuck and len(alarm.back) + 1 < CLEARING_RUNS:
            alarm.back.append(point)
            return waits
        self._keep(alarm.back)
        self.alarm = None
        return None

    def _may_be_second_speed(self, alarm: Alarm, point: Point) -> bool:
        """Whether an alarm in a short history came fully back, as a second speed would."""
        baseline = self.baseline()
        if alarm.stuck or len(self.settled) >= _YOUNG_RUNS:
            return False
        return not (baseline and baseline.is_high(self.scale.score(point.value)))

    def _raise_alarm(self, baseline: Baseline | None, point: Point, proof: Proof | None) -> Alarm | None:
        if baseline and proof != "trial" and (count := self._shifted(baseline, point, 1)):
            alarm = self._alarm(baseline, [*self._take_newest(count - 1), point])
            is_marginal = self.scale.score(point.value) - baseline.centre < baseline.margin(
                _MARGINAL_DEVIATIONS
            )
            earlier = self._scores(self.change.since[:-count]) if self.change else []
            if self.change and earlier and baseline.is_high(statistics.median(earlier)):
                alarm.last_good, alarm.first_bad = self.change.last_before, self.change.since[0]
            alarm.agreement_due = 0 if proof else _AGREEMENT_IF_MARGINAL if is_marginal else 1
            return alarm
        usual = self.usual() if proof else None
        if usual is None:
            return None
        if baseline and baseline.is_high(self.scale.score(point.value)):
            alarm = self._alarm(baseline, [point])
        else:
            limit = self.scale.value(self.scale.score(usual) + BACK_WITHOUT_STATISTICS)
            alarm = Alarm(usual, limit, limit, self._newest(), point, point, point.run)
        if proof != "trial":
            alarm.first_limit = self.scale.value(self.scale.score(usual) + JUMP)
        alarm.by_files = proof == "trial"
        alarm.firm = alarm.by_files or (proof == "jump" and point.files != alarm.last_good.files)
        return alarm

    def _watch(self, point: Point) -> None:
        last = self.waiting[-1] if self.waiting else self.last_settled
        if last and last.setup and point.setup not in (None, last.setup):
            self.change = WatchedChange(last, len(self.settled) + len(self.waiting))
        if self.change and (self.faster or len(self.change.since) == STEP_RUNS):
            self.change = None
        if self.change:
            self.change.since.append(point)

    def _step_since_change(self, point: Point) -> Alarm | None:
        if (change := self.change) is None or change.runs_before < _FEWEST_BEFORE_CHANGE:
            return None
        before, since = self._past()[: change.runs_before], self._scores(change.since)
        floor, scale = self._least_deviation(point.value), self.scale
        if not (levels := dated_step(before, since, floor, scale.smallest_change, strict=scale.strict)):
            return None
        # The runs since the change are no part of the baseline that is now frozen.
        del self.waiting[max(change.runs_before - len(self.settled), 0) :]
        if len(self.settled) > change.runs_before:
            del self.settled[change.runs_before :]
            self.last_settled = change.last_before
        return self._gradual_alarm(levels, change.last_before, change.since[0], point)

    def _creep(self, point: Point) -> Alarm | None:
        newest, floor = self._scores([*self.waiting, point]), self._least_deviation(point.value)
        if not (levels := slow_creep(self.settled, newest, floor, strict=self.scale.strict)):
            return None
        assert self.first_settled
        alarm = self._gradual_alarm(levels, self.first_settled, point, point)
        alarm.creep = True
        return alarm

    def _gradual_alarm(self, levels: Levels, good: Point, first_bad: Point, point: Point) -> Alarm:
        """Single runs may lie at either level, so the limit is halfway between the two."""
        usual, limit = self.scale.value(levels[0]), self.scale.value(statistics.fmean(levels))
        return Alarm(
            usual,
            limit,
            limit,
            good,
            first_bad,
            point,
            point.run,
            agreement_due=_AGREEMENT_IF_MARGINAL,
            mean=self.scale.value(levels[1]),
        )

    def _alarm(self, baseline: Baseline, bad: list[Point]) -> Alarm:
        # A small regression lies partly within the baseline's own spread, and must not clear by luck.
        halfway = (statistics.fmean(self._scores(bad)) - baseline.centre) / 2
        margin = min(max(halfway, baseline.margin(_BACK_DEVIATIONS)), baseline.margin(SUSPECT_DEVIATIONS))
        speeds = self._fit().speeds
        back = speeds.boundary if speeds and speeds.are_far_apart else baseline.centre + margin
        levels = map(self.scale.value, (baseline.centre, back, baseline.centre + baseline.margin(1)))
        usual, limit, first_limit = levels
        return Alarm(usual, limit, first_limit, self._newest(), bad[0], bad[-1], bad[-1].run)

    def _shifted(self, baseline: Baseline, point: Point, direction: int) -> int:
        if direction * (self.scale.score(point.value) - baseline.centre) <= baseline.margin(1):
            return 0  # as on most nights, of which a replay has millions
        return shift(
            baseline, self.settled, self._scores([*self.waiting, point]), direction, strict=self.scale.strict
        )

    def _improves(self, baseline: Baseline, point: Point) -> bool:
        """Faster runs are set aside, and become the baseline once there are enough of them."""
        if (speeds := self._fit().speeds) and speeds.are_far_apart:
            baseline = speeds.fast
        if not self.faster and (count := self._shifted(baseline, point, -1)):
            self.faster = self._take_newest(count - 1)
        if not self.faster:
            return False
        if baseline.centre - self.scale.score(point.value) <= baseline.margin(1):
            self.since_faster += 1
            if self.since_faster >= CLEARING_RUNS:
                for passing in self.faster[:CLEARING_RUNS]:
                    self.settle(passing)
                self.faster = []
            return False
        self.faster.append(point)
        self.since_faster = 0
        if len(self.faster) >= LEARNING_RUNS:
            self.restart(self.faster)
        return True


def judge_latency(values: Sequence[float], *, resolution_ms: float | None = None) -> TrendVerdict:
    """The verdict on the last of one case's latencies, which are in milliseconds, oldest first.

    Earlier values that are missing, NaN, infinite or not above zero are nights without a measurement.
    Such a last value has no verdict, and raises ValueError. `resolution_ms` is one tick of the tool's
    printed figures; without it, the decimals of the values stand in.
    """
    latencies = [_number(value) for value in values]
    if latencies and not is_latency(latencies[-1]):
        raise ValueError(f"the last latency is {latencies[-1]}; it must be finite and above zero")
    tracker = Tracker(ticks=Ticks(stated=resolution_ms))
    verdict: TrendVerdict = "learning"
    for ms in filter(is_latency, latencies):
        verdict = tracker.add(Point(ms))
    return verdict


def _number(value: float | None) -> float:
    # pandas.NA is told by its name, so that pandas need not be imported.
    return math.nan if value is None or type(value).__name__ == "NAType" else float(value)
