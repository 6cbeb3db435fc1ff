"""A stream: a tool that is kept running until the time is up. It counts as one launch."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from farm.errors import CaseFailure
from farm.runner.frames import Frames
from farm.runner.launcher import Launch, Launcher
from farm.runner.metrics import possible
from farm.runtimes import Reading
from farm.runtimes.job import BoardAccess, Stream
from farm.runtimes.registry import find_runtime

_WINDOWS = 20  # so that each tenth of the stream holds two
_SHORTEST_SECONDS, _LONGEST_WINDOW_SECONDS = 0.05, 10
_MOST_REPEATS = 100_000
_MOST_SAMPLES_RECORDED = 5000
_MOST_REMARKS = 20


class StreamRun:
    """Folds the tool's processes into one reading, which has the worst of their metrics and placements."""

    def __init__(
        self, launcher: Launcher, fps: float | None, seconds: float, ms: float | None = None
    ) -> None:
        """`ms` is the time of one inference, if that is known already."""
        self._launcher, self._seconds, self._ms = launcher, seconds, ms
        self.frames = Frames(fps)
        self._folded: Reading | None = None
        self._span: tuple[float, float] | None = None

    def readings(self, board: BoardAccess) -> Iterator[Reading]:
        """One for each process, so that its answers can be judged."""
        case, window, left = self._launcher.case, self._seconds, self._seconds
        if find_runtime(case.runtime)().stream_kind(case) == "summary":
            window = min(self._seconds / _WINDOWS, _LONGEST_WINDOW_SECONDS)
        while left > 0:
            yield self.process(board, min(left, window))
            assert self._span
            # The time counts from the tool's start, since the push before it may take minutes.
            left = self._span[0] + self._seconds - time.monotonic()

    def process(self, board: BoardAccess, seconds: float) -> Reading:
        """Run the tool once, for about this long."""
        frames, had, launcher = self.frames, len(self.frames), self._launcher
        seconds = max(seconds, _SHORTEST_SECONDS)
        arrivals: list[float] = []

        def add(ms: Sequence[float], waited_ms: Sequence[float] | None) -> None:
            arrivals.extend([] if arrivals else [time.monotonic()])
            frames.add(ms, waited_ms)

        job = launcher.job(board, launcher.case.samples)
        job = replace(job, stream=Stream(frames.fps, seconds, add), repeat=self._repeats(seconds))
        began = time.monotonic()
        try:
            reading = launcher.read(job)
            began = job.spans[0][0] if job.spans else began
            start, end = next((span for span in job.spans if arrivals and span[1] > arrivals[0]), (0, 0))
            # Only a tool that ran for the time that it was given is held to the clock.
            if "{seconds}" in (launcher.case.settings.command or "") and end - start > seconds / 2:
                frames.note_silence(had, end - arrivals[0])
            if reading.samples_ms:
                frames.add(reading.samples_ms)
            elif (
                len(frames) == had
                and reading.latency
                and (ms := reading.latency.mean or reading.latency.median)
            ):
                frames.add_window(ms, reading.latency.n or job.repeat)
        finally:
            if len(frames) > had:
                frames.end_process(began, time.monotonic())
            self._span = (self._span[0] if self._span else began, time.monotonic())
        if len(frames) == had:
            advice = "make it print each inference's time, or their mean"
            raise CaseFailure("the tool gave no times, which a stream needs", advice=advice)
        self._fold(replace(reading, answers=[], samples_ms=[]))
        return reading

    def _repeats(self, seconds: float) -> int:
        """For a tool that takes a count, and no duration."""
        settings = self._launcher.case.settings
        if not (ms := self.frames.recent_ms or self._ms):
            return settings.repeat
        return max(1, min(int(min(seconds, settings.timeout / 4) * 1000 / ms), _MOST_REPEATS))

    def _fold(self, new: Reading) -> None:
        old = self._folded or new
        latest = {metric.name: metric for metric in new.metrics}
        self._folded = replace(
            old,
            placement=self._launcher.case.unit.worst([old.placement, new.placement]) or "unknown",
            metrics=[metric.worse(latest[metric.name]) for metric in old.metrics if metric.name in latest],
            warnings=list(dict.fromkeys([*old.warnings, *new.warnings]))[:_MOST_REMARKS],
            notes=list(dict.fromkeys([*old.notes, *new.notes]))[:_MOST_REMARKS],
            timed_span=None if self._folded else new.timed_span,
        )

    def launch(self) -> Launch:
        """All that was measured so far."""
        assert self._span
        summary, fifths, metrics, stream = self.frames.figures(self._seconds, origin=self._span[0])
        # The record keeps the time line of a long stream, and not its samples.
        is_short = stream.frames <= _MOST_SAMPLES_RECORDED and stream.source != "windows"
        samples = self.frames.own_ms() if is_short else []
        reading = possible(replace(self._folded or Reading(), latency=summary, samples_ms=samples))
        if reading.summary:
            reading.metrics = list({metric.name: metric for metric in (*reading.metrics, *metrics)}.values())
        if stream.source == "windows":
            reading.notes = [
                *reading.notes,
                "the tool gives only means, so the stream ran in windows and has no tails",
            ]
        elif stream.source == "derived" and stream.fps:
            derived = (
                f"the stream's figures are derived: each time went through a queue at {stream.fps:g} fps"
            )
            reading.notes = [*reading.notes, derived]
        return Launch(reading, [self._span], fifths, stream)
