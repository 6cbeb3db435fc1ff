"""One module a tool: which files and command it needs, and what its output means.

The names below are the interface for runtimes in other packages; see docs/reference/extending.md.
"""

from farm.errors import CaseFailure
from farm.results import Box, Latency, Layer, Metric, Prediction
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.job import Job
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor

__all__ = [
    "Answer",
    "Box",
    "CaseFailure",
    "Job",
    "Latency",
    "Layer",
    "Metric",
    "Prediction",
    "Reading",
    "Runtime",
    "Tensor",
]
