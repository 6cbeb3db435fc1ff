"""Chart geometry. A chart is drawn in a box of WIDTH by HEIGHT that the page stretches to fit."""

from collections.abc import Sequence
from dataclasses import dataclass

from farm.report.views.formatting import count, duration, is_finite, number
from farm.results import CaseResult, Latency, Prediction, SoakPoint

WIDTH, HEIGHT = 600, 100
MAX_POINTS = 240
MAX_DOTS = 60
# An axis spans at least this share of its values, so that harmless jitter does not look like a cliff.
MIN_SPAN = 0.04

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    title: str
    y_labels: list[str]  # top, middle, bottom
    x_labels: tuple[str, str]
    line: str
    dots: str
    marked: str  # points drawn as squares
    level: int | None  # the height of the dashed line
    legend: str


def _chart(
    title: str,
    points: Sequence[Point],
    x_labels: tuple[str, str],
    *,
    level: float | None = None,
    marked_from: float | None = None,
    legend: str = "",
) -> Chart | None:
    points = _thinned([(x, y) for x, y in points if is_finite(x) and is_finite(y)])
    if not points:
        return None
    low, high = _axis([y for _, y in points] + ([level] if is_finite(level) else []))
    first, span = points[0][0], points[-1][0] - points[0][0]

    def height(y: float) -> int:
        return round(HEIGHT * (high - y) / (high - low))

    places = [f"{round(WIDTH * ((x - first) / span if span else 0.5))} {height(y)}" for x, y in points]
    plain = len(points) if marked_from is None else sum(x < marked_from for x, _ in points)
    return Chart(
        title=title,
        y_labels=[number(value, 3) for value in (high, (low + high) / 2, low)],
        x_labels=x_labels,
        line="M" + " ".join(places),
        dots=_dots(places[:plain]) if len(places) <= MAX_DOTS else "",
        marked=_dots(places[plain:]),
        level=height(level) if is_finite(level) else None,
        legend=legend,
    )


def _dots(places: Sequence[str]) -> str:
    return "".join(f"M{place}h.01" for place in places)


def _axis(values: Sequence[float]) -> tuple[float, float]:
    low, high = min(values), max(values)
    spare = max(MIN_SPAN * max(abs(low), abs(high), 1e-6) - (high - low), 0) / 2
    return (max(low - spare, 0.0) if low >= 0 else low - spare), high + spare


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
    return _chart(
        f"Latency of {count(len(samples), 'iteration')}, ms",
        list(enumerate(samples)),
        ("1", str(len(samples))),
        level=case.typical_ms,
        legend=f"╌ {statistic}" if is_finite(case.typical_ms) else "",
    )


def trend_chart(case: CaseResult, run_id: str) -> Chart | None:
    """A case's recent runs up to this one, with those since the first bad run marked."""
    if case.trend is None:
        return None
    by_run = {point.run: point.ms for point in case.trend.recent}
    if case.typical_ms is not None:
        by_run.setdefault(run_id, case.typical_ms)
    if len(by_run) < 2:
        return None
    runs = list(by_run)
    first_bad = runs.index(case.trend.first_bad_run) if case.trend.first_bad_run in by_run else None
    legend = ["╌ baseline"] * is_finite(case.trend.baseline_ms) + ["■ bad"] * (first_bad is not None)
    return _chart(
        f"Latency over {len(runs)} runs, ms",
        list(enumerate(by_run.values())),
        ("oldest", "this run" if runs[-1] == run_id else "newest"),
        level=case.trend.baseline_ms,
        marked_from=first_bad,
        legend=" \N{EM SPACE}".join(legend),
    )


def soak_charts(soak: Sequence[SoakPoint]) -> list[Chart]:
    """The temperature, then each case's latency on a scale of its own."""
    series: dict[str, list[Point]] = {"Temperature, °C": []}
    for point in sorted((point for point in soak if is_finite(point.elapsed_s)), key=lambda p: p.elapsed_s):
        for title, value in ("Temperature, °C", point.temperature_c), (f"{point.case}, ms", point.latency_ms):
            if is_finite(value):
                series.setdefault(title, []).append((point.elapsed_s, value))
    charts = (
        _chart(title, points, (duration(points[0][0]), duration(points[-1][0])))
        for title, points in series.items()
        if points
    )
    return [chart for chart in charts if chart]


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


def score_scale(topk: Sequence[Prediction]) -> float:
    """Probabilities fill a bar at 1. Larger scores, such as logits, fill it at the best of them."""
    return max([1.0, *(guess.score for guess in topk if is_finite(guess.score))])
