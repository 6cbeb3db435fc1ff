"""A measured figure beside its goal, and the means to measure a whole process."""

import math
import os
import subprocess
import sys
import time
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


def cost_of(command: list[str], cwd: os.PathLike[str] | None = None) -> Cost:
    """Run a command that must succeed. The peak is that of its largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=cwd, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    with process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed:\n{errors.decode()[-2000:]}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1000)
