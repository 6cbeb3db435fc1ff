"""Holds a board's raw outputs against a model run on the host, or against saved tensors."""

import tempfile
import threading
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from farm.config.answers import Reference
from farm.config.board import Board
from farm.config.case import Case
from farm.config.preprocess import Output, Preprocess
from farm.config.suite import Expect
from farm.errors import CaseFailure, LabError, LinkError
from farm.formats.inspect import inspect_model
from farm.lab.station import LeaseOptions, Station
from farm.results import Check
from farm.results.checks import limit_check
from farm.runner.launcher import Launcher, Outcome
from farm.runtimes.registry import find_runtime
from farm.tensors.agreement import Distance, distance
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
        self._remembered: dict[str, list[Outcome]] = {}

    def answers(self, launcher: Launcher, inputs: Sequence[Path], *, remember: bool = False) -> list[Outcome]:
        key = repr((launcher.case.benchmark, inputs))
        with self._lock:
            if key in self._remembered:
                return self._remembered[key]
            station = self._connected()
            try:
                outcomes = launcher.answers_for(station, inputs)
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


def reference_checks(
    own: Launcher, reference: Reference, outcomes: Sequence[Outcome], host: ReferenceHost
) -> list[Check]:
    inputs = own.case.inputs
    ours = [outcome.outputs for outcome in outcomes]
    if len(ours) != len(inputs) or not all(ours):
        detail = f"{own.case.runtime} gave no raw outputs to hold against the reference"
        return [Check(name="reference", passed=False, detail=detail)]
    launcher, extra = None, 0
    if reference.golden:
        theirs = _golden(reference.golden, ours)
    else:
        launcher = reference_launcher(own, reference)
        theirs = [outcome.outputs for outcome in host.answers(launcher, inputs, remember=True)]
        extra = own.case.settings.label_offset - launcher.case.settings.label_offset
    distances = [distance(mine, other, extra_classes=extra) for mine, other in zip(ours, theirs, strict=True)]
    checks = list(_limit_checks(reference, Distance.worst(distances)))
    failed = next((check for check in checks if not check.passed), None)
    if failed and launcher and not find_runtime(launcher.case.runtime).simulator:
        worst = max(range(len(inputs)), key=lambda at: distances[at].relative_error)
        error = distances[worst].relative_error
        if hint := _diagnose(launcher, host, inputs[worst], ours[worst], error, extra):
            failed.detail = f"{failed.detail}; {hint}"
    return checks


def _limit_checks(reference: Reference, worst: Distance) -> Iterator[Check]:
    if reference.exact:
        yield limit_check("exact", worst.max_abs_error, "max", 0, "the largest difference from the reference")
        return
    yield limit_check("max_error", worst.relative_error, "max", reference.max_error, "the relative error")
    yield limit_check("min_cosine", worst.cosine, "min", reference.min_cosine, "the cosine")


def _diagnose(
    launcher: Launcher, host: ReferenceHost, source: Path, ours: list[Tensor], error: float, extra: int
) -> str | None:
    def errors_for(inputs: Sequence[Path]) -> list[float]:
        answers = host.answers(launcher, inputs)
        return [distance(ours, answer.outputs, extra_classes=extra).relative_error for answer in answers]

    model_input = launcher.info.inputs[0] if launcher.info and launcher.info.inputs else None
    return likely_mistake(source, launcher.case.settings.preprocess, model_input, error, errors_for)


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
