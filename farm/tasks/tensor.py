"""Outputs with no meaning known: their shapes and statistics, a score, and agreement with a reference."""

from farm.config.inputs import Sample
from farm.tasks.base import Answer, Task


class TensorTask(Task[None]):
    def decode(self, sample: Sample, answer: Answer) -> None:
        return None
