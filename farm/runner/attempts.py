"""Runs trials under watched conditions, and tries once more when the lab, not the model, was at fault."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from farm.config.suite import Cool
from farm.errors import CaseFailure, LabError, LinkError
from farm.lab.conditions import throttling
from farm.lab.governor import pin_governor
from farm.lab.recovery import make_ready, recover
from farm.lab.station import Station
from farm.results import Attempt, Snapshot
from farm.runner.trial import Trial

_LOCK_LOST = "the labgrid lock was lost during the measurement, so another job may have used the board"
_COOL_POLL_SECONDS = 1
_DMESG_LINES = 200


def measure(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> None:
    """`rounds` launches the trials. They share a fate: one retry for a lost link, one for throttling."""
    trials = [trial for trial in trials if not trial.stopped]
    if not trials:
        return
    link_retries = heat_retries = 1
    while True:
        try:
            _attempt(station, trials, rounds)
        except LinkError as error:
            if not _recovered(station, trials, str(error), retry=link_retries > 0):
                return
            link_retries -= 1
            continue
        except LabError as error:
            _stop(trials, str(error))
            return
        if not station.lease_holds():
            for trial in trials:
                trial.void(_LOCK_LOST)
            return
        verdicts = {trial.verdict[0] for trial in trials}
        if verdicts & {"failed", "error"}:
            _save_evidence(station, [trial for trial in trials if trial.verdict[0] != "passed"])
        if verdicts != {"invalid"} or not heat_retries:
            return
        heat_retries -= 1
        for trial in trials:
            trial.retries.append(Attempt(status="invalid", reason=trial.spoiled or ""))
            trial.restart()


def _attempt(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> None:
    make_ready(station)
    for trial in trials:
        trial.begin(station)
    watched(station, trials, rounds)
    for trial in trials:
        trial.examine(station)


def watched(station: Station, trials: Sequence[Trial], rounds: Callable[[], None]) -> None:
    """Cool down, pin the governor, and read the conditions on both sides of `rounds`."""
    governor = next(filter(None, (trial.case.settings.governor for trial in trials)), None)
    cool = next(filter(None, (trial.case.settings.cool for trial in trials)), None)
    warnings: list[str] = []
    spoiled = None
    try:
        if cool and station.board.shell:
            spoiled = _wait_to_cool(station, cool, warnings)
        if governor and station.board.shell:
            station.needs_tidying()
            warnings += filter(None, [pin_governor(station.shell, station.board.sensors, governor)])
        before = station.snapshot()
        rounds()
        after = station.snapshot(then_tidy=True)
    except CaseFailure as failure:
        raise LinkError(f"{station.board.name} did not answer a simple command: {failure}") from None
    finally:
        station.tidy()
    if before and after and (cause := throttling(before, after, station.board.limits)):
        if station.board.throttling == "warn":
            warnings.append(f"throttled: {cause}")
        else:
            spoiled = f"throttled: {cause}"
    for trial in trials:
        trial.spoiled = spoiled
        trial.result.warnings += warnings
        trial.result.conditions.before, trial.result.conditions.after = before, after


def _wait_to_cool(station: Station, cool: Cool, warnings: list[str]) -> str | None:
    deadline = time.monotonic() + cool.timeout
    while (temperature := (station.snapshot() or Snapshot()).temperature_c) is not None:
        if temperature < cool.below:
            return None
        if time.monotonic() > deadline:
            return (
                f"still at {temperature:g} °C after {cool.timeout:g} s; the suite wants under {cool.below:g}"
            )
        station.status(f"cooling: {temperature:g} °C")
        station.pause(min(_COOL_POLL_SECONDS, cool.timeout))
    warnings.append("the board has no temperature sensor, so it was not left to cool")
    return None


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
        if trial.result.checks and trial.verdict[0] == "failed":
            retry = False  # a wrong answer stands, whatever happened after it
    for trial in trials:
        if retry:
            trial.retries.append(Attempt(status="error", reason=cause, recovery=steps))
            trial.restart()
        else:
            trial.stopped = ("error", cause)
            trial.result.notes += [f"recovery, {step}" for step in steps]
    return retry


def _stop(trials: Sequence[Trial], reason: str) -> None:
    for trial in trials:
        trial.stopped = ("error", reason)


def _save_evidence(station: Station, trials: Sequence[Trial], *, console: bool = True) -> None:
    found = {"console": station.recorder.text() if console else b""}
    if station.connected and station.board.shell and station.board.link != "local":
        with suppress(LabError, CaseFailure):
            found["dmesg"] = station.shell.run(f"dmesg | tail -n {_DMESG_LINES}", timeout=20).stdout
    for trial in trials:
        for kind, data in found.items():
            if data and kind not in trial.evidence:
                trial.evidence[kind] = trial.log.attach(kind, data)
