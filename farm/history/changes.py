"""What differs between two runs of a case."""

from collections.abc import Iterator, Mapping

from farm.results import CaseResult, Change, Conditions, Prediction

_PLACEMENTS = ("cpu", "unknown", "partial", "npu")
_MOST_NAMED = 3


def changes_between(
    old: CaseResult, new: CaseResult, old_commit: str | None, new_commit: str | None
) -> list[Change]:
    """Only what both runs recorded is compared: a board that was down has not lost its kernel."""
    before, after = old.conditions, new.conditions
    pairs = [
        ("model", _model(before), _model(after)),
        ("runtime", before.runtime, after.runtime),
        *_files("runtime file", before.runtime_hashes, after.runtime_hashes, whole=bool(after.model_hash)),
        *_files("input", before.input_hashes, after.input_hashes, whole=False),
        *((name, before.versions.get(name), version) for name, version in after.versions.items()),
        *((name, _clocks(before).get(name), clock) for name, clock in _clocks(after).items()),
        ("threads", _text(before.threads), _text(after.threads)),
        ("input shape", _text(before.input_shape), _text(after.input_shape)),
        ("precision", before.precision, after.precision),
        ("settings", before.settings_key, after.settings_key),
        ("unit", before.unit_id, after.unit_id),
        ("git commit", old_commit, new_commit),
    ]
    return [Change(what=what, old=was, new=now) for what, was, now in pairs if was and now and was != now]


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _model(conditions: Conditions) -> str | None:
    return conditions.model_hash and f"{conditions.model or 'model'} ({conditions.model_hash[:12]})"


def _files(
    what: str, old: Mapping[str, str], new: Mapping[str, str], *, whole: bool
) -> Iterator[tuple[str, str, str]]:
    """`whole` says that an empty `new` means no files, and not that they went unrecorded."""
    if new or whole:
        for name in sorted(old.keys() | new.keys()):
            yield f"{what} {name}", old.get(name, "absent")[:12], new.get(name, "absent")[:12]


def _clocks(conditions: Conditions) -> dict[str, str]:
    state = conditions.after or conditions.before
    if state is None:
        return {}
    clocks = {"NPU clock": f"{state.npu_mhz:g} MHz"} if state.npu_mhz else {}
    for policy, governor in state.governor.items():
        clocks[f"CPU governor {policy}"] = governor
    for policy, limit in state.cpu_limit_mhz.items():
        clocks[f"CPU clock limit {policy}"] = f"{limit:g} MHz"
    for policy, mhz in state.cpu_mhz.items():
        # Under other governors the clock of the moment says only how busy the board was.
        if state.governor.get(policy) in (None, "performance", "powersave", "userspace"):
            clocks[f"CPU clock {policy}"] = f"{mhz:g} MHz"
    return clocks


def answer_warnings(old: CaseResult, new: CaseResult, old_run: str) -> list[str]:
    """A changed top-1 and a drop in placement, which no limit may have been set on."""
    warnings = []
    if changed := list(_changed_top1(old, new)):
        more = f", and {len(changed) - _MOST_NAMED} more" if len(changed) > _MOST_NAMED else ""
        warnings.append(f"top-1 changed since run {old_run}: {', '.join(changed[:_MOST_NAMED])}{more}")
    if old.placement and new.placement and new.backend == "npu":
        was, now = _PLACEMENTS.index(old.placement), _PLACEMENTS.index(new.placement)
        if now < was:
            warnings.append(f"placement dropped from {old.placement} to {new.placement} since run {old_run}")
    return warnings


def _changed_top1(old: CaseResult, new: CaseResult) -> Iterator[str]:
    earlier, ties = _best(old), {answer.name: answer.tied_top1 for answer in new.inputs}
    for name, now in _best(new).items():
        was = earlier.get(name)
        if was is None or old.conditions.input_hashes.get(name) != new.conditions.input_hashes.get(name):
            continue
        same = was.label == now.label if None in (was.index, now.index) else was.index == now.index
        if not same and was.index not in ties.get(name, ()):
            yield f"{name} from {_class(was)} to {_class(now)}".lstrip()


def _best(case: CaseResult) -> dict[str, Prediction]:
    by_input = {answer.name: answer.topk[0] for answer in case.inputs if answer.topk}
    return by_input or ({"": case.topk[0]} if case.topk else {})


def _class(prediction: Prediction) -> str:
    if prediction.index is None or not prediction.label:
        return prediction.label or str(prediction.index)
    return f"{prediction.index} ({prediction.label})"
