"""The mistakes that `farm check` finds in the keys which all tasks share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Protocol

from pydantic import BaseModel, ValidationError

from farm.config.case import Case
from farm.config.inputs import EVERY_INPUT, Sample, is_wav
from farm.errors import CaseFailure, LabError, UsageError
from farm.formats.info import ModelInfo
from farm.tasks.labels import Labels, class_of
from farm.tasks.values import Finding, Quality
from farm.tensors.hooks import load_function
from farm.tensors.shapes import input_named, with_shapes
from farm.text import did_you_mean

_SPEECH_RATE = 16000


class Vetted(Protocol):
    """What is needed of a task."""

    Options: ClassVar[type[BaseModel]]
    case: Case
    model: ModelInfo | None

    @property
    def metrics(self) -> Mapping[str, Quality]: ...
    @property
    def expected(self) -> Any: ...
    @property
    def labels(self) -> Labels | None: ...
    def feed(self, sample: Sample) -> object: ...


def key_mistakes(task: Vetted) -> Iterator[Finding]:
    case, inputs = task.case, task.model.inputs if task.model else ()
    settings, expect = case.settings, case.settings.expect
    yield from _option_mistakes(case, task.Options)
    for key in expect.accuracy.limits if expect.accuracy else ():
        if key != "max_drop" and key.removeprefix("min_") not in task.metrics:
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


def feed_mistakes(task: Vetted) -> Iterator[Finding]:
    """Plain photos are left to the run, so that checking an ordinary suite loads no heavy library."""
    function, known = task.case.settings.preprocess.function, bool(task.model and task.model.inputs)
    for sample in task.case.samples:
        plain_photo = sample.photo is not None and list(sample.files) == [""]
        if function or (known and not plain_photo):
            yield from finding("inputs", task.feed, sample)


def rate_doubts(case: Case) -> Iterator[Finding]:
    """A model file does not say its rate. Speech models take 16 kHz, and recorders save 44.1 or 48."""
    preprocess = case.settings.preprocess
    sounds = [path for sample in case.samples for path in sample.files.values() if is_wav(path)]
    if preprocess.sample_rate or preprocess.function or not sounds:
        return
    from farm.tensors.audio import rate_of

    with suppress(CaseFailure):  # feeding the file reports that
        if other := next((path for path in sounds if rate_of(path) != _SPEECH_RATE), None):
            advice = "set preprocess.sample_rate to the rate that the model takes"
            yield "inputs", f"{other.name} is sampled at {rate_of(other)} Hz, and is not resampled; {advice}"


def class_mistakes(task: Vetted, words: Iterable[tuple[str, str]]) -> Iterator[Finding]:
    """`words` are keys of the suite, each with the class that it names."""
    with suppress(CaseFailure):  # a label file that cannot be read is reported once, by `Task.mistakes`
        for key, word in words if task.labels else ():
            yield from finding(key, class_of, word, task.labels)


def finding(
    key: str, attempt: Callable[..., object], *arguments: object, about: str = ""
) -> Iterator[Finding]:
    try:
        attempt(*arguments)
    except (CaseFailure, LabError, UsageError) as failure:
        yield key, f"{about}{failure}"


def _option_mistakes(case: Case, options: type[BaseModel]) -> Iterator[Finding]:
    written = case.settings.task_options
    for key in sorted(written.keys() - options.model_fields.keys()):
        yield f"task_options.{key}", f"unknown key; {did_you_mean(key, options.model_fields)}"
    if options.model_fields:
        try:
            options.model_validate(written, context={"folder": case.suite.parent})
        except ValidationError as failure:
            for error in failure.errors():
                if error["type"] != "extra_forbidden":
                    yield ".".join(["task_options", *map(str, error["loc"])]), error["msg"]
