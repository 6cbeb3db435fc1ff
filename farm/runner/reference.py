"""Holds a board's raw outputs against a model run on the host, or against saved tensors."""

import tempfile
import threading
import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from farm.config.answers import Reference
from farm.config.board import Board
from farm.config.case import Case
from farm.config.inputs import Sample
from farm.config.preprocess import Output, Preprocess
from farm.config.suite import Expect
from farm.errors import CaseFailure, LabError, LinkError
from farm.formats.inspect import inspect_model
from farm.lab.station import LeaseOptions, Station
from farm.results import Check
from farm.runner.launcher import Launcher
from farm.runtimes.registry import find_runtime
from farm.tasks.base import Answer, Outcome
from farm.tensors.diagnose import likely_mistake
from farm.tensors.preprocess import load_array
from farm.tensors.raw import Tensor
from farm.text import file_name, shown

_RUNTIME_FOR_FORMAT = {"onnx": "onnxruntime", "tflite": "litert"}


class ReferenceHost:
    """This computer, running one reference at a time in a folder of its own. Untimed, so not leased."""

    def __init__(self, terms: LeaseOptions) -> None:
        self._terms = LeaseOptions(terms.job, cancel=terms.cancel)
        self._lock = threading.Lock()
        self._cleanup = ExitStack()
        self._station: Station | None = None
        self._remembered: dict[str, list[Outcome[Any]]] = {}

    def answers(
        self, launcher: Launcher, samples: Sequence[Sample], *, remember: bool = False
    ) -> list[Outcome[Any]]:
        key = repr((launcher.case.benchmark, samples))
        with self._lock:
            if key in self._remembered:
                return self._remembered[key]
            station = self._connected()
            try:
                outcomes = launcher.answers_for(station, samples)
            except CaseFailure as failure:
                raise CaseFailure(f"the reference failed on the host: {failure}") from None
            except LinkError as error:
                raise LabError(f"the reference could not run on the host: {error}") from None
            finally:
                station.tidy()
            if remember:
                self._remembered[key] = outcomes
            return outcomes

    def _connected(self) -> Station:
        if self._station is None:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="farm-reference-"))
            self._station = self._cleanup.enter_context(Station(_host_board(folder), self._terms))
            self._station.connect()
        return self._station

    def interrupt(self) -> None:
        if self._station:
            self._station.interrupt()

    def close(self) -> None:
        self._cleanup.close()


def _host_board(workdir: str = "") -> Board:
    return Board(type="host", name="the host", workdir=workdir)


def reference_launcher(own: Launcher, reference: Reference) -> Launcher:
    """The reference as a case of its own. A simulator without a model runs the target's."""
    settings = own.case.settings
    model = reference.model or own.model
    runtime = reference.runtime or _runtime_for(model)
    same_model = find_runtime(runtime).simulator or model == own.model
    shared = settings.preprocess.model_dump(
        exclude_unset=True, exclude=None if same_model else set(Preprocess.OF_ONE_MODEL)
    )
    changes = {
        "model": model,
        "build": settings.build if model == own.model else None,
        "tool": reference.tool,
        "options": reference.options,
        "preprocess": reference.preprocess or Preprocess.model_validate(shared),
        "output": reference.output or (settings.output if same_model else Output()),
        "label_offset": settings.label_offset if reference.label_offset is None else reference.label_offset,
        "task": own.task_name,
        "name": None,
        "env": {},
        "files": (),
        "expect": Expect(),
    }
    # Named by what decides its outputs, so that fifty boards share one run of the same reference.
    name = file_name(repr((runtime, changes, settings.labels, settings.softmax)))
    case = Case(
        id=name,
        benchmark=name,
        board=_host_board(),
        backend="cpu",
        runtime=runtime,
        settings=settings.model_copy(update=changes),
        samples=own.case.samples,
        suite=own.case.suite,
        line=own.case.line,
    )
    return Launcher(case, model, own.log, own.built if model == own.model else None)


def _runtime_for(model: Path | None) -> str:
    assert model
    found = inspect_model(model).format
    if found not in _RUNTIME_FOR_FORMAT:
        raise CaseFailure(f"the host cannot run a {found} model; name its simulator in reference.runtime")
    return _RUNTIME_FOR_FORMAT[found]


class ReferenceJudge:
    """Holds each launch of one case against the reference, which runs once."""

    def __init__(self, own: Launcher, reference: Reference, host: ReferenceHost) -> None:
        self._own, self._reference, self._host = own, reference, host
        self._launcher: Launcher | None = None
        self._theirs: dict[str, Outcome[Any]] = {}
        self._diagnosed = False

    def checks(self, outcomes: Sequence[Outcome[Any]], samples: Sequence[Sample]) -> list[Check]:
        """A later launch may have been given only some of the case's inputs."""
        own = self._own
        if len(outcomes) != len(samples) or (
            self._reference.golden and not all(o.answer.outputs for o in outcomes)
        ):
            detail = f"{own.case.runtime} gave no raw outputs to hold against the reference"
            return [Check(name="reference", passed=False, detail=detail)]
        self._theirs = self._theirs or {other.sample.name: other for other in self._answers(outcomes)}
        pairs = [(outcome, self._theirs[outcome.sample.name]) for outcome in outcomes]
        checks = own.task.reference_checks(self._reference, (self._launcher or own).task, pairs)
        failed = next((check for check in checks if not check.passed), None)
        if failed and (hint := self._hint(pairs)):
            checks[checks.index(failed)] = failed.model_copy(update={"detail": f"{failed.detail}; {hint}"})
        return checks

    def _answers(self, outcomes: Sequence[Outcome[Any]]) -> list[Outcome[Any]]:
        own, samples = self._own, self._own.case.samples
        if self._reference.golden:
            saved = _golden(self._reference.golden, [outcome.answer.outputs for outcome in outcomes])
            answers = [Answer(outputs=outputs) for outputs in saved]
            return [Outcome(s, a, own.task.decode(s, a)) for s, a in zip(samples, answers, strict=True)]
        self._launcher = reference_launcher(own, self._reference)
        remembered = self._host.answers(self._launcher, samples, remember=True)
        return self._launcher.outcomes([outcome.answer for outcome in remembered], samples)

    def _hint(self, pairs: Sequence[tuple[Outcome[Any], Outcome[Any]]]) -> str | None:
        """The usual mistake that explains the worst input, tried once a case."""
        launcher, task = self._launcher, self._own.task
        if self._diagnosed or not launcher or find_runtime(launcher.case.runtime).simulator:
            return None
        self._diagnosed = True
        if not all(ours.answer.outputs for ours, _ in pairs):
            return None

        def error(ours: Outcome[Any], theirs: Outcome[Any]) -> float:
            return task.distance(launcher.task, ours, theirs).relative_error

        ours, theirs = max(pairs, key=lambda pair: error(*pair))
        if not ours.sample.photo:
            return None

        def errors_for(inputs: Sequence[Path]) -> list[float]:
            return [
                error(ours, other) for other in self._host.answers(launcher, list(map(Sample.of, inputs)))
            ]

        model_input = launcher.info.inputs[0] if launcher.info and launcher.info.inputs else None
        recipe = launcher.case.settings.preprocess
        return likely_mistake(ours.sample.photo, recipe, model_input, error(ours, theirs), errors_for)


def _golden(paths: Sequence[Path], ours: list[list[Tensor]]) -> list[list[Tensor]]:
    """Saved tensors, in the order of the inputs and then of each one's outputs."""
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    saved = [tensor for file in files if file.is_file() for tensor in _read_golden(file)]
    needed = sum(map(len, ours))
    if len(saved) != needed:
        raise CaseFailure(
            f"reference.golden holds {len(saved)} tensors; the inputs and outputs need {needed}"
        )
    remaining = iter(saved)
    groups = [[next(remaining) for _ in outputs] for outputs in ours]
    return [_like(group, outputs) for group, outputs in zip(groups, ours, strict=True)]


def _read_golden(file: Path) -> list[Tensor]:
    if file.suffix == ".npy":
        return [Tensor.from_array(load_array(file), file.stem)]
    if file.suffix != ".npz":
        return [Tensor(file.read_bytes(), "", name=file.stem)]
    try:
        with np.load(file, allow_pickle=False) as archive:
            return [Tensor.from_array(archive[name], name) for name in archive.files]
    except (ValueError, TypeError, zipfile.BadZipFile) as error:
        raise CaseFailure(f"{shown(file)}: not a readable .npz file ({error}); use numpy.savez") from None


def _like(saved: list[Tensor], ours: list[Tensor]) -> list[Tensor]:
    """Raw bytes, and integers of the board's own type, are read as the board's are."""
    by_name = {tensor.name: tensor for tensor in saved}
    if len(by_name) == len(ours) and set(by_name) == {tensor.name for tensor in ours}:
        saved = [by_name[tensor.name] for tensor in ours]
    return [
        replace(mine, data=golden.data, shape=golden.shape) if golden.dtype in ("", mine.dtype) else golden
        for golden, mine in zip(saved, ours, strict=True)
    ]
