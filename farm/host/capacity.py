"""What this computer can do at once: connections being opened, open files and threads."""

import errno
import math
import os
import resource
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from farm.errors import HostShortage
from farm.host import clock

_CONNECTING_AT_ONCE = 2 * len(os.sched_getaffinity(0)) + 2
# A board that takes longer is slow or down, and costs the host nothing while it waits.
_LONGEST_TURN = 2.0
_FILES_A_BOARD = 8
_FILES_BESIDES = 64


class Turns:
    """The queue to connect. Hundreds of handshakes at once would each take long enough to time out."""

    def __init__(self, at_once: int, longest: float = _LONGEST_TURN) -> None:
        self._free, self._longest = threading.Semaphore(at_once), longest
        self._last_through = -math.inf  # when a board that had queued last connected

    @contextmanager
    def take(self, raise_if_cancelled: Callable[[], None]) -> Iterator[None]:
        once = threading.Lock()
        if has_queued := not self._free.acquire(blocking=False):
            self._free.acquire()

        def give_back() -> None:
            if once.acquire(blocking=False):
                self._free.release()

        try:
            raise_if_cancelled()
            with clock.deadline(self._longest, give_back):
                yield
            if has_queued:
                self._last_through = clock.now()
        finally:
            give_back()

    @property
    def are_moving(self) -> bool:
        """Whether boards are getting through the queue. The last one has a moment to push its files, too."""
        return clock.now() - self._last_through < self._longest / 3


turns_to_connect = Turns(_CONNECTING_AT_ONCE)


def make_room_for(boards: int) -> None:
    """Raise this process's limit on open files as far as it may."""
    wanted = 2 * (_FILES_BESIDES + _FILES_A_BOARD * boards)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


@contextmanager
def naming_shortages() -> Iterator[None]:
    """Raise HostShortage in place of whatever error one has caused."""
    try:
        yield
    except Exception as error:
        raise_if_shortage(error)
        raise


def raise_if_shortage(error: BaseException) -> None:
    """Call it before a failure to read something is taken to mean that it is absent or damaged."""
    if found := shortage(error):
        raise found from None


def shortage(error: BaseException) -> HostShortage | None:
    """The cause of an error, if the host ran out of files or threads. No board is to blame for that."""
    if isinstance(error, HostShortage):
        return error
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE):
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        what = f"this computer ran out of open files ({limit} are allowed)"
        fix = "raise `ulimit -n` or the service's LimitNOFILE"
    elif isinstance(error, ValueError) and "out of range in select" in str(error):
        what, fix = "a socket:// serial port cannot be used beside 1024 open files", "use rfc2217://"
    elif _could_not_fork(error) or (isinstance(error, RuntimeError) and "new thread" in str(error)):
        what = "this computer ran out of threads or processes"
        fix = "raise `ulimit -u` or the service's TasksMax"
    else:
        return shortage(cause) if (cause := error.__cause__ or error.__context__) else None
    return HostShortage(what, advice=f"{fix}, or run fewer boards at once with --board")


def _could_not_fork(error: BaseException) -> bool:
    """Whether EAGAIN came from starting a process. A held lock gives the same error."""
    modules = (frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, BlockingIOError) and "subprocess" in modules
