"""ListenAI's x86 simulator, test_thinker. Version 2 takes the input first, version 3 the model."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from farm.config.fields import AnyCase
from farm.errors import CaseFailure, LabError
from farm.formats.info import TensorInfo
from farm.results import Prediction
from farm.runtimes.base import Reading
from farm.runtimes.common.failures import known_cause, output_of, require_success
from farm.runtimes.common.launches import repeated
from farm.runtimes.common.logs import clean_log
from farm.runtimes.common.simulator import (
    OUT,
    Simulator,
    SimulatorOptions,
    described_model,
    saved_answers,
    simulated,
)
from farm.runtimes.job import Job
from farm.tasks.base import Answer

_MODEL = "model.bin"
_ERROR = re.compile(r"^.*(?:Failed to | failed, |is not correct).*", re.MULTILINE)


class ThinkerOptions(SimulatorOptions):
    order: Annotated[Literal["auto", "input_first", "model_first"], AnyCase] = "auto"


class ThinkerSim(Simulator):
    formats = ("thinker",)
    Options = ThinkerOptions
    takes_feeds = True
    program = "test_thinker"

    def run(self, job: Job) -> Reading:
        model, info = described_model(job)
        # The simulator takes a short input without a word, and answers wrongly; `feeds` refuses one.
        feeds = [
            {f"input{number}-{index}.bin": tensor.data for index, tensor in enumerate(job.feeds(sample))}
            for number, sample in enumerate(job.samples)
        ]
        files: dict[str, Path | bytes] = {_MODEL: model}
        for feed in feeds:
            files |= feed
        model_first = self._order(job, files) == "model_first"
        if len(info.inputs) > 1 and not model_first:
            raise CaseFailure(f"test_thinker 2 feeds one input, and {model.name} has several; use version 3")
        outputs = info.outputs if model_first else info.outputs[:1]
        names = [[f"{number}-{index}.bin" for index in range(len(outputs))] for number in range(len(feeds))]
        calls = [
            [_MODEL, *feed, *(f"{OUT}/{name}" for name in own)]
            if model_first
            else [*feed, _MODEL, f"{OUT}/{own[0]}", *_geometry(info.inputs[0])]
            for feed, own in zip(feeds, names, strict=True)
        ]
        done = self.launch(job, files, calls)
        if failure := _failure(clean_log(done.stdout + done.stderr)):
            raise CaseFailure(failure)
        if model_first and done.returncode == 139:
            raise CaseFailure("test_thinker crashed with SIGSEGV; version 3 does on a model from tpacker 2")
        require_success(done, "test_thinker")
        reading = simulated(saved_answers(job, outputs))
        if len(outputs) < len(info.outputs):
            reading.notes.append("test_thinker 2 writes only the model's first output.")
        return reading

    def _order(self, job: Job, files: dict[str, Path | bytes]) -> str:
        """With no arguments, each version prints its usage."""
        if job.options.order != "auto":
            return str(job.options.order)
        memo = f"thinker order {job.case.settings.tool} {job.options.prefix} {job.slot}"
        return job.once(memo, lambda: _order_in_usage(output_of(self.launch(replace(job), files, [[]]))))

    def parse(self, log: str) -> Reading:
        text = clean_log(log)
        if failure := _failure(text):
            return simulated(failure=failure)
        indices = re.findall(r"Predicted category index: (\d{1,9})", text)
        if not indices:
            return simulated(failure="the log holds no result; version 3 writes only its output file")
        # Its labels are CIFAR-100's whatever the model, so they are left out.
        scores = re.findall(r"probability: ?(-?\d{1,9})", text)
        paired = scores if len(scores) == len(indices) else [None] * len(indices)
        best = [Prediction(index=index, score=score) for index, score in zip(indices, paired, strict=True)]
        return simulated([repeated([Answer(topk=[each]) for each in best])])


def _order_in_usage(usage: str) -> str:
    if "<model_file>" in usage:
        return "model_first"
    if "QValue" in usage:
        return "input_first"
    raise LabError(
        "test_thinker printed the usage of neither version 2 nor 3; "
        "set options.order to input_first or model_first"
    )


def _geometry(tensor: TensorInfo) -> list[str]:
    """Version 2 wants channels, height and width, and Q, where a raw value is round(x * 2^Q)."""
    if not (tensor.shape and all(tensor.shape) and tensor.scale):
        raise CaseFailure(
            f"test_thinker 2 needs a quantised input of fixed shape, and {tensor.name} is not one"
        )
    return [str(number) for number in (*(1, 1, *tensor.shape)[-3:], round(-math.log2(tensor.scale)))]


def _failure(log: str) -> str | None:
    if not (error := _ERROR.search(log)):
        return None
    said = error[0].strip()[:300]
    known = known_cause(said, "thinker")
    return f"test_thinker reported: {said}" + (f" ({known[1].advice})" if known else "")
