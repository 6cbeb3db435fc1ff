"""`farm compare`: CPU and NPU on the same board, interleaved, so that drift falls on both alike."""

from collections.abc import Sequence

from farm.config.case import Case
from farm.jobs.agreement import held_together
from farm.lab.station import Station
from farm.results import CaseResult, Check, Comparison
from farm.results.checks import limit_check
from farm.runner.attempts import measure
from farm.runner.measurement import Measurement
from farm.runner.recording import build_result
from farm.runner.request import PythonTest, Request
from farm.runner.session import Session
from farm.runner.trial import Trial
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

    def run_group(self, station: Station, trials: list[Trial]) -> list[CaseResult]:
        assert self.writer
        measurements, comparisons = compare(station, trials, self._rounds)
        for comparison in comparisons:
            self.writer.add(comparison)
        return list(map(build_result, measurements))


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


def compare(
    station: Station, trials: list[Trial], rounds: int = ROUNDS
) -> tuple[list[Measurement], list[Comparison]]:
    def interleave() -> None:
        for number in range(max(rounds, *(trial.case.settings.runs for trial in trials))):
            for trial in reversed(trials) if number % 2 else trials:
                trial.launch(station)

    measured = measure(station, trials, interleave)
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
        if cpu.verdict[0] == npu.verdict[0] == "skipped":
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
                cpu_ms=cpu.latency and cpu.latency.typical,
                npu_ms=npu.latency and npu.latency.typical,
                cpu_rounds_ms=cpu.runs_ms,
                npu_rounds_ms=npu.runs_ms,
                agreement=agreement,
                reason=reason,
            )
        )
    return judged.plus(_speedup_checks(judged, comparisons, on_cpu)), comparisons


def _speedup(cpu: Measurement, npu: Measurement) -> tuple[float, tuple[float, float] | None]:
    return speedup_interval(
        cpu.runs_ms,
        npu.runs_ms,
        cpu_resolution_ms=cpu.conditions.resolution_ms,
        npu_resolution_ms=npu.conditions.resolution_ms,
    )


def _no_speedup(side: Measurement) -> str | None:
    """Why this side's figure cannot stand in a speed-up, if it cannot."""
    name = side.case.backend.upper()
    if side.stop or not side.readings:
        return f"the {name} case has no valid timing: {side.verdict[1]}"
    if name == "NPU" and side.placement in ("cpu", "gpu"):
        return f"{side.placement.upper()} fallback: the NPU case ran on the {side.placement.upper()}"
    if name == "CPU" and side.placement != "cpu":
        return f"the CPU case ran on the {'GPU' if side.placement == 'gpu' else 'NPU'}"
    if any(check.passed is False and check.kind in ("answer", "quality") for check in side.checklist.checks):
        return f"the {name} case gave a wrong answer"
    if len(side.runs_ms) != len(side.readings):
        return f"the {name} case gave no timing above zero"
    return None


def _speedup_checks(
    npu: Measurement, comparisons: list[Comparison], on_cpu: Sequence[Measurement]
) -> list[Check]:
    limit = npu.case.settings.expect.min_speedup
    if limit is None or npu.figures is None:
        return []
    if comparisons and all(comparison.speedup for comparison in comparisons):
        worst = min(comparison.speedup or 0 for comparison in comparisons)
        return [limit_check("min_speedup", worst, "min", limit, "the speed-up", "x", kind="timing")]
    why = next(
        filter(None, (comparison.reason for comparison in comparisons)), "add a cpu case on this board"
    )
    # The lab's faults are on record as that, and do not count against the model.
    passed = None if any(cpu.verdict[0] in ("error", "invalid") for cpu in on_cpu) else False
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
