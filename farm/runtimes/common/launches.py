"""Starting a vendor's tool, once or many times, and deciding whether it worked."""

import math
import posixpath
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

from farm.config.inputs import Sample
from farm.errors import CaseFailure, CommandTimeout
from farm.formats.info import TensorInfo
from farm.runtimes.base import Reading
from farm.runtimes.common.failures import (
    NO_RESULT,
    known_cause,
    output_of,
    require_started,
    require_success,
    with_cause,
)
from farm.runtimes.job import Job
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

NOT_FINITE = "the model gave NaN or infinity for a synthetic input; add `inputs` to try it on real ones"

_BATCH = 50  # launches in one command: few round trips, yet a short command line
_END_OF_LAUNCH = "[farm: launch ended with status"


def launch_each(
    job: Job, command: str, words: Sequence[str], env: Mapping[str, str] | None = None
) -> Iterator[CompletedProcess[str]]:
    """Run `command` with `$each` set to each word, in a loop on the board, up to the first that fails.

    The first launch goes alone, so that a tool that hangs costs one timeout and not a batch's worth.
    """
    batches = [words[:1], *(words[start : start + _BATCH] for start in range(1, len(words), _BATCH))]
    for batch in filter(None, batches):
        loop = (
            f"for each in {' '.join(batch)}; do {command} 2>&1; status=$?; "
            f'echo; echo "{_END_OF_LAUNCH} $status]"; [ $status = 0 ] || exit $status; done'
        )
        done = job.run(loop, env=env, launches=len(batch))
        *launches, rest = re.split(rf"\n{re.escape(_END_OF_LAUNCH)} (\d+)\]\r*\n", done.stdout)
        for log, status in zip(launches[::2], launches[1::2], strict=True):
            yield CompletedProcess(command, int(status), log, "")
        if len(launches) < 2 * len(batch):
            yield CompletedProcess(command, done.returncode or 1, rest, done.stderr)
            return


def require_result(reading: Reading, done: CompletedProcess[str], tool: str) -> Reading:
    """Success takes both a result and exit status 0. The reason quotes the tool where it said anything."""
    said = None if not reading.failure or reading.failure.startswith(NO_RESULT) else reading.failure
    require_success(done, tool, said)
    if reading.failure:
        raise CaseFailure(with_cause(f"{tool} failed: {said}" if said else reading.failure, output_of(done)))
    return reading


def joined(job: Job, first: Reading, others: Iterable[Reading]) -> Reading:
    """Add the launches for further inputs to the first. The worst placement counts."""
    for other in others:
        first.placement = job.case.unit.worst([first.placement, other.placement]) or "unknown"
        first.answers += other.answers
        first.warnings += [warning for warning in other.warnings if warning not in first.warnings]
    return first


@contextmanager
def naming_synthetic_inputs(feeds: Sequence[Tensor]) -> Iterator[None]:
    """Name the synthetic inputs in a failure: they are its likeliest cause, and the tool does not say so."""
    try:
        yield
    except CaseFailure as failure:
        made_up = ", ".join(f"'{item.name}' {list(item.shape or ())}" for item in feeds if item.made_up)
        if not made_up or isinstance(failure, CommandTimeout) or known_cause(failure.what):
            raise
        raise CaseFailure(
            failure, evidence=[f"no file gave {made_up}, so zeros were made up"], advice="feed inputs by name"
        ) from None


def help_text(job: Job, command: str) -> str:
    """A tool's usage text. Its exit status is ignored, since many tools exit with an error after it."""

    def ask() -> str:
        done = job.prepare(f"{command} 2>&1")
        require_started(done, job.case.runtime)
        return done.stdout

    return job.once(f"help {job.folder} {command}", ask)


def synthetic_warnings(job: Job, answers: Callable[[], Sequence[Answer]]) -> list[str]:
    """Look at what a model gave for a synthetic input. `answers` is called only if that could be NaN."""
    if job.samples or job.profile or (job.info and job.info.is_all_integer):
        return []
    import numpy as np

    try:
        given = answers()
        outputs = [tensor.raw() for answer in given for tensor in answer.outputs]
    except CaseFailure:
        return []  # no answer was asked for, so a tool that saves none has done no wrong
    scores = [entry.score or 0 for answer in given for entry in (*answer.topk, *(answer.boxes or ()))]
    return [] if all(np.isfinite(values).all() for values in (*outputs, np.array(scores))) else [NOT_FINITE]


def model_path(job: Job) -> Path:
    if job.model is None:
        raise CaseFailure(f"{job.case.runtime} needs a model; name one with model:")
    return job.model


def output_tensor(data: bytes | None, info: TensorInfo, fallback_dtype: str = "float32") -> Tensor:
    """The bytes that a tool saved, with what the model file says of them.

    Tools exit with status 0 after many errors, so a file of the right size is the proof.
    """
    import numpy as np

    name, dtype = info.name or "the model", info.dtype or fallback_dtype
    if not data:
        raise CaseFailure(f"the tool wrote no output for {name}; see the log")
    if dtype not in np.sctypeDict:
        raise CaseFailure(f"{name} is {dtype}, which cannot be read; build with float32 outputs")
    sides = tuple(side for side in info.shape or () if side)
    shape = sides if sides and sides == info.shape else None
    if shape and info.dtype and len(data) != (size := math.prod(shape) * np.dtype(dtype).itemsize):
        raise CaseFailure(f"the tool wrote {len(data)} bytes for {name}, which has {size}")
    return Tensor(data, dtype, shape, info.name, info.scale, info.zero_point)


def repeated(answers: Sequence[Answer]) -> Answer:
    """The first of several answers to one input. Those that differ go with it, so that each is judged."""
    first, *others = answers
    return replace(first, repeats=[other for other, _ in groupby(others) if other != first])


def sole_feed(job: Job, sample: Sample, **defaults: Any) -> Tensor:
    first, *others = job.feeds(sample, **defaults)
    if others:
        raise CaseFailure(
            f"the model has {len(others) + 1} inputs and {job.case.runtime} can feed one; "
            "leave inputs out to time it"
        )
    return first


def deployed_from_outputs(job: Job) -> str:
    """The path to the deployed files from a folder within the output folder, quoted for the shell."""
    return shlex.quote(posixpath.relpath(job.folder, f"{job.output_folder}/launch"))


def outside_cache(job: Job, folder: str, tool: str, arguments: str, variables: str = "") -> str:
    """A command that starts a tool in a fresh folder within the output folder, to keep the cache clean."""
    if shlex.split(tool)[0].startswith("./"):
        tool = f"{deployed_from_outputs(job)}/{tool}"
    path = f"{shlex.quote(job.output_folder)}/{folder}"
    return f"(mkdir {path} && cd {path} && {variables}{tool} {arguments})"
