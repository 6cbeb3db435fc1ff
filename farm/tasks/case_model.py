"""What every task is given: a case's settings and labels, how its model is fed, and how outputs are read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

from pydantic import BaseModel

from farm.config.case import Case
from farm.config.fields import Section
from farm.config.inputs import Sample
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure, UsageError
from farm.formats.info import ModelInfo, TensorInfo
from farm.tasks.labels import Labels, read_labels
from farm.tasks.values import (
    Answer,
    Outcome,
)
from farm.tensors.fit import Fit, fit_of
from farm.tensors.raw import Tensor, output_position
from farm.tensors.shapes import as_declared, declarations


class CaseModel:
    Options: ClassVar[type[BaseModel]] = Section  # the keys under `task_options`
    Expect: ClassVar[type[BaseModel]] = Section  # its own keys under `expect`, each a `ByInput` map
    preprocess_defaults: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, case: Case, model: ModelInfo | None = None, output_scale: float | None = None) -> None:
        if self.preprocess_defaults:
            preprocess = case.settings.preprocess.over(self.preprocess_defaults)
            case = replace(case, settings=case.settings.model_copy(update={"preprocess": preprocess}))
        self.case = case
        self.settings = case.settings
        self.model = model
        self._output_scale = output_scale  # known only to the compiler's log

    @cached_property
    def options(self) -> Any:
        context = {"folder": self.case.suite.parent}
        return self.Options.model_validate(self.settings.task_options, context=context)

    @cached_property
    def expected(self) -> Any:
        written = self.settings.expect.of_tasks
        own = {key: written[key] for key in written.keys() & self.Expect.model_fields.keys()}
        return self.Expect.model_validate(own, context={"folder": self.case.suite.parent})

    @property
    def labels(self) -> Labels | None:
        try:
            return read_labels(self.settings.labels) if self.settings.labels else None
        except UsageError as error:
            raise CaseFailure(str(error)) from None

    @cached_property
    def recipe(self) -> Preprocess:
        """The suite's `preprocess`, completed from the model file."""
        from farm.tensors.feeds import recipe

        return recipe(self.settings, self.model.inputs if self.model else (), {})

    def fit(self, sample: Sample) -> Fit:
        """Where a sample's photo lies in the model's input. With no photo, it is the whole input."""
        from farm.tensors.photo import photo_size

        if (size := self.recipe.size) is None:
            raise CaseFailure("the model file does not give its input's size; set preprocess.size")
        return fit_of(photo_size(sample.photo), self.recipe) if sample.photo else Fit(size[::-1], size[::-1])

    def feed(self, sample: Sample, **defaults: Any) -> list[Tensor]:
        """A tensor for each of the model's inputs. `defaults` are a runtime's own `preprocess` values."""
        from farm.tensors.feeds import feeds

        return feeds(sample, self.settings, self.model.inputs if self.model else (), defaults)

    def completed(self, answer: Answer) -> Answer:
        """With what the suite and the model file say of its outputs filled in."""
        if outputs := list(answer.outputs):
            position = self._main_position(outputs)
            outputs[position] = self._as_described(outputs[position])
        return replace(answer, outputs=as_declared(outputs, self._declared))

    def main_tensor(self, answer: Answer) -> Tensor | None:
        """The output that the suite's `output` describes, by default the first."""
        tensor = answer.outputs[self._main_position(answer.outputs)] if answer.outputs else None
        return tensor if tensor and tensor.data else None

    @property
    def _declared(self) -> Sequence[TensorInfo]:
        return self.model.outputs if self.model else ()

    def _main_position(self, outputs: Sequence[Tensor]) -> int:
        wanted = self.settings.output.tensor
        return output_position(wanted, outputs, "output.tensor") if wanted else 0

    def _as_described(self, tensor: Tensor) -> Tensor:
        output = self.settings.output
        if output.dtype and output.dtype != tensor.dtype:
            tensor = replace(tensor, dtype=output.dtype, shape=None)
        from_build = self._output_scale if "int" in tensor.dtype else None
        return replace(
            tensor,
            shape=output.shape or tensor.shape,
            scale=output.scale or tensor.scale or from_build,
            zero_point=tensor.zero_point if output.zero_point is None else output.zero_point,
        )

    def is_synthetic(self, outcome: Outcome[Any]) -> bool:
        """Whether the model ran on zeros or noise, and not on a file or on a tool's own input."""
        return bool(self.model and self.model.inputs and outcome.answer.outputs and not outcome.sample.files)

    def output_flaw(self, answer: Answer, *, must_vary: bool, may_be_empty: bool = False) -> str | None:
        """An empty output, NaN, or one value throughout. One of a dynamic size may always be empty."""
        outputs = answer.outputs
        for tensor, declared in zip(outputs, declarations(outputs, self._declared), strict=True):
            if not (tensor.data or may_be_empty or None in (declared.shape or ())):
                return f"'{tensor.name}' is empty" if tensor.name and len(outputs) > 1 else "is empty"
        tensors = [tensor for tensor in outputs if tensor.data]
        if not all(tensor.is_finite() for tensor in tensors):
            return "holds NaN or infinity"
        several = any(tensor.raw().size > 1 for tensor in tensors)
        constant = several and all(len(set(tensor.extremes())) == 1 for tensor in tensors)
        return "is constant" if constant and must_vary else None
