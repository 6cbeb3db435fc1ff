"""Saved answers that stand in for a reference model: tensors, or a detector's boxes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import InputResult
from farm.tasks.base import Answer, Task
from farm.tensors.agreement import in_order_of
from farm.tensors.arrays import load_array, load_arrays
from farm.tensors.raw import Tensor
from farm.text import read_text, shown

MAX_BOXES_BYTES = 16 * 1024**2


def golden_answers(
    paths: Sequence[Path], samples: Sequence[Sample], ours: Sequence[Answer], task: Task[Any]
) -> list[Answer]:
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    if len(paths) == 1 and paths[0].suffix.lower() == ".json":
        return _saved_boxes(paths[0], samples, task.settings.label_offset)
    by_file = [_tensors(file) for file in files if file.is_file()]
    saved = [tensor for tensors in by_file for tensor in tensors]
    counts = [len(answer.outputs) for answer in ours]
    if len(saved) != sum(counts):
        one_file_each = len(by_file) == len(samples) and all(tensor.dtype for tensor in saved)
        if task.compares_tensors or not one_file_each:
            raise CaseFailure(
                f"reference.golden holds {len(saved)} tensors; the inputs and outputs need {sum(counts)}"
            )
        counts = list(map(len, by_file))
    remaining = iter(saved)
    groups = [[next(remaining) for _ in range(count)] for count in counts]
    return [Answer(outputs=_like(group, answer.outputs)) for group, answer in zip(groups, ours, strict=True)]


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


def _saved_boxes(path: Path, samples: Sequence[Sample], label_offset: int) -> list[Answer]:
    """The `inputs` of an earlier result."""
    form = "save the `inputs` of a case from `farm run --json`"
    try:
        saved = TypeAdapter(list[InputResult]).validate_json(read_text(path, MAX_BOXES_BYTES))
    except ValidationError as failure:
        raise CaseFailure(f"{shown(path)}: {failure.errors()[0]['msg']}; {form}") from None
    boxes = {
        item.name: [
            box if box.index is None else box.model_copy(update={"index": box.index + label_offset})
            for box in item.boxes
        ]
        for item in saved
    }
    if missing := [sample.name for sample in samples if sample.name not in boxes]:
        raise CaseFailure(f"{shown(path)}: has no boxes for {missing[0]}; {form}")
    return [Answer(boxes=boxes[sample.name]) for sample in samples]
