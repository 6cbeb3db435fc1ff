"""A case once it has been measured: a pure function of its plan, its launches and what was observed."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from farm.backends import NPU
from farm.config.case import Case
from farm.formats.vet import float_hint
from farm.history.changes import setting_texts
from farm.history.profiles import write_layers
from farm.lab.sampling.energy import Consumption, MeteredLaunch
from farm.results import (
    Attempt,
    CaseResult,
    Check,
    Conditions,
    Counts,
    InputResult,
    Latency,
    Layer,
    Metric,
    MetricTrend,
    Placement,
    Trend,
)
from farm.results.checks import Stop, answer_of, reasons_of, status_of
from farm.results.stream import NeighbourResult, StreamResult
from farm.runner import checks, metrics
from farm.runner.answers import Answers
from farm.runner.expectations import Checklist, by_key
from farm.runner.files import named_option_paths
from farm.runner.launcher import Launch, Launcher
from farm.runner.plan import Fault, Plan
from farm.runner.rig import Observation
from farm.runtimes import Reading
from farm.tasks.base import Outcome, Scores, Task

if TYPE_CHECKING:
    from farm.runner.reference import ReferenceJudge


@dataclass
class Gathered:
    """What one attempt has collected for a plan. A retry starts a new one, so nothing is ever reset."""

    plan: Plan
    retries: list[Attempt] = field(default_factory=list)
    started: datetime | None = None
    board: Conditions | None = None
    launcher: Launcher | None = None
    reference: "ReferenceJudge | None" = None
    launches: list[Launch] = field(default_factory=list)
    alone: list[Launch] = field(default_factory=list)  # those without its neighbours
    beside: dict[str, NeighbourResult] = field(default_factory=dict)
    answers: Answers | None = None
    judged: Checklist | None = None  # the plan's, with the answers entered
    observation: Observation = field(default_factory=Observation)
    launched_all: bool = False
    inputs: list[InputResult] = field(default_factory=list)
    scores: Scores | None = None
    layers: list[Layer] = field(default_factory=list)
    examined: bool = False  # it ran to its end
    faults: list[Fault] = field(default_factory=list)
    void: str | None = None  # why not even its answers count
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def begin(self) -> None:
        plan = self.plan = self.plan if self.plan.is_further else self.plan.rehashed()
        if not plan.files:
            self.faults += filter(None, [plan.fault])
            return
        self.launcher = Launcher(plan.case, plan.files, plan.log.write, self.retries, plan.task_name)
        self.reference = plan.reference
        if not self.reference and (reference := plan.case.settings.expect.reference):
            from farm.runner.reference import ReferenceJudge

            self.reference = ReferenceJudge(self.launcher, reference, plan.context.host)

    def judge(self, reading: Reading) -> None:
        """Enter one process's answers."""
        assert self.launcher
        self.answers = self.answers or Answers(self.plan.case, self.launcher, self.reference)
        self.judged = self.answers.judged(reading.answers, self.judged or self.plan.checklist)

    @property
    def has_failed(self) -> bool:
        return any(check.passed is False for check in _checklist(self).checks)

    @property
    def streams(self) -> list[Launch]:
        return [launch for launch in self.launches if launch.stream]

    @property
    def readings(self) -> list[Reading]:
        """None unless every launch ran, but a stream that was cut short keeps what it measured."""
        return [launch.reading for launch in (self.launches if self.launched_all else self.streams)]

    @cached_property
    def consumption(self) -> Consumption:
        """Ask only once the launches are over."""
        repeat = self.plan.case.settings.repeat
        launches = [MeteredLaunch(_as_metered(launch), launch.spans, repeat) for launch in self.launches]
        return self.observation.sampled.consumption(launches)


@dataclass(frozen=True)
class Measurement:
    """Nothing edits it: a job's own findings make a new one. `result` is the case's record."""

    plan: Plan
    result: CaseResult
    checklist: Checklist
    stop: Stop | None
    readings: Sequence[Reading] = ()  # none unless every launch ran
    task: Task[Any] | None = None
    outcomes: Sequence[Outcome[Any]] = ()  # of the first wrong launch, or else of the first
    strays: Sequence[Outcome[Any]] = ()  # other launches' answers that differ from those
    of_a_launch: frozenset[str] = frozenset()  # the metrics that any further launch gives too

    @classmethod
    def of(cls, got: Gathered) -> Self:
        checklist, stop, answers = _checklist(got), _stop(got), got.answers
        task_name = got.launcher.task_name if got.launcher else None
        printed = [name for reading in got.readings for name in metrics.launch_metrics(reading)]
        printed += [tail.name for tail in metrics.tails(got.readings[:1], _samples_asked(got))]
        measured = cls(
            replace(got.plan, task_name=task_name, reference=got.reference),
            _record(got, checklist, stop),
            checklist,
            stop,
            got.readings,
            got.launcher.task if got.launcher else None,
            answers.outcomes if answers else (),
            [outcome for outcome, _ in answers.strays.values()] if answers else (),
            frozenset([*printed, *(metric.name for metric in got.consumption.metrics)]),
        )
        return measured.with_layers(got.layers)

    @property
    def case(self) -> Case:
        return self.plan.case

    @property
    def figures(self) -> dict[str, float] | None:
        """`values`, if they may be judged."""
        return self.values if self.result.has_fair_figures else None

    @property
    def values(self) -> dict[str, float]:
        """Each metric by name. Load time depends on caches, so it is left out."""
        found = self.result.all_metrics.items()
        return {name: metric.value for name, metric in found if metric.value is not None and name != "load"}

    def again(self, *, once: bool = False, soaking: bool = False) -> Plan:
        """A further plan for the same files, held to every limit that a launch can meet.

        It runs the timed input alone. In a soak it runs every input, and does not wait to cool.
        """
        plan = self.plan

        def applies(check: Check) -> bool:
            return check.metric in self.of_a_launch if check.metric else check.kind != "quality"

        case = plan.case if soaking else replace(plan.case, samples=plan.case.samples[:1])
        names = {None, *(sample.name for sample in case.samples)}
        planned = {
            key: check
            for key, check in plan.checklist.planned.items()
            if applies(check) and (check.input in names or not case.samples)
        }
        return replace(
            plan,
            case=case,
            checklist=Checklist(planned),
            launches=1 if once or soaking else plan.launches,
            cool=None if soaking else plan.cool,
            is_further=True,
        )

    def plus(
        self, checks: Iterable[Check] = (), warnings: Sequence[str] = (), notes: Sequence[str] = ()
    ) -> Self:
        return self._with(
            self.checklist.entered(by_key(checks)),
            self.stop,
            warnings=list(dict.fromkeys([*self.result.warnings, *warnings])),
            notes=list(dict.fromkeys([*self.result.notes, *notes])),
        )

    def stopped(self, fault: Fault) -> Self:
        """With a fault that came after it was measured."""
        if fault.status == "failed":
            return self.plus([_failure(fault)])
        return self._with(self.checklist, _as_stop(fault))

    def with_further(self, further: "Measurement", what: str) -> Self:
        """Held to what a further launch showed, too. What that left unjudged changes nothing."""
        findings = {
            key: [_said_of(check, what) for check in found]
            for key, found in further.checklist.found.items()
            if all(check.passed is not None for check in found)
        }
        placement = self.case.unit.worst(filter(None, [self.result.placement, further.result.placement]))
        return self._with(self.checklist.entered(findings), self.stop, placement=placement)

    def with_layers(self, layers: Sequence[Layer]) -> Self:
        """With these layers as its profile, if there are any and they can be stored."""
        with suppress(OSError):
            if layers:
                return self.recording(profile=write_layers(self.plan.context.folder, self.case.id, layers))
        return self

    def with_trends(self, trend: Trend, trends: Mapping[str, MetricTrend]) -> Self:
        found = self.result.metrics.items()
        with_own = {name: metric.model_copy(update={"trend": trends.get(name)}) for name, metric in found}
        return self.recording(trend=trend, metrics=with_own)

    def recording(self, **fields: Any) -> Self:
        """With more fields in its record. The verdict's own always derive from the checks."""
        return self._with(self.checklist, self.stop, **fields)

    def finished(self) -> CaseResult:
        """The record, once the job has nothing more to launch for this case."""
        log, started = self.plan.log, self.result.started
        seconds = round((datetime.now(UTC) - started).total_seconds(), 3) if started else None
        return self.recording(log=log.path, evidence=dict(log.evidence), duration_s=seconds).result

    def _with(self, checklist: Checklist, stop: Stop | None, **fields: Any) -> Self:
        result = self.result.model_copy(update=fields | _verdict(checklist, stop))
        return replace(self, result=result, checklist=checklist, stop=stop)


def _as_metered(launch: Launch) -> Reading:
    """A paced frame costs the energy of its whole period, since a meter cannot tell call from wait."""
    stream, summary = launch.stream, launch.reading.summary
    if not (stream and stream.fps and stream.source == "paced" and summary):
        return launch.reading
    period = Latency(n=stream.frames, mean=max(1000 / stream.fps, summary.mean or 0))
    return replace(launch.reading, samples_ms=[], latency=period)


def _verdict(checklist: Checklist, stop: Stop | None) -> dict[str, Any]:
    """The only place that gives a case a status, which its checks alone decide."""
    found = checklist.checks
    status, reason = status_of(found, stop)
    reasons = reasons_of(found, stop)
    return {
        "status": status,
        "reason": reason,
        "reasons": reasons,
        "answer": answer_of(found),
        "checks": found,
    }


def _said_of(check: Check, what: str) -> Check:
    return check if check.passed else check.model_copy(update={"detail": f"{what}: {check.reason.what}"})


def _faults(got: Gathered) -> list[Fault]:
    return got.faults or list(filter(None, [got.plan.fault]))


def _failure(fault: Fault) -> Check:
    """A failure is a check like any other, so nothing later can undo it."""
    what, evidence, advice = fault.reason.what, fault.reason.evidence, fault.reason.advice
    return Check(name="launch", passed=False, kind="launch", detail=what, evidence=evidence, advice=advice)


def _as_stop(fault: Fault) -> Stop:
    assert fault.status != "failed"
    return Stop(fault.status, fault.reason)


def _stop(got: Gathered) -> Stop | None:
    if got.void:
        return Stop("invalid", got.void)
    if stops := [fault for fault in _faults(got) if fault.status != "failed"]:
        return _as_stop(stops[-1])
    if got.observation.spoiled:
        return Stop("invalid", got.observation.spoiled)
    return Stop("error", got.plan.log.fault) if got.plan.log.fault else None


def _placements(got: Gathered) -> list[Placement]:
    """Of the timed launches and the labelled set's. A tool needs no proof that it used the CPU."""
    unproven: Placement = "unknown" if got.plan.case.unit.is_accelerator else got.plan.case.backend
    timed = [
        unproven if one.reading.placement == "unknown" else one.reading.placement
        for one in (*got.alone, *got.launches)
    ]
    return [*timed, *(got.launcher.placements - {"unknown"} if got.launcher and timed else ())]


def _samples_asked(got: Gathered) -> int | None:
    settings = got.plan.case.settings
    return settings.repeat if "{repeat}" in (settings.command or "") else None


def _metrics(got: Gathered) -> dict[str, Metric]:
    others = [*got.consumption.metrics, *metrics.cpu_share(got.layers)]
    others += [] if got.streams else metrics.tails(got.readings, _samples_asked(got))
    others += got.scores.metrics if got.scores else []
    return {metric.name: metric for metric in others} | metrics.pooled_metrics(got.readings)


def _checklist(got: Gathered) -> Checklist:
    case, checklist = got.plan.case, got.judged or got.plan.checklist
    if placement := case.unit.worst(_placements(got)):
        checklist = checklist.entered(by_key(checks.placement_checks(case, placement)))
    if got.scores and got.launcher:
        scored = (check.model_copy(update={"kind": "quality"}) for check in got.scores.checks)
        checklist = checklist.entered(by_key(scored))
        checklist = checklist.entered(by_key(checks.unscored(checklist, got.launcher.task_name)))
    by_launch = metrics.metrics_by_launch(got.readings, _metrics(got)) if got.examined else ()
    for launch, figures in zip(got.launches, by_launch, strict=False):
        samples = launch.stream.frames if launch.stream else sum(len(r.samples_ms) for r in got.readings)
        found = checks.metric_checks(checklist.planned, figures, samples or _samples_asked(got) or 0)
        found = checks.with_slowest_fifth(found, launch)
        checklist = checklist.entered(checks.with_findings(found, launch, got.observation.sampled.throttled))
    if case.unit is NPU and (hint := float_hint(got.plan.files.info if got.plan.files else None)):
        checklist = checklist.advised(hint, lambda check: check.kind == "placement" or check.is_timing)
    checklist = checklist.entered(by_key(_failure(one) for one in _faults(got) if one.status == "failed"))
    if got.void or got.observation.spoiled:
        return checklist.excused(lambda check: bool(got.void) or check.is_timing)
    return checklist


def _record(got: Gathered, checklist: Checklist, stop: Stop | None) -> CaseResult:
    plan, case, readings, scores = got.plan, got.plan.case, got.readings, got.scores
    placement = case.unit.worst(_placements(got))
    warnings, notes = got.answers.remarks() if got.answers else ([], [])
    if not case.unit.is_accelerator and placement and case.unit.ran_elsewhere(placement):
        warnings.append(checks.ran_elsewhere(placement))
    conditions = _conditions(got)
    if conditions.made_up:
        notes.append(f"zeros were made up for the inputs that no file feeds: {', '.join(conditions.made_up)}")
    warnings = [
        *case.warnings,
        *(plan.files.built.warnings if plan.files and plan.files.built else ()),
        *got.observation.warnings,
        *got.consumption.warnings,
        *(warning for reading in readings for warning in reading.warnings),
        *warnings,
        *got.warnings,
    ]
    notes = [*(note for reading in readings for note in reading.notes), *notes, *got.consumption.notes]
    typical = (summary.typical for reading in readings if (summary := reading.summary))
    return CaseResult(
        id=case.id,
        benchmark=case.benchmark,
        board=case.board.name,
        board_type=case.board.type,
        backend=case.backend,
        target=case.settings.name,
        parameters=case.parameters,
        sweep=case.sweep,
        spoiled=got.void or got.observation.spoiled,
        throttled=got.observation.sampled.throttled,
        task=got.launcher.task_name if got.launcher else case.settings.task or "classify",
        placement=placement,
        latency_ms=metrics.pooled_latency(readings, of_streams=bool(got.streams)),
        samples_ms=[sample for reading in readings for sample in reading.samples_ms],
        runs_ms=[ms for ms in typical if ms is not None],
        topk=got.inputs[0].topk if got.inputs else [],
        inputs=got.inputs,
        metrics=_metrics(got) if readings else {},
        warnings=list(dict.fromkeys(warnings)),
        notes=list(dict.fromkeys([*notes, *(scores.notes if scores else ()), *got.notes])),
        conditions=conditions,
        attempts=1 + len(got.retries),
        retries=got.retries,
        accuracy=scores and scores.accuracy,
        dataset=scores and scores.dataset,
        traces=got.observation.sampled.traces,
        stream=_stream(got),
        beside=list(got.beside.values()),
        alone_ms=alone.typical
        if (alone := metrics.pooled_latency([one.reading for one in got.alone]))
        else None,
        suite=case.suite.name,
        reproduce=plan.context.reproduce(case.suite, case.id),
        started=got.started or datetime.now(UTC),
        **_verdict(checklist, stop),
    )


def _stream(got: Gathered) -> StreamResult | None:
    """The slowest one, with its time line moved onto the axis of the traces."""

    def rate(launch: Launch) -> float:
        return next((m.value or 0 for m in launch.reading.metrics if m.name == "sustained_fps"), 0)

    slowest = min(got.streams, key=rate, default=None)
    if not (slowest and slowest.stream):
        return None
    began = slowest.spans[0][0]
    return slowest.stream.shifted(began - (got.observation.sampled.began or began))


def _conditions(got: Gathered) -> Conditions:
    case, files = got.plan.case, got.plan.files
    settings, first = case.settings, next(iter(got.readings), Reading())
    board = got.board or Conditions(transport=case.board.link)
    info, built = (files.info, files.built) if files else (None, None)
    compiler = (built and built.version) or (info and info.compiler)
    build_facts = {f"build {name}": fact for name, fact in (built.facts if built else {}).items()}
    shape = info.inputs[0].shape if info and info.inputs else None
    input_shape = [side or 1 for side in shape] if shape and None not in shape[1:] else None
    model, model_hash = next(iter(files.hashes.model.items() if files else ()), (None, None))
    fed = got.launcher.fed if got.launcher else []
    return Conditions(
        runtime=case.runtime,
        transport=board.transport,
        unit_id=board.unit_id,
        threads=first.threads or settings.threads,
        precision=settings.precision or (info and info.precision),
        input_shape=input_shape,
        fed_shapes={tensor.name: tensor.shape for tensor in fed if tensor.shape is not None},
        made_up=[tensor.name for tensor in fed if tensor.made_up],
        settings_key=_settings_key(case, input_shape),
        settings=setting_texts(case),
        warmup=Counts(asked=settings.warmup, done=first.warmup_done),
        repeat=Counts(asked=settings.repeat, done=first.summary.n if first.summary else None),
        runs=len(got.readings) or settings.runs,
        resolution_ms=first.resolution_ms,
        load_ms=first.load_ms,
        first_inference_ms=first.first_inference_ms,
        model=model,
        model_hash=model_hash,
        input_hashes=files.hashes.inputs if files else {},
        runtime_hashes=files.hashes.runtime if files else {},
        versions=board.versions | first.versions | ({"compiler": compiler} if compiler else {}),
        facts=board.facts | first.facts | build_facts,
        before=got.observation.sampled.before,
        after=got.observation.sampled.after,
    )


def _settings_key(case: Case, input_shape: list[int] | None) -> str:
    """The settings that change what is being timed. Files are left out: a new file is what history judges.

    Stored histories depend on this recipe, so a new setting may join it only when it is set.
    """
    settings = case.settings
    files = {keys[0] for keys, _ in named_option_paths(case)}
    options = {key: value for key, value in settings.options.items() if key not in files}
    parts: list[object] = [
        case.runtime,
        settings.threads,
        settings.preprocess.size,
        settings.governor,
        options,
    ]
    parts += [["stream", settings.stream.fps, settings.stream.seconds]] if settings.stream else []
    parts += [["beside", *sorted(settings.beside)]] if settings.beside else []
    key = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]
    if input_shape and settings.preprocess.size is None:
        key += "-" + "x".join(map(str, input_shape))
    return key
