"""Whether the answers of two stored cases agree, and what a stored case answered, in a few words."""

from collections.abc import Sequence

from farm.results import CaseResult, Check, InputResult
from farm.tasks.registry import stored_task
from farm.tasks.values import AnswerMatch


def stored_match(old: CaseResult, new: CaseResult) -> AnswerMatch:
    """Over the inputs that both were given, with the same content."""
    if old.task != new.task:
        return AnswerMatch(None, f"the answers of a {old.task} and a {new.task} task cannot be compared")
    earlier, hashes = {item.name: item for item in old.inputs}, old.conditions.input_hashes
    pairs = [
        (earlier[item.name], item)
        for item in new.inputs
        if item.name in earlier and hashes.get(item.name) == new.conditions.input_hashes.get(item.name)
    ]
    changed = stored_task(new.task).changed
    for was, now in pairs:
        if change := changed(was, now):
            return AnswerMatch(False, f"{now.name}: {change}", now.name)
    if not pairs or not all(_are_comparable(*pair) for pair in pairs):
        return AnswerMatch(None, "the two have no answers of one kind to the same input")
    return AnswerMatch(True)


def _are_comparable(one: InputResult, other: InputResult) -> bool:
    kinds = [(item.outputs, item.topk, item.details, item.threshold is not None) for item in (one, other)]
    is_identical = one.output_hash is not None and one.output_hash == other.output_hash
    return is_identical or any(mine and theirs for mine, theirs in zip(*kinds, strict=True))


def answer_summary(case: CaseResult) -> str | None:
    """Its answer to the first input, such as "tabby (0.62)" or "3 objects found"."""
    first = case.inputs[0] if case.inputs else InputResult(name="", topk=case.topk)
    picture = stored_task(case.task).draw(first) if case.inputs or case.topk else None
    return picture.summary or None if picture else None


def vouch_for_answer(case: CaseResult, checks: Sequence[Check]) -> bool:
    """Whether all of them held, and one says what the answer is. A score does so only for a raw tensor."""
    says_what = case.task == "tensor" or any(check.name != "score" for check in checks)
    return bool(checks) and says_what and all(check.passed for check in checks)
