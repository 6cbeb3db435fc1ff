"""The mistakes that `farm check` finds in the keys that a task reads."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.config.inputs import EVERY_INPUT, is_wav
from farm.config.suite import SHARES, Expect, Settings
from farm.config.validate import Entry, unknown_key
from farm.errors import CaseFailure, LabError, UsageError
from farm.tasks.base import Task
from farm.tasks.labels import class_of
from farm.tasks.own_score import scorer_for
from farm.tasks.registry import BUILT_IN_TASKS, built_in_task, find_task, owner_of, task_name
from farm.tasks.values import Finding
from farm.tensors.hooks import load_function
from farm.tensors.shapes import input_named, with_shapes
from farm.text import did_you_mean

_SPEECH_RATE = 16000


def check_task_keys(settings: Settings, entry: Entry) -> None:
    """Report the mistakes in the keys of a target that belong to its task."""
    try:
        task = find_task(task_name(settings))
    except UsageError as error:
        entry.report(["task"], str(error))
        return
    if isinstance(entry.data.get("task_options", {}), dict) and (options := entry.child("task_options")):
        known = task.Options.model_fields
        options.allow_only(*known)
        if known:
            replace(options, data=options.data.without(*options.data.keys() - known)).validate(task.Options)
    if not isinstance(entry.data.get("expect"), dict) or not (expect := entry.child("expect")):
        return
    for key in expect.data.keys() - Expect.model_fields.keys():
        owner = owner_of(key) if key not in task.Expect.model_fields else None
        keys = built_in_task(owner).Expect if owner else task.Expect
        if key not in keys.model_fields:
            of_tasks = (key for name in BUILT_IN_TASKS for key in built_in_task(name).Expect.model_fields)
            expect.report([key], unknown_key(key, [*Expect.model_fields, *keys.model_fields, *of_tasks]))
        elif owner and key in settings.expect.of_tasks:
            expect.report([key], f"this task cannot measure it; remove it, or set task: {owner}")
        else:
            replace(expect, data=expect.data.without(*expect.data.keys() - {key})).validate(keys)
    _check_shares(settings, expect, task)


def _check_shares(settings: Settings, expect: Entry, task: type[Task[Any]]) -> None:
    """90% is 0.9, which a figure from 0 to 100 always passes. A fraction always passes `max: 10`."""
    written = expect.data.get("metrics")
    for spelt, limits in written.items() if isinstance(written, dict) else ():
        name = spelt.strip().lower()
        if not (bounds := settings.expect.metrics.get(name)):
            continue
        if name not in SHARES and name not in task.metrics:
            if any(str(limit).endswith("%") for limit in limits.values()):
                expect.report(
                    ["metrics"], f"a limit on {name} is a plain number in its own unit; remove the %"
                )
        elif wrong := next((limit for _, limit in bounds.each if not 0 <= limit <= 1), None):
            fix = "write a percentage with its sign, as in 25%"
            expect.report(["metrics"], f"a limit on {name} must be from 0 to 1, not {wrong:g}; {fix}")


def task_mistakes(task: Task[Any], *, fed: bool) -> list[Finding]:
    """Those of a case whose keys are sound. `fed` says that the runtime feeds tensors to the model."""
    accuracy = task.settings.expect.accuracy
    found = list(finding("labels", lambda: task.labels))
    if not found:
        for key, word in task.named_classes() if task.labels else ():
            found += finding(key, class_of, word, task.labels)
        found += finding("expect.accuracy", scorer_for, task, accuracy) if accuracy else ()
    found += [*_input_mistakes(task), *task.mistakes(fed=fed)]
    # Plain photos are left to the run, so that checking an ordinary suite loads no heavy library.
    for sample in task.case.samples if fed and not found else ():
        plain_photo = sample.photo is not None and list(sample.files) == [""]
        if task.settings.preprocess.function or (task.model and task.model.inputs and not plain_photo):
            found += finding("inputs", task.feed, sample)
    return found


def _input_mistakes(task: Task[Any]) -> Iterator[Finding]:
    case, settings, expect = task.case, task.settings, task.settings.expect
    inputs = task.model.inputs if task.model else ()
    for key in expect.accuracy.limits if expect.accuracy else ():
        if key != "max_drop" and expect.accuracy and expect.accuracy.function:
            yield (
                f"expect.accuracy.{key}",
                "`function` gives this set's scores; limit them under expect.metrics",
            )
        elif key != "max_drop" and key.removeprefix("min_") not in task.metrics:
            yield f"expect.accuracy.{key}", "this task cannot measure it; remove it, or correct `task`"
    names = {name for sample in case.samples for name in (sample.name, Path(sample.name).stem)}
    for key, by_input in (*task.expected, ("score", expect.score)):
        for name in by_input or ():
            if name != EVERY_INPUT and Path(name).name not in names:
                hint = did_you_mean(name, [sample.name for sample in case.samples])
                yield f"expect.{key}.{name}", f"is not one of the inputs; {hint}"
    yield from finding("shapes", with_shapes, inputs, settings.shapes)
    if settings.preprocess.function:
        yield from finding("preprocess.function", load_function, settings.preprocess.function)
    for sample in case.samples:
        for name, path in sample.files.items():
            if name and inputs:
                yield from finding("inputs", input_named, name, inputs, about=f"{sample.name}: ")
            if is_wav(path) and settings.preprocess.sample_rate:
                from farm.tensors.audio import require_rate

                yield from finding("inputs", require_rate, path, settings.preprocess.sample_rate)


def task_doubts(task: Task[Any]) -> Iterator[Finding]:
    yield from task.doubts()
    # A model file does not say its rate. Speech models take 16 kHz, and recorders save 44.1 or 48.
    case, preprocess = task.case, task.settings.preprocess
    sounds = [path for sample in case.samples for path in sample.files.values() if is_wav(path)]
    if preprocess.sample_rate or preprocess.function or not sounds:
        return
    from farm.tensors.audio import rate_of

    with suppress(CaseFailure):  # feeding the file reports that
        if other := next((path for path in sounds if rate_of(path) != _SPEECH_RATE), None):
            advice = "set preprocess.sample_rate to the rate that the model takes"
            yield "inputs", f"{other.name} is sampled at {rate_of(other)} Hz, and is not resampled; {advice}"


def finding(
    key: str, attempt: Callable[..., object], *arguments: object, about: str = ""
) -> Iterator[Finding]:
    try:
        attempt(*arguments)
    except (CaseFailure, LabError, UsageError) as failure:
        yield key, f"{about}{failure}"
