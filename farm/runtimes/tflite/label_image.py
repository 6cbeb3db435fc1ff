"""TensorFlow Lite's `label_image`: a mean time and five classes, with no word on what the delegate took."""

import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

from farm.config.case import Case
from farm.results import Latency, Prediction
from farm.runtimes.base import Reading, Runtime, clean_log
from farm.runtimes.common.invoke import launch_each, model_path, require_result
from farm.runtimes.common.numbers import COUNT, NUMBER, SCORE, first_match, no_result
from farm.runtimes.common.photos import bitmap, check_photos, numbered_labels, photos
from farm.runtimes.job import Job
from farm.runtimes.tflite import delegates
from farm.tasks.base import Answer

_CLASS = re.compile(rf"^(?:INFO: )?({SCORE}): ({COUNT})(?: (.*))?\n", re.MULTILINE)
_FAILURE = r"Failed to (?:invoke|mmap|construct|allocate|verify).*|cannot handle .*|^.* not found$"


class LabelImage(Runtime):
    formats = ("tflite",)
    Options = delegates.DelegateOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        yield from check_photos(case)
        yield from delegates.check_delegate(case)

    def run(self, job: Job) -> Reading:
        job.deploy(self.files(job))
        tool = shlex.join([*shlex.split(job.tool("label_image")), *job.options.args])
        warmup, notes = delegates.warmup_runs(job)
        done = job.run(f"{_command(job, tool, '0', warmup, job.repeat)} 2>&1", env=delegates.NPU_NOT_GPU)
        reading = require_result(self.parse(done.stdout), done, "label_image")
        reading.answers = [_numbered(reading), *self.answers(job, tool, first=1)] if job.inputs else []
        reading.latency = Latency(n=job.repeat, mean=reading.latency and reading.latency.mean)
        reading.warmup_done = warmup
        reading.notes += [*notes, *self.notes(job)]
        return reading

    def files(self, job: Job) -> Mapping[str, Path | bytes]:
        images = {f"{position}.bmp": bitmap(photo) for position, photo in enumerate(photos(job))}
        return {delegates.MODEL: model_path(job), "classes.txt": numbered_labels(job), **images}

    def answers(self, job: Job, tool: str, first: int = 0) -> list[Answer]:
        positions = [str(position) for position in range(first, len(job.inputs))]
        launches = launch_each(job, _command(job, tool, "$each", 1, 1), positions, delegates.NPU_NOT_GPU)
        return [_numbered(require_result(self.parse(done.stdout), done, "label_image")) for done in launches]

    def notes(self, job: Job) -> list[str]:
        preprocess = job.case.settings.preprocess
        if any(len(set(values or ())) > 1 for values in (preprocess.mean, preprocess.std)):
            return ["label_image takes one mean and one std for all channels, so it got their averages"]
        return []

    def parse(self, log: str) -> Reading:
        text = clean_log(log)
        timing = re.search(rf"average time: ({NUMBER}) ms", text)
        before = text[: timing.start()] if timing else text
        # Old builds report a failed invoke, then print a time all the same and exit 0.
        if failure := first_match(r"Failed to invoke.*" if timing else _FAILURE, before):
            return Reading(failure=failure)
        trouble = first_match(delegates.DELEGATE_TROUBLE, before)
        if not timing:
            return Reading(failure=trouble) if trouble else no_result("there is no `average time` line")
        applied = [
            name
            for name in re.findall(r"Applied (\w+) delegate\.", before)
            if name not in delegates.NOT_AN_NPU
        ]
        results = text[timing.end() :].partition("average time: ")[0]
        topk = [
            Prediction(index=int(index), label=label.strip() or None, score=float(score))
            for score, index, label in _CLASS.findall(results)
        ]
        return Reading(
            latency=Latency(mean=float(timing[1])),
            answers=[Answer(topk=topk)],
            placement="unknown" if applied and not trouble else "cpu",
            facts={"delegate": applied[0]} if applied else {},
            notes=[trouble] if trouble else [],
        )


def _command(job: Job, tool: str, position: str, warmup: int, repeat: int) -> str:
    settings = job.case.settings
    flags = ["-m", delegates.MODEL, "-l", "classes.txt", "-w", str(warmup), "-c", str(repeat)]
    flags += ["-t", str(settings.threads), *delegates.delegate_flags(job, ["-a", "1"])]
    for flag, values in (("-b", settings.preprocess.mean), ("-s", settings.preprocess.std)):
        if values:
            flags += [flag, f"{sum(values) / len(values):g}"]
    return f"{tool} {shlex.join(flags)} -i {position}.bmp"


def _numbered(reading: Reading) -> Answer:
    """The answer without the placeholder labels that the tool was given."""
    return Answer(topk=[entry.model_copy(update={"label": None}) for entry in reading.answers[0].topk])
