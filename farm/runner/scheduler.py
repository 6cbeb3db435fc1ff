"""One thread a board: all boards work at once, each on one task at a time. Knows nothing of pytest."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from farm.config.board import Board
from farm.errors import FarmError
from farm.host.capacity import make_room_for, shortage
from farm.lab.station import LeaseOptions, Station

T = TypeVar("T")
Work = tuple[Callable[[Station], Any], Future[Any]]

_IDLE_POLL_SECONDS = 0.05


class Scheduler:
    def __init__(self, options: LeaseOptions) -> None:
        self._options = options
        self._lanes: dict[str, _Lane] = {}

    def submit(self, board: Board, task: Callable[[Station], T]) -> Future[T]:
        future: Future[T] = Future()
        self._lane(board).tasks.put((task, future))
        return future

    def keep(self, board: Board, change: int = 1) -> None:
        """Announce work that comes later, so that the lease is not given up and taken again."""
        self._lane(board).expected += change

    def start(self) -> None:
        waiting = [lane for lane in self._lanes.values() if not lane.thread.ident]
        if waiting:
            make_room_for(len(self._lanes))
        for lane in waiting:
            lane.start()

    def close(self, *, interrupt: Callable[[], None] | None = None) -> None:
        """Drop what has not started and wait for the rest, or with `interrupt`, stop that too."""
        self.start()
        for lane in self._lanes.values():
            lane.closing.set()
            lane.tasks.put(None)
        if interrupt:
            self._options.cancel.set()
        while busy := [lane for lane in self._lanes.values() if lane.thread.is_alive()]:
            if interrupt:
                interrupt()
                for lane in busy:
                    lane.interrupt()
            busy[0].thread.join(0.2)

    def _lane(self, board: Board) -> "_Lane":
        if board.name not in self._lanes:
            self._lanes[board.name] = _Lane(Station(board, self._options))
        return self._lanes[board.name]


class _Lane:
    def __init__(self, station: Station) -> None:
        self.station = station
        self.tasks: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self.expected = 0
        self.closing = threading.Event()
        self.thread = threading.Thread(target=self._work, name=f"board {station.board.name}", daemon=True)

    def start(self) -> None:
        try:
            self.thread.start()
        except RuntimeError as error:
            # With that fault on the station, each task ends at once and says why.
            self.station.fault = str(shortage(error) or error)
            while not self.tasks.empty():
                if item := self.tasks.get():
                    self._do(item)

    def interrupt(self) -> None:
        """Repeated until the thread ends, since a command may start just after one was killed."""
        with suppress(FarmError):
            self.station.interrupt()

    def _work(self) -> None:
        with self.station:
            while item := self._next():
                self._do(item)

    def _do(self, item: Work) -> None:
        task, future = item
        if self.closing.is_set():
            future.cancel()
        if future.set_running_or_notify_cancel():
            _fulfil(future, partial(task, self.station))

    def _next(self) -> Work | None:
        while lease := self.station.lease:
            with suppress(queue.Empty):
                return self.tasks.get(timeout=_IDLE_POLL_SECONDS)
            if not self.expected or lease.wanted_by_this_job:
                self.station.release()
                self.station.status("done")
        return self.tasks.get()


def _fulfil(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except BaseException as error:
        future.set_exception(error)
