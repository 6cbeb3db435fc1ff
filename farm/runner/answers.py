"""Judges each launch's answers as they come, and keeps only those that the record needs."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from farm.config.case import Case
from farm.digests import file_digest
from farm.errors import CaseFailure
from farm.results import InputResult
from farm.runner.checks import answer_checks
from farm.runner.expectations import REFERENCE, Checklist, Findings, key_of
from farm.runner.launcher import Launcher
from farm.tasks.base import Answer, Outcome
from farm.tasks.repeats import Repeats

if TYPE_CHECKING:
    from farm.runner.reference import ReferenceJudge


class Answers:
    """Those of one attempt."""

    def __init__(self, case: Case, launcher: Launcher, reference: "ReferenceJudge | None") -> None:
        self._case, self._launcher, self._reference = case, launcher, reference
        self._wrong = False
        self.outcomes: list[Outcome[Any]] = []
        self.strays: dict[str, tuple[Outcome[Any], str]] = {}

    def judged(self, answers: Sequence[Answer], checklist: Checklist) -> Checklist:
        """A tool that answers in each iteration is held to every one."""
        depth = max((len(answer.repeats) for answer in answers), default=0)
        for turn in range(depth + 1):
            given = [a.repeats[turn - 1] if 0 < turn <= len(a.repeats) else a for a in answers]
            checklist = checklist.entered(self._judge(given, checklist))
        return checklist

    def _judge(self, answers: Sequence[Answer], checklist: Checklist) -> Findings:
        outcomes = self._launcher.outcomes(answers, self._case.samples)
        found = answer_checks(self._case, self._launcher.task, outcomes, checklist.planned)
        repeats = Repeats(self._launcher.task)
        for outcome in outcomes if len(outcomes) > 1 else ():
            repeats.add(outcome)
        if repeated := repeats.check():
            found[key_of(repeated)] = [repeated]
        if self._reference:
            checks = self._reference.checks(outcomes, self._case.samples)
            found[REFERENCE] = [check.model_copy(update={"kind": "answer"}) for check in checks]
        wrong = any(check.passed is False for checks in found.values() for check in checks)
        if not self.outcomes or (wrong and not self._wrong):
            self.outcomes, self._wrong = outcomes, wrong
        elif not self._wrong:
            self._note_strays(outcomes)
        return found

    def _note_strays(self, outcomes: Sequence[Outcome[Any]]) -> None:
        task, firsts = self._launcher.task, {outcome.sample.name: outcome for outcome in self.outcomes}
        for outcome in outcomes:
            first = firsts.get(name := outcome.sample.name)
            if not first or name in self.strays or first.answer.digest == outcome.answer.digest:
                continue
            if change := task.changed(task.record(first), task.record(outcome)):
                self.strays[name] = (outcome, change)

    def records(self, folder: Path) -> list[InputResult]:
        task, theirs = self._launcher.task, self._reference.theirs if self._reference else {}
        keep = partial(keep_picture, folder, task.thumbnail_side)
        records = (task.record(outcome, theirs.get(outcome.sample.name), keep) for outcome in self.outcomes)
        unsteady = {name: how for name, (_, how) in self.strays.items()}
        return [record.model_copy(update={"unsteady": unsteady.get(record.name)}) for record in records]

    def remarks(self) -> tuple[list[str], list[str]]:
        """The warnings and the notes."""
        task = self._launcher.task
        warnings, notes = task.remarks(self.outcomes[0]) if self.outcomes else ([], [])
        unsteady = [f"the answer to {name} is not steady: {how}" for name, (_, how) in self.strays.items()]
        return [*warnings, *unsteady], notes


def keep_picture(folder: Path, side: int, source: Path | bytes) -> str | None:
    """Store a photo's thumbnail or a PNG in the run's folder: one file, however many cases use it."""
    from farm.tensors.photo import thumbnail

    with suppress(CaseFailure, OSError):  # a page can do without it
        if isinstance(source, bytes):
            name = f"thumbnails/{hashlib.sha256(source).hexdigest()[:16]}.png"
        else:
            name = f"thumbnails/{file_digest(source)[:16]}-{side}.jpg"
        if not (folder / name).exists():
            data = source if isinstance(source, bytes) else thumbnail(source, side)
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(data)
        return name
    return None
