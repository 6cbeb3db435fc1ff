"""Benchmark and regression-test neural networks on a shelf of edge NPU boards.

The public Python interface is the two functions here and the names in `farm.runtimes` and `farm.tasks`.
pytest loads this package in every project, so it imports nothing until it is used. PYTEST_DONT_REWRITE
"""

from collections.abc import Iterable
from os import PathLike
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pandas import DataFrame

__version__ = "0.3.0"
__all__ = ["__version__", "judge_latency", "load_results"]


def judge_latency(values: Iterable[float]) -> Literal["learning", "ok", "suspect", "regressed", "improved"]:
    """The verdict on the last of one case's latencies, which come oldest first."""
    from farm.stats import tracker

    return tracker.judge_latency(list(values))


def load_results(
    path: str | PathLike[str] = "reports", rows: Literal["cases", "samples", "layers"] = "cases"
) -> "DataFrame":
    """Stored results as a table. `path` is a reports folder, a workspace or one run's folder."""
    from farm.history import table

    return table.load_results(path, rows)
