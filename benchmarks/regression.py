"""Simulates nights and comparisons with assumed noise, and judges them with the product's own code.

Run it as `python -m benchmarks.regression`. It is seeded, and exits 1 if a goal is missed.
"""

import argparse
import math
import random
import statistics
import sys
from collections.abc import Iterator

from benchmarks.figure import Figure
from farm.stats.baseline import Ticks
from farm.stats.confirm import judge_night
from farm.stats.paired import speedup_interval
from farm.stats.tracker import LEARNING_RUNS, Point, Tracker

NOISES = (0.003, 0.01, 0.03)
NIGHTS = 60
STEP = 1.05
SAMPLES = 10
SPIKE_CHANCE = 0.02
LASTING_SPIKES = 0.25  # the share that last all night, and so survive a re-run


class SimulatedCase:
    """Of every three, one prints samples, one only their mean, and one is near 0.72 ms in ticks of 0.01."""

    def __init__(self, number: int, noise: float, chance: random.Random) -> None:
        self._noise, self._chance = noise, chance
        self._summary = statistics.fmean if number % 3 == 1 else statistics.median
        self.tick = 0.01 if number % 3 == 2 else None
        self.true_ms = chance.uniform(0.70, 0.74) if self.tick else chance.uniform(2, 50)

    def luck(self, share_of_spikes: float) -> float:
        """Half of the variance, and perhaps a spike."""
        chance = self._chance
        spike = chance.uniform(1.05, 1.30) if chance.random() < SPIKE_CHANCE * share_of_spikes else 1
        return spike * math.exp(chance.gauss(0, self._noise / math.sqrt(2)))

    def run(self, factor: float) -> float:
        """One process: its own luck on top of the night's, and a little jitter in each iteration."""
        chance = self._chance
        ms = self.true_ms * factor * self.luck(1 - LASTING_SPIKES)
        figure = self._summary([ms * (1 + chance.gauss(0, 0.003)) for _ in range(SAMPLES)])
        return round(figure, 2) if self.tick else figure


class Watch:
    """Judges a case's nights from history alone, or as the runner does, with re-runs and A/B."""

    def __init__(self, case: SimulatedCase, *, runner: bool) -> None:
        self._case, self._runner = case, runner
        # History alone is not told the tick, as `judge_latency` is not.
        self._tracker = Tracker(ticks=Ticks(stated=case.tick if runner else None))
        self._good = ("", 1.0)

    def night(self, factor: float = 1.0, files: str = "") -> str:
        case, (good_files, good_factor) = self._case, self._good
        luck = case.luck(LASTING_SPIKES)
        if not self._runner:
            return self._tracker.add(Point(case.run(factor * luck)))
        last_good = (lambda: case.run(good_factor * luck)) if files != good_files else None
        point = Point(case.run(factor * luck), files=files)
        verdict = judge_night(self._tracker, point, lambda: case.run(factor * luck), last_good).verdict
        if verdict not in ("suspect", "regressed"):
            self._good = (files, factor)
        return verdict


def _watches(noise: float, count: int, seed: str, *, runner: bool) -> Iterator[Watch]:
    chance = random.Random(f"{seed} {noise} {runner}")
    return (Watch(SimulatedCase(number, noise, chance), runner=runner) for number in range(count))


def false_alarms(noise: float, count: int, seed: str, *, runner: bool, rebuilt: bool = False) -> float:
    """Nights called `regressed` in 1000 after learning, when nothing slows. Each night of an alarm counts."""
    wrong = 0
    for watch in _watches(noise, count, f"{seed} quiet {rebuilt}", runner=runner):
        verdicts = [watch.night(files=str(night) if rebuilt else "") for night in range(NIGHTS)]
        wrong += verdicts[LEARNING_RUNS - 1 :].count("regressed")
    return 1000 * wrong / (count * (NIGHTS - LEARNING_RUNS + 1))


def detected(noise: float, count: int, seed: str, *, runner: bool, new_files: bool, within: int) -> float:
    """The percentage of histories in which a 5% step, at a random night, fails in time."""
    caught, chance = 0, random.Random(seed)
    for watch in _watches(noise, count, f"{seed} step {new_files}", runner=runner):
        for _ in range(chance.randrange(LEARNING_RUNS, NIGHTS - within)):
            watch.night()
        caught += any(watch.night(STEP, "new" if new_files else "") == "regressed" for _ in range(within))
    return 100 * caught / count


def coverage(noise: float, count: int, seed: str, rounds: int) -> float:
    """The percentage of comparisons whose interval holds the true speed-up, on a board that drifts."""
    covered, chance = 0, random.Random(f"{seed} compare {noise} {rounds}")
    for number in range(count):
        cpu, npu = SimulatedCase(number % 2, noise, chance), SimulatedCase(number, noise, chance)
        drifts = [math.exp(chance.gauss(0, noise)) for _ in range(rounds)]
        _, interval = speedup_interval(
            [cpu.run(drift * cpu.luck(LASTING_SPIKES)) for drift in drifts],
            [npu.run(drift * npu.luck(LASTING_SPIKES)) for drift in drifts],
            npu_resolution_ms=npu.tick,
        )
        covered += interval is not None and interval[0] <= cpu.true_ms / npu.true_ms <= interval[1]
    return 100 * covered / count


def figures(noise: float, count: int, seed: str) -> Iterator[Figure]:
    ways = (
        ("history alone", False, False),
        ("with re-runs", True, False),
        ("A/B, new files nightly", True, True),
    )
    for name, runner, rebuilt in ways:
        rate = false_alarms(noise, count, seed, runner=runner, rebuilt=rebuilt)
        yield Figure(f"false `regressed` in 1000 nights, {name}", rate, most=3)
    gated = noise <= 0.01
    for name, runner, _ in ways[:2]:
        share = detected(noise, count, seed, runner=runner, new_files=False, within=3)
        yield Figure(f"% of 5% steps failed within 3 nights, {name}", share, least=97 if gated else None)
    share = detected(noise, count, seed, runner=True, new_files=True, within=1)
    yield Figure("% of 5% steps failed on the first night, A/B", share, least=98 if gated else None)
    for rounds in (3, 6, 10):
        share = coverage(noise, 3 * count, seed, rounds)
        yield Figure(f"% of speed-up intervals that cover, {rounds} rounds", share, least=93, most=97)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=3000, help="for each figure")
    parser.add_argument("--seed", default="1")
    options = parser.parse_args()
    missed = 0
    for noise in NOISES:
        print(f"Simulated noise of {noise:.1%}, {options.histories} histories")
        for figure in figures(noise, options.histories, options.seed):
            print(f"  {figure}", flush=True)
            missed += not figure.holds
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
