"""A measured figure beside its goal, and the means to measure a whole process."""

import math
import os
import subprocess
import sys
from typing import NamedTuple, NoReturn


class Figure(NamedTuple):
    name: str
    value: float
    least: float | None = None
    most: float | None = None

    @property
    def holds(self) -> bool:
        return (self.least or 0) <= self.value <= (math.inf if self.most is None else self.most)

    def __str__(self) -> str:
        bounds = (("at least", self.least), ("at most", self.most))
        goal = ", ".join(f"{words} {bound:g}" for words, bound in bounds if bound is not None)
        return f"{self.name:<72}{self.value:8.2f}  {goal}{'' if self.holds else '  MISSED'}".rstrip()


def conclude(figures: list[Figure]) -> NoReturn:
    print(*figures, sep="\n")
    sys.exit(0 if all(figure.holds for figure in figures) else 1)


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


# A child inherits its parent's peak memory, so a bare interpreter stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6)
"""


def cost_of(command: list[str], cwd: os.PathLike[str] | None = None) -> Cost:
    """Run a command that must succeed. The peak is that of its largest process."""
    argv = [sys.executable, "-S", "-c", _MEASURE, *command]
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return Cost(*map(float, done.stdout.split()))
