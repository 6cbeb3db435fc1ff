"""`farm compare`: each accelerator and the CPU in turn on one board, so that drift falls on all alike."""

from collections.abc import Iterator, Sequence
from functools import partial

from farm.backends import unit_of
from farm.config.case import Case
from farm.history.comparison import Movement, compare_results
from farm.history.record import RunWriter
from farm.jobs.agreement import compare_answers
from farm.results import Check, Comparison
from farm.results.checks import limit_check
from farm.runner.checks import ran_elsewhere
from farm.runner.measure import alternating
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.request import Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.stats.paired import speedup_interval

ROUNDS = 6


class CompareSession(Session):
    kind = "compare"
    command = ("compare",)
    runs_tests = False

    def __init__(self, workspace: Workspace, request: Request, rounds: int = ROUNDS) -> None:
        super().__init__(workspace, request)
        self._rounds = rounds
        groups = side_by_side(workspace.cases)
        compared = {group[0].benchmark for group in groups if _has_two_sides(group)}
        self._groups = [group for group in groups if _is_wanted(group, compared)]
        taken = {case.id for group in self._groups for case in group}
        for case in self.cases:
            if case.id not in taken and case.unit.is_accelerator:
                request.watcher.notice(case.board.name, f"{case.id} has no cpu case to be compared with")
        self.cases = [case for case in self.cases if case.id in taken]

    def groups(self, cases: Sequence[Case]) -> list[list[Case]]:
        """Choosing one side brings the other with it."""
        chosen = {case.id for case in cases}
        return [group for group in self._groups if any(case.id in chosen for case in group)]

    def schedule(self, plans: Sequence[Plan]) -> Iterator[Plan]:
        return alternating(plans, self._rounds)

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self.writer
        return compare([side.plus(_cpu_checks(side)) for side in measured], self.writer)


def _cpu_checks(side: Measurement) -> Iterator[Check]:
    """Elsewhere a cpu case that ran on an accelerator only warns."""
    unit, placement = side.case.unit, side.result.placement
    if placement and not unit.is_accelerator and unit.ran_elsewhere(placement):
        why = ran_elsewhere(placement)
        yield Check(name="placement", value=placement, passed=False, detail=why, kind="placement")


def side_by_side(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases of each benchmark on each board."""
    groups: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        groups.setdefault((case.benchmark, case.board.name), []).append(case)
    return list(groups.values())


def demands_speedup(group: Sequence[Case]) -> bool:
    return any(case.settings.expect.min_speedup and case.unit.is_accelerator for case in group)


def _has_two_sides(group: Sequence[Case]) -> bool:
    return {case.unit.is_accelerator for case in group} == {False, True}


def _is_wanted(group: Sequence[Case], compared: set[str]) -> bool:
    """A board whose CPU cannot run the model still belongs beside the boards that are compared."""
    is_beside = group[0].benchmark in compared and any(case.unit.is_accelerator for case in group)
    return is_beside or demands_speedup(group) or any(case.unmeasurable for case in group)


def compare(measured: Sequence[Measurement], writer: RunWriter) -> list[Measurement]:
    """Hold each accelerator's case against the cpu case of its name, or else against each of them."""
    on_cpu = [side for side in measured if not side.case.unit.is_accelerator]
    judged = []
    for side in measured:
        if side.case.unit.is_accelerator:
            rivals = [cpu for cpu in on_cpu if cpu.case.settings.name == side.case.settings.name] or on_cpu
            comparisons = []
            for cpu in rivals:
                if {cpu.result.status, side.result.status} != {"skipped"}:
                    side, comparison = _against(side, cpu)
                    comparisons.append(comparison)
                    writer.add(comparison)
            side = side.plus(_speedup_checks(side, comparisons, rivals))
        judged.append(side)
    return judged


def _against(fast: Measurement, cpu: Measurement) -> tuple[Measurement, Comparison]:
    """The two differ in their figures by design, so those get a ratio in place of a verdict."""
    answers = partial(compare_answers, fast, cpu, excuse_synthetic=True)
    found = compare_results(cpu.result, fast.result, lambda *_: Movement("undecided"), answers=answers)
    # Another tool may print only times, but the one that answered on the CPU can answer here too.
    tools = [(one.case.runtime, one.case.settings.tool, one.case.settings.command) for one in (cpu, fast)]
    if cpu.outcomes and (fast.outcomes or tools[0] == tools[1]):
        checks, warnings = found.checks(f"the {fast.case.unit.title} and the CPU disagree")
        # Two models of different kinds may well be timed against each other.
        warnings += [f"answers {check.detail}" for check in checks if check.passed is None]
        fast = fast.plus([check for check in checks if check.passed is False], warnings)
    reason, old, new = _no_speedup(fast) or _no_speedup(cpu), cpu.result, fast.result
    ticks = {
        "cpu_resolution_ms": old.conditions.resolution_ms,
        "npu_resolution_ms": new.conditions.resolution_ms,
    }
    speedup, interval = (None, None) if reason else speedup_interval(old.runs_ms, new.runs_ms, **ticks)
    return fast, Comparison(
        benchmark=new.benchmark,
        board=new.board,
        cpu_case=old.id,
        npu_case=new.id,
        speedup=speedup,
        interval=interval,
        cpu_ms=old.typical_ms,
        npu_ms=new.typical_ms,
        cpu_rounds_ms=old.runs_ms,
        npu_rounds_ms=new.runs_ms,
        agreement=answers([answer.name for answer in new.inputs]).figures,
        reason=reason,
    )


def _no_speedup(side: Measurement) -> str | None:
    """Why this side's figure cannot stand in a speed-up, if it cannot."""
    result, unit = side.result, side.case.unit
    if result.placement and unit.ran_elsewhere(result.placement):
        ran = (unit_of(result.placement) or unit).title
        return f"{ran} fallback: " * unit.is_accelerator + f"the {unit.title} case ran on the {ran}"
    if result.answer == "wrong":
        return f"the {unit.title} case gave a wrong answer"
    if side.stop or not result.has_fair_figures:
        return f"the {unit.title} case has no valid timing: {result.reason}"
    if len(result.runs_ms) != len(side.readings):
        return f"the {unit.title} case gave no timing above zero"
    return None


def _speedup_checks(
    fast: Measurement, comparisons: Sequence[Comparison], on_cpu: Sequence[Measurement]
) -> Iterator[Check]:
    limit = fast.case.settings.expect.min_speedup
    if limit is None:
        return
    speedups = [comparison.speedup for comparison in comparisons]
    worst = min(filter(None, speedups)) if speedups and all(speedups) else None
    check = limit_check("min_speedup", worst, "min", limit, "the speed-up", "x", kind="timing")
    if not fast.result.has_fair_figures:
        check = check.model_copy(update={"passed": None, "detail": None})  # its own status says why
    elif worst is None:
        why = next(filter(None, (one.reason for one in comparisons)), "add a cpu case on this board")
        # The lab's faults are on record as that, and do not count against the model.
        passed = None if any(cpu.result.status in ("error", "invalid") for cpu in on_cpu) else False
        check = check.model_copy(update={"passed": passed, "detail": f"{check.detail}: {why}"})
    yield check
