"""The numbers that a suite's patterns capture, and `parse.metrics`."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from farm.config.case import Case
from farm.config.parse import ParsedMetric
from farm.errors import CaseFailure
from farm.results.metrics import BUILT_IN_METRICS, LOAD_METRICS, Better, Metric, MetricType
from farm.runtimes.common.logs import Transcript

# Each is held against a metric's unit or, where it has none, its name.
_RATE = re.compile(r"/ ?(?:s|sec|second|min)$|(?:^|_)(?:[fqit]ps|per_s|per_sec|per_second)$")
_TIME = re.compile(r"(?:^|_)(?:s|ms|us|µs|ns|cycles)(?:/\w+)?$")
_COST = re.compile(r"(?:^|_)(?:[kmg]i?b|bytes|[muµ]?[wj])$")
_SPELLINGS = {"1/s": ("/s", "fps", "qps"), "tok/s": ("token/s", "tokens/s", "t/s")}


def captured(match: re.Match[str]) -> str:
    return next((group for group in match.groups() if group is not None), "")


def last_digit(printed: Iterable[str]) -> int | None:
    """The power of ten of the finest digit that was printed. None for numbers with an exponent."""
    numbers = list(printed)
    if any("e" in number.lower() for number in numbers):
        return None
    return -max(len(number.strip().partition(".")[2]) for number in numbers)


def metric_type(name: str, metric: ParsedMetric) -> MetricType:
    """Its unit, direction and kind. Raises CaseFailure where they are in doubt."""
    if name == "latency":
        raise CaseFailure("read the latency with parse.sample or parse.mean")
    unit = (metric.unit or "").lower()
    # A tool's own percentile, in its own unit, wins over the built-in one.
    if (built_in := BUILT_IN_METRICS.get(name)) and not (name in LOAD_METRICS and (unit or metric.better)):
        if unit and unit not in (built_in.unit.lower(), *_SPELLINGS.get(built_in.unit, ())):
            usual = f"in {built_in.unit}" if built_in.unit else "from 0 to 1"
            raise CaseFailure(f"{name} is always {usual}; give a figure in {metric.unit} a name of its own")
        if metric.better not in (None, built_in.better):
            raise CaseFailure(f"{built_in.better} is always better for {name}; remove `better`")
        return built_in
    is_rate, is_time, is_cost = (pattern.search(unit or name) for pattern in (_RATE, _TIME, _COST))
    evident: Better | None = "higher" if is_rate else "lower" if is_time or is_cost else None
    if not (better := metric.better or evident):
        raise CaseFailure(f"say which way is good for {name}, with `better: higher` or `better: lower`")
    return MetricType(metric.unit or "", better, "timing" if is_rate or is_time else "resource")


def check_metrics(case: Case) -> Iterator[tuple[str, str]]:
    for name, metric in case.settings.parse.metrics.items() if case.settings.parse else ():
        try:
            metric_type(name, metric)
        except CaseFailure as mistake:
            yield f"parse.metrics.{name}", str(mistake)


def read_metrics(
    wanted: Mapping[str, ParsedMetric], logs: Sequence[Transcript], *, worst: bool = False
) -> tuple[list[Metric], list[str]]:
    """Each metric's last or worst match in the first log that has one, and a warning for each not read."""
    metrics, warnings = [], []
    for name, metric in wanted.items():
        unit, better, kind = metric_type(name, metric)
        matches = next(filter(None, (log.find(metric.pattern) for log in logs)), None)
        if not matches:
            warnings.append(f"{name} was not measured: nothing matches parse.metrics.{name}")
            continue
        printed = captured(matches[-1])
        if worst and (numbers := [text for text in map(captured, matches) if math.isfinite(_number(text))]):
            printed = (max if better == "lower" else min)(numbers, key=_number)
        if not math.isfinite(value := _number(printed)):
            warnings.append(f"{name} was not measured: its pattern captured '{printed[:40]}', not a number")
            continue
        digit = last_digit([printed])
        tick = None if digit is None else 10.0**digit
        metrics.append(Metric(name=name, value=value, unit=unit, better=better, kind=kind, resolution=tick))
    return metrics, warnings


def _number(printed: str) -> float:
    try:
        return float(printed)
    except ValueError:
        return math.nan
