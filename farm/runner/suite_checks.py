"""Finds every mistake in a target that needs its runtime or its task to find, and no board."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from farm.config.case import Case
from farm.config.expand import named_paths
from farm.config.suite import Target
from farm.config.validate import Entry
from farm.errors import CaseFailure, Problem, UsageError
from farm.formats.info import ModelInfo
from farm.formats.vet import vet_model
from farm.results import BUILT_IN_METRICS
from farm.results.metrics import TAILS
from farm.runtimes import Runtime
from farm.runtimes.common.parse_metrics import check_metrics
from farm.runtimes.registry import find_runtime
from farm.tasks.registry import find_task, task_name
from farm.tasks.values import Finding
from farm.tasks.vetting import check_task_keys, task_doubts, task_mistakes
from farm.text import did_you_mean, shown

_FROM_THE_TOOL = ("throughput", "prefill_tokens_per_s", "decode_tokens_per_s", "peak_memory", "npu_memory")


def check_target(target: Target, entry: Entry) -> None:
    reference = target.expect.reference
    named = {
        ("runtime",): target.runtime,
        ("expect", "reference", "runtime"): reference and reference.runtime,
    }
    for keys, name in named.items():
        try:
            if name:
                find_runtime(name)
        except UsageError as error:
            entry.report(keys, str(error))
    check_task_keys(target, entry)
    if target.build:
        from farm.toolchains.registry import check_build

        for key, message in check_build(target.build):
            entry.report(key.split("."), message)
    if target.name and re.search(r"[\n\r\0]", target.name):
        entry.report(["name"], "a name cannot hold a line break; rename it")


class SuiteChecks:
    """Sees every case of a workspace, since a metric's name means one thing throughout."""

    def __init__(self) -> None:
        self._units: dict[str, tuple[str, Problem]] = {}

    def check_case(self, case: Case, entry: Entry) -> list[Problem]:
        """Reports the mistakes, and returns the warnings."""
        try:
            runtime = find_runtime(case.runtime)
        except UsageError as error:
            entry.report(["runtime"], f"board {case.board.name} gives no usable default: {error}")
            return []
        _check_runtime(case, runtime, entry)
        model = _readable_model(case, runtime)
        name = task_name(case.settings, model)
        task = find_task(name)(case, model)
        findings = [
            *task_mistakes(task, fed=runtime.takes_feeds),
            *_needs(case),
            *_unknown_metrics(case, (*runtime.metrics, *task.metrics)),
        ]
        findings += [*check_metrics(case), *_load_mistakes(case, runtime)]
        if runtime.tasks and name not in runtime.tasks and name == task_name(case.settings):
            serves = " or ".join(runtime.tasks)
            findings.append(("runtime", f"{case.runtime} can only {serves}; choose a runtime for {name}"))
        for key, message in findings:
            entry.report(_keys(key), message)
        self._check_units(case, entry)
        doubts = () if findings else (*task_doubts(task), *_never_measured(case, runtime))
        return [entry.problem(_keys(key), message) for key, message in doubts]

    def _check_units(self, case: Case, entry: Entry) -> None:
        for name, metric in case.settings.parse.metrics.items() if case.settings.parse else ():
            here = entry.problem(["parse", "metrics", name, "unit"], "")
            unit, first = self._units.setdefault(name, (metric.unit or "", here))
            if name not in BUILT_IN_METRICS and unit != (metric.unit or ""):
                message = (
                    f"{name} is in '{unit}' at {first.file}:{first.line}; use that unit, or another name"
                )
                entry.problems.append(replace(here, message=message))


def _keys(dotted: str) -> list[str]:
    """An input's name, which follows an expectation's, may have dots of its own."""
    keys = dotted.split(".", 2)
    return keys if keys[0] == "expect" and keys[1:2] != ["reference"] else dotted.split(".")


def _readable_model(case: Case, runtime: type[Runtime]) -> ModelInfo | None:
    """One that cannot be read fails its own case, and holds up no other."""
    with suppress(CaseFailure):
        return vet_model(case.settings.model, case.board, runtime.formats) if case.settings.model else None
    return None


def _needs(case: Case) -> Iterator[Finding]:
    expect = case.settings.expect
    if expect.reference and not case.samples:
        yield "expect.reference", "needs `inputs` to compare outputs on; add them"
    if expect.accuracy and expect.accuracy.max_drop is not None and not expect.reference:
        yield "expect.accuracy.max_drop", "needs expect.reference, the model to drop from"


def _load_mistakes(case: Case, runtime: type[Runtime]) -> Iterator[Finding]:
    """What its tool cannot give under load, and limits on a load that the suite does not ask for."""
    settings, stream = case.settings, case.settings.stream
    kind = runtime().stream_kind(case) if stream or settings.beside else "each"
    if stream and kind is None:
        yield "stream", f"{case.runtime} cannot run a stream; remove it, or choose another runtime"
    if settings.beside and (kind is None or not case.board.shell):
        yield "beside", f"{case.runtime} on {case.board.name} cannot run beside another model; remove it"
    printed = (*runtime.metrics, *(settings.parse.metrics if settings.parse else ()))
    for name in (name for name in settings.expect.metrics if name not in printed):
        key = f"expect.metrics.{name}"
        if name == "contention" and not settings.beside:
            yield key, "needs neighbours; name their benchmarks under `beside`"
        elif (name == "sustained_fps" and not stream) or (
            name == "late_frames" and not (stream and stream.fps)
        ):
            yield key, "needs a stream; add one, such as `stream: {fps: 30, for: 1m}`"


def idle_neighbours(cases: Sequence[Case]) -> Iterator[Problem]:
    """A neighbour runs as a stream, which its own tool must be able to serve."""
    for case, other in ((one, other) for one in cases for other in one.beside):
        if find_runtime(other.runtime)().stream_kind(other) is None:
            why = f"{other.id} cannot be kept running; give it a tool that prints its times"
            yield Problem(shown(case.suite), case.line, f"benchmarks.{case.benchmark}.beside", why)


def _never_measured(case: Case, runtime: type[Runtime]) -> Iterator[Finding]:
    """Limits that will fail this case whatever its model does. The other cases can still run."""
    parse = case.settings.parse
    printed = (*runtime.metrics, *(parse.metrics if parse else ()))
    # Another package's runtime need not declare the built-in metrics that it gives.
    is_known = runtime.__module__.startswith("farm.runtimes.")
    for name in (name for name in case.settings.expect.metrics if is_known and name not in printed):
        key = f"expect.metrics.{name}"
        if name in ("power", "energy") and not case.board.meter:
            yield key, f"will fail, since {case.board.name} has no `meter`; add one, or remove the limit"
        elif name in _FROM_THE_TOOL:
            yield key, f"will fail, since {case.runtime} never gives it; use parse.metrics"
        elif name in TAILS and case.settings.stream and runtime().stream_kind(case) == "summary":
            yield key, f"will fail, since {case.runtime} gives only means; put a limit on sustained_fps"


def _unknown_metrics(case: Case, declared: tuple[str, ...]) -> Iterator[Finding]:
    parse = case.settings.parse
    known = [*BUILT_IN_METRICS, *declared, *(parse.metrics if parse else ())]
    accuracy = case.settings.expect.accuracy
    for name in case.settings.expect.metrics:
        if name not in known and not (accuracy and accuracy.function):
            yield (
                f"expect.metrics.{name}",
                f"unknown metric; use parse.metrics, or {did_you_mean(name, known, typos_only=True)}",
            )


def _check_runtime(case: Case, runtime: type[Runtime], entry: Entry) -> None:
    settings, board = case.settings, case.board
    if case.backend not in runtime.backends:
        entry.report(
            ["backend"],
            f"{case.runtime} cannot run on the {case.backend}; give the {case.backend} a target of its own, "
            "with a model and runtime that can",
        )
    if runtime.needs_shell and not board.shell:
        entry.report(["runtime"], f"{board.name} has no shell for {case.runtime}; use console or mlperf_tiny")
    if not runtime.needs_shell and not (board.serial or board.labgrid):
        entry.report(["runtime"], f"{case.runtime} needs a serial port; give {board.name} a `serial:` key")
    if runtime.needs_model and not (settings.model or settings.build):
        entry.report(["model"], "is required; name the compiled model, or give build:")
    sound = _check_options(case.runtime, entry)
    reference = settings.expect.reference
    if reference and reference.runtime and (expect := entry.child("expect")):
        _check_options(reference.runtime, expect.child("reference") or expect)
    for key, message in runtime().check(case) if sound else ():
        entry.report(key.split("."), message)
    if settings.build:
        from farm.toolchains.registry import check_build

        for key, message in check_build(settings.build, case):
            entry.report(key.split("."), message)


def _check_options(runtime: str, entry: Entry) -> bool:
    known = len(entry.problems)
    if options := entry.child("options"):
        options = replace(options, place=options.place if options.data else entry.place)
        for keys, path in named_paths(options.validate(find_runtime(runtime).Options)):
            if not path.exists():
                options.report(keys, f"{shown(path)} does not exist; paths are relative to this file")
    return len(entry.problems) == known
