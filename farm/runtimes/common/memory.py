"""The memory that a tool prints, as a metric."""

from farm.results import Metric

_MIB = 1024**2


def from_bytes(name: str, size: int) -> Metric:
    return Metric.built_in(name, size / _MIB, resolution=1 / _MIB)
