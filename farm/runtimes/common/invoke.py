"""Starting a vendor's tool, once or many times, and deciding whether it worked."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from subprocess import CompletedProcess

from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.runtimes.base import Reading
from farm.runtimes.common.numbers import NO_RESULT
from farm.runtimes.job import Job, require_success
from farm.tensors.raw import Tensor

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
    own_words = reading.failure and not reading.failure.startswith(NO_RESULT)
    if own_words:
        done = CompletedProcess(done.args, done.returncode, "", reading.failure)
    require_success(done, tool)
    if reading.failure:
        raise CaseFailure(f"{tool} failed: {reading.failure}" if own_words else reading.failure)
    return reading


def help_text(job: Job, command: str) -> str:
    """What a tool says of its own arguments, asked once. Its exit status means nothing here."""
    memo = f"help {job.folder} {command}"
    if memo not in job.bench.learnt:
        job.bench.learnt[memo] = job.run(f"{command} 2>&1").stdout
    return str(job.bench.learnt[memo])


def model_path(job: Job) -> Path:
    if job.model is None:
        raise CaseFailure(f"{job.case.runtime} needs a model; name one with model:")
    return job.model


def sole_input(job: Job) -> TensorInfo:
    """The tensor that an input is fed to. `input` is a guess, for a model whose header cannot be read."""
    inputs = job.info.inputs if job.info else ()
    if len(inputs) > 1:
        raise CaseFailure(
            f"the model has {len(inputs)} inputs and {job.case.runtime} can feed one; "
            "leave inputs out to time it"
        )
    return inputs[0] if inputs else TensorInfo("input")


def output_tensor(data: bytes, info: TensorInfo, fallback_dtype: str) -> Tensor:
    """The bytes that a tool saved, with what the model file says of them."""
    shape = tuple(side for side in info.shape or () if side)
    known = shape if shape and shape == info.shape else None
    return Tensor(data, info.dtype or fallback_dtype, known, info.name, info.scale, info.zero_point)
