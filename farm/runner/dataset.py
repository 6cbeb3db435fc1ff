"""Runs a labelled set through a case, in batches that fit the board's disk."""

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
    scorer = launcher.task.scorer(accuracy, partial(save_thumbnail, folder))
    reference = launcher.case.settings.expect.reference
    on_host = reference_launcher(launcher, reference) if reference and not reference.golden else None
    for batch, outcomes in _batches(launcher, station, scorer.samples):
        theirs = host.answers(on_host, batch) if on_host else [None] * len(batch)
        for outcome, other in zip(outcomes, theirs, strict=True):
            scorer.add(outcome, other)
    return scorer.scores()


def _batches(
    launcher: Launcher, station: Station, samples: Sequence[Sample]
) -> Iterator[tuple[Sequence[Sample], list[Outcome[Any]]]]:
    height, width = launcher.job(station, ()).preprocess().size or (0, 0)
    largest = max(
        height * width * 3 * 4,
        *(path.stat().st_size for sample in samples for path in sample.files.values()),
        1,
    )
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
