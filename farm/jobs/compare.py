"""`farm compare`: CPU and NPU on the same board, interleaved, so that drift falls on both alike."""

import statistics
from collections.abc import Sequence
from contextlib import suppress

from farm.config.case import Case
from farm.errors import CaseFailure
from farm.history.speedup import speedup_interval
from farm.lab.station import Station
from farm.results import Agreement, CaseResult, Comparison
from farm.results.checks import limit_check
from farm.runner.attempts import measure
from farm.runner.launcher import Outcome
from farm.runner.session import PythonTest, Request, Session
from farm.runner.trial import Trial
from farm.runner.workspace import Workspace

ROUNDS = 6


class CompareSession(Session):
    kind = "compare"

    def __init__(self, workspace: Workspace, request: Request, rounds: int = ROUNDS) -> None:
        super().__init__(workspace, request)
        self._rounds = rounds
        self._pairs = [group for group in side_by_side(workspace.cases) if _has_two_sides(group)]
        paired = {case.id for group in self._pairs for case in group}
        for case in self.cases:
            if case.id not in paired and case.backend == "npu":
                request.watcher.notice(case.board.name, f"{case.id} has no cpu case to be compared with")
        self.cases = [case for case in self.cases if case.id in paired]

    def wants_test(self, test: PythonTest) -> bool:
        return False

    def groups(self, cases: Sequence[Case]) -> list[list[Case]]:
        """Choosing one side brings the other with it."""
        chosen = {case.id for case in cases}
        return [group for group in self._pairs if any(case.id in chosen for case in group)]

    def run_group(self, station: Station, trials: list[Trial]) -> list[CaseResult]:
        assert self.writer
        for comparison in compare(station, trials, self._rounds):
            self.writer.add(comparison)
        return [trial.conclude() for trial in trials]


def side_by_side(cases: Sequence[Case]) -> list[list[Case]]:
    """The cases of each benchmark on each board."""
    groups: dict[tuple[str, str], list[Case]] = {}
    for case in cases:
        groups.setdefault((case.benchmark, case.board.name), []).append(case)
    return list(groups.values())


def demands_speedup(group: Sequence[Case]) -> bool:
    return any(case.settings.expect.min_speedup and case.backend == "npu" for case in group)


def _has_two_sides(group: Sequence[Case]) -> bool:
    # A limit with no CPU side must fail, not vanish.
    return {case.backend for case in group} == {"cpu", "npu"} or demands_speedup(group)


def compare(station: Station, trials: list[Trial], rounds: int = ROUNDS) -> list[Comparison]:
    def interleave() -> None:
        for number in range(max(rounds, *(trial.case.settings.runs for trial in trials))):
            for trial in reversed(trials) if number % 2 else trials:
                trial.launch(station)

    measure(station, trials, interleave)
    on_cpu = [trial for trial in trials if trial.case.backend == "cpu"]
    comparisons = []
    for npu in (trial for trial in trials if trial.case.backend == "npu"):
        namesakes = [cpu for cpu in on_cpu if cpu.case.settings.name == npu.case.settings.name]
        own = [_comparison(cpu, npu) for cpu in namesakes or on_cpu]
        _check_speedup(npu, own, on_cpu)
        comparisons += own
    return comparisons


def _comparison(cpu: Trial, npu: Trial) -> Comparison:
    comparison = Comparison(
        benchmark=npu.case.benchmark,
        board=npu.case.board.name,
        cpu_case=cpu.case.id,
        npu_case=npu.case.id,
        cpu_ms=cpu.result.typical_ms,
        npu_ms=npu.result.typical_ms,
        cpu_rounds_ms=cpu.result.runs_ms,
        npu_rounds_ms=npu.result.runs_ms,
        agreement=_agreement(cpu, npu),
        reason=_no_speedup(npu) or _no_speedup(cpu),
    )
    if comparison.reason is None:
        comparison.speedup, comparison.interval = speedup_interval(
            cpu.result.runs_ms,
            npu.result.runs_ms,
            cpu_resolution_ms=cpu.result.conditions.resolution_ms,
            npu_resolution_ms=npu.result.conditions.resolution_ms,
        )
    return comparison


def _no_speedup(trial: Trial) -> str | None:
    """Why this side's figure cannot stand in a speed-up, if it cannot."""
    side, result = trial.case.backend.upper(), trial.result
    if trial.stopped or trial.spoiled:
        return f"the {side} case has no valid timing: {trial.verdict[1]}"
    if (result.placement == "cpu") != (side == "CPU"):
        return "CPU fallback: the NPU case ran on the CPU" if side == "NPU" else "the CPU case ran on the NPU"
    if len(result.runs_ms) != len(trial.readings) or not all(result.runs_ms):
        return f"the {side} case gave no timing above zero"
    return None


def _check_speedup(npu: Trial, comparisons: list[Comparison], on_cpu: list[Trial]) -> None:
    limit = npu.case.settings.expect.min_speedup
    if npu.stopped or npu.result.placement == "cpu":
        return
    speedups = [comparison.speedup for comparison in comparisons]
    worst = None if None in speedups else min(filter(None, speedups), default=None)
    if limit is None:
        if worst is None and all(trial.verdict[0] == "passed" for trial in (npu, *on_cpu)):
            npu.stopped = ("error", f"nothing to compare: {comparisons[0].reason}")
        return
    check = limit_check("min_speedup", worst, "min", limit, "the speed-up", "x")
    if worst is None and any(cpu.verdict[0] in ("error", "invalid") for cpu in on_cpu):
        check.passed = None  # the lab's fault, and on record as that
    npu.result.checks.append(check)


def _agreement(cpu: Trial, npu: Trial) -> Agreement:
    pairs = [(a, b) for a in cpu.outcomes for b in npu.outcomes if a.source == b.source]
    agreement = Agreement()
    if ranked := [(a, b) for a, b in pairs if a.ranking.ranked and b.ranking.ranked]:
        agreement.top1_same = all(b.ranking.within(_classes(a)[0], 1) for a, b in ranked)
        agreement.topk_overlap = statistics.mean(_overlap(a, b) for a, b in ranked)
    if pairs and all(a.outputs and b.outputs for a, b in pairs):
        from farm.tensors.agreement import Distance, distance

        extra = npu.case.settings.label_offset - cpu.case.settings.label_offset
        with suppress(CaseFailure):  # two different models need not have outputs of one size
            worst = Distance.worst([distance(b.outputs, a.outputs, extra_classes=extra) for a, b in pairs])
            agreement.cosine, agreement.max_abs_error = worst.cosine, worst.max_abs_error
    return agreement


def _classes(outcome: Outcome) -> list[str]:
    return [str(item.label if item.index is None else item.index) for item in outcome.ranking.topk]


def _overlap(one: Outcome, other: Outcome) -> float:
    depth = min(len(one.ranking.topk), len(other.ranking.topk))
    return len(set(_classes(one)[:depth]) & set(_classes(other)[:depth])) / depth
