"""TensorFlow Lite's `label_image`: a mean time and five classes."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from subprocess import CompletedProcess

from farm.backends import BACKENDS
from farm.config.case import Case
from farm.results import Latency, Prediction
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.launches import joined, launch_each, model_path, require_result, synthetic_warnings
from farm.runtimes.common.logs import COUNT, NUMBER, SCORE, clean_log, first_match
from farm.runtimes.common.photos import bitmap, check_photos, numbered_labels, photos
from farm.runtimes.job import Job
from farm.runtimes.tflite import delegates
from farm.runtimes.tflite.delegation import TROUBLE, Asked, read_delegation
from farm.tasks.base import Answer

_CLASS = re.compile(rf"^(?:INFO: )?({SCORE}): ({COUNT})(?: (.*))?\n", re.MULTILINE)
_UNREAD = "a line that looks like a class could not be read, so the top-k may lack it"
_FAILURE = r"Failed to (?:invoke|mmap|construct|allocate|verify).*|cannot handle .*|^.* not found$"


class LabelImage(Runtime):
    backends = tuple(BACKENDS)
    formats = ("tflite",)
    streams = "summary"
    tasks = ("classify",)
    Options = delegates.DelegateOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        yield from check_photos(case)
        yield from delegates.check_delegate(case)

    def run(self, job: Job) -> Reading:
        return delegates.blaming_the_npu(job, self._measure)

    def _measure(self, job: Job) -> Reading:
        job.deploy(self.files(job))
        tool = job.tool("label_image")
        warmup, notes = delegates.warmup_runs(job)
        done = job.run(f"{_command(job, tool, '0', warmup, job.repeat)} 2>&1", env=delegates.NPU_NOT_GPU)
        reading = _read(job, done)
        reading.warnings += synthetic_warnings(job, lambda: reading.answers)
        reading.answers = reading.answers if job.inputs else []
        joined(job, reading, self.readings(job, tool, first=1))
        reading.latency = Latency(n=job.repeat, mean=reading.latency and reading.latency.mean)
        reading.warmup_done = warmup
        reading.notes += [*notes, *self.notes(job)]
        return reading

    def files(self, job: Job) -> Mapping[str, Path | bytes]:
        images = {f"{position}.bmp": bitmap(photo) for position, photo in enumerate(photos(job))}
        return {delegates.MODEL: model_path(job), "classes.txt": numbered_labels(job), **images}

    def readings(self, job: Job, tool: str, first: int = 0) -> list[Reading]:
        positions = [str(position) for position in range(first, len(job.inputs))]
        launches = launch_each(job, _command(job, tool, "$each", 1, 1), positions, delegates.NPU_NOT_GPU)
        return [_read(job, done) for done in launches]

    def notes(self, job: Job) -> list[str]:
        preprocess = job.case.settings.preprocess
        if any(len(set(values or ())) > 1 for values in (preprocess.mean, preprocess.std)):
            return ["label_image takes one mean and one std for all channels, so it got their averages"]
        return []

    def parse(self, log: str) -> Reading:
        return _read_log(log, Asked())


def _read(job: Job, done: CompletedProcess[str]) -> Reading:
    """The answer comes without the placeholder labels that the tool was given."""
    reading = require_result(_read_log(done.stdout, delegates.asked(job)), done, "label_image")
    (answer,) = reading.answers
    answer.topk = [entry.model_copy(update={"label": None}) for entry in answer.topk]
    return reading


def _read_log(log: str, asked: Asked) -> Reading:
    text = clean_log(log)
    timing = re.search(rf"average time: ({NUMBER}) ms", text)
    before = text[: timing.start()] if timing else text
    # Old builds report a failed invoke, then print a time all the same and exit 0.
    if failure := first_match(r"Failed to invoke.*" if timing else _FAILURE, before):
        return Reading(failure=failure)
    if not timing:
        trouble = first_match(TROUBLE, before)
        return Reading(failure=trouble) if trouble else no_result("there is no `average time` line")
    delegation = read_delegation(before, asked)
    results = text[timing.end() :].partition("average time: ")[0]
    topk = [
        Prediction(index=int(index), label=label.strip() or None, score=float(score))
        for score, index, label in _CLASS.findall(results)
    ]
    unread = len(re.findall(r"\d: \d.*\n", results)) > len(topk)
    return Reading(
        latency=Latency(mean=float(timing[1])),
        answers=[Answer(topk=topk)],
        placement=delegation.placement,
        facts=delegation.facts,
        notes=delegation.notes,
        warnings=[*delegation.warnings, *[_UNREAD] * unread],
    )


def _command(job: Job, tool: str, position: str, warmup: int, repeat: int) -> str:
    settings = job.case.settings
    # Where it stands in for an old benchmark_model, the target's `args` are that tool's.
    args = job.options.args if job.case.runtime == "label_image" else ()
    flags = [*delegates.delegate_flags(job, ["-a", "1"], args), "-m", delegates.MODEL, "-l", "classes.txt"]
    flags += ["-w", str(warmup), "-c", str(repeat), "-t", str(settings.threads)]
    for flag, values in (("-b", settings.preprocess.mean), ("-s", settings.preprocess.std)):
        if values:
            flags += [flag, f"{sum(values) / len(values):g}"]
    return f"{delegates.cache_setup(job)}{tool} {shlex.join(flags)} -i {position}.bmp"
