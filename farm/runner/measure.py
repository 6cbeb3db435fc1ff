"""The one loop that measures: it launches plans, and tries again when the lab was at fault."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import repeat

from farm.errors import LabError, LinkError
from farm.host.capacity import naming_shortages
from farm.results import Attempt, Conditions, Layer, Reason
from farm.runner.launcher import Launch, Launcher
from farm.runner.measurement import Gathered, Measurement
from farm.runner.metrics import contention
from farm.runner.plan import Fault, Plan, own_faults
from farm.runner.rig import Rig

Schedule = Callable[[Sequence[Plan]], Iterator[Plan]]  # which plan is launched next

_SECONDS_ALONE = 10  # of a stream, to learn its latency without its neighbours
_SPARE_SECONDS, _SLOWDOWN_EXPECTED = 1, 2  # for how long the neighbours first run
_LOCK_LOST = "the labgrid lock was lost during the measurement, so another job may have used the board"


def in_turn(plans: Sequence[Plan]) -> Iterator[Plan]:
    for plan in plans:
        yield from repeat(plan, plan.launches)


def alternating(plans: Sequence[Plan], rounds: int) -> Iterator[Plan]:
    """A B, B A, A B and so on, so that drift falls on all alike."""
    for number in range(max(rounds, *(plan.launches for plan in plans))):
        yield from reversed(plans) if number % 2 else plans


def measure(rig: Rig, plans: Sequence[Plan], schedule: Schedule = in_turn) -> list[Measurement]:
    """The plans share a fate: one retry for a lost link, and one for throttling."""
    usable = [Gathered(plan) for plan in plans if plan.files]
    retriable = set() if any(plan.is_further for plan in plans) else {"error", "invalid"}
    while usable and (setback := _attempt(rig, usable, schedule, retriable)):
        retriable.remove(setback.status)
        usable = [Gathered(old.plan, [*old.retries, setback], old.started) for old in usable]
    done = iter(usable)
    return [Measurement.of(next(done) if plan.files else Gathered(plan)) for plan in plans]


def layers_of(rig: Rig, plan: Plan) -> list[Layer]:
    """A profile of a further plan, to explain a change. Empty if it cannot be had."""
    if not plan.files:
        return []
    try:
        rig.ready()
        return Launcher(plan.case, plan.files, plan.log.write).profile(rig.station)[0]
    except (LabError, OSError) as error:
        if isinstance(error, LinkError):
            rig.station.disconnect()
        return []
    finally:
        rig.station.tidy()


def _attempt(rig: Rig, cases: Sequence[Gathered], schedule: Schedule, retriable: set[str]) -> Attempt | None:
    """Returns why the attempt is set aside, if another is to follow."""
    is_further = cases[0].plan.is_further
    try:
        with naming_shortages():
            _gather(rig, rig.ready() if is_further else rig.connect(), cases, schedule)
    except LabError as error:
        if isinstance(error, LinkError) and not is_further:
            return _recover(rig, cases, str(error), retry="error" in retriable)
        for case in cases:
            case.faults.append(Fault.of(error, case.plan.log))
        if isinstance(error, LinkError):
            rig.station.disconnect()
        return None
    if not rig.station.lease_holds():
        for case in cases:
            case.void = _LOCK_LOST
    elif troubled := [case for case in cases if case.faults or case.has_failed]:
        if not is_further:
            _attach(rig.evidence(), troubled)
    elif (spoiled := cases[0].observation.spoiled) and "invalid" in retriable:
        return Attempt(status="invalid", reason=spoiled)
    return None


def _gather(rig: Rig, board: Conditions, cases: Sequence[Gathered], schedule: Schedule) -> None:
    for case in cases:
        rig.station.status(case.plan.case.id + ", again" * case.plan.is_further)
        case.started, case.board = case.started or datetime.now(UTC), board
        with own_faults(case.plan.log, case.faults):
            case.begin()
    by_plan = {case.plan: case for case in cases}

    def launch_all() -> None:
        for plan in schedule(list(by_plan)):
            if not (case := by_plan[plan]).faults:
                with own_faults(plan.log, case.faults):
                    _launch(rig, case)

    observation = rig.watch(list(by_plan), launch_all)
    for case in cases:
        case.observation, case.launched_all = observation, bool(case.launches) and not case.faults
    for case in cases:
        with own_faults(case.plan.log, case.faults):
            _examine(rig, case)


def _launch(rig: Rig, case: Gathered) -> None:
    """Time the case once more: alone, and then beside its neighbours if it has any."""
    stream = case.plan.case.settings.stream
    seconds = stream.seconds if stream else 0
    if not case.plan.beside:
        _time(rig, case, seconds, case.launches)
        return
    from farm.runner.beside import judge_neighbours, neighbours_at_work

    _time(rig, case, min(seconds, _SECONDS_ALONE), case.alone)
    alone = case.alone[-1]
    expected = seconds + _SPARE_SECONDS if stream else alone.seconds * _SLOWDOWN_EXPECTED
    with neighbours_at_work(rig.station, case, expected) as loads:
        began = time.monotonic()
        _time(rig, case, seconds, case.launches)
        spans = case.launches[-1].spans or [(began, time.monotonic())]
    judge_neighbours(case, loads, (spans[0][0], spans[-1][1]))
    case.launches[-1].reading.metrics += contention(case.launches[-1].reading, alone.reading)


def _time(rig: Rig, case: Gathered, seconds: float, launches: list[Launch]) -> None:
    """Add one fresh process, or one stream of that length, to `launches`, and judge its answers."""
    assert case.launcher
    if not (stream := case.plan.case.settings.stream):
        launch = case.launcher.launch(rig.station, case.plan.case.samples)
        # Outputs can be large, so only those that the record needs outlive their launch.
        launches.append(replace(launch, reading=replace(launch.reading, answers=[])))
        case.judge(launch.reading)
        return
    from farm.runner.stream import StreamRun

    run = StreamRun(case.launcher, stream.fps, seconds)
    try:
        for reading in run.readings(rig.station):
            case.judge(reading)
    finally:  # a stream that is cut short keeps its frames
        launches += [run.launch()] if len(run.frames) else []


def _examine(rig: Rig, case: Gathered) -> None:
    """Record the answers, and take what needs launches of its own: the labelled set and the profile."""
    plan, launcher, settings = case.plan, case.launcher, case.plan.case.settings
    if not (launcher and case.answers):
        return
    case.inputs = case.answers.records(plan.context.folder)
    if not (case.faults or plan.is_further):
        if accuracy := settings.expect.accuracy:
            from farm.runner.dataset import measure_dataset

            context = plan.context
            case.scores = measure_dataset(launcher, accuracy, rig.station, context.host, context.folder)
        # Without a profile, the layers are what the timed launch or the compiler told.
        case.layers = case.launches[0].reading.layers or list(launcher.built.layers if launcher.built else ())
        if settings.profile or "cpu_share" in settings.expect.metrics:
            layers, warnings = launcher.profile(rig.station)
            case.warnings += warnings if layers or not any(layer.ms for layer in case.layers) else []
            case.layers = layers or case.layers
    case.examined = not case.faults


def _recover(rig: Rig, cases: Sequence[Gathered], cause: str, *, retry: bool) -> Attempt | None:
    """Recover even when no retry is left: the board's next case needs it too."""
    steps: list[str] = []
    _attach(rig.evidence(console=False), cases)  # a reboot would wipe it
    try:
        rig.recover(cause, steps)
    except LabError as error:
        cause, retry = str(error), False
    _attach(rig.evidence(), cases)
    for case in cases:
        case.plan.log.write("\n".join(f"[{line}]" for line in (cause, *steps)))
    # A wrong answer stands, whatever happened after it. So do the frames of a stream.
    if retry and not any(case.has_failed or case.streams for case in cases):
        return Attempt(status="error", reason=cause, recovery=steps)
    for case in cases:
        case.faults.append(Fault("error", Reason(what=cause)))
        case.notes += [f"recovery, {step}" for step in steps]
    return None


def _attach(evidence: dict[str, bytes], cases: Sequence[Gathered]) -> None:
    for case in cases:
        for kind, data in evidence.items():
            case.plan.log.attach(kind, data)
