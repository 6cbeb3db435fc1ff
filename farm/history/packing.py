"""A series as bytes, for the index: a line of JSON, then the scores of its baselines as raw doubles.

Unpacking is the largest part of judging a case. So the scores, which grow with the history, are not
text, and nothing is validated: the index has a checksum for each series.
"""

from array import array
from typing import Any

from pydantic_core import from_json, to_json

from farm.history.series import Night, RecordPosition, Series, Track
from farm.stats.alarm import Alarm, Point
from farm.stats.baseline import Baseline, Ticks
from farm.stats.learnt import Fit
from farm.stats.quality import QualityTracker
from farm.stats.scale import Scale
from farm.stats.speeds import Speeds
from farm.stats.tracker import Tracker

Fields = dict[str, Any]

_POSITIONS = ("last_good", "last_passed", "answered", "failing_since", "spoiled_since")


def pack_series(series: Series) -> bytes:
    trackers = _trackers(series)
    for tracker in trackers:
        tracker.baseline()  # one fit serves the next run's verdict, and that run's entry into the index
    head = to_json([series, [len(tracker.settled) for tracker in trackers]])
    return b"".join([head, b"\n", *(tracker.settled for tracker in trackers)])


def unpack_series(packed: bytes) -> Series:
    head, _, tail = packed.partition(b"\n")
    fields, counts = from_json(head)
    series, scores = _series(fields), array("d", tail)
    for tracker, count in zip(_trackers(series), counts, strict=True):
        tracker.settled, scores = scores[:count], scores[count:]
    return series


def _trackers(series: Series) -> list[Tracker]:
    return [track.costs for track in series.tracks.values() if track.costs]


def _series(fields: Fields) -> Series:
    fields["tracks"] = {name: _track(**track) for name, track in fields["tracks"].items()}
    fields["recent"] = list(map(Night._make, fields["recent"]))
    for name in _POSITIONS:
        fields[name] = fields[name] and RecordPosition._make(fields[name])
    if fields["newest_sound"]:
        place, files, answers = fields["newest_sound"]
        fields["newest_sound"] = RecordPosition._make(place), files, answers
    return Series(**fields)


def _track(basis: str | None, costs: Fields | None, quality: Fields | None) -> Track:
    return Track(basis, _tracker(costs) if costs else None, _quality(quality) if quality else None)


def _tracker(fields: Fields) -> Tracker:
    _make_points(fields, ("first_settled", "last_settled"), ("waiting", "faster", "slower"))
    fields["scale"], fields["ticks"] = Scale(**fields["scale"]), Ticks(**fields["ticks"])
    fields["fitted"], fields["alarm"] = _fit(fields["fitted"]), _alarm(fields["alarm"])
    return Tracker(**fields)


def _quality(fields: Fields) -> QualityTracker:
    _make_points(fields, (), ("newest",))
    fields["scale"], fields["alarm"] = Scale(**fields["scale"]), _alarm(fields["alarm"])
    return QualityTracker(**fields)


def _alarm(fields: Fields | None) -> Alarm | None:
    if fields is None:
        return None
    _make_points(fields, ("last_good", "first_bad", "last_bad"), ("back",))
    return Alarm(**fields)


def _fit(fields: Fields) -> Fit:
    if baseline := fields["baseline"]:
        fields["baseline"] = _baseline(baseline)
    if speeds := fields["speeds"]:
        fields["speeds"] = Speeds(_baseline(speeds["fast"]), _baseline(speeds["slow"]))
    return Fit(**fields)


def _baseline(fields: Fields) -> Baseline:
    fields["kept"] = tuple(fields["kept"])
    return Baseline(**fields)


def _make_points(fields: Fields, single: tuple[str, ...], lists: tuple[str, ...]) -> None:
    for name in single:
        fields[name] = fields[name] and Point._make(fields[name])
    for name in lists:
        fields[name] = fields[name] and list(map(Point._make, fields[name]))
