"""The frames of a stream, and the figures that they give."""

import math
from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from farm.config.suite import MAX_FRAMES
from farm.errors import CaseFailure
from farm.results import Latency, Metric
from farm.results.metrics import SAMPLES_FOR_TAIL
from farm.results.stream import StreamPoint, StreamResult, StreamSource

Times = NDArray[np.float64]

MOST_POINTS = 400
_SLOWED = 1.2  # a smaller step is not marked on the time line
_FEWEST_POINTS_A_SIDE = 3
_ROUNDING_MS = 1e-6
_SILENT_SHARE, _SECONDS_TO_EXIT = 0.1, 0.5


class _Process(NamedTuple):
    """One run of the tool: how many frames there were by its end, and when it ran, by `time.monotonic`."""

    frames: int
    began: float
    ended: float


class Frames:
    """Takes 16 bytes a frame. `fps` is None where they run back to back."""

    def __init__(self, fps: float | None) -> None:
        self.fps = fps
        self.source: StreamSource = "derived"
        self._own, self._waited = array("d"), array("d")
        self._processes: list[_Process] = []
        self._stalled_s = 0.0  # in which a tool that was told to keep running gave no frames

    def __len__(self) -> int:
        return len(self._own)

    @property
    def recent_ms(self) -> float:
        """The mean of the last few."""
        return float(np.mean(self._own[-100:])) if self._own else 0

    @property
    def seconds(self) -> float:
        """How long they took, or were paced over."""
        paced = len(self) / self.fps if self.fps else 0
        return max(math.fsum(self._own) / 1000, paced)

    def own_ms(self) -> list[float]:
        return self._own.tolist()

    def add(self, ms: Sequence[float], waited_ms: Sequence[float] | None = None) -> None:
        """Each call's own time, and for a paced tool, how long after its due moment it began."""
        self._make_room(len(ms))
        own = np.asarray(ms, float)
        if not (np.isfinite(own) & (own >= 0)).all():
            raise CaseFailure("the tool gave a time that is negative or not a number")
        if waited_ms is not None and self.source == "derived":
            self.source = "paced"
        self._own.frombytes(own.tobytes())
        self._waited.frombytes((own * 0 if waited_ms is None else np.asarray(waited_ms, float)).tobytes())

    def add_window(self, mean_ms: float, count: int) -> None:
        self._make_room(count)
        self.source = "windows"
        self.add(array("d", [mean_ms]) * count)

    def _make_room(self, count: int) -> None:
        if len(self) + count > MAX_FRAMES:
            advice = "set stream.fps, or shorten stream.for"
            raise CaseFailure(f"the stream passed the limit of {MAX_FRAMES:,} frames", advice=advice)

    def note_silence(self, since_frame: int, seconds: float) -> None:
        """The frames from this one on took so long to be printed. A tool may stall outside its timer."""
        own = np.frombuffer(self._own)[since_frame:]
        silent = seconds - max(own.sum() / 1000, len(own) / self.fps if self.fps else 0)
        if self.source == "derived" and silent > _SILENT_SHARE * seconds + _SECONDS_TO_EXIT:
            self._stalled_s += silent

    def end_process(self, began: float, ended: float) -> None:
        self._processes.append(_Process(len(self), began, ended))

    def figures(
        self, seconds: float, origin: float
    ) -> tuple[Latency, list[float], list[Metric], StreamResult]:
        """The calls' own times, their median in each fifth, the metrics and the time line from `origin`."""
        own = np.frombuffer(self._own)
        taken, done = self._queue(own)
        summary = Latency(
            n=len(own),
            min=own.min(),
            max=own.max(),
            mean=own.mean(),
            median=float(np.median(own)),
            **({} if self.source == "windows" else {"std": own.std(), **tails_of(own)}),
        )
        end_ms = done[-1] + self._stalled_s * 1000
        # A frame that is answered in time fills its period, so jitter within that costs no rate.
        rate = _worst_rate(
            np.maximum(done, np.arange(1, len(own) + 1) * (1000 / self.fps)) if self.fps else done
        )
        rate = min(rate, self.fps or rate, len(own) * 1000 / end_ms if self._stalled_s else rate)
        values = {"sustained_fps": rate}
        late = None
        if self.source != "windows":
            unanswered = self._unanswered(end_ms)
            values |= tails_of(np.concatenate([taken, unanswered]))
            if self.fps:
                late = taken > 1000 / self.fps + _ROUNDING_MS
                values["late_frames"] = (late.sum() + len(unanswered)) / (len(own) + len(unanswered))
        points = self._points(own, taken, late, done, origin)
        result = StreamResult(
            fps=self.fps,
            seconds=seconds,
            elapsed_s=round(self._processes[-1].ended - self._processes[0].began, 3),
            frames=len(own),
            processes=len(self._processes),
            source=self.source,
            points=points,
            **_slowdown(points),
        )
        # Slow frames are few, so each fifth is taken by time as well as by count.
        by_time = np.split(own, np.searchsorted(done, np.linspace(0, done[-1], 6)[1:-1], side="right"))
        pairs = zip(np.array_split(own, 5), by_time, strict=True)
        fifths = [max((float(np.median(part)) for part in pair if part.size), default=0) for pair in pairs]
        return (
            summary,
            fifths,
            [Metric.built_in(name, float(value)) for name, value in values.items()],
            result,
        )

    def _queue(self, own: Times) -> tuple[Times, Times]:
        """How long after its due moment each frame was answered, and when, in ms of the stream's own time."""
        if not self.fps:
            return own, np.cumsum(own)
        due = np.arange(len(own), dtype=np.float64) * (1000 / self.fps)
        if self.source == "paced":
            taken = own + np.frombuffer(self._waited)
            return taken, np.maximum.accumulate(due + taken)
        taken = queued(own, due)
        return taken, due + taken

    def _unanswered(self, end_ms: float) -> Times:
        """How long each frame had waited that a tool, having fallen behind or stalled, never got to."""
        if not (self.fps and (self.source == "paced" or self._stalled_s)):
            return np.empty(0)
        period = 1000 / self.fps
        overdue = min(int(end_ms / period - _ROUNDING_MS), len(self) + MAX_FRAMES)
        return end_ms - np.arange(len(self), overdue, dtype=float) * period

    def _points(
        self, own: Times, taken: Times, late: NDArray[np.bool_] | None, done: Times, origin: float
    ) -> list[StreamPoint]:
        edges = np.linspace(0, len(own), min(len(own), MOST_POINTS) + 1).astype(int)
        ends = [process.frames for process in self._processes]
        points = []
        for first, last in pairwise(edges):
            middle = (first + last - 1) // 2
            number = int(np.searchsorted(ends, middle, side="right"))
            process, before = self._processes[number], ends[number - 1] if number else 0
            # A process loads its model first, so its frames are placed back from its end.
            span = (done[process.frames - 1] - (done[before - 1] if before else 0)) / 1000
            squeeze = min(1, (process.ended - process.began) / span) if span else 0
            at = process.ended - (done[process.frames - 1] - done[middle]) / 1000 * squeeze
            points.append(
                StreamPoint(
                    at_s=round(at - origin, 3),
                    median_ms=round(float(np.median(own[first:last])), 4),
                    worst_ms=round(taken[first:last].max(), 4),
                    late=None if late is None else round(late[first:last].mean(), 4),
                )
            )
        return points


def queued(own: Times, due: Times) -> Times:
    """How long after its due moment each frame is answered, if it must wait for the one before it."""
    slack = due - (np.cumsum(own) - own)
    return own + (np.maximum.accumulate(slack) - slack)


def tails_of(ms: Times) -> dict[str, float]:
    """By nearest rank, as `Latency.of` takes them."""
    names = [name for name, fewest in SAMPLES_FOR_TAIL.items() if len(ms) >= fewest]
    ranks = {name: math.ceil(int(name[1:]) / 100 * len(ms)) - 1 for name in names}
    ordered = np.partition(ms, list(ranks.values())) if ranks else ms
    return {name: float(ordered[rank]) for name, rank in ranks.items()}


def _worst_rate(done: Times) -> float:
    """Frames a second in the slowest tenth of the stream's time. A frame that spans two tenths is shared."""
    if not done[-1]:
        return 0
    edges = np.linspace(0, done[-1], 11)
    counts = np.interp(edges, np.concatenate([[0], done]), np.arange(len(done) + 1))
    return float(f"{np.diff(counts).min() / (done[-1] / 10_000):.9g}")


def _slowdown(points: Sequence[StreamPoint]) -> dict[str, float]:
    """The moment that best splits the stream into a faster part and a slower one after it."""
    ms = np.array([point.median_ms for point in points])
    splits = np.arange(_FEWEST_POINTS_A_SIDE, len(ms) - _FEWEST_POINTS_A_SIDE + 1)
    if not (splits.size and ms.all()):
        return {}
    centred = np.cumsum(np.log(ms) - np.log(ms).mean())[splits - 1]
    best = splits[np.argmin(centred / np.sqrt(splits * (len(ms) - splits)))]
    before, after = float(np.median(ms[:best])), float(np.median(ms[best:]))
    if after < before * _SLOWED:
        return {}
    return {"slowed_at_s": points[best].at_s, "slowed_from_ms": before, "slowed_to_ms": after}
