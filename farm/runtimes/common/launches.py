"""Tools that are launched more than once, take one tensor, or write where they are started."""

import posixpath
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.runtimes.base import Reading
from farm.runtimes.common.invoke import absorb
from farm.runtimes.job import Job
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor


def repeated(answers: Sequence[Answer]) -> Answer:
    """The first of several answers to one input. Those that differ go with it, so that each is judged."""
    first, *others = answers
    return replace(first, repeats=[other for other, _ in groupby(others) if other != first])


def joined(first: Reading, others: Iterable[Reading]) -> Reading:
    for other in others:
        absorb(first, other)
    return first


def sole_feed(job: Job, sample: Sample, **defaults: Any) -> Tensor:
    first, *others = job.feeds(sample, **defaults)
    if others:
        raise CaseFailure(
            f"the model has {len(others) + 1} inputs and {job.case.runtime} can feed one; "
            "leave inputs out to time it"
        )
    return first


def deployed_from_outputs(job: Job) -> str:
    """The way from a folder within the output folder to the deployed files, quoted for the shell."""
    return shlex.quote(posixpath.relpath(job.folder, f"{job.output_folder}/launch"))


def outside_cache(job: Job, folder: str, tool: str, arguments: str, variables: str = "") -> str:
    """A command that starts a tool in a fresh folder within the output folder, to keep the cache clean."""
    if shlex.split(tool)[0].startswith("./"):
        tool = f"{deployed_from_outputs(job)}/{tool}"
    path = f"{shlex.quote(job.output_folder)}/{folder}"
    return f"(mkdir {path} && cd {path} && {variables}{tool} {arguments})"
