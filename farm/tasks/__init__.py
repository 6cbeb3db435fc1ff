"""What a model is for: its feeds, the meaning of its outputs, and the checks on them.

These names are the public surface for a task in another package. See docs/reference/task-plugins.md.
"""

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.results import Check
from farm.tasks.base import Answer, Outcome, Task

__all__ = ["Answer", "CaseFailure", "Check", "Outcome", "Sample", "Task"]
