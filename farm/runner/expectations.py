"""Every expectation is a check before anything runs. Only a measurement can pass it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from farm.config.case import Case
from farm.config.inputs import NO_INPUT
from farm.results import BUILT_IN_METRICS, Check
from farm.results.checks import Bound
from farm.tasks.registry import expectations

Key = tuple[str, str | None, Bound | None]
Findings = Mapping[Key, Sequence[Check]]

REFERENCE: Key = ("reference", None, None)


def key_of(check: Check) -> Key:
    """Which expectation a check answers. A metric may have a limit on each side."""
    return check.name, check.input, check.bound if check.metric else None


def by_key(checks: Iterable[Check]) -> dict[Key, list[Check]]:
    found: dict[Key, list[Check]] = {}
    for check in checks:
        found.setdefault(key_of(check), []).append(check)
    return found


@dataclass(frozen=True)
class Checklist:
    """A case's expectations, and the worst that any launch has shown of each."""

    planned: Mapping[Key, Check]
    found: Findings = field(default_factory=dict)

    @classmethod
    def of(cls, case: Case) -> Self:
        planned = cls({key_of(check): check for check in _planned(case)})
        return planned.entered(by_key(_beyond_reach(case) if case.settings.skip is None else ()))

    def entered(self, findings: Findings) -> Self:
        worst = dict(self.found)
        for key, checks in findings.items():
            if checks and (key not in worst or _badness(checks) > _badness(worst[key])):
                worst[key] = checks
        return replace(self, found=worst)

    def advised(self, advice: str, applies: Callable[[Check], bool]) -> "Checklist":
        """With this advice on each failed check that it applies to, and that has none."""

        def told(check: Check) -> Check:
            lacks = check.passed is False and not check.advice and applies(check)
            return check.model_copy(update={"advice": advice}) if lacks else check

        return replace(self, found={key: list(map(told, found)) for key, found in self.found.items()})

    def excused(self, applies: Callable[[Check], bool]) -> Self:
        """With these checks unjudged: their values stay on record, and count neither way."""

        def unjudged(check: Check) -> Check:
            return check.model_copy(update={"passed": None, "detail": None}) if applies(check) else check

        return replace(self, found={key: list(map(unjudged, found)) for key, found in self.found.items()})

    @property
    def checks(self) -> list[Check]:
        unplanned = [checks for key, checks in self.found.items() if key not in self.planned]
        planned = [self.found.get(key, [check]) for key, check in self.planned.items()]
        return [check for checks in (*unplanned, *planned) for check in checks]


def _badness(checks: Sequence[Check]) -> tuple[bool, bool, float]:
    """A broken check, then an unjudged one, then the least margin. Of equals the first stays."""
    outcomes = {check.passed for check in checks}
    first = checks[0]
    excess = 0.0
    if first.bound and isinstance(first.value, int | float) and isinstance(first.limit, int | float):
        excess = first.value - first.limit if first.bound == "max" else first.limit - first.value
    return False in outcomes, None in outcomes, excess


def _planned(case: Case) -> Iterator[Check]:
    expect = case.settings.expect
    if case.unit.is_accelerator:
        yield Check(name="placement", limit=expect.placement or "not cpu", passed=None, kind="placement")
    by_input = dict(expectations(case.settings, case.suite.parent))
    for sample in case.samples or [NO_INPUT]:
        for name, values in by_input.items():
            if (wanted := sample.pick(values)) is not None:
                yield Check(name=name, limit=_plain(wanted), passed=None, kind="answer", input=sample.name)
    if ms := (expect.max_ms or {}).get(case.backend):
        yield Check(
            name="max_ms", limit=ms, passed=None, bound="max", unit="ms", kind="timing", metric="latency"
        )
    for name, limits in expect.metrics.items():
        unit = BUILT_IN_METRICS[name].unit if name in BUILT_IN_METRICS else None
        for bound, limit in limits.each:
            yield Check(name=name, limit=limit, passed=None, bound=bound, unit=unit or None, metric=name)
    for neighbour in case.beside:
        yield Check(name=f"beside {neighbour.benchmark}", passed=None, kind="launch")
    if expect.reference:
        yield Check(name="reference", passed=None, kind="answer")
    for name, limit in expect.accuracy.limits.items() if expect.accuracy else ():
        bound = "min" if name.startswith("min") else "max"
        yield Check(name=name, limit=limit, passed=None, bound=bound, kind="quality")


def _plain(wanted: object) -> object:
    """An expectation as JSON can hold it."""
    if isinstance(wanted, str):
        return int(wanted) if wanted.isdecimal() else wanted
    if isinstance(wanted, tuple):
        return list(map(_plain, wanted))
    dump = getattr(wanted, "model_dump", None)
    return dump(mode="json", exclude_unset=True) if dump else wanted


def _beyond_reach(case: Case) -> Iterator[Check]:
    for lost in case.unmeasurable:
        yield Check(name=lost.name, limit=lost.limit, passed=False, detail=lost.message, kind="launch")
