"""The rows and cells that the reports show, worked out from a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from farm.report.figures import change, count, duration, is_finite, moment, ms, number, percent, quantity
from farm.report.standing import (
    FAILED,
    NOT_MEASURED,
    PASSED,
    Standing,
    check_standing,
    failures_first,
    placement,
    standing,
)
from farm.results import CaseResult, Check, Comparison, Counts, Run, Snapshot


@dataclass(frozen=True)
class Pair:
    """A comparison with its two cases."""

    result: Comparison
    cpu: CaseResult | None
    npu: CaseResult | None

    @property
    def sides(self) -> list[CaseResult]:
        return [case for case in (self.cpu, self.npu) if case]

    @property
    def speedup(self) -> float | None:
        return self.result.speedup if is_finite(self.result.speedup) else None

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.speedup is None else self.result.interval

    @property
    def npu_ms(self) -> float | None:
        """The time of a run that fell back to the CPU is not the NPU's."""
        return None if self.npu and self.npu.placement == "cpu" else self.result.npu_ms

    @property
    def standing(self) -> Standing:
        states = [standing(case) for case in self.sides]
        return min([*states, NOT_MEASURED] if self.speedup is None or not states else states)

    @property
    def reason(self) -> str | None:
        return self.result.reason or next((case.reason for case in self.sides if case.reason), None)

    @property
    def remark(self) -> str:
        """The target's name, and any doubt about where the NPU side ran."""
        if self.npu is None:
            return ""
        doubt = self.npu.placement not in ("npu", None) and placement(self.npu)
        return " · ".join(part for part in (self.npu.target, doubt) if part)

    @property
    def search_text(self) -> str:
        return " ".join([self.result.benchmark, self.result.board, *map(search_text, self.sides)])

    @property
    def agreement(self) -> list[str]:
        found = self.result.agreement
        lines = [
            (found.top1_same, "same top-1" if found.top1_same else "top-1 DIFFERS"),
            (found.topk_overlap, f"top-k overlap {percent(found.topk_overlap)}"),
            (found.cosine, f"cosine {number(found.cosine, 5)}"),
            (found.max_abs_error, f"largest error {number(found.max_abs_error, 3)}"),
        ]
        return [line for value, line in lines if value is not None]


def pairs(run: Run) -> list[Pair]:
    """Failures first, then the greatest speed-up."""
    cases = {case.id: case for case in run.cases}
    found = [
        Pair(result, cases.get(result.cpu_case), cases.get(result.npu_case)) for result in run.comparisons
    ]
    return sorted(
        found, key=lambda pair: (min(pair.standing.rank, NOT_MEASURED.rank + 1), -(pair.speedup or 0))
    )


def longest_bar(found: Iterable[Pair]) -> float:
    ends = [end for pair in found for end in (pair.speedup, *(pair.interval or ()))]
    return max([1.25, *filter(is_finite, ends)])


Item = TypeVar("Item")


@dataclass(frozen=True)
class Grid(Generic[Item]):
    row_title: str
    columns: list[str]
    rows: list[tuple[str, list[list[Item]]]]


def _grid(items: Iterable[Item], place: Callable[[Item], tuple[str, str]]) -> Grid[Item]:
    """Benchmarks by boards, in the order of `items`. Whichever there are more of run down the page."""
    cells: defaultdict[tuple[str, str], list[Item]] = defaultdict(list)
    for item in items:
        cells[place(item)].append(item)
    benchmarks = list(dict.fromkeys(benchmark for benchmark, _ in cells))
    boards = list(dict.fromkeys(board for _, board in cells))
    if len(boards) > max(len(benchmarks), 6):
        return Grid("Board", benchmarks, [(row, [cells[key, row] for key in benchmarks]) for row in boards])
    return Grid("Benchmark", boards, [(row, [cells[row, key] for key in boards]) for row in benchmarks])


def case_grid(run: Run) -> Grid[CaseResult]:
    cases = failures_first(case for case in run.cases if case.backend)
    grid = _grid(cases, lambda case: (case.benchmark, case.board))
    for _, cells in grid.rows:
        for cell in cells:
            cell.sort(key=lambda case: case.id)
    return grid


def search_text(case: CaseResult) -> str:
    """What the filter looks through."""
    return f"{case.id} {case.board} {case.board_type or ''} {case.status} {standing(case).word} {placement(case)}"


def cell_note(case: CaseResult) -> str:
    """The second line of a grid cell."""
    state = standing(case)
    moved = case.trend and case.trend.verdict != "ok" and change(case.typical_ms, case.trend.baseline_ms)
    told = state == PASSED or case.typical_ms is None
    parts = (not told and state.word, placement(case), case.target, moved, case.retries and "retried")
    return " · ".join(part for part in parts if isinstance(part, str) and part)


def settings(case: CaseResult) -> str:
    precision, threads = case.conditions.precision, case.conditions.threads
    return f"{precision or 'precision unknown'}, {count(threads, 'thread') if threads else 'threads unknown'}"


def pair_grid(found: Iterable[Pair]) -> Grid[Pair]:
    return _grid(found, lambda pair: (pair.result.benchmark, pair.result.board))


def lab_faults(run: Run) -> list[list[CaseResult]]:
    """Errors and invalid cases, grouped by board and cause: a dead board is one entry, not twenty."""
    groups: defaultdict[tuple[str, str, str | None], list[CaseResult]] = defaultdict(list)
    for case in failures_first(case for case in run.cases if case.status in ("error", "invalid")):
        groups[case.board, case.status, case.reason].append(case)
    return list(groups.values())


class Limits(NamedTuple):
    """One block of an acceptance sheet: the unit's own checks, or a case's."""

    case: CaseResult | None
    checks: list[Check]
    standing: Standing

    @property
    def needs_own_row(self) -> bool:
        """Whether the checks leave the case's status untold, as when its tool crashed."""
        if self.case is None:
            return False
        told = self.case.status == "failed" and FAILED in map(check_standing, self.checks)
        return not self.checks or not (told or self.case.status == "passed")


def limits(run: Run) -> list[Limits]:
    blocks = []
    if run.acceptance and (checks := run.acceptance.checks):
        blocks.append(Limits(None, checks, min(map(check_standing, checks))))
    for case in failures_first(run.cases):
        worst = min([standing(case), *map(check_standing, case.checks)])
        blocks.append(Limits(case, case.checks, worst))
    return sorted(blocks, key=lambda block: min(block.standing.rank, NOT_MEASURED.rank + 1))


def conditions(case: CaseResult) -> list[tuple[str, str]]:
    """What is known of how a case ran, by name."""
    known = case.conditions
    rows: list[tuple[str, object]] = [
        ("Board", f"{case.board} ({case.board_type})" if case.board_type else case.board),
        ("Unit id", known.unit_id),
        ("Runtime", known.runtime),
        ("Transport", known.transport),
        ("Precision", known.precision),
        ("Threads", known.threads),
        ("Input shape", known.input_shape),
        ("Warm-up", _counts(known.warmup)),
        ("Iterations", _counts(known.repeat)),
        ("Fresh processes", ", ".join(map(ms, case.runs_ms)) if len(case.runs_ms) > 1 else None),
        ("Model load", known.load_ms and ms(known.load_ms)),
        ("First inference", known.first_inference_ms and ms(known.first_inference_ms)),
        ("Tool's resolution", known.resolution_ms and ms(known.resolution_ms)),
        ("Model", known.model),
        ("Model hash", known.model_hash and short_hash(known.model_hash)),
        *((name, short_hash(digest)) for name, digest in known.runtime_hashes.items()),
        *known.versions.items(),
        *known.facts.items(),
        ("Suite", case.suite),
        ("Started", case.started and moment(case.started)),
        ("Took", case.duration_s and duration(case.duration_s)),
    ]
    return [(name, quantity(value)) for name, value in rows if value not in (None, "")]


def short_hash(text: str | None) -> str:
    """Cut a hex digest to twelve digits. Any other text stays whole."""
    if text is None:
        return "none"
    return text[:12] if len(text) >= 32 and not text.strip("0123456789abcdef") else text


def _counts(counts: Counts | None) -> str | None:
    if counts is None:
        return None
    if counts.done == counts.asked:
        return str(counts.done)
    return f"{counts.asked} asked, " + ("not confirmed" if counts.done is None else f"{counts.done} done")


def board_state(case: CaseResult) -> list[tuple[str, str, str]]:
    """Each reading's name, and its value before and after."""
    before, after = _readings(case.conditions.before), _readings(case.conditions.after)
    names = [name for name in before | after if (before.get(name), after.get(name)) != (None, None)]
    return [(name, quantity(before.get(name)), quantity(after.get(name))) for name in names]


def _readings(state: Snapshot | None) -> dict[str, object]:
    if state is None:
        return {}
    return {
        "Temperature, °C": state.temperature_c,
        **{f"{policy} MHz": value for policy, value in state.cpu_mhz.items()},
        **{f"{policy} limit, MHz": value for policy, value in state.cpu_limit_mhz.items()},
        "NPU MHz": state.npu_mhz,
        **{f"{policy} governor": value for policy, value in state.governor.items()},
        **{f"Cooling, {device}": value for device, value in state.cooling.items()},
        "Load": state.load,
    }
