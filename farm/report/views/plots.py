"""Chart geometry. A chart is drawn in a box of WIDTH by HEIGHT that the page stretches to fit."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

from farm.report.views.formatting import LARGEST, capitalised, count, duration, is_finite, number, quantity
from farm.results import CaseResult, Latency, Trace
from farm.results.stream import StreamResult

WIDTH, HEIGHT = 600, 100
MAX_POINTS = 240
MAX_DOTS = 60
# An axis spans at least this share of its values, so that harmless jitter does not look like a cliff.
MIN_SPAN = 0.04
_DIGIT_WIDTH = 14  # in a chart as narrow as a phone

Point = tuple[float, float]


class Pin(NamedTuple):
    """A numbered point that links to its case. `left` and `top` are CSS percentages."""

    left: str
    top: str
    text: str
    tip: str
    url: str
    look: str


class Chart(NamedTuple):
    title: str
    y_labels: list[str]  # top, middle, bottom
    x_labels: Sequence[str]
    line: str
    legend: str
    x_places: Sequence[str] = ()  # of the labels, as CSS percentages, unless they are evenly spaced
    dots: str = ""
    marked: str = ""  # bad points, drawn as squares
    level: int | None = None  # the height of the dashed line
    bands: str = ""  # the moments of bad runs, whether or not they gave a value
    changes: str = ""
    best: str = ""
    tips: str = ""  # for the script, a line for each point
    spots: str = ""  # and for each of those its x and its run, which a case's charts mostly share
    pins: Sequence[Pin] = ()


def chart(
    title: str,
    points: Sequence[Point],
    x_labels: Sequence[str] | Mapping[float, str],
    *,
    level: float | None = None,
    level_name: str = "",
    bad: Collection[float] = (),
    bad_name: str = "bad run",
    changes: Collection[float] = (),
    change_name: str = "changed files or setup",
    breaks: Collection[float] = (),
    best: float | None = None,
    tips: Mapping[float, str] | None = None,
    runs: tuple[str, ...] = (),
    x_range: tuple[float, float] | None = None,
    from_zero: bool = False,
    most_dots: int = MAX_DOTS,
) -> Chart | None:
    """`points` come in the order of x, within `x_range`. The line is not drawn across `breaks`.

    `bad`, `changes`, `breaks`, `best` and the keys of `tips` and `x_labels` are values of x.
    `runs` has the id of each tip's run, with whose date the script starts the tip.
    """
    points = _thinned([(x, y) for x, y in points if abs(x) < LARGEST and abs(y) < LARGEST])
    if not points:
        return None
    xs, ys = zip(*points, strict=True)
    low, high = axis_ends([*ys, *[0.0] * from_zero, *filter(is_finite, [level])])
    ends = x_range or (xs[0], xs[-1])

    def heights(values: Sequence[float]) -> list[int]:
        return [round(HEIGHT * (high - y) / (high - low)) for y in values]

    def uprights(places: Collection[float]) -> str:
        return "".join([f"M{x} 0v{HEIGHT}" for x in sorted(set(_across(tuple(places), *ends)))])

    places = [f"{x} {y}" for x, y in zip(_across(xs, *ends), heights(ys), strict=True)]
    good, marked, line = places, [], "M" + " ".join(places)
    if bad:
        good = [place for x, place in zip(xs, places, strict=True) if x not in bad]
        marked = [place for x, place in zip(xs, places, strict=True) if x in bad]
    if breaks:
        joined = [False, *(not any(a <= x <= b for x in breaks) for a, b in pairwise(xs))]
        line = "".join((" " if joins else "M") + place for joins, place in zip(joined, places, strict=True))
    ticks = _spaced(x_labels, *ends) if isinstance(x_labels, Mapping) else {}
    keys = {f"╌ {level_name}": is_finite(level), f"■ {bad_name}": bad, f"┊ {change_name}": changes}
    return Chart(
        title=title,
        y_labels=axis_labels(high, low),
        x_labels=list(ticks.values()) if isinstance(x_labels, Mapping) else x_labels,
        x_places=list(ticks),
        line=line,
        dots=_dots(good) if len(places) <= most_dots else "",
        marked=_dots(marked) if len(bad) <= most_dots else "",
        level=heights([level])[0] if is_finite(level) else None,
        legend=" \N{EM SPACE}".join(key for key, shown in (keys | {"◉ best": best in xs}).items() if shown),
        bands=uprights(bad),
        changes=uprights(changes),
        best=_dots([places[xs.index(best)]]) if best in xs else "",
        tips="\n".join([tip.replace("\n", " ").replace("\r", " ") for tip in tips.values()]) if tips else "",
        spots=_spots(tuple(tips), runs, *ends) if tips else "",
    )


@lru_cache(maxsize=64)
def _spots(xs: tuple[float, ...], runs: tuple[str, ...], first: float, last: float) -> str:
    pairs = zip_longest(_across(xs, first, last), runs, fillvalue="")
    return "\n".join(f"{x}\t{run if str(run).isprintable() else ''}" for x, run in pairs)


def _spaced(labels: Mapping[float, str], first: float, last: float) -> dict[str, str]:
    """Labels by their place, without those that would run into their neighbour."""
    kept: dict[int, str] = {}
    for x, label in sorted(zip(_across(tuple(labels), first, last), labels.values(), strict=True)):
        if not kept or x - max(kept) >= _DIGIT_WIDTH * (len(label) + 1):
            kept[x] = label
    return {share(x, WIDTH): label for x, label in kept.items()}


@lru_cache(maxsize=64)  # the charts of a page mostly share their runs
def _across(xs: tuple[float, ...], first: float, last: float) -> list[int]:
    return [round(WIDTH * ((x - first) / (last - first))) if last > first else WIDTH // 2 for x in xs]


def _dots(places: Sequence[str]) -> str:
    return f"M{'h.01M'.join(places)}h.01" if places else ""


def axis_ends(values: Sequence[float]) -> tuple[float, float]:
    """Round ends that hold every value, and have a round middle."""
    low, high = min(values), max(values)
    if (size := max(abs(low), abs(high))) < 1e-9:
        return 0.0, 1.0
    spare = max(MIN_SPAN * size - (high - low), 0) / 2
    low, high = (max(low - spare, 0.0) if low >= 0 else low - spare), high + spare
    step = 10.0 ** math.floor(math.log10((high - low) / 3))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return first * step, (last + (last - first) % 2) * step


def axis_labels(start: float, end: float) -> list[str]:
    return [number(value, 6) for value in (start, (start + end) / 2, end)]


def _thinned(points: list[Point]) -> list[Point]:
    """Keep both ends, and each stretch's lowest and highest point, so that no spike is lost."""
    if len(points) <= MAX_POINTS:
        return points
    size = -(-2 * len(points) // MAX_POINTS)
    kept = {points[0], points[-1]}
    for start in range(0, len(points), size):
        stretch = sorted(points[start : start + size], key=lambda point: point[1])
        kept |= {stretch[0], stretch[-1]}
    return sorted(kept)


def samples_chart(case: CaseResult) -> Chart | None:
    samples = case.samples_ms
    statistic = "median" if case.latency_ms and case.latency_ms.median is not None else "mean"
    return chart(
        f"Latency of {count(len(samples), 'iteration')}, ms",
        list(enumerate(samples)),
        ("1", str(len(samples))),
        level=case.typical_ms,
        level_name=statistic,
    )


def trace_charts(traces: Sequence[Trace], stream: StreamResult | None = None) -> list[Chart]:
    """Each sensor over time, below a stream's latency and late frames. All share one axis."""
    frames, slowed_at = (_frame_traces(stream), stream.slowed_at_s) if stream else ([], None)
    series = [
        (one, sorted(p for p in one.points if is_finite(p[0]) and p[0] >= 0)) for one in (*frames, *traces)
    ]
    end = max((points[-1][0] for _, points in series if points), default=0)
    charts = (
        chart(
            f"{capitalised(trace.name)}, {trace.unit}".rstrip(", "),
            points,
            [duration(end * part) for part in (0, 0.5, 1)],
            level=trace.idle,
            level_name=f"{'one frame' if trace in frames else 'idle'}, {quantity(trace.idle, trace.unit, 3)}",
            changes=[slowed_at] if is_finite(slowed_at) and 0 <= slowed_at <= end else [],
            change_name=f"slowed at {duration(slowed_at)}",
            tips={x: f"{duration(x)}: {quantity(y, trace.unit)}" for x, y in _thinned(points) if stream},
            x_range=(0, end),
            from_zero=trace in frames,
            most_dots=1,
        )
        for trace, points in series
    )
    return list(filter(None, charts))


def _frame_traces(stream: StreamResult) -> list[Trace]:
    """The dashed level of the two latencies is the time from one frame to the next."""
    period, points = 1000 / stream.fps if stream.fps else None, stream.points
    late = [(point.at_s, 100 * point.late) for point in points if point.late is not None]
    worst = [(point.at_s, point.worst_ms) for point in points if stream.source != "windows"]
    return [
        Trace(name="median latency", unit="ms", points=[(p.at_s, p.median_ms) for p in points], idle=period),
        Trace(name="slowest frame", unit="ms", points=worst, idle=period),
        Trace(name="late frames", unit="%", points=late),
    ]


def share(value: float | None, whole: float | None) -> str:
    """A bar's length, as a CSS percentage."""
    if not is_finite(value) or not is_finite(whole) or whole <= 0:
        return "0%"
    return f"{min(max(value / whole, 0), 1):.1%}"


def summary_bars(latency: Latency) -> list[tuple[str, str]]:
    """Bars from zero for whichever figures a tool printed, when it gave no samples."""
    printed = {"min": latency.min, "median": latency.median, "mean": latency.mean, "max": latency.max}
    known = {name: value for name, value in printed.items() if is_finite(value)}
    return [(name, share(value, max(known.values()))) for name, value in known.items()]
