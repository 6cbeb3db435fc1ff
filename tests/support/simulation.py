"""Nights, gates and comparisons with assumed noise, judged by the product's own statistics. Seeded."""

import math
import random
from collections import Counter
from dataclasses import dataclass

from farm.results import Metric
from farm.stats.ab import PairedTest
from farm.stats.baseline import Ticks
from farm.stats.baseline_state import LEARNING_RUNS, Point
from farm.stats.confirm import NightlyTest, TrackedFigure
from farm.stats.paired import speedup_interval
from farm.stats.scale import Scale
from farm.stats.shifts import STEP_RUNS
from farm.stats.tracker import Tracker

NOISES = (0.003, 0.01, 0.03)
NIGHTS = 60
STEP = 1.05
METRICS = ("latency", "throughput", "peak_memory", "power", "energy")
LASTING_SPIKES = 0.25  # the share that last all night, and so survive a re-run
# What ten iterations that each vary by 0.3% leave in their median and in their mean.
_MEDIAN_JITTER, _MEAN_JITTER = 0.003 * 0.372, 0.003 / math.sqrt(10)


@dataclass(frozen=True)
class World:
    """What is assumed of a board, and how its nights are judged."""

    noise: float
    runner: bool = True  # with re-runs and A/B; otherwise from history alone
    rebuilt: bool = False  # new files every night
    metrics: int = 1
    slow_share: float = 0  # of the processes, on a board with two speeds
    slow_factor: float = 1
    autocorrelation: float = 0  # from night to night; all of the noise is then the night's
    spike_chance: float = 0.02
    tails: int = 0  # the degrees of freedom of Student's t that a night's noise has, in place of a bell curve
    wander: float = 0  # each night's step of a random walk, as a share of the noise


class Board:
    """Of every three, one prints samples, one only their mean, and one is near 0.72 ms in ticks of 0.01.

    Each metric has its own noise and short spikes. A spike that lasts all night spoils them all.
    """

    def __init__(self, number, world, chance):
        self._world, self._chance = world, chance
        self._jitter = _MEAN_JITTER if number % 3 == 1 else _MEDIAN_JITTER
        self.tick = 0.01 if number % 3 == 2 else None
        self.true_ms = chance.uniform(0.70, 0.74) if self.tick else chance.uniform(2, 50)
        self.slow_share = world.slow_share
        self.metrics = {
            name: Metric.built_in(name, 1, resolution=self.tick if name == "latency" else None)
            for name in METRICS[: world.metrics]
        }
        self._night_noise = world.noise / (1 if world.autocorrelation else math.sqrt(2))
        self._launch_noise = math.hypot(0 if world.autocorrelation else self._night_noise, self._jitter)
        self._drift = {name: chance.gauss(0, self._night_noise) for name in self.metrics}
        self._lasting = 1

    def next_night(self):
        kept = self._world.autocorrelation
        fresh = self._night_noise * math.sqrt(1 - kept**2)
        if freedom := self._world.tails:
            fresh /= math.sqrt(self._chance.gammavariate(freedom / 2, 2) / freedom)
        if self._world.wander:
            self.true_ms *= math.exp(self._chance.gauss(0, self._world.wander * self._world.noise))
        self._drift = {name: kept * was + self._chance.gauss(0, fresh) for name, was in self._drift.items()}
        self._lasting = self._spike(LASTING_SPIKES)

    def launch(self, factor):
        chance, figures = self._chance, {}
        if self.slow_share and chance.random() < self.slow_share:
            factor *= self._world.slow_factor
        for name, drift in self._drift.items():
            luck = math.exp(chance.gauss(drift, self._launch_noise)) * self._spike(1 - LASTING_SPIKES)
            cost = self.true_ms * factor * self._lasting * luck
            figures[name] = 1000 / cost if name == "throughput" else cost
        if self.tick:
            figures["latency"] = round(figures["latency"], 2)
        return figures

    def _spike(self, share):
        chance = self._chance
        return chance.uniform(1.05, 1.30) if chance.random() < self._world.spike_chance * share else 1


def side_by_side(test, old, new):
    while test.pairs_wanted:
        test.add(*((old(), new()) if test.old_goes_first else (new(), old())[::-1]))
    return test.results()


class Watch:
    """Judges a board's nights."""

    def __init__(self, number, world, chance):
        self.board, self._world = Board(number, world, chance), world
        # History alone is not told the tick, as `judge_latency` is not.
        self._trackers = {
            name: Tracker(Scale.of(metric), Ticks(stated=metric.resolution if world.runner else None))
            for name, metric in self.board.metrics.items()
        }
        self._good, self._nights = None, 0

    def fails(self, factor=1.0, files="", setup="old"):
        """Whether the next night does."""
        board = self.board
        board.next_night()
        self._nights += 1
        files = str(self._nights) if self._world.rebuilt else files
        points = {
            name: Point(value, files=files, setup=setup) for name, value in board.launch(factor).items()
        }
        if not self._world.runner:
            return "regressed" in [self._trackers[name].add(point) for name, point in points.items()]
        good_files, good_factor = self._good or (files, factor)
        test = NightlyTest(
            {
                name: TrackedFigure(board.metrics[name], point, self._trackers[name])
                for name, point in points.items()
            }
        )
        while test.reruns_wanted:
            test.add_rerun(board.launch(factor))
        sides = (lambda: board.launch(good_factor)), (lambda: board.launch(factor))
        nights = test.conclude(side_by_side(test.paired_test(), *sides) if files != good_files else {})
        verdicts = {night.verdict for night in nights.values()}
        if not verdicts & {"suspect", "regressed"}:
            self._good = (files, factor)
        return "regressed" in verdicts


def _watches(world, count, seed):
    chance = random.Random(f"{seed} {world}".replace(", tails=0, wander=0", ""))
    return (Watch(number, world, chance) for number in range(count))


def _settled_watches(world, count, seed, nights_left):
    chance = random.Random(seed)
    for watch in _watches(world, count, f"{seed} {nights_left}"):
        for _ in range(chance.randrange(LEARNING_RUNS, NIGHTS - nights_left)):
            watch.fails()
        yield watch


def false_alarms(world, count, seed):
    """Nights that fail in 1000 after learning, when nothing slows. Each night of an alarm counts."""
    wrong = 0
    for watch in _watches(world, count, seed):
        wrong += sum([watch.fails() for _ in range(NIGHTS)][LEARNING_RUNS - 1 :])
    return 1000 * wrong / (count * (NIGHTS - LEARNING_RUNS + 1))


def detected(world, count, seed, *, within, files="", setup="old"):
    """The percentage of histories in which a 5% step, at a random night, fails in time."""
    watches = _settled_watches(world, count, seed, within)
    return 100 * sum(any(watch.fails(STEP, files, setup) for _ in range(within)) for watch in watches) / count


def harmless_changes_failed(world, count, seed):
    """The percentage of harmless recorded changes after which a night fails, while they are watched."""
    watches = _settled_watches(world, count, seed, STEP_RUNS)
    return 100 * sum(any(watch.fails(setup="new") for _ in range(STEP_RUNS)) for watch in watches) / count


def creep_detected(world, count, seed, *, rate=0.001, size=0.1):
    """The percentage of histories that are red on the night when a steady creep reaches `size`."""
    nights = round(math.log1p(size) / math.log1p(rate))
    watches = _settled_watches(world, count, seed, 0)
    return (
        100
        * sum([watch.fails((1 + rate) ** night) for night in range(1, nights + 1)][-1] for watch in watches)
        / count
    )


def stuck_detected(world, count, seed, *, within):
    """The percentage of histories in which a board that keeps its slower speed fails in time."""
    caught = 0
    for watch in _settled_watches(world, count, seed, within):
        watch.board.slow_share = 1
        caught += any(watch.fails() for _ in range(within))
    return 100 * caught / count


def gates(noise, count, seed, *, factor=1.0, cases=20):
    """The percentage of gates with each outcome, when their first case changes by `factor`.

    The computer is shared: each launch has all of the noise, and one in twenty has a spike.
    """
    world = World(noise * math.sqrt(2), spike_chance=0.05 / (1 - LASTING_SPIKES))
    chance, outcomes = random.Random(f"{seed} gate {noise} {factor}"), Counter()

    def verdict(number, change):
        board = Board(number, world, chance)
        found = side_by_side(
            PairedTest(board.metrics, cases=cases), lambda: board.launch(1), lambda: board.launch(change)
        )
        return found["latency"].verdict

    for gate in range(count):
        verdicts = {verdict(gate, factor)}
        if verdicts != {"worse"}:
            verdicts |= {verdict(number, 1) for number in range(1, cases)}
        outcomes[next((bad for bad in ("worse", "undecided") if bad in verdicts), "passed")] += 1
    return {outcome: 100 * outcomes[outcome] / count for outcome in ("passed", "worse", "undecided")}


def coverage(noise, count, seed, rounds):
    """The percentage of comparisons whose interval holds the true speed-up, on a board that drifts."""
    covered, chance = 0, random.Random(f"{seed} compare {noise} {rounds}")

    def timed(board, drift):
        board.next_night()
        return board.launch(drift)["latency"]

    for number in range(count):
        cpu, npu = Board(number % 2, World(noise), chance), Board(number, World(noise), chance)
        drifts = [math.exp(chance.gauss(0, noise)) for _ in range(rounds)]
        times = ([timed(board, drift) for drift in drifts] for board in (cpu, npu))
        _, interval = speedup_interval(*times, npu_resolution_ms=npu.tick)
        covered += interval is not None and interval[0] <= cpu.true_ms / npu.true_ms <= interval[1]
    return 100 * covered / count
