"""Saved answers that stand in for a reference model: tensors, or the `inputs` of an earlier result."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import InputResult
from farm.tasks.base import Answer, Outcome, Task
from farm.tensors.agreement import in_order_of
from farm.tensors.arrays import load_array, load_arrays
from farm.tensors.raw import Tensor
from farm.text import read_text, shown

MAX_JSON_BYTES = 16 * 1024**2


def golden_outcomes(
    paths: Sequence[Path], ours: Sequence[Outcome[Any]], task: Task[Any]
) -> list[Outcome[Any]]:
    """One for each of `ours`, which say how many tensors belong to an input, and how raw bytes are read."""
    samples = [outcome.sample for outcome in ours]
    if len(paths) == 1 and paths[0].suffix.lower() == ".json":
        return _from_json(paths[0], samples, task)
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    by_file = [_tensors(file) for file in files if file.is_file()]
    saved = [tensor for tensors in by_file for tensor in tensors]
    counts = [len(outcome.answer.outputs) for outcome in ours]
    if len(saved) != sum(counts):
        if len(by_file) != len(samples) or not all(tensor.dtype for tensor in saved):
            raise CaseFailure(
                f"reference.golden holds {len(saved)} tensors; the inputs and outputs need {sum(counts)}"
            )
        counts = list(map(len, by_file))
    remaining, outcomes = iter(saved), []
    for mine, count in zip(ours, counts, strict=True):
        answer = Answer(_like(list(islice(remaining, count)), mine.answer.outputs))
        outcomes.append(Outcome(mine.sample, answer, task.decode(mine.sample, answer)))
    return outcomes


def _tensors(file: Path) -> list[Tensor]:
    if file.suffix.lower() == ".npy":
        return [Tensor.from_array(load_array(file), file.stem)]
    if file.suffix.lower() == ".npz":
        return [Tensor.from_array(array, name) for name, array in load_arrays(file).items()]
    return [Tensor(file.read_bytes(), "", name=file.stem)]


def _like(saved: list[Tensor], ours: list[Tensor]) -> list[Tensor]:
    """Raw bytes, and integers of the board's own type, are read as the board's are."""
    if len(saved) != len(ours):
        return saved
    return [
        replace(mine, data=golden.data, shape=golden.shape or _shape_if_whole(golden, mine))
        if golden.dtype in ("", mine.dtype)
        else golden
        for golden, mine in zip(in_order_of(ours, saved), ours, strict=True)
    ]


def _shape_if_whole(golden: Tensor, mine: Tensor) -> tuple[int, ...] | None:
    return mine.shape if len(golden.data) == len(mine.data) else None


def _from_json(path: Path, samples: Sequence[Sample], task: Task[Any]) -> list[Outcome[Any]]:
    form = "save the `inputs` of a case from `farm run --json`"
    try:
        saved = TypeAdapter(list[InputResult]).validate_json(read_text(path, MAX_JSON_BYTES))
    except ValidationError as failure:
        raise CaseFailure(f"{shown(path)}: {failure.errors()[0]['msg']}; {form}") from None
    by_name = {item.name: item for item in saved}
    if missing := [sample.name for sample in samples if sample.name not in by_name]:
        raise CaseFailure(f"{shown(path)}: has no answer for {missing[0]}; {form}")
    return [task.restored(sample, by_name[sample.name]) for sample in samples]
