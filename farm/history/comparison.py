"""The one comparison of two results: status, answer, placement and each metric.

A job supplies only its `Noise`, which says whether a figure moved by more than chance would move it.
The verdict derives from the findings, as a case's status derives from its checks.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

from farm.results import CaseResult, Check, Difference, Metric
from farm.results.checks import first_few
from farm.results.differences import DifferenceVerdict, outcome_of, verdict_of
from farm.tasks.stored import stored_match, vouch_for_answer
from farm.tasks.values import AnswerMatch

Subject = Literal["status", "answer", "placement"]

# The lab or a flag gives these, so a case that lacks one may be as good as before.
_FROM_OUTSIDE = ("power", "energy", "cpu_share", "load")
# For these, 0 is a figure like any other.
_MAY_BE_ZERO = ("cpu_share", "late_frames")
_LATE_SHARE = 0.05  # a gross rise in late frames; for other tails it is a doubling
_MOST_NAMED = 3
_ADVICE = "if both may be right, state the right answer under `expect`"


class Movement(NamedTuple):
    """What a source of noise makes of one metric. `old` and `new` are its own figures, if it has better."""

    verdict: DifferenceVerdict
    detail: str | None = None
    interval: tuple[float, float] | None = None  # of new / old - 1
    old: float | None = None
    new: float | None = None


class CaseFinding(NamedTuple):
    about: Subject
    verdict: DifferenceVerdict
    detail: str


Noise = Callable[[Metric, Metric], Movement]
Answers = Callable[[Collection[str]], AnswerMatch]  # for the inputs of these names


@dataclass(frozen=True)
class CaseComparison:
    id: str
    old: CaseResult | None
    new: CaseResult | None
    findings: Sequence[CaseFinding]
    differences: Sequence[Difference]

    @property
    def old_id(self) -> str | None:
        """Its earlier name, if it was renamed."""
        return self.old.id if self.old and self.old.id != self.id else None

    def about(self, subject: Subject) -> list[CaseFinding]:
        return [finding for finding in self.findings if finding.about == subject]

    @property
    def warnings(self) -> list[str]:
        """What changed in its answers and its placement."""
        return [finding.detail for finding in self.findings if finding.about != "status"]

    @property
    def has_changed(self) -> bool:
        """Whether its answer or its placement is worse."""
        return any(finding.verdict == "worse" for finding in self.findings if finding.about != "status")

    def checks(self, changed: str, suffix: str = "") -> tuple[list[Check], list[str]]:
        """The checks and warnings on its answer and placement. `changed` opens those on the answer."""
        checks, warnings = [], []
        for about, verdict, detail in self.findings:
            passed = outcome_of(verdict)
            if about == "placement" and not passed:
                checks.append(
                    Check(name=f"placement{suffix}", passed=passed, detail=detail, kind="placement")
                )
            elif about == "answer" and not passed:
                said = f"{'undecided' if passed is None else changed}: {detail}"
                checks.append(
                    Check(name="agreement", passed=passed, detail=said, advice=_ADVICE, kind="answer")
                )
            elif about == "answer" and verdict == "same":
                warnings.append(f"{changed}: {detail}")
        return checks, warnings

    @property
    def verdict(self) -> DifferenceVerdict:
        (status,) = self.about("status")
        if not (self.old and self.new):
            return status.verdict
        found = [finding.verdict for finding in self.findings]
        # A load time is one reading of a file cache, and would leave most cases undecided.
        found += [d.verdict for d in self.differences if d.metric != "load" or d.verdict == "worse"]
        if status.verdict == "better" and not self.old.has_fair_figures:
            # A broken case left nothing to hold the mended one against.
            found = [verdict for verdict in found if verdict not in ("undecided", "added")]
        return verdict_of(found)


def compare_results(
    old: CaseResult | None,
    new: CaseResult | None,
    noise: Noise,
    *,
    answers: Answers | None = None,
    exact: bool = False,
    ignore: Collection[str] = (),
) -> CaseComparison:
    """`answers` compares whole outputs, for a job that still holds them; by default the records are read.

    With `exact`, outputs must be the same bytes. `ignore` names metrics that the job leaves out.
    """
    findings = [_status(old, new)]
    if old and new:
        findings += _answers(old, new, answers or partial(_recorded_answers, old, new, exact), exact)
        findings += _placement(old, new)
    case_id = next(filter(None, [new, old])).id
    old_id = old.id if old and old.id != case_id else None
    before, after, differences = measured_metrics(old), measured_metrics(new), []
    for name, metric in (before | after).items():
        was, now = before.get(name), after.get(name)
        row = {"verdict": "added" if now else "removed", "old": was and was.value, "new": now and now.value}
        if old and new and was:
            moved = _movement(old, new, was, now, noise)._asdict()
            row |= {key: value for key, value in moved.items() if value is not None}
        if name not in ignore:
            one = Difference.model_validate(
                row | {"id": case_id, "old_id": old_id, "metric": name, "unit": metric.unit}
            )
            differences.append(_with_change(one) if was and was.unit == metric.unit else one)
    return CaseComparison(case_id, old, new, findings, differences)


def _with_change(one: Difference) -> Difference:
    if one.old is None or one.new is None or (one.new and not one.old):
        return one
    return one.model_copy(update={"change": round(one.new / one.old - 1, 9) if one.old else 0.0})


def measured_metrics(case: CaseResult | None) -> dict[str, Metric]:
    metrics = case.all_metrics.items() if case else ()
    return {name: m for name, m in metrics if m.value is not None and math.isfinite(m.value)}


def _status(old: CaseResult | None, new: CaseResult | None) -> CaseFinding:
    found = partial(CaseFinding, "status")
    if new is None:
        return found("removed", "")
    reason = f": {new.reason}" if new.reason else ""
    if old is None:
        if new.status in ("passed", "skipped"):
            return found("added", "")
        return found("worse" if new.status == "failed" else "undecided", f"new, and {new.status}{reason}")
    if old.status != new.status:
        went = f"went from {old.status} to {new.status}{reason}"
        if (old.status, new.status) == ("failed", "passed"):
            return found("better", went)
        return found("worse" if new.status == "failed" else "undecided", went)
    if new.status == "passed":
        return found("same", "")
    before, after = (
        {(c.name, c.metric, c.input) for c in side.checks if c.passed is False} for side in (old, new)
    )
    if after - before:
        return found("worse", f"failed before, and now in a new way{reason}")
    has_evidence = old == new or new.all_metrics or new.inputs
    return found(
        "same" if new.status == "failed" and has_evidence else "undecided",
        f"{new.status} on both sides{reason}",
    )


def _answers(old: CaseResult, new: CaseResult, compare: Answers, exact: bool) -> Iterator[CaseFinding]:
    found = partial(CaseFinding, "answer")
    before, after = ({answer.name for answer in case.inputs} for case in (old, new))
    was_fed, is_fed = old.conditions.input_hashes, new.conditions.input_hashes
    alike = {name for name in before | after if was_fed.get(name) == is_fed.get(name)}
    if bool(was_fed) != bool(is_fed):  # one side ran on synthetic input, which has no hash
        alike = set()
    stated = [check for check in new.checks if check.kind in ("answer", "quality") and not exact]
    about = {name: [check for check in stated if check.input in (None, name)] for name in after}
    expected = {name for name, checks in about.items() if vouch_for_answer(new, checks)}
    if (lost := alike - after) and new.has_fair_figures:
        yield found("worse", f"it no longer gives an answer to {_listed(lost)}")
    shared = alike & before & after
    for names, is_expected in ((shared - expected, False), (shared & expected, True)):
        if names and ((match := compare(names)).why or not match.agree):
            verdict: DifferenceVerdict = "undecided" if match.agree is None else "worse"
            yield found("same" if is_expected or match.agree else verdict, match.why or "they differ")
    if unmatched := after - shared - expected:
        verdict = "undecided" if before and not shared else "added"
        yield found(verdict, f"the old side has no answer to this very input: {_listed(unmatched)}")
    elif before and not after and not lost:
        yield found("undecided", "the inputs changed, and the new side gives no answer")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(first_few(sorted(names), _MOST_NAMED))


def _recorded_answers(old: CaseResult, new: CaseResult, exact: bool, names: Collection[str]) -> AnswerMatch:
    earlier = {answer.name: answer for answer in old.inputs}
    others = [answer for answer in new.inputs if answer.name in names and answer != earlier[answer.name]]
    for now in others:
        if now.unsteady and not earlier[now.name].unsteady:
            return AnswerMatch(False, f"{now.name}: in a later launch, {now.unsteady}")
        if exact and now.output_hash != earlier[now.name].output_hash:
            return AnswerMatch(False, f"the output for {now.name} is not identical")
    if exact or not others:
        return AnswerMatch(True)
    return stored_match(old, new.model_copy(update={"inputs": others}))


def _placement(old: CaseResult, new: CaseResult) -> Iterator[CaseFinding]:
    was, now = old.placement, new.placement
    if was == now or old.backend != new.backend:
        return
    if not (was and now and new.unit and new.unit.is_accelerator):
        yield CaseFinding("placement", "undecided", f"placement went from {was or 'none'} to {now or 'none'}")
    elif new.unit.is_worse(now, than=was):
        yield CaseFinding("placement", "worse", f"placement dropped from {was} to {now}")
    else:
        yield CaseFinding("placement", "better", f"placement rose from {was} to {now}")


def _movement(old: CaseResult, new: CaseResult, was: Metric, now: Metric | None, noise: Noise) -> Movement:
    """Asks the noise only about two figures that may be compared."""
    if old == new and new.status in ("passed", "failed"):
        return Movement("same")
    for side, case in (("new", new), ("old", old)):
        if not case.has_fair_figures and (was.kind != "quality" or now is None):
            status = "failed" if case.status == "failed" else f"is {case.status}"
            return Movement("undecided", f"the {side} case {status}")
    is_asked = {"sustained_fps": new.stream, "contention": new.beside}.get(was.name, not was.is_tail)
    if now is None and not is_asked:
        return Movement("removed", "the new side's settings do not give it")
    if now is None:
        is_the_models = was.kind != "quality" and was.name not in _FROM_OUTSIDE
        return Movement("worse" if is_the_models else "undecided", "the new side gave no such figure, or 0")
    if (was.unit, was.better) != (now.unit, now.better):
        return Movement("undecided", f"it is now in {now.unit or 'no unit'}, and {now.better} is better")
    sets = {case.dataset.content_hash for case in (old, new) if case.dataset} - {None}
    if now.kind == "quality" and (old.set_size != new.set_size or len(sets) > 1):
        return Movement("undecided", "the labelled sets differ")
    if was.value and not now.value and now.better == "higher":
        return Movement("worse", "it fell to 0")
    if was.value and not now.value and now.kind != "quality" and now.name not in _MAY_BE_ZERO:
        return Movement("undecided", "it fell to 0, as it would if it were no longer measured")
    moved = noise(was, now)
    figures = (was.value, now.value) if moved.new is None else (moved.old, moved.new)
    if is_noisy(was) and not is_gross_rise(was.name, *figures):
        return moved._replace(verdict="same", detail="it is noisy, so only a gross rise counts")
    return moved


def is_noisy(metric: Metric) -> bool:
    """Contention also grows when a model gets faster alone."""
    return metric.is_tail or metric.name == "contention"


def is_gross_rise(name: str, old: float | None, new: float | None) -> bool:
    return (new or 0) > ((old or 0) + _LATE_SHARE if name == "late_frames" else 2 * (old or 0))


# What shows a removed and an added case to be one, the surest first.
_SAME_CASE: tuple[Callable[[CaseResult], tuple[Hashable, ...]], ...] = (
    lambda case: (case.board, case.conditions.model_hash, case.target or ""),
    lambda case: (case.board, case.conditions.model_hash),
    lambda case: (case.board, case.conditions.model),
    lambda case: (case.board, case.benchmark),
    lambda case: (case.benchmark, case.target or ""),
    lambda case: (
        case.board,
        None if case.conditions.model else (case.conditions.settings or {}).get("command"),
    ),
)


def match_cases(olds: Iterable[CaseResult], news: Iterable[CaseResult]) -> dict[str, str]:
    """The old id of each new case: its own, or that of the only removed case which it plainly is."""
    removed, added = {case.id: case for case in olds}, {case.id: case for case in news}
    matched = {case_id: case_id for case_id in added if case_id in removed}
    for traits in _SAME_CASE:
        groups: dict[Hashable, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, (cases, taken) in enumerate(((removed, set(matched.values())), (added, set(matched)))):
            for case in cases.values():
                if case.id not in taken and case.backend and None not in traits(case):
                    groups[case.backend, repr(case.parameters), traits(case)][side].append(case.id)
        matched |= {new[0]: old[0] for old, new in groups.values() if len(old) == len(new) == 1}
    return matched
