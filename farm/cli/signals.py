"""Lets a command that is told to stop clean up first, as it would after Ctrl-C."""

import signal


def unwind_when_stopped() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A hang-up that nohup has switched off stays off.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
