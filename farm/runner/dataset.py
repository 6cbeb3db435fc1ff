"""Runs a labelled set through a case, in batches that fit the board's disk."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from farm.config.answers import Accuracy
from farm.config.inputs import Sample
from farm.errors import DiskFull
from farm.lab.station import Station
from farm.runner.answers import keep_picture
from farm.runner.launcher import Launcher
from farm.runner.reference import ReferenceHost, reference_launcher
from farm.tasks.scoring import SetScoring
from farm.tasks.values import Outcome, Scores

BATCH_INPUTS = 50
BATCH_BYTES = 64 * 1024**2


def measure_dataset(
    launcher: Launcher, accuracy: Accuracy, station: Station, host: ReferenceHost, folder: Path
) -> Scores:
    reference = launcher.case.settings.expect.reference
    on_host = reference_launcher(launcher, reference) if reference and not reference.golden else None
    scoring = SetScoring(launcher.task, accuracy, on_host.task if on_host else None)
    for batch, outcomes in _batches(launcher, station, scoring.samples):
        theirs = host.answers(on_host, batch) if on_host else [None] * len(batch)
        for outcome, other in zip(outcomes, theirs, strict=True):
            scoring.add(outcome, other)
    return scoring.scores(partial(keep_picture, folder, launcher.task.thumbnail_side))


def _file_bytes(sample: Sample) -> int:
    return sum(path.stat().st_size for path in sample.files.values())


def _tensor_bytes(launcher: Launcher) -> int:
    """At most, for one inference. Outputs can be larger than the input."""
    height, width = launcher.task.recipe.size or (0, 0)
    shapes = [output.shape or () for output in launcher.info.outputs] if launcher.info else []
    return 4 * max(height * width * 3, sum(math.prod(side or 1 for side in shape) for shape in shapes))


def _batches(
    launcher: Launcher, station: Station, samples: Sequence[Sample]
) -> Iterator[tuple[Sequence[Sample], list[Outcome[Any]]]]:
    largest = max(_tensor_bytes(launcher), *(_file_bytes(sample) for sample in samples), 1)
    size = max(1, min(BATCH_INPUTS, min(BATCH_BYTES, station.board.limits.cache_size // 2) // largest))
    done = 0
    while batch := samples[done : done + size]:
        station.status(f"accuracy: {done} of {len(samples)}")
        try:
            outcomes = launcher.answers_for(station, batch)
        except DiskFull:
            if len(batch) == 1:
                raise
            size = len(batch) // 2
            continue
        finally:
            station.tidy()
        done += len(batch)
        yield batch, outcomes
