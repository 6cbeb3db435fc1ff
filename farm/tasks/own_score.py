"""`accuracy.function`: a user's own score of a labelled set, for any task."""

import math
import pickle
import re
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from farm.config.answers import Accuracy
from farm.config.document import files_under
from farm.config.inputs import INPUT_SUFFIXES, Sample
from farm.errors import CaseFailure, UsageError
from farm.results import BUILT_IN_METRICS
from farm.tasks.base import Task
from farm.tasks.listed import cells_by, is_file, listed_file
from farm.tasks.values import Answer, Keep, Outcome, Quality, Scorer, Scores
from farm.tensors.hooks import call_function, load_function
from farm.tensors.raw import by_name
from farm.text import read_text, shown

MAX_LIST_BYTES = 256 * 1024**2

_SUFFIXES = "|".join(map(re.escape, INPUT_SUFFIXES))
_PATH_THEN_LABEL = re.compile(rf"(.+?(?:{_SUFFIXES})|[^\t,; ]+)(?:[ ]*[\t,;|][ ]*|[ ]+|$)(.*)", re.IGNORECASE)
_NAMES_AN_INPUT = re.compile(rf"(?:{_SUFFIXES})\b", re.IGNORECASE)
_LABEL_TITLE = re.compile(r"label|class|target|text|transcript(?:ion)?|sentence", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"err|loss|dist|miss|false|(?:^|_)(?:wer|cer|mse|rmse|mae|eer|epe|nme)(?:$|_)")


def scorer_for(task: Task[Any], accuracy: Accuracy) -> Scorer[Any]:
    return FunctionScorer(task, accuracy) if accuracy.function else task.scorer(accuracy)


class Example:
    """One input of the set, as the user's function gets it."""

    def __init__(self, task: Task[Any], sample: Sample, label: str, answer: Answer) -> None:
        self._task, self._sample, self._answer = task, sample, answer
        self.path, self.label, self.text = sample.path, label, answer.text

    @cached_property
    def outputs(self) -> dict[str, Any]:
        return by_name(self._answer.outputs)

    @cached_property
    def result(self) -> dict[str, Any]:
        """As an entry of a case's `inputs` in the JSON result."""
        decoded = self._task.decode(self._sample, self._answer)
        return self._task.record(Outcome(self._sample, self._answer, decoded)).as_json()


class FunctionScorer(Scorer[Any]):
    """Answers wait in a temporary file, so that a large set needs no more memory than a small one."""

    def __init__(self, task: Task[Any], accuracy: Accuracy) -> None:
        assert accuracy.function
        load_function(accuracy.function)
        # The function is no part of the set's hash: an edit to it must not start a new history in silence.
        self._task, self._function = task, accuracy.function
        listed = accuracy.chosen(list(_labelled(accuracy)))
        if not listed:
            raise UsageError(f"{shown(accuracy.dataset)}: holds no inputs", advice="write `path label` lines")
        self.samples = [Sample(f"{path.parent.name}/{path.name}", {"": path}) for path, _ in listed]
        self._labels = [label for _, label in listed]
        self.qualities: dict[str, Quality] = {}
        self._guesses: list[str] = []

    @cached_property
    def _spool(self) -> Any:
        spool = tempfile.TemporaryFile(prefix="farm-answers-")  # noqa: SIM115 (closed with the scorer)
        weakref.finalize(self, spool.close)
        return spool

    def add(self, outcome: Outcome[Any]) -> None:
        pickle.dump(outcome.answer, self._spool)

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Example]:
        place = 0
        for sample, label in zip(self.samples, self._labels, strict=True):
            self._spool.seek(place)  # the function may be in two loops at once
            answer, place = pickle.load(self._spool), self._spool.tell()
            yield Example(self._task, sample, label, answer)

    def figures(self) -> dict[str, float]:
        returned = call_function(self._function, "the set's examples", self)
        who = f"{shown(self._function.file)}: {self._function.name}"
        if not (isinstance(returned, Mapping) and returned):
            what = f"{who} returned {type(returned).__name__ if returned else 'nothing'}"
            raise CaseFailure(what, advice='return named metrics, such as {"wer": 0.12}')
        figures = {}
        for written, value in returned.items():
            name = str(written).lower()
            value, better = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
            is_taken = name in BUILT_IN_METRICS and BUILT_IN_METRICS[name].kind != "quality"
            if is_taken or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
                advice = "name it with letters, digits and _, and unlike a built-in metric"
                raise CaseFailure(f"{who} returned a metric called '{name[:80]}'", advice=advice)
            try:
                figures[name] = float(value)
            except (TypeError, ValueError):
                figures[name] = math.nan
            if not math.isfinite(figures[name]) or better not in (None, "lower", "higher"):
                advice = 'return a finite number, or one with its direction, as in (0.12, "lower")'
                raise CaseFailure(f"{who} returned {repr(returned[written])[:60]} for {name}", advice=advice)
            self.qualities[name] = Quality(name, better or self._direction(name))
        return figures

    def _direction(self, name: str) -> Any:
        """Where the function does not say which way is better, a limit on one side does, or else the name."""
        limits = self._task.settings.expect.metrics.get(name)
        if limits and len(limits.each) == 1:
            return "lower" if limits.min is None else "higher"
        better = "lower" if _LOWER_IS_BETTER.search(name) else "higher"
        advice = f'if not, return {{"{name}": (value, "{"higher" if better == "lower" else "lower"}")}}'
        self._guesses.append(f"a {better} {name} is taken to be better; {advice}")
        return better

    def amended(self, scores: Scores, keep: Keep) -> Scores:
        return replace(scores, notes=self._guesses)


def _labelled(accuracy: Accuracy) -> Iterator[tuple[Path, str]]:
    """A folder's files, each labelled with its subfolder; or a list's paths, each with its text."""
    path = accuracy.dataset
    if path.is_dir():
        files = files_under(path, INPUT_SUFFIXES)
        yield from ((file, "/".join(file.parent.relative_to(path).parts)) for file in files)
        return
    folder, delimiter, has_begun = accuracy.images or path.parent, "\t", False
    header: list[str] = []
    for number, raw in enumerate(read_text(path, MAX_LIST_BYTES).split("\n"), 1):
        line, place = raw.strip("\x1a "), f"{shown(path)}:{number}"
        if not line.strip(',;\t" ') or line.startswith(("#", "//")):
            continue
        if not has_begun and path.suffix.lower() == ".csv" and not header:
            delimiter = next(iter(re.findall(r"[\t;,|]", re.sub(r'"[^"]*"', "", line))), ",")
        match = _PATH_THEN_LABEL.fullmatch(line)
        row = cells_by(delimiter, line) if delimiter in line or not match else list(match.groups())
        if name := next((cell for cell in row if cell and is_file(listed_file(folder, cell))), None):
            has_begun = True
            yield listed_file(folder, name), _label(row, name, header, place)
        elif (name := next(filter(_NAMES_AN_INPUT.search, row), None)) or has_begun:
            advice = "paths are relative to this list, or to `images`"
            raise UsageError(f"{place}: {shown(folder / (name or row[0]))} does not exist", advice=advice)
        elif any(map(_LABEL_TITLE.fullmatch, row)):
            header = row


def _label(row: list[str], name: str, header: list[str], place: str) -> str:
    others = [cell for cell in row if cell and cell != name]
    if header and len(row) == len(header):
        return next(cell for title, cell in zip(header, row, strict=True) if _LABEL_TITLE.fullmatch(title))
    if len(others) > 1:
        what = f"{place}: either '{others[0][:40]}' or '{others[1][:40]}' could be the label"
        raise UsageError(what, advice="add a header line that calls its column `label`, or put it in quotes")
    return "".join(others)
