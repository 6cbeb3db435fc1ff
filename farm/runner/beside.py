"""Keeps other models running on a board while a case is timed, and judges them too."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import TYPE_CHECKING

from farm.results import Check
from farm.results.stream import NeighbourResult
from farm.runner.expectations import by_key
from farm.runner.measurement import Gathered, Measurement
from farm.runner.plan import own_faults
from farm.runner.stream import StreamRun

if TYPE_CHECKING:
    from farm.lab.station import Neighbour, Station

_LEAST_OVERLAP, _FULL_OVERLAP = 0.5, 0.9
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1, 300  # of one of a neighbour's processes
_POLL_SECONDS = 0.01


class Workload:
    """One neighbour, on a thread of its own."""

    def __init__(self, case: Gathered, board: "Neighbour") -> None:
        self.case, self._board = case, board
        self.spans: list[tuple[float, float]] = []  # of its processes
        self.timed_spans: list[tuple[float, float]] = []  # of their inferences, which follow the loading
        self._run: StreamRun | None = None
        self._busy_from: float | None = None  # when it will have loaded its model

    @property
    def is_busy(self) -> bool:
        """Whether it has begun its inferences."""
        if self._busy_from is None or not self._board.is_running.is_set():
            return False
        return bool(self._run and len(self._run.frames)) or time.monotonic() >= self._busy_from

    def work(self, seconds: float, done: Event) -> None:
        """Each process runs to its end, so that its answers can be judged."""
        with own_faults(self.case.plan.log, self.case.faults):
            self.case.begin()
            if self.case.faults:
                return
            # A short first process shows how fast it is, and how long it takes to start.
            loading = self._process(0)
            self._run, self._busy_from = None, time.monotonic() + loading
            until = self._busy_from + seconds
            while not (done.is_set() or self.case.has_failed):
                self._process(min(max(until - time.monotonic(), _SHORTEST_SECONDS), _LONGEST_SECONDS))

    def _process(self, seconds: float) -> float:
        """Returns the seconds that it spent on other things than inferences."""
        case = self.case
        assert case.launcher
        stream = case.plan.case.settings.stream
        summary = case.launches[-1].reading.summary if case.launches else None
        fps, ms = stream.fps if stream else None, summary.mean if summary else None
        run = self._run = StreamRun(case.launcher, fps, seconds, ms)
        case.judge(run.process(self._board, seconds))
        launch = run.launch()
        self.spans += launch.spans
        self.timed_spans += [(max(start, end - run.frames.seconds), end) for start, end in launch.spans]
        others = (one for one in case.launches if one.reading.placement != launch.reading.placement)
        case.launches, case.launched_all = [*others, launch], True
        self._board.tidy()
        return max(launch.seconds - run.frames.seconds, 0)


@contextmanager
def neighbours_at_work(station: "Station", case: Gathered, seconds: float) -> Iterator[list[Workload]]:
    """Entered once all are busy. They expect to be needed for `seconds`, and go on until the block ends."""
    done = Event()
    # The stack kills what still runs, after a failure; only then can the threads be joined.
    with ThreadPoolExecutor(len(case.plan.beside)) as threads, ExitStack() as stack:
        loads = [
            Workload(Gathered(plan), stack.enter_context(station.neighbour())) for plan in case.plan.beside
        ]
        futures = [threads.submit(load.work, seconds, done) for load in loads]
        try:
            for load, future in zip(loads, futures, strict=True):
                while not (load.is_busy or future.done()):
                    station.pause(_POLL_SECONDS)
            yield loads
        finally:
            done.set()
        for future in futures:
            future.result()


def judge_neighbours(case: Gathered, loads: Sequence[Workload], span: tuple[float, float]) -> None:
    """The case fails with a neighbour, and is invalid if one was idle for most of `span`."""
    for load in loads:
        result = Measurement.of(load.case).result
        overlap, timed = (_share_of(span, spans) for spans in (load.spans, load.timed_spans))
        name = f"beside {result.benchmark}"
        if log := load.case.plan.log.path:
            case.plan.log.evidence[name] = log
        check = Check(name=name, value=overlap, limit=_LEAST_OVERLAP, bound="min", passed=True, kind="launch")
        if result.status != "passed":
            why = result.why[0].model_copy(
                update={"what": f"its neighbour {result.id}: {result.why[0].what}"}
            )
            parts = {"detail": why.what, "evidence": why.evidence, "advice": why.advice}
            check = check.model_copy(update={"passed": False if result.status == "failed" else None, **parts})
            case.faults += [
                fault._replace(reason=why) for fault in load.case.faults if fault.status == "error"
            ]
        elif overlap < _FULL_OVERLAP or timed < _LEAST_OVERLAP:
            what = (
                f"its neighbour {result.id} ran for {overlap:.0%} of the time, and inferred for {timed:.0%}"
            )
            advice = "make that tool run for longer, as by using {seconds} or {repeat} in its command"
            has_limit = "contention" in case.plan.case.settings.expect.metrics
            if (timed if has_limit else overlap) < _LEAST_OVERLAP:
                check = check.model_copy(update={"passed": None, "detail": what, "advice": advice})
            else:
                case.warnings.append(f"{what}; {advice}")
        case.judged = (case.judged or case.plan.checklist).entered(by_key([check]))
        record = NeighbourResult(
            id=result.id, status=result.status, latency_ms=result.typical_ms, overlap=overlap
        )
        if result.id not in case.beside or not check.passed or overlap < case.beside[result.id].overlap:
            case.beside[result.id] = record


def _share_of(whole: tuple[float, float], spans: Sequence[tuple[float, float]]) -> float:
    shared = sum(max(min(end, whole[1]) - max(start, whole[0]), 0) for start, end in spans)
    return round(min(shared / (whole[1] - whole[0]), 1), 3)
