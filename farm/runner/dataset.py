"""Top-1 and top-5 over a labelled set, in batches that fit the board's disk."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from farm.config.answers import Accuracy
from farm.config.inputs import is_photo
from farm.errors import CaseFailure, DiskFull, UsageError
from farm.lab.station import Station
from farm.results import AccuracyResult, Check, Mistake, Prediction
from farm.results.checks import limit_check
from farm.runner.launcher import Launcher, Outcome
from farm.runner.logs import save_thumbnail
from farm.runner.reference import ReferenceHost, reference_launcher
from farm.tasks.classification.dataset import Example, read_dataset
from farm.tasks.classification.ranking import TOP_K

BATCH_INPUTS = 50
BATCH_BYTES = 64 * 1024**2
MISTAKES_SHOWN = 48
_Z_95 = 1.959964


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """95%. Unlike the normal approximation it stays honest at 0%, at 100% and on small sets."""
    spread = _Z_95 * math.sqrt(right * (total - right) / total + _Z_95**2 / 4)
    centre, scale = right + _Z_95**2 / 2, total + _Z_95**2
    low, high = (centre - spread) / scale, (centre + spread) / scale
    return (low if right else 0.0), (high if right < total else 1.0)


@dataclass
class _Tally:
    folder: Path
    top1: int = 0
    top5: int = 0
    reference_top1: int = 0
    saw_five: bool = False
    mistakes: list[Mistake] = field(default_factory=list)

    def add(self, example: Example, outcome: Outcome) -> None:
        ranking = outcome.ranking
        self.saw_five |= len(ranking.ranked) > 1
        self.top5 += ranking.within(example.answer, TOP_K)
        if _is_right(example, outcome):
            self.top1 += 1
        elif len(self.mistakes) < MISTAKES_SHOWN:
            index = ranking.index_of(example.answer)
            label = ranking.labels.name(index) if ranking.labels and index is not None else None
            self.mistakes.append(
                Mistake(
                    name=f"{example.path.parent.name}/{example.path.name}",
                    expected=Prediction(index=index, label=label),
                    got=next(iter(ranking.ranked), None),
                    thumbnail=save_thumbnail(self.folder, example.path) if is_photo(example.path) else None,
                )
            )


def _is_right(example: Example, outcome: Outcome) -> bool:
    """A tie goes to the lowest class, as argmax has it; counting every tied class would flatter int8."""
    ranking = outcome.ranking
    tied = ranking.tied_best
    return ranking.within(example.answer, 1) and (not tied or tied[0] == ranking.index_of(example.answer))


def measure_accuracy(
    launcher: Launcher, accuracy: Accuracy, station: Station, host: ReferenceHost, folder: Path
) -> AccuracyResult:
    examples = _examples(launcher, accuracy)
    reference = launcher.case.settings.expect.reference
    on_host = reference_launcher(launcher, reference) if reference and not reference.golden else None
    tally = _Tally(folder)
    for batch, outcomes in _batches(launcher, station, examples):
        for example, outcome in zip(batch, outcomes, strict=True):
            tally.add(example, outcome)
        if on_host:
            theirs = host.answers(on_host, [example.path for example in batch])
            tally.reference_top1 += sum(map(_is_right, batch, theirs))
    total = len(examples)
    return AccuracyResult(
        images=total,
        top1=tally.top1 / total,
        top1_interval=wilson_interval(tally.top1, total),
        top5=tally.top5 / total if tally.saw_five else None,
        top5_interval=wilson_interval(tally.top5, total) if tally.saw_five else None,
        reference_top1=tally.reference_top1 / total if on_host else None,
        drop=(tally.reference_top1 - tally.top1) / total if on_host else None,
        wrong=total - tally.top1,
        mistakes=tally.mistakes,
    )


def _examples(launcher: Launcher, accuracy: Accuracy) -> list[Example]:
    try:
        examples = read_dataset(accuracy.dataset, launcher.labels)
    except UsageError as error:
        raise CaseFailure(str(error)) from None
    count = min(accuracy.limit or len(examples), len(examples))
    # Spread over the whole set, which is usually sorted by class.
    return [examples[step * len(examples) // count] for step in range(count)]


def _batches(
    launcher: Launcher, station: Station, examples: Sequence[Example]
) -> Iterator[tuple[Sequence[Example], list[Outcome]]]:
    height, width = launcher.job(station, ()).preprocess().size or (0, 0)
    largest = max(height * width * 3 * 4, *(example.path.stat().st_size for example in examples), 1)
    size = max(1, min(BATCH_INPUTS, min(BATCH_BYTES, station.board.limits.cache_size // 2) // largest))
    done = 0
    while batch := examples[done : done + size]:
        station.status(f"accuracy: {done} of {len(examples)}")
        try:
            outcomes = launcher.answers_for(station, [example.path for example in batch])
        except DiskFull:
            if len(batch) == 1:
                raise
            size = len(batch) // 2
            continue
        finally:
            station.tidy()
        done += len(batch)
        yield batch, outcomes


def accuracy_checks(accuracy: Accuracy, result: AccuracyResult) -> Iterator[Check]:
    if accuracy.min_top1 is not None:
        yield limit_check("min_top1", result.top1, "min", accuracy.min_top1, "top-1 accuracy")
    if accuracy.min_top5 is not None:
        yield limit_check("min_top5", result.top5, "min", accuracy.min_top5, "top-5 accuracy")
    if accuracy.max_drop is not None:
        yield limit_check("max_drop", result.drop, "max", accuracy.max_drop, "the drop in top-1 accuracy")
