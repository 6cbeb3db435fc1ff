"""`farm compare`: each accelerator and the CPU in turn on one board, so that drift falls on all alike."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from farm.backends import unit_of
from farm.config.case import Case
from farm.history.comparison import Movement, compare_results
from farm.jobs.agreement import compare_answers
from farm.results import Check, Comparison, Metric
from farm.results.checks import limit_check
from farm.results.differences import ChangeVerdict
from farm.runner.checks import ran_elsewhere
from farm.runner.measure import alternating
from farm.runner.measurement import Measurement
from farm.runner.plan import Plan
from farm.runner.request import PythonTest, Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.stats.paired import speedup_interval

ROUNDS = 6


class CompareSession(Session):
    kind = "compare"
    command = ("compare",)

    def __init__(self, workspace: Workspace, request: Request, rounds: int = ROUNDS) -> None:
        super().__init__(workspace, request)
        self._rounds = rounds
        groups = side_by_side(workspace.cases)
        compared = {group[0].benchmark for group in groups if _has_two_sides(group)}
        # A board whose CPU cannot run the model still belongs beside the boards that are compared.
        self._groups = [
            group
            for group in groups
            if _has_two_sides(group)
            or any(
                case.unmeasurable or (case.unit.is_accelerator and case.benchmark in compared)
                for case in group
            )
            or demands_speedup(group)
        ]
        taken = {case.id for group in self._groups for case in group}
        for case in self.cases:
            if case.id not in taken and case.unit.is_accelerator:
                request.watcher.notice(case.board.name, f"{case.id} has no cpu case to be compared with")
        self.cases = [case for case in self.cases if case.id in taken]

    def wants_test(self, test: PythonTest) -> bool:
        return False

    def groups(self, cases: Sequence[Case]) -> list[list[Case]]:
        """Choosing one side brings the other with it."""
        chosen = {case.id for case in cases}
        return [group for group in self._groups if any(case.id in chosen for case in group)]

    def schedule(self, plans: Sequence[Plan]) -> Iterator[Plan]:
        return alternating(plans, self._rounds)

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        assert self.writer
        judged, comparisons = compare([side.plus(_cpu_checks(side)) for side in measured])
        for comparison in comparisons:
            self.writer.add(comparison)
        return judged


def _cpu_checks(side: Measurement) -> Iterator[Check]:
    """Elsewhere a cpu case that ran on an accelerator only warns."""
    unit, placement = side.case.unit, side.result.placement
    if placement and not unit.is_accelerator and unit.ran_elsewhere(placement):
        why = ran_elsewhere(placement)
        yield Check(
            name="placement", value=placement, limit="cpu", passed=False, detail=why, kind="placement"
        )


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


def compare(measured: Sequence[Measurement]) -> tuple[list[Measurement], list[Comparison]]:
    """Hold each accelerator's case against the cpu case of its name, or else against each of them."""
    on_cpu = [side for side in measured if not side.case.unit.is_accelerator]
    judged, comparisons = [], []
    for side in measured:
        if side.case.unit.is_accelerator:
            namesakes = [cpu for cpu in on_cpu if cpu.case.settings.name == side.case.settings.name]
            own = []
            for cpu in namesakes or on_cpu:
                if {cpu.result.status, side.result.status} != {"skipped"}:
                    side, comparison = _against(side, cpu)
                    own.append(comparison)
            side = side.plus(_speedup_checks(side, own, namesakes or on_cpu))
            comparisons += own
        judged.append(side)
    return judged, comparisons


def _against(fast: Measurement, cpu: Measurement) -> tuple[Measurement, Comparison]:
    answers = partial(compare_answers, fast, cpu, excuse_synthetic=True)
    found = compare_results(cpu.result, fast.result, _rounds, answers=answers)
    agreement = answers([answer.name for answer in fast.result.inputs]).figures
    # Another tool may print only times, but the one that answered on the CPU can answer here too.
    may_be_silent = not fast.result.inputs and _tool(fast.case) != _tool(cpu.case)
    for finding in found.about("answer") if cpu.result.inputs and not may_be_silent else ():
        said = f"the {fast.case.unit.title} and the CPU disagree: {finding.detail}"
        if finding.verdict == "worse":
            advice = "if both may be right, say what is under `expect`"
            fast = fast.plus(
                [Check(name="agreement", passed=False, detail=said, advice=advice, kind="answer")]
            )
        else:
            fast = fast.plus(warnings=[said])
    speedup = interval = None
    if not (reason := _no_speedup(fast) or _no_speedup(cpu)):
        (latency,) = [one for one in found.differences if one.metric == "latency"]
        speedup = latency.old and latency.new and round(latency.old / latency.new, 9)
        if latency.interval:
            interval = (1 / (1 + latency.interval[1]), 1 / (1 + latency.interval[0]))
    return fast, Comparison(
        benchmark=fast.case.benchmark,
        board=fast.case.board.name,
        cpu_case=cpu.case.id,
        npu_case=fast.case.id,
        speedup=speedup,
        interval=interval,
        cpu_ms=cpu.result.typical_ms,
        npu_ms=fast.result.typical_ms,
        cpu_rounds_ms=cpu.result.runs_ms,
        npu_rounds_ms=fast.result.runs_ms,
        agreement=agreement,
        reason=reason,
    )


def _tool(case: Case) -> object:
    return case.runtime, case.settings.tool, case.settings.command, case.settings.parse


def _rounds(cpu: Metric, fast: Metric) -> Movement:
    """The noise of this job: the spread of the rounds' ratios, of which only the latency's is wanted."""
    if cpu.name != "latency" or not (cpu.value and cpu.runs) or len(cpu.runs) != len(fast.runs):
        return Movement("undecided")
    ratio, bounds = speedup_interval(
        cpu.runs, fast.runs, cpu_resolution_ms=cpu.resolution, npu_resolution_ms=fast.resolution
    )
    low, high = bounds or (0, math.inf)
    verdict: ChangeVerdict = "better" if low > 1 else "worse" if high < 1 else "undecided"
    return Movement(verdict, interval=bounds and (1 / high - 1, 1 / low - 1), new=cpu.value / ratio)


def _no_speedup(side: Measurement) -> str | None:
    """Why this side's figure cannot stand in a speed-up, if it cannot."""
    result, unit = side.result, side.case.unit
    if side.stop or not side.readings:
        return f"the {unit.title} case has no valid timing: {result.reason}"
    if result.placement and unit.ran_elsewhere(result.placement):
        ran = (unit_of(result.placement) or unit).title
        return f"{ran} fallback: " * unit.is_accelerator + f"the {unit.title} case ran on the {ran}"
    if result.answer == "wrong":
        return f"the {unit.title} case gave a wrong answer"
    if not result.has_fair_figures:
        return f"the {unit.title} case has no valid timing: {result.reason}"
    if len(result.runs_ms) != len(side.readings) or not result.typical_ms:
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
