"""What differs between two runs of a case."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from farm.config.case import Case
from farm.digests import file_digest
from farm.history.entry import shapes_of, short_key
from farm.results import CaseResult, Change, Conditions

# These name the case, or have fields of their own in its record.
_RECORDED_APART = {"board", "backend", "name", "sweep", "skip", "model", "inputs", "files"}
_LONGEST_SETTING = 300


def setting_texts(case: Case) -> dict[str, str]:
    """The keys that a case sets, such as `preprocess.std`, as its record keeps them."""
    texts = {}
    for key, value in case.settings.model_dump(exclude_defaults=True, exclude=_RECORDED_APART).items():
        for name, part in value.items() if isinstance(value, dict) else [("", value)]:
            text = part if isinstance(part, str) else json.dumps(part, default=_described).strip('"')
            if key == "env" and not re.fullmatch(r"\d{,3}", text):  # it may be a secret
                text = f"a value ({short_key(text)[:4]})"
            elif len(text) > _LONGEST_SETTING:
                text = f"{text[:_LONGEST_SETTING]}… ({short_key(text)})"
            texts[f"{key}.{name}" if name else key] = text
    return texts


def _described(value: object) -> str:
    """A file goes by its name and content, so that a workspace may move."""
    if not isinstance(value, Path):
        return str(value.pattern if isinstance(value, re.Pattern) else value)
    try:
        return f"{value.name} ({file_digest(value)[:12]})"
    except OSError:
        return value.name


def changes_between(
    old: CaseResult, new: CaseResult, old_commit: str | None, new_commit: str | None
) -> list[Change]:
    """Only what both runs recorded is compared: a board that was down has not lost its kernel."""
    before, after = old.conditions, new.conditions
    pairs: list[tuple[str, object, object]] = [
        ("model", _model(before), _model(after)),
        ("runtime", before.runtime, after.runtime),
        *_files("runtime file", before.runtime_hashes, after.runtime_hashes, whole=bool(after.model_hash)),
        *_files("input", before.input_hashes, after.input_hashes, whole=False),
        *((name, before.versions.get(name), version) for name, version in after.versions.items()),
        *((name, _clocks(before).get(name), clock) for name, clock in _clocks(after).items()),
        ("board", old.board, new.board),
        ("threads", before.threads, after.threads),
        ("input shape", before.input_shape, after.input_shape),
        ("shape fed", shapes_of(old) if before.input_shape == after.input_shape else None, shapes_of(new)),
        ("precision", before.precision, after.precision),
        *_settings(before, after),
        ("unit", before.unit_id, after.unit_id),
        ("git commit", old_commit, new_commit),
    ]
    return [Change(what=what, old=str(a), new=str(b)) for what, a, b in pairs if a and b and a != b]


def _settings(old: Conditions, new: Conditions) -> Iterator[tuple[str, str | None, str | None]]:
    """Each key that differs. Older records kept only a hash of a few keys, and the counts."""
    yield "settings", old.settings_key, new.settings_key
    if old.settings is None or new.settings is None:
        for name in ("warmup", "repeat"):
            was, now = (counts and str(counts.asked) for counts in (getattr(old, name), getattr(new, name)))
            yield name, was, now
        return
    for key in sorted((old.settings.keys() | new.settings.keys()) - {"threads", "runtime", "precision"}):
        yield key, old.settings.get(key, "not set"), new.settings.get(key, "not set")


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
    clocks = {name: f"{mhz:g} MHz" for name, mhz in state.device_clocks.items()}
    governors = {"NPU governor": state.npu_governor, "DDR governor": state.ddr_governor}
    clocks |= {name: governor for name, governor in governors.items() if governor}
    clocks |= {f"CPU governor {policy}": governor for policy, governor in state.governor.items()}
    clocks |= {f"CPU clock limit {policy}": f"{mhz:g} MHz" for policy, mhz in state.cpu_limit_mhz.items()}
    for policy, mhz in state.cpu_mhz.items():
        # Under other governors the clock of the moment says only how busy the board was.
        if state.governor.get(policy) in (None, "userspace") or policy in state.working_mhz:
            clocks[f"CPU clock {policy}"] = f"{mhz:g} MHz"
    return clocks
