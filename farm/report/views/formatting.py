"""Figures as people read them. What was not measured is a dash, never a zero."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import TypeGuard

from farm.history.record import in_utc
from farm.results import BUILT_IN_METRICS, Check, Prediction

MISSING = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"
LARGEST = 1e300  # beyond this, arithmetic on a figure could overflow
_NUMBERS = (int, float)
_JOINED_UNITS = {"": "", "%": "%", "1/s": "/s", "x": TIMES}
_SHARES = ("cpu_share", "late_frames")
_METRIC_TITLES = {
    "latency": "Latency",
    "load": "Model load",
    "p90": "p90 latency",
    "p99": "p99 latency",
    "late_frames": "Late frames",
    "sustained_fps": "Sustained rate",
    "contention": "Slowdown beside others",
    "throughput": "Throughput",
    "prefill_tokens_per_s": "Prefill",
    "decode_tokens_per_s": "Decode",
    "peak_memory": "Peak memory",
    "npu_memory": "NPU memory",
    "cpu_share": "Time on the CPU",
    "power": "Power",
    "energy": "Energy per inference",
    "top1": "Top-1",
    "map": "mAP",
    "map50": "mAP50",
}
_KEY_TITLES = {
    "max_ms": "Latency",
    "min_speedup": "Speed-up",
    "max_drop": "Drop in accuracy",
    "max_error": "Largest error",
    "min_cosine": "Cosine",
    "npu": "NPU",
}


def is_finite(value: object) -> TypeGuard[float]:
    return isinstance(value, _NUMBERS) and value is not True and value is not False and abs(value) < LARGEST


def number(value: float | None, digits: int = 4) -> str:
    """At most `digits` significant digits, and no padding: a tool's 0.72 stays 0.72."""
    if value is None:
        return MISSING
    if isinstance(value, int):
        return str(value)
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    rounded = f"{value:.{digits}g}"
    if "e-" in rounded and abs(value) >= 1e-7:
        return f"{Decimal(rounded):f}"
    return f"{value:.0f}" if "e+" in rounded and abs(value) < 1e12 else rounded


def quantity(value: object, unit: str | None = None, digits: int = 4) -> str:
    """Any value that a check or a fact may hold."""
    if value is None:
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return number(value, digits) + _JOINED_UNITS.get(unit or "", f" {unit}")
    if isinstance(value, Mapping):
        return ", ".join(f"{key}: {quantity(item, unit)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(quantity(item, unit) for item in value)
    return str(value)


def span(values: Iterable[float]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys(map(number, ordered[:1] + ordered[-1:]))) or MISSING


def ms(value: float | None) -> str:
    return quantity(value, "ms")


def is_score(name: str) -> bool:
    """Whether a built-in task gives this metric, on a labelled set."""
    known = BUILT_IN_METRICS.get(name)
    return known.kind == "quality" if known else _title_from_task(name) is not None


def _title_from_task(name: str) -> str | None:
    from farm.tasks.registry import task_metric  # imports every task, which most reports do not need

    return (declared := task_metric(name)) and declared.title


def is_share(name: str, unit: str) -> bool:
    """Such a metric is stored from 0 to 1, and shown in percent."""
    return not unit and (name in _SHARES or is_score(name))


def axis_scale(name: str, unit: str) -> tuple[int, str]:
    """What a chart multiplies a metric by, and the unit that it is then in."""
    return (100, "%") if is_share(name, unit) else (1, "per second" if unit == "1/s" else unit)


def metric(value: float | None, unit: str, name: str = "") -> str:
    return percent(value) if is_share(name, unit) else quantity(value, unit)


def metrics(values: Collection[float], unit: str, name: str) -> list[str]:
    """As `metric`, for the many points of a chart."""
    if is_share(name, unit):
        return list(map(percent, values))
    plain, suffix = [f"{value:.4g}" for value in values], _JOINED_UNITS.get(unit, f" {unit}")
    is_plain = not "".join(plain).islower()  # no exponent, nan or inf
    return [text + suffix for text in (plain if is_plain else map(number, values))]


def metric_title(name: str) -> str:
    return _METRIC_TITLES.get(name) or _title_from_task(name) or name


def capitalised(title: str) -> str:
    """A case's id keeps its letters."""
    return title if "[" in title.partition(" ")[0] else title[:1].upper() + title[1:]


def shape(sides: Iterable[int] | None) -> str:
    return MISSING if sides is None else TIMES.join(map(str, sides)) or "scalar"


def times(ratio: float | None) -> str:
    return MISSING if ratio is None else number(ratio, 3) + TIMES


def percent(fraction: float | None) -> str:
    return f"{fraction:.1%}" if is_finite(fraction) else number(fraction)


def percent_range(ends: Iterable[float]) -> str:
    return " to ".join(map(percent, ends))


def times_range(ends: Iterable[float]) -> str:
    return " to ".join(map(times, ends))


def signed_percent(fraction: float) -> str:
    """From three times as much, a ratio is easier to read."""
    return times(1 + fraction) if fraction >= 2 else f"{fraction:+z.1%}"


def change(new: float | None, old: float | None) -> str:
    return signed_percent(new / old - 1) if is_finite(new) and is_finite(old) and old > 0 else ""


def duration(seconds: float | None) -> str:
    if not is_finite(seconds):
        return MISSING
    if seconds < 59.5:
        return f"{number(seconds, 2)} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = {"h": minutes // 60, "min": minutes % 60, "s": rest if minutes < 60 else 0}
    return " ".join(f"{amount} {unit}" for unit, amount in parts.items() if amount)


def moment(time: datetime) -> str:
    return f"{in_utc(time):%Y-%m-%d %H:%M} UTC"


def day(time: datetime) -> str:
    return f"{time.day} {time:%b}"


@lru_cache(maxsize=4096)
def run_time(run_id: str) -> datetime | None:
    """When a run started, as its id tells."""
    try:
        return datetime.fromisoformat(run_id[:16]) if re.match(r"\d{8}T\d{6}Z", run_id) else None
    except ValueError:
        return None


def count(amount: int, noun: str) -> str:
    return f"{amount} {noun}" + ("" if amount == 1 else "s")


def shortened(name: str, longest: int = 80) -> str:
    """Leave out the middle of a long name, since generated names differ at their ends."""
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"


def short_hash(text: str | None) -> str:
    """Cut a hex digest to twelve digits. Any other text stays whole."""
    if text is None:
        return "none"
    return text[:12] if len(text) >= 32 and not text.strip("0123456789abcdef") else text


def class_name(prediction: Prediction | None) -> str:
    if prediction is None or (prediction.label is None and prediction.index is None):
        return "no answer"
    return prediction.label or f"class {prediction.index}"


def titled(name: str) -> str:
    """A name made of keys, such as "net[npu] peak_memory" or "min_speedup", as a heading."""
    words = [
        _KEY_TITLES.get(word) or (metric_title(word) if "_" in word else _METRIC_TITLES.get(word, word))
        for word in name.split(" ")
    ]
    words[1:] = [
        word[0].lower() + word[1:] if word[1:2].islower() and word not in name else word for word in words[1:]
    ]
    return capitalised(" ".join(words)) if words[0].islower() else " ".join(words)


def check_name(check: Check) -> str:
    if check.name == "soak outputs":
        return "Outputs that differed during the soak"
    return metric_title(check.metric) if check.metric and " " not in check.name else titled(check.name)


def _check_figure(value: object, check: Check, digits: int) -> str:
    if is_finite(value) and (check.percent or is_share(check.metric or "", check.unit or "")):
        return number(100.0 * value, digits) + "%"
    return quantity(value, check.unit, digits)


def check_value(check: Check) -> str:
    if check.value is None and not check.passed and (check.passed is None or check.bound):
        return "not measured"
    return _check_figure(check.value, check, _telling_digits(check))


def check_limit(check: Check) -> str:
    if (check.bound, check.limit, check.unit) == ("max", 0, None):
        return "none allowed"
    sign = {"max": "≤ ", "min": "≥ ", None: ""}[check.bound]
    limit = _check_figure(check.limit, check, _telling_digits(check))
    return MISSING if check.limit is None else sign + limit


def _telling_digits(check: Check) -> int:
    """Enough digits to tell value from limit: a failed 4.0002 must not read as its limit of 4."""
    tried = range(4, 18) if is_finite(check.value) and is_finite(check.limit) else ()
    return next((digits for digits in tried if number(check.value, digits) != number(check.limit, digits)), 4)


def margin(check: Check) -> str:
    """The room left before the limit: negative when it is broken."""
    if check.bound is None or not is_finite(check.value) or not is_finite(check.limit):
        return ""
    room = check.limit - check.value if check.bound == "max" else check.value - check.limit
    text = ("+" if room > 0 else "") + _check_figure(room, check, 3)
    # A share of a Celsius figure means nothing. A share of a share, or one past -100%, confuses.
    if abs(room) <= abs(check.limit) != 0 and not text.endswith(("C", "%")):
        text += f" ({room / abs(check.limit):+.1%})"
    return text
