"""Pulsar2's estimate of each operator's time: a Chrome trace of the tasks on the NPU's engines."""

import json
import math
import re
from collections import Counter
from pathlib import Path

from farm.results import Layer

_LARGEST_TRACE = 256 << 20
# A task is named for its operator, after `ld:` or `st:` and before the numbers of its slice.
_TRANSFER = re.compile(r"^(?:ld|st):")
_SLICE = re.compile(r"(?:_s\d{1,9}(?:_gop|_sp)?(?:_{1,2}\d{1,9}){0,3}|(?:_\d{1,9}){1,2}(?:__\d{1,9})?)$")


def read_trace(path: Path) -> list[Layer]:
    """Raises ValueError for a trace that cannot be read.

    The engines work at once, so each moment is shared among the operators that are busy in it.
    The layers then add up to the time for which the NPU is busy.
    """
    if path.stat().st_size > _LARGEST_TRACE:
        raise ValueError("it is larger than 256 MiB")
    edges = []
    try:
        trace = json.loads(path.read_bytes())
        for event in trace["traceEvents"] if isinstance(trace, dict) else trace:
            if event.get("ph") == "X":
                name = _SLICE.sub("", _TRANSFER.sub("", event["name"])) or event["name"]
                start, length = float(event["ts"]), float(event["dur"])
                if not (math.isfinite(start) and 0 <= length < math.inf):
                    raise ValueError("a task has no possible time")
                edges += [(start, name, 1), (start + length, name, -1)]
    except (KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise ValueError("it is not a list of tasks") from None
    if not edges:
        raise ValueError("it holds no tasks")
    microseconds: dict[str, float] = {}
    busy: Counter[str] = Counter()
    before = 0.0
    for moment, name, change in sorted(edges, key=lambda edge: edge[0]):
        for working in busy:
            microseconds[working] += (moment - before) / len(busy)
        microseconds.setdefault(name, 0)
        busy += Counter({name: change})
        before = moment
    return [Layer(name=name, ms=time / 1000, on="npu", estimate=True) for name, time in microseconds.items()]
