"""The figures of launches: which are possible, and what several add up to."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from farm.config.suite import SHARES
from farm.errors import CaseFailure
from farm.results import BUILT_IN_METRICS, Latency, Layer, Metric
from farm.results.metrics import SAMPLES_FOR_TAIL
from farm.runtimes import Reading

_ZERO_TIME = "the tool gave a time of 0, which is no measurement; make it print more digits"


def possible(reading: Reading) -> Reading:
    """The reading without figures that cannot be true. Raises CaseFailure if nothing is left."""
    summary = reading.latency
    times = reading.samples_ms or list(summary.model_dump(exclude={"n"}).values() if summary else ())
    if any(time is not None and not 0 <= time < math.inf for time in times):
        raise CaseFailure("the tool gave a time that is negative or not a number")
    doubts = []
    if (summary := reading.summary) and not (summary.typical if summary.typical is not None else any(times)):
        reading = replace(reading, samples_ms=[], latency=None)
        doubts.append(_ZERO_TIME)
    sound = [metric for metric in reading.metrics if _is_possible(metric)]
    doubts += [f"{m.name} cannot be {m.value}, so it was left out" for m in reading.metrics if m not in sound]
    if not (reading.summary or sound or any(not answer.is_empty for answer in reading.answers)):
        raise CaseFailure("; ".join(doubts) or "the tool printed no result")
    return replace(reading, metrics=sound, warnings=[*reading.warnings, *doubts])


def _is_possible(metric: Metric) -> bool:
    if metric.value is None or not math.isfinite(metric.value):
        return False
    if metric.name in SHARES:
        return 0 <= metric.value <= 1
    return metric.value > 0 or not (metric.kind == "timing" or metric.name in BUILT_IN_METRICS)


def launch_metrics(reading: Reading) -> dict[str, Metric]:
    """Every figure of one launch, its latency among them."""
    times = {"latency": reading.summary.typical if reading.summary else None, "load": reading.load_ms}
    views = [Metric.built_in(name, ms) for name, ms in times.items() if ms is not None]
    return {metric.name: metric for metric in (*views, *reading.metrics)}


def metrics_by_launch(
    readings: Sequence[Reading], pooled: Mapping[str, Metric]
) -> Iterator[dict[str, Metric]]:
    """What each launch printed, with its part of what was measured beside it, such as power."""
    printed = list(map(launch_metrics, readings))
    beside = {name: metric for name, metric in pooled.items() if not any(name in own for own in printed)}
    for number, own in enumerate(printed):
        values = {name: m.runs[number] for name, m in beside.items() if number < len(m.runs)}
        yield (
            beside | {name: beside[name].model_copy(update={"value": v}) for name, v in values.items()} | own
        )


def pooled_latency(readings: Sequence[Reading], *, of_streams: bool = False) -> Latency | None:
    """Summaries pool into a minimum, maximum and mean. Long streams also give the median of their medians."""
    if readings and all(reading.samples_ms for reading in readings):
        return Latency.of([sample for reading in readings for sample in reading.samples_ms])
    summaries = [summary for reading in readings if (summary := reading.summary)]
    if len(summaries) < 2:
        return summaries[0] if summaries else None
    pooled = {}
    for name, combine in (("n", sum), ("min", min), ("max", max), ("mean", statistics.mean)):
        values = [getattr(summary, name) for summary in summaries]
        pooled[name] = None if None in values else combine(values)
    if of_streams:
        pooled["median"] = statistics.median(summary.median or 0 for summary in summaries)
    return Latency.model_validate(pooled)


def pooled_metrics(readings: Sequence[Reading]) -> dict[str, Metric]:
    """Each metric's median over the launches. One that any launch lacks, or gave as 0, was not measured."""
    by_name: dict[str, list[Metric]] = {}
    for metric in (metric for reading in readings for metric in reading.metrics):
        by_name.setdefault(metric.name, []).append(metric)
    pooled = {}
    for name, metrics in by_name.items():
        runs = [metric.value for metric in metrics if metric.value is not None]
        if len(runs) >= len(readings):
            pooled[name] = metrics[0].model_copy(update={"value": statistics.median(runs), "runs": runs})
    return pooled


def fifths_of(samples: Sequence[float]) -> list[float]:
    """The median of each fifth."""
    parts = (samples[len(samples) * n // 5 : len(samples) * (n + 1) // 5] for n in range(5))
    return [statistics.median(part) for part in parts if part]


def tails(readings: Sequence[Reading], asked: int | None = None) -> list[Metric]:
    """Of all the launches' samples, if there are enough. `asked` stands for a count that is not printed."""
    latency = pooled_latency(readings) or Latency()
    enough = [name for name, n in SAMPLES_FOR_TAIL.items() if (latency.n or asked or n) >= n]
    return [Metric.built_in(name, ms) for name in enough if (ms := getattr(latency, name))]


def contention(beside: Reading, alone: Reading) -> list[Metric]:
    slow, fast = (reading.summary.typical if reading.summary else None for reading in (beside, alone))
    return [Metric.built_in("contention", slow / fast)] if slow and fast else []


def cpu_share(layers: Sequence[Layer]) -> list[Metric]:
    """The share of the time that the CPU took, if every layer was timed and placed."""
    total = sum(layer.ms or 0 for layer in layers)
    if not total or any(layer.estimate or (layer.ms and layer.on == "unknown") for layer in layers):
        return []
    return [Metric.built_in("cpu_share", sum(layer.ms or 0 for layer in layers if layer.on == "cpu") / total)]
