"""A sample's files to one tensor for each of a model's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from farm.config.answers import TaskSettings
from farm.config.inputs import Sample
from farm.formats.info import TensorInfo
from farm.tensors.preprocess import complete, input_tensor
from farm.tensors.raw import Tensor


def feeds(
    sample: Sample, settings: TaskSettings, inputs: Sequence[TensorInfo], defaults: Mapping[str, Any]
) -> list[Tensor]:
    """In the model's order, under its names. An input that the sample lacks is made up, and says so."""
    given = []
    if sample.path:
        recipe = complete(settings.preprocess, next(iter(inputs), None), defaults)
        given.append(input_tensor(sample.path, recipe, inputs))
    return given + [_zeros(wanted) for wanted in inputs[len(given) :]]


def _zeros(wanted: TensorInfo) -> Tensor:
    array = np.zeros([side or 1 for side in wanted.shape or ()], wanted.dtype or "float32")
    return replace(Tensor.from_array(array, wanted.name), made_up=True)
