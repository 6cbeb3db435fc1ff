"""Measures trials, and tries once more when the lab, not the model, was at fault."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from farm.errors import CaseFailure, LabError, LinkError
from farm.host.capacity import naming_shortages
from farm.lab.recovery import make_ready, recover
from farm.lab.station import Station
from farm.results import Attempt, Layer
from farm.runner.measurement import Measurement
from farm.runner.trial import Trial
from farm.runner.watch import watched

_LOCK_LOST = "the labgrid lock was lost during the measurement, so another job may have used the board"
_DMESG_LINES = 200


def measure(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> list[Measurement]:
    """`rounds` launches the trials. They share a fate: one retry for a lost link, one for throttling."""
    if usable := [trial for trial in trials if not trial.stopped]:
        _try(station, usable, rounds)
    return [trial.measurement() for trial in trials]


def measure_further(station: Station, trial: Trial, *, once: bool = False) -> Measurement:
    """A further measurement of a case that has one. It is never retried."""
    try:
        ready(station)
        watched(station, [trial], partial(trial.launch if once else trial.launch_all, station))
        trial.examine(station)
    except LabError as error:
        trial.stop("error", str(error))
        if isinstance(error, LinkError):
            station.disconnect()
    if not station.lease_holds():
        trial.void(_LOCK_LOST)
    return trial.measurement()


def profile_further(station: Station, trial: Trial) -> list[Layer]:
    """The layers of a case that has been measured, to explain a change. Empty if they cannot be had."""
    if trial.stopped or not trial.launcher:
        return []
    try:
        ready(station)
        return trial.launcher.profile(station)[0]
    except (LabError, OSError) as error:
        if isinstance(error, LinkError):
            station.disconnect()
        return []
    finally:
        station.tidy()


def ready(station: Station) -> None:
    try:
        make_ready(station)
    except LinkError as error:
        recover(station, str(error), [])


def _try(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> None:
    link_retries = heat_retries = 1
    while True:
        try:
            with naming_shortages():
                _attempt(station, trials, rounds)
        except LinkError as error:
            if not _recovered(station, trials, str(error), retry=link_retries > 0):
                return
            link_retries -= 1
            continue
        except LabError as error:
            for trial in trials:
                trial.stop("error", str(error))
            return
        if not station.lease_holds():
            for trial in trials:
                trial.void(_LOCK_LOST)
            return
        if troubled := [trial for trial in trials if trial.stopped or trial.has_failed]:
            _save_evidence(station, troubled)
        if troubled or not heat_retries or not trials[0].observation.spoiled:
            return
        heat_retries -= 1
        for trial in trials:
            trial.retries.append(Attempt(status="invalid", reason=trial.observation.spoiled or ""))
            trial.restart()


def _attempt(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> None:
    make_ready(station)
    for trial in trials:
        trial.begin(station)
    watched(station, trials, rounds)
    for trial in trials:
        trial.examine(station)


def _recovered(station: Station, trials: Sequence[Trial], cause: str, *, retry: bool) -> bool:
    """Recover even when no retry is left: the board's next case needs it too."""
    steps: list[str] = []
    _save_evidence(station, trials, console=False)  # a reboot would wipe it
    try:
        recover(station, cause, steps)
    except LabError as error:
        cause, retry = str(error), False
    _save_evidence(station, trials)
    for trial in trials:
        trial.log.write("\n".join([f"[{cause}]", *(f"[{step}]" for step in steps)]))
        if trial.has_failed:
            retry = False  # a wrong answer stands, whatever happened after it
    for trial in trials:
        if retry:
            trial.retries.append(Attempt(status="error", reason=cause, recovery=steps))
            trial.restart()
        else:
            trial.stop("error", cause, *(f"recovery, {step}" for step in steps))
    return retry


def _save_evidence(station: Station, trials: Sequence[Trial], *, console: bool = True) -> None:
    found = {"console": station.recorder.text() if console else b""}
    if station.connected and station.board.shell and station.board.link != "local":
        with suppress(LabError, CaseFailure):
            found["dmesg"] = station.shell.run(f"dmesg | tail -n {_DMESG_LINES}", timeout=20).stdout
    for trial in trials:
        for kind, data in found.items():
            if data:
                trial.log.attach(kind, data)
