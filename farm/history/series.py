"""A series: the runs of one benchmark that may be compared, and what they add up to."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from farm.history.entry import Entry, Figure, described
from farm.results import Status
from farm.stats.alarm import Alarm, Point
from farm.stats.quality import QualityTracker
from farm.stats.scale import Scale
from farm.stats.tracker import Tracker

RECENT_RUNS = 30

_SAME_LEVEL = math.log(1.02)


class RecordPosition(NamedTuple):
    """Where a case's line is."""

    run: str
    offset: int


class Night(NamedTuple):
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

    @property
    def tracker(self) -> Tracker | QualityTracker:
        tracker = self.costs or self.quality
        assert tracker
        return tracker


@dataclass
class Series:
    case: str = ""
    board: str = ""
    family: str = ""
    unit: str | None = None
    shapes: str | None = None
    has_input: bool = False
    status: Status = "skipped"
    tracks: dict[str, Track] = field(default_factory=dict)
    recent: list[Night] = field(default_factory=list)
    last_good: RecordPosition | None = None
    good_files: str | None = None
    last_passed: RecordPosition | None = None
    answered: RecordPosition | None = None  # the run that later answers are held against
    answers: str | None = None  # of that run
    newest_sound: tuple[RecordPosition, str | None, str] | None = None  # with its files and answers
    failing_since: RecordPosition | None = None
    spoiled_since: RecordPosition | None = None  # the first `error` or `invalid` run since the last result

    @property
    def alarms(self) -> dict[str, Alarm]:
        return {name: alarm for name, track in self.tracks.items() if (alarm := track.tracker.alarm)}

    def points(self, metric: str) -> list[Point]:
        """A metric's recent runs, oldest first."""
        nights = (night for night in self.recent if metric in night.values)
        return [Point(night.values[metric], night.run, night.files, night.offset) for night in nights]

    def track(self, name: str, figure: Figure) -> Track:
        """The track that takes this figure. One of another unit or labelled set starts afresh."""
        track = self.tracks.get(name)
        if track is None or track.basis != figure.basis:
            metric, _ = described(name, figure.basis)
            track = self.tracks[name] = Track(figure.basis)
            if metric.kind == "quality":
                track.quality = QualityTracker(Scale.of(metric))
            else:
                track.costs = self.new_tracker(Scale.of(metric))
            for night in self.recent:
                night.values.pop(name, None)
        if track.costs:
            track.costs.ticks.stated = figure.tick
        return track

    def new_tracker(self, scale: Scale) -> Tracker:
        return Tracker(scale)

    def add(self, run: str, entry: Entry) -> None:
        self.case, self.board, self.status = entry.case, entry.board, entry.status
        # A board that told no unit id, or could not be reached at all, must not cut the series off.
        if (entry.sound and (entry.unit or not self.unit)) or not self.family:
            self.family, self.unit = entry.family, entry.unit
        self._note_status(RecordPosition(run, entry.offset), entry)
        for name, figure in entry.figures.items():
            track, point = self.track(name, figure), Point(figure.kept, run, entry.files, entry.offset)
            if track.costs:
                track.costs.add(point, figure.proof, figure.value)
            elif track.quality:
                track.quality.add(point, figure.tick)
        if entry.figures or entry.status == "failed":
            values = {name: figure.kept for name, figure in entry.figures.items()}
            self._remember(Night(run, entry.offset, entry.files, entry.status == "failed", values))

    def _remember(self, night: Night) -> None:
        """Nights without figures are counted apart, so that a long failure does not empty the charts."""
        self.recent.append(night)
        is_empty = not night.values
        alike = [at for at, other in enumerate(self.recent) if (not other.values) is is_empty]
        if len(alike) > RECENT_RUNS:
            del self.recent[0 if night.values else alike[0] : alike[0] + 1]

    def _note_status(self, place: RecordPosition, entry: Entry) -> None:
        if entry.status in ("error", "invalid"):
            self.spoiled_since = self.spoiled_since or place
        elif entry.status == "failed":
            self.failing_since, self.spoiled_since = self.failing_since or place, None
        elif entry.status == "passed":
            self.failing_since, self.spoiled_since, self.last_passed = None, None, place
            if not entry.answers_differ:
                self.answered, self.answers = place, entry.answers
        if entry.sound:
            self.shapes, self.has_input = entry.shapes or self.shapes, entry.has_input
            self.newest_sound = (place, entry.files, entry.answers)
        if entry.good:
            self.last_good, self.good_files = place, entry.files

    def accept(self) -> None:
        """Make the newest sound run's figures and answers the usual ones."""
        if self.newest_sound is None:
            return
        self.last_good, self.good_files, self.answers = self.newest_sound
        self.answered, self.failing_since = self.last_good, None
        for name, track in list(self.tracks.items()):
            points = self.points(name)
            if not points:
                del self.tracks[name]
            elif track.quality:
                track.quality.restart(points[-1])
            elif track.costs:
                _accept(track.costs, points)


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
