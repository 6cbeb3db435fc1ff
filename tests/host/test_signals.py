import signal
import threading
from concurrent.futures import Future

import pytest

from farm.signals import awaited


def test_a_signal_that_does_not_wake_the_wait_still_stops_it():
    work, stopped = Future(), threading.Event()

    def signal_this_thread():
        stopped.wait(0.3)
        signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
        if not stopped.wait(30):
            work.set_result("the signal waited for the work")

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    sender = threading.Thread(target=signal_this_thread)
    try:
        with pytest.raises(KeyboardInterrupt):
            sender.start()
            awaited(work)
        assert not work.done()
    finally:
        stopped.set()
        sender.join()
        signal.signal(signal.SIGUSR1, before)


def test_work_that_timed_out_is_not_waited_for_again():
    work = Future()
    threading.Timer(0.3, work.set_exception, [TimeoutError("the board")]).start()
    with pytest.raises(TimeoutError, match="the board"):
        awaited(work)
