"""The signals, besides Ctrl-C, on which a command cleans up and stops."""

import signal


def stop_signals() -> list[signal.Signals]:
    # A hang-up that nohup has switched off stays off.
    hears_hang_up = signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGHUP] if hears_hang_up else [signal.SIGTERM]


def unwind_when_stopped() -> None:
    for number in stop_signals():
        signal.signal(number, signal.default_int_handler)
