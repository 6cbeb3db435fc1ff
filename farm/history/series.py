"""A series: the runs of one case that may be compared, with a tracker for each metric."""

import math
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from pydantic import ConfigDict, TypeAdapter

from farm.history.entry import CRASHED, IndexedCase, IndexedFigure, described
from farm.results import Status
from farm.stats.baseline_state import Point
from farm.stats.quality import QualityTracker, tolerance
from farm.stats.scale import Scale
from farm.stats.tracker import Tracker

RECENT_RUNS = 30

_GOOD_SETS_KEPT = 3  # more than one, so that an A/B test still has its files after a run is voided
_SAME_LEVEL = math.log(1.02)


class RecordPosition(NamedTuple):
    """Where a case's line is."""

    run: str
    offset: int


class Onset(NamedTuple):
    """When a case began to fail in one way."""

    first_bad: RecordPosition
    last_good: RecordPosition | None  # the last run that did not fail in this way


class RecentRun(NamedTuple):
    """A recent run that gave figures, or failed."""

    run: str
    offset: int
    files: str | None
    failed: bool
    values: dict[str, float]


@dataclass
class Track:
    """One metric's past. It has one of the two trackers."""

    basis: str | None
    costs: Tracker | None = None
    quality: QualityTracker | None = None
    set_hash: str | None = None

    @property
    def tracker(self) -> Tracker | QualityTracker:
        tracker = self.costs or self.quality
        assert tracker
        return tracker


@dataclass(frozen=True)
class Standing:
    """Where one metric's baseline is."""

    usual: float | None = None
    count: int = 0
    detectable_change: float | None = None
    ends: tuple[str, ...] = ()  # its first and last run

    @classmethod
    def of(cls, track: Track | None, tick: float | None = None) -> "Standing":
        tracker = track.tracker if track else None
        if tracker is None:
            return cls()
        if not isinstance(tracker, Tracker):
            usual = tracker.level
            return cls(usual, tracker.count, tolerance(usual, tick) / abs(usual) if usual else None)
        baseline = tracker.baseline()
        points = [tracker.first_settled, tracker.last_settled, *([] if baseline else tracker.waiting)]
        runs = [point.run for point in points if point]
        ends = (runs[0], runs[-1]) if runs else ()
        if baseline is None:
            return cls(tracker.usual(), len(tracker.settled) + len(tracker.waiting), None, ends)
        return cls(tracker.scale.value(baseline.centre), baseline.count, baseline.detectable_change, ends)


@dataclass
class Series:
    """What the runs so far add up to. The index stores it, so that a new run needs no replay."""

    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    case: str = ""
    board: str = ""
    family: str = ""
    unit: str | None = None
    shapes: str | None = None
    has_input: bool = False
    status: Status = "skipped"
    tracks: dict[str, Track] = field(default_factory=dict)
    recent: list[RecentRun] = field(default_factory=list)
    last_good: RecordPosition | None = None
    good_files: list[str] = field(default_factory=list)  # the last few sets, oldest first
    baseline_files: str | None = None  # the first good set since a change was accepted, or since a gain
    last_passed: RecordPosition | None = None
    answered: RecordPosition | None = None  # the run that later answers are held against
    answers: str | None = None  # of that run
    newest_sound: tuple[RecordPosition, str | None, str] | None = None  # with its files and answers
    last_judged: RecordPosition | None = None  # the newest run that passed, or failed without a crash
    failing: dict[str, Onset] = field(default_factory=dict)  # by the kind of failure
    spoiled_since: RecordPosition | None = None  # the first `error` or `invalid` run since the last result

    def packed(self) -> bytes:
        for track in self.tracks.values():
            if track.costs:
                track.costs.baseline()  # one fit serves the next run's verdict and its entry into the index
        return _adapter().dump_json(self)

    @staticmethod
    def unpacked(packed: bytes) -> "Series":
        return _adapter().validate_json(packed)

    @property
    def kept_files(self) -> list[str]:
        """The sets of files that a later A/B test may need."""
        return [*self.good_files, *filter(None, [self.baseline_files])]

    def points(self, metric: str) -> list[Point]:
        """A metric's recent runs, oldest first."""
        nights = (night for night in self.recent if metric in night.values)
        return [Point(night.values[metric], night.run, night.files, night.offset) for night in nights]

    def track(self, name: str, figure: IndexedFigure) -> Track:
        """The track that takes this figure. One of another unit or labelled set starts afresh."""
        track = self.tracks.get(name)
        is_other_set = track and track.set_hash and figure.set_hash not in (None, track.set_hash)
        if track is None or track.basis != figure.basis or is_other_set:
            metric, _ = described(name, figure.basis)
            track = self.tracks[name] = Track(figure.basis)
            if metric.kind == "quality":
                track.quality = QualityTracker(Scale.of(metric))
            else:
                track.costs = Tracker(Scale.of(metric))
            for night in self.recent:
                night.values.pop(name, None)
        track.set_hash = figure.set_hash or track.set_hash
        if track.costs:
            track.costs.ticks.stated = figure.tick
        return track

    def add(self, run: str, entry: IndexedCase | None) -> None:
        """Take a run, or with None a change that was accepted."""
        if entry is None:
            self._accept_newest()
            return
        self.case, self.board, self.status = entry.case, entry.board, entry.status
        # A board that told no unit id, or could not be reached at all, must not cut the series off.
        if (entry.sound and (entry.unit or not self.unit)) or not self.family:
            self.family, self.unit = entry.family, entry.unit
        self._note_status(RecordPosition(run, entry.offset), entry)
        for name, figure in entry.figures.items():
            track, point = (
                self.track(name, figure),
                Point(figure.kept, run, entry.files, entry.offset, entry.setup),
            )
            if track.costs:
                track.costs.add(point, figure.proof, figure.value)
                self.date_alarm(name, run)
            elif track.quality:
                track.quality.add(point, figure.tick)
        if entry.figures or entry.status == "failed":
            values = {name: figure.kept for name, figure in entry.figures.items()}
            self._remember(RecentRun(run, entry.offset, entry.files, entry.status == "failed", values))

    def date_alarm(self, name: str, run: str) -> None:
        """Date an alarm that `run` raised from where its step lies, as the CUSUM sees only five runs."""
        tracker = self.tracks[name].tracker
        alarm, score = tracker.alarm, tracker.scale.score
        if not alarm or alarm.raised_in != run or alarm.first_bad.run == run or alarm.stuck or alarm.mean:
            return
        points = self.points(name)
        earlier = points[
            : next((at for at, point in enumerate(points) if point.run == alarm.first_bad.run), 0)
        ]
        usual, bad = score(alarm.usual), min(score(alarm.first_bad.value), score(alarm.last_bad.value))
        # Each run counts for how much nearer it lies to the bad level than to the usual one.
        nearer = (min(max(score(point.value), usual), bad) - (usual + bad) / 2 for point in earlier[:0:-1])
        gains = list(accumulate(nearer, initial=0.0))
        if steps := gains.index(max(gains)):
            alarm.last_good, alarm.first_bad = earlier[-steps - 1], earlier[-steps]

    def onset(self, kind: str, run: RecordPosition) -> Onset:
        """Of this kind of failure, if `run` is the next to have it."""
        return self.failing.get(kind) or Onset(run, self.last_judged)

    def _remember(self, night: RecentRun) -> None:
        """Nights without figures are counted apart, so that a long failure does not empty the charts."""
        self.recent.append(night)
        is_empty = not night.values
        alike = [at for at, other in enumerate(self.recent) if (not other.values) is is_empty]
        if len(alike) > RECENT_RUNS:
            del self.recent[0 if night.values else alike[0] : alike[0] + 1]

    def _note_status(self, place: RecordPosition, entry: IndexedCase) -> None:
        if entry.status in ("error", "invalid"):
            self.spoiled_since = self.spoiled_since or place
        elif entry.status == "failed":
            onsets, crashed = (
                {kind: self.onset(kind, place) for kind in entry.failures},
                CRASHED in entry.failures,
            )
            self.failing, self.spoiled_since = self.failing | onsets if crashed else onsets, None
            self.last_judged = self.last_judged if crashed else place
        elif entry.status == "passed":
            self.failing, self.spoiled_since, self.last_passed, self.last_judged = {}, None, place, place
            if not entry.answers_differ:
                self.answered, self.answers = place, entry.answers
        if entry.sound:
            self.shapes, self.has_input = entry.shapes or self.shapes, entry.has_input
            self.newest_sound = (place, entry.files, entry.answers)
        if entry.good:
            self._note_good(place, entry.files, is_baseline=entry.gained)

    def _note_good(self, place: RecordPosition, files: str | None, *, is_baseline: bool) -> None:
        self.last_good = place
        if files:
            self.baseline_files = files if is_baseline else self.baseline_files or files
            self.good_files = [*(key for key in self.good_files if key != files), files][-_GOOD_SETS_KEPT:]

    def _accept_newest(self) -> None:
        """Make the newest sound run's figures and answers the usual ones."""
        if self.newest_sound is None:
            return
        self.answered, files, self.answers = self.newest_sound
        self._note_good(self.answered, files, is_baseline=True)
        for name, track in list(self.tracks.items()):
            points = self.points(name)
            if not points:
                del self.tracks[name]
            elif track.quality:
                track.quality.restart(points[-1])
            elif track.costs:
                _accept(track.costs, points)


@cache
def _adapter() -> TypeAdapter[Series]:
    return TypeAdapter(Series)


def _accept(tracker: Tracker, points: list[Point]) -> None:
    newest, baseline = points[-1], tracker.baseline()
    score = tracker.scale.score(newest.value)
    if (
        baseline
        and not (tracker.alarm or tracker.faster)
        and abs(score - baseline.centre) <= baseline.margin(2)
    ):
        return  # another metric changed, and this one has nothing to learn again
    tracker.restart(_at_newest_level(tracker, points))
    baseline = tracker.baseline()
    if baseline and baseline.is_suspect(score):
        tracker.restart([newest])


def _at_newest_level(tracker: Tracker, points: list[Point]) -> list[Point]:
    """The runs of an alarm that are like its newest. They need not be learnt again."""
    alarm, baseline, newest, score = tracker.alarm, tracker.baseline(), points[-1], tracker.scale.score
    if alarm is None:
        return [newest]
    reach = max(_SAME_LEVEL, 5 * baseline.deviation if baseline else 0)
    alike: list[Point] = []
    for point in reversed(points):
        if point.files != newest.files or abs(score(point.value) - score(newest.value)) > reach:
            break
        alike.insert(0, point)
        if point.run == alarm.first_bad.run:
            break
    return alike
