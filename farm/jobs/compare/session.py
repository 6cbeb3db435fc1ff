"""`farm compare`: CPU and NPU on the same board, interleaved, so that drift falls on both alike."""

from collections.abc import Iterator, Sequence

from farm.config.case import Case
from farm.jobs.agreement import held_together
from farm.results import Check, Comparison
from farm.results.checks import limit_check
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
                case.unmeasurable or (case.backend == "npu" and case.benchmark in compared) for case in group
            )
            or demands_speedup(group)
        ]
        taken = {case.id for group in self._groups for case in group}
        for case in self.cases:
            if case.id not in taken and case.backend == "npu":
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
    return any(case.settings.expect.min_speedup and case.backend == "npu" for case in group)


def _has_two_sides(group: Sequence[Case]) -> bool:
    return {case.backend for case in group} == {"cpu", "npu"}


def compare(measured: Sequence[Measurement]) -> tuple[list[Measurement], list[Comparison]]:
    on_cpu = [side for side in measured if side.case.backend == "cpu"]
    judged, comparisons = [], []
    for side in measured:
        if side.case.backend == "npu":
            namesakes = [cpu for cpu in on_cpu if cpu.case.settings.name == side.case.settings.name]
            side, own = _against(side, namesakes or on_cpu)
            comparisons += own
        judged.append(side)
    return judged, comparisons


def _against(npu: Measurement, on_cpu: Sequence[Measurement]) -> tuple[Measurement, list[Comparison]]:
    comparisons, judged = [], npu
    for cpu in on_cpu:
        if cpu.result.status == npu.result.status == "skipped":
            continue
        agreement, checks, warnings = held_together(npu, cpu, "the NPU and the CPU disagree")
        judged = judged.plus(checks, warnings)
        reason = _no_speedup(judged) or _no_speedup(cpu)
        speedup, interval = (None, None) if reason else _speedup(cpu, npu)
        comparisons.append(
            Comparison(
                benchmark=npu.case.benchmark,
                board=npu.case.board.name,
                cpu_case=cpu.case.id,
                npu_case=npu.case.id,
                speedup=speedup,
                interval=interval,
                cpu_ms=cpu.result.typical_ms,
                npu_ms=npu.result.typical_ms,
                cpu_rounds_ms=cpu.result.runs_ms,
                npu_rounds_ms=npu.result.runs_ms,
                agreement=agreement,
                reason=reason,
            )
        )
    return judged.plus(_speedup_checks(judged, comparisons, on_cpu)), comparisons


def _speedup(cpu: Measurement, npu: Measurement) -> tuple[float, tuple[float, float] | None]:
    return speedup_interval(
        cpu.result.runs_ms,
        npu.result.runs_ms,
        cpu_resolution_ms=cpu.result.conditions.resolution_ms,
        npu_resolution_ms=npu.result.conditions.resolution_ms,
    )


def _no_speedup(side: Measurement) -> str | None:
    """Why this side's figure cannot stand in a speed-up, if it cannot."""
    name = side.case.backend.upper()
    if side.stop or not side.readings:
        return f"the {name} case has no valid timing: {side.result.reason}"
    if side.case.unit.fell_back(side.result.placement):
        ran = str(side.result.placement).upper()
        return f"{ran} fallback: the {name} case ran on the {ran}"
    if name == "CPU" and side.result.placement != "cpu":
        return f"the CPU case ran on the {'GPU' if side.result.placement == 'gpu' else 'NPU'}"
    if any(check.passed is False and check.kind in ("answer", "quality") for check in side.checklist.checks):
        return f"the {name} case gave a wrong answer"
    if len(side.result.runs_ms) != len(side.readings):
        return f"the {name} case gave no timing above zero"
    return None


def _speedup_checks(
    npu: Measurement, comparisons: list[Comparison], on_cpu: Sequence[Measurement]
) -> list[Check]:
    limit = npu.case.settings.expect.min_speedup
    if limit is None:
        return []
    if npu.figures is None:
        return [Check(name="min_speedup", limit=limit, passed=None, bound="min", unit="x", kind="timing")]
    if comparisons and all(comparison.speedup for comparison in comparisons):
        worst = min(comparison.speedup or 0 for comparison in comparisons)
        return [limit_check("min_speedup", worst, "min", limit, "the speed-up", "x", kind="timing")]
    why = next(
        filter(None, (comparison.reason for comparison in comparisons)), "add a cpu case on this board"
    )
    # The lab's faults are on record as that, and do not count against the model.
    passed = None if any(cpu.result.status in ("error", "invalid") for cpu in on_cpu) else False
    detail = f"the speed-up was not measured, so min_speedup cannot hold: {why}"
    return [
        Check(
            name="min_speedup",
            limit=limit,
            passed=passed,
            bound="min",
            unit="x",
            detail=detail,
            kind="timing",
        )
    ]
