"""Simulates nights, gates and comparisons with assumed noise, and judges them with the product's own code.

Run it as `python -m benchmarks.regression`. It is seeded, and exits 1 if a goal is missed.
"""

import argparse
import sys
from collections.abc import Iterator

from benchmarks.figure import Figure
from tests.support.simulation import (
    NOISES,
    World,
    coverage,
    creep_detected,
    detected,
    false_alarms,
    gates,
    harmless_changes_failed,
    stuck_detected,
)

WAYS = (("history alone", False), ("with re-runs", True))
FALSE = "false `regressed` in 1000 nights"
ROUGH = {"tails": 3, "wander": 0.1, "autocorrelation": 0.6}


def steady(count: int, seed: str) -> Iterator[Figure]:
    for noise in NOISES:
        at, gated = f"{noise:.1%} noise:", noise <= 0.01
        for way, runner in WAYS:
            world = World(noise, runner)
            yield Figure(f"{at} {FALSE}, {way}", false_alarms(world, count, seed), most=3)
            share = detected(world, count, seed, within=3)
            yield Figure(f"{at} % of 5% steps failed in 3 nights, {way}", share, least=97 if gated else None)
        share = detected(World(noise), count, seed, within=1, files="new")
        yield Figure(f"{at} % of 5% steps in the files failed at once", share, least=98 if gated else 95)
        rate = false_alarms(World(noise, rebuilt=True), count // 3, seed)
        yield Figure(f"{at} {FALSE}, A/B every night", rate, most=3)
        for rounds in (3, 6, 10):
            share = coverage(noise, 3 * count, seed, rounds)
            yield Figure(
                f"{at} % of speed-up intervals that cover, {rounds} rounds", share, least=93, most=97
            )


def five_metrics(count: int, seed: str) -> Iterator[Figure]:
    for noise in NOISES:
        rate = false_alarms(World(noise, metrics=5), count // 3, seed)
        yield Figure(f"{noise:.1%} noise: false failures in 1000 nights, five metrics", rate, most=3)


def related_nights(count: int, seed: str) -> Iterator[Figure]:
    for noise in NOISES:
        for way, runner in WAYS:
            rate = false_alarms(World(noise, runner, autocorrelation=0.6), count, seed)
            yield Figure(f"{noise:.1%} noise: {FALSE}, correlated, {way}", rate, most=5)
    share = detected(World(0.01, autocorrelation=0.6), count // 3, seed, within=5)
    yield Figure("1.0% noise: % of 5% steps failed in 5 correlated nights", share)


def rough_nights(count: int, seed: str) -> Iterator[Figure]:
    kinds = {"heavy tails": {"tails": 3}, "drift": {"wander": 0.1}, "both, correlated": ROUGH}
    for noise in NOISES[1:]:
        for name, kind in kinds.items():
            yield Figure(
                f"{noise:.1%} noise: {FALSE}, {name}", false_alarms(World(noise, **kind), count // 3, seed)
            )


def small_losses(count: int, seed: str) -> Iterator[Figure]:
    for way, runner in WAYS:
        share = detected(World(0.03, runner), count, seed, within=7, setup="new")
        yield Figure(f"3.0% noise: % of dated 5% steps failed in 7 nights, {way}", share, least=85)
        share = creep_detected(World(0.03, runner), count // 6, seed)
        yield Figure(f"3.0% noise: % of creeps that are red at 10%, {way}", share, least=95)
    for name, world in (("independent", World(0.03)), ("correlated", World(0.03, autocorrelation=0.6))):
        share = harmless_changes_failed(world, count // 3, seed)
        yield Figure(f"3.0% noise: % of harmless changes that fail, {name} nights", share)


def two_speeds(count: int, seed: str) -> Iterator[Figure]:
    for factor in (1.05, 1.3):
        for way, runner in WAYS:
            at = f"{factor - 1:+.0%}, {way}:"
            for share in (0.3, 0.6):
                rate = false_alarms(
                    World(0.01, runner, slow_share=share, slow_factor=factor), count // 3, seed
                )
                yield Figure(f"{at} {FALSE}, {share:.0%} slow", rate, most=5)
            world = World(0.01, runner, slow_share=1 / 3, slow_factor=factor)
            caught = stuck_detected(world, count // 3, seed, within=15)
            yield Figure(f"{at} % of stuck boards failed in 15 nights", caught, least=90)


def gate(count: int, seed: str) -> Iterator[Figure]:
    for noise in (0.01, 0.03, 0.05):
        at, unchanged = f"{noise:.0%} noise: % of gates of 20 cases", gates(noise, count // 3, seed)
        yield Figure(f"{at} that fail with no change", unchanged["worse"], most=1)
        yield Figure(f"{at} undecided with no change", unchanged["undecided"], most=2)
        yield Figure(
            f"{at} that fail a 6% slowdown", gates(noise, count // 3, seed, factor=1.06)["worse"], least=98
        )


PARTS = {
    part.__name__: part
    for part in (steady, five_metrics, related_nights, rough_nights, small_losses, two_speeds, gate)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=3000, help="for each figure; a third for slow ones")
    parser.add_argument("--seed", default="1")
    parser.add_argument("--only", choices=PARTS, action="append")
    options = parser.parse_args()
    missed = 0
    for name in options.only or PARTS:
        print(f"Simulated: {name.replace('_', ' ')}")
        for figure in PARTS[name](options.histories, options.seed):
            print(f"  {figure}", flush=True)
            missed += not figure.holds
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
