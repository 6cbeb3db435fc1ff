"""The plain rule for accuracy and other quality metrics, which do not vary from launch to launch."""

from dataclasses import dataclass, field

from farm.results.trend import TrendVerdict
from farm.stats.baseline_state import Point
from farm.stats.scale import Scale
from farm.stats.tracker import CLEARING_RUNS, Alarm

_TOLERANCE = 0.01
_MOST_FOR_ONE_SAMPLE = 0.03
_SMALL = 0.1


def tolerance(usual: float, resolution: float | None) -> float:
    """One point of a share, 1% of a larger figure, or a tenth of a small one. One sample may flip, too."""
    size, one_sample = abs(usual), min(resolution or 0, _MOST_FOR_ONE_SAMPLE)
    # A small figure that counts no samples, such as a squared error, moves by less when one flips.
    if size < _SMALL and resolution and abs(size / resolution - round(size / resolution)) > 1e-6:
        one_sample = 0
    return max(_TOLERANCE * max(1, size) * min(1, size / _SMALL), one_sample) * (1 + 1e-7) + 1e-12


@dataclass
class QualityTracker:
    """Holds each run against the first, or against a better level that three runs in a row have kept."""

    scale: Scale
    level: float | None = None
    count: int = 0
    newest: list[Point] = field(default_factory=list)  # of the good runs
    alarm: Alarm | None = None

    def add(self, point: Point, resolution: float | None) -> TrendVerdict:
        if self.level is None:
            self.restart(point)
            return "learning"
        sign, allowed = self.scale.sign, tolerance(self.level, resolution)
        drop = sign * (point.value - self.level)
        if drop > allowed:
            limit = round(self.level + sign * allowed, 6)
            self.alarm = self.alarm or Alarm(
                self.level, limit, limit, self.newest[-1], point, point, point.run
            )
            return "regressed"
        self.alarm, self.count, self.newest = None, self.count + 1, [*self.newest, point][-CLEARING_RUNS:]
        self.level = sign * min(sign * self.level, max(sign * run.value for run in self.newest))
        return "improved" if -drop > allowed else "ok"

    def restart(self, point: Point) -> None:
        self.level, self.count, self.newest, self.alarm = point.value, 1, [point], None
