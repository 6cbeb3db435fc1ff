"""Holds a board's raw outputs against a model run on the host, or against saved tensors."""

import tempfile
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from farm.config.answers import Reference
from farm.config.board import Board
from farm.config.inputs import Sample
from farm.config.suite import Expect
from farm.errors import CaseFailure, LabError, LinkError
from farm.formats.inspect import inspect_model
from farm.lab.station import LeaseOptions, Station
from farm.results import Check
from farm.runner.files import Files
from farm.runner.launcher import Launcher
from farm.runtimes.registry import find_runtime
from farm.tasks.base import Outcome
from farm.tasks.golden import golden_outcomes
from farm.tasks.values import Pairs
from farm.tensors.agreement import distance
from farm.tensors.diagnose import likely_mistake
from farm.text import file_name

_RUNTIME_FOR_FORMAT = {"onnx": "onnxruntime", "tflite": "litert"}
_PROVES_NOTHING = Check(
    name="reference",
    passed=False,
    detail="the reference proves nothing: a model that gives zeros, or finds nothing, would match it too",
    advice="add an input that the reference gives a real answer to, or tighten its limits",
)


class ReferenceHost:
    """This computer, running one reference at a time in a folder of its own. Untimed, so not leased."""

    def __init__(self, options: LeaseOptions) -> None:
        self._options = LeaseOptions(options.job, cancel=options.cancel)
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
            self._station = self._cleanup.enter_context(Station(_host_board(folder), self._options))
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
    changes = {
        "model": model,
        "build": settings.build if model == own.model else None,
        "tool": reference.tool,
        "options": reference.options,
        **settings.for_reference(reference, same_model=same_model),
        "task": own.task_name,
        "name": None,
        "env": {},
        "files": (),
        "expect": Expect(),
    }
    # Named by what decides its outputs, so that fifty boards share one run of the same reference.
    name = file_name(repr((runtime, changes, settings.labels, settings.softmax, settings.shapes)))
    on_host = replace(own.case, id=name, benchmark=name, board=_host_board(), backend="cpu", runtime=runtime)
    case = replace(on_host, settings=settings.model_copy(update=changes))
    return Launcher(case, Files.of(case, model, own.built if model == own.model else None), own.log)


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
        self.launcher: Launcher | None = None
        self.theirs: dict[str, Outcome[Any]] = {}  # by input
        self._diagnosed = False
        # A reference may be there for max_drop alone, which is tried on a dead model in its turn.
        accuracy = own.case.settings.expect.accuracy
        self._is_proven = bool(accuracy and accuracy.max_drop is not None)

    def checks(self, outcomes: Sequence[Outcome[Any]], samples: Sequence[Sample]) -> list[Check]:
        """A later launch may have been given only some of the case's inputs."""
        own = self._own
        if len(outcomes) != len(samples) or not all(outcome.answer.is_whole for outcome in outcomes):
            detail = f"{own.case.runtime} gave no raw outputs to hold against the reference"
            return [Check(name="reference", passed=False, detail=detail)]
        self.theirs = self.theirs or {other.sample.name: other for other in self._answers(outcomes)}
        pairs = [(outcome, self.theirs[outcome.sample.name]) for outcome in outcomes]
        match = own.task.compare((self.launcher or own).task, pairs, self._reference)
        if match.agree and len(pairs) == len(self.theirs) and self._passes_the_dead(pairs):
            return [_PROVES_NOTHING]
        checks = list(match.checks) or [Check(name="reference", passed=bool(match.agree), detail=match.why)]
        if failed := next((check for check in checks if not check.passed), None):
            told = {"input": match.input, "advice": failed.advice or self._hint(pairs)}
            checks[checks.index(failed)] = failed.model_copy(update=told)
        return checks

    def _passes_the_dead(self, pairs: Pairs) -> bool:
        task, other = self._own.task, (self.launcher or self._own).task
        if not self._is_proven:
            with suppress(CaseFailure):  # a dead model would fail the case outright
                dead = [(task.dead(ours), theirs) for ours, theirs in pairs]
                if task.compare(other, dead, self._reference).agree:
                    return True
        self._is_proven = True
        return False

    def _answers(self, outcomes: Sequence[Outcome[Any]]) -> list[Outcome[Any]]:
        own, samples = self._own, self._own.case.samples
        if self._reference.golden:
            return golden_outcomes(self._reference.golden, outcomes, own.task)
        self.launcher = reference_launcher(own, self._reference)
        remembered = self._host.answers(self.launcher, samples, remember=True)
        return self.launcher.outcomes([outcome.answer for outcome in remembered], samples)

    def _hint(self, pairs: Pairs) -> str | None:
        """The usual mistake that explains the worst input, tried once a case."""
        launcher, task = self.launcher, self._own.task
        if self._diagnosed or not launcher or find_runtime(launcher.case.runtime).simulator:
            return None
        self._diagnosed = True
        if not all(ours.answer.outputs for ours, _ in pairs):
            return None

        def error(ours: Outcome[Any], theirs: Outcome[Any]) -> float:
            extra = task.settings.label_offset - launcher.task.settings.label_offset
            return distance(ours.answer.outputs, theirs.answer.outputs, extra_classes=extra).relative_error

        def errors_for(ours: Outcome[Any], inputs: Sequence[Path]) -> list[float]:
            answers = self._host.answers(launcher, list(map(Sample.of, inputs)))
            return [error(ours, other) for other in answers]

        with suppress(CaseFailure):  # decoded answers may come from outputs of different shapes
            ours, theirs = max(pairs, key=lambda pair: error(*pair))
            if ours.sample.photo and "" in ours.sample.files:
                how = launcher.task.recipe
                return likely_mistake(
                    ours.sample.photo,
                    how,
                    error(ours, theirs),
                    self._reference.max_error,
                    partial(errors_for, ours),
                )
        return None
