"""A case under load: its stream of frames, and the neighbours that ran beside it."""

from typing import Literal, Self

from farm.results.base import Record, Status

StreamSource = Literal["paced", "derived", "windows"]


class StreamPoint(Record):
    """Some frames in a row. `at_s` is on the axis of the case's traces."""

    at_s: float
    median_ms: float
    worst_ms: float  # from when the frame was due, in a stream with fps
    late: float | None = None  # their share


class StreamResult(Record):
    """`derived` times went through a simulated queue. A tool that gives only `windows` has no tails."""

    fps: float | None
    seconds: float  # as asked
    elapsed_s: float
    frames: int
    processes: int
    source: StreamSource
    points: list[StreamPoint] = []
    slowed_at_s: float | None = None
    slowed_from_ms: float | None = None
    slowed_to_ms: float | None = None

    def shifted(self, seconds: float) -> Self:
        points = [point.model_copy(update={"at_s": round(point.at_s + seconds, 3)}) for point in self.points]
        slowed = None if self.slowed_at_s is None else round(self.slowed_at_s + seconds, 3)
        return self.model_copy(update={"points": points, "slowed_at_s": slowed})


class NeighbourResult(Record):
    id: str
    status: Status
    latency_ms: float | None = None
    overlap: float  # the share of the case's launch during which its tool ran
