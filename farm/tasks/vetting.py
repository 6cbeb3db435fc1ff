"""The mistakes that `farm check` finds in the keys which all tasks share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

from pydantic import BaseModel, ValidationError

from farm.config.answers import TaskSettings
from farm.config.case import Case
from farm.config.inputs import Sample, is_wav
from farm.errors import CaseFailure, UsageError
from farm.formats.info import ModelInfo
from farm.tasks.labels import class_of, read_labels
from farm.tasks.values import Finding
from farm.tensors.hooks import load_function
from farm.tensors.shapes import input_named, with_shapes
from farm.text import did_you_mean

_SPEECH_RATE = 16000
_TASK_OF = {
    "top1": "classify",
    "in_top5": "classify",
    "min_top1": "classify",
    "min_top5": "classify",
    "objects": "detect",
    "min_map": "detect",
    "min_map50": "detect",
    "accuracy": "classify or detect",
}


def key_mistakes(
    case: Case, model: ModelInfo | None, options: type[BaseModel], expects: Sequence[str]
) -> Iterator[Finding]:
    settings, inputs = case.settings, model.inputs if model else ()
    expect = settings.expect
    yield from _option_mistakes(case, options)
    stated = {key: f"expect.{key}" for key in expect.model_fields_set}
    stated |= {key: f"expect.accuracy.{key}" for key in (expect.accuracy.limits if expect.accuracy else ())}
    for key in sorted((stated.keys() & _TASK_OF.keys()) - set(expects)):
        yield stated[key], f"this task cannot measure it; remove it, or set task: {_TASK_OF[key]}"
    scored = [
        (f"expect.score.{name}", item.label) for name, item in (expect.score or {}).items() if item.label
    ]
    yield from class_mistakes(settings, scored)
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


def feed_mistakes(case: Case, model: ModelInfo | None, feed: Callable[[Sample], object]) -> Iterator[Finding]:
    """Plain photos are left to the run, so that checking an ordinary suite loads no heavy library."""
    function, known = case.settings.preprocess.function, bool(model and model.inputs)
    for sample in case.samples:
        plain_photo = sample.photo is not None and list(sample.files) == [""]
        if function or (known and not plain_photo):
            yield from finding("inputs", feed, sample)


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


def class_mistakes(settings: TaskSettings, words: Iterable[tuple[str, str]]) -> Iterator[Finding]:
    """`words` are keys of the suite, each with the class that it names."""
    try:
        labels = read_labels(settings.labels) if settings.labels else None
    except UsageError as error:
        yield "labels", str(error)
        return
    for key, word in words if labels else ():
        yield from finding(key, class_of, word, labels)


def finding(
    key: str, attempt: Callable[..., object], *arguments: object, about: str = ""
) -> Iterator[Finding]:
    try:
        attempt(*arguments)
    except (CaseFailure, UsageError) as failure:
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
