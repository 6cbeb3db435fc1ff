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
from farm.runner.launcher import Launcher
from farm.runner.logs import save_thumbnail
from farm.runner.reference import ReferenceHost, reference_launcher
from farm.tasks.base import Outcome, Scores

BATCH_INPUTS = 50
BATCH_BYTES = 64 * 1024**2


def measure_dataset(
    launcher: Launcher, accuracy: Accuracy, station: Station, host: ReferenceHost, folder: Path
) -> Scores:
    scorer = launcher.task.scorer(
        accuracy, partial(save_thumbnail, folder, side=launcher.task.thumbnail_side)
    )
    reference = launcher.case.settings.expect.reference
    on_host = reference_launcher(launcher, reference) if reference and not reference.golden else None
    for batch, outcomes in _batches(launcher, station, scorer.samples):
        theirs = host.answers(on_host, batch) if on_host else [None] * len(batch)
        for outcome, other in zip(outcomes, theirs, strict=True):
            scorer.add(outcome, other)
    return scorer.scores()


def _file_bytes(sample: Sample) -> int:
    return sum(path.stat().st_size for path in sample.files.values())


def _tensor_bytes(launcher: Launcher, station: Station) -> int:
    """At most, for one inference. A detector's outputs can be larger than its input."""
    height, width = launcher.job(station, ()).preprocess().size or (0, 0)
    shapes = [output.shape or () for output in launcher.info.outputs] if launcher.info else []
    return 4 * max(height * width * 3, sum(math.prod(side or 1 for side in shape) for shape in shapes))


def _batches(
    launcher: Launcher, station: Station, samples: Sequence[Sample]
) -> Iterator[tuple[Sequence[Sample], list[Outcome[Any]]]]:
    largest = max(_tensor_bytes(launcher, station), *(_file_bytes(sample) for sample in samples), 1)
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
