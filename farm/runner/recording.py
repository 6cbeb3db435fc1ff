"""Makes a case's record, once, from its measurement."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from farm.config.case import Case
from farm.lab.station import Station
from farm.results import CaseResult, Conditions, Counts, Fact, MetricTrend, Snapshot, Trend
from farm.results.checks import answer_of, reasons_of
from farm.runner.launcher import Launcher
from farm.runner.measurement import Measurement
from farm.runner.options import named_option_paths
from farm.runtimes import Reading


def build_result(
    measured: Measurement, trend: Trend | None = None, metric_trends: Mapping[str, MetricTrend] | None = None
) -> CaseResult:
    """The only place that gives a case a status, which its checks alone decide."""
    case, scores, checks = measured.case, measured.scores, measured.checklist.checks
    status, reason = measured.verdict
    trends = metric_trends or {}
    return CaseResult(
        id=case.id,
        benchmark=case.benchmark,
        board=case.board.name,
        board_type=case.board.type,
        backend=case.backend,
        target=case.settings.name,
        parameters=case.parameters,
        sweep=case.sweep,
        status=status,
        reason=reason,
        reasons=reasons_of(checks, measured.stop),
        spoiled=measured.stop.reason if measured.stop and measured.readings else None,
        task=measured.task_name,
        answer=answer_of(checks),
        placement=measured.placement,
        latency_ms=measured.latency,
        samples_ms=[sample for reading in measured.readings for sample in reading.samples_ms],
        runs_ms=measured.runs_ms,
        topk=measured.inputs[0].topk if measured.inputs else [],
        inputs=measured.inputs,
        metrics={
            name: m.model_copy(update={"trend": trends.get(name)}) for name, m in measured.metrics.items()
        },
        checks=checks,
        warnings=list(dict.fromkeys(measured.warnings)),
        notes=list(dict.fromkeys(measured.notes)),
        conditions=measured.conditions,
        attempts=1 + len(measured.retries),
        retries=measured.retries,
        accuracy=scores and scores.accuracy,
        dataset=scores and scores.dataset,
        traces=measured.traces,
        profile=measured.profile,
        trend=trend,
        suite=case.suite.name,
        reproduce=measured.reproduce,
        started=measured.started,
        duration_s=round((datetime.now(UTC) - measured.started).total_seconds(), 3),
        log=measured.log,
        evidence=measured.evidence,
    )


def board_conditions(station: Station) -> Conditions:
    facts: dict[str, Fact] = {}
    unit_id = station.identity.unit_id
    if station.place and station.place.name:
        facts["labgrid place"] = station.place.name
        # Tags can give another unit each night; its place is then the best name that it has.
        unit_id = unit_id or f"labgrid place {station.place.name}"
    return Conditions(
        transport=station.board.link, unit_id=unit_id, versions=station.identity.versions, facts=facts
    )


def conditions_of(
    case: Case,
    board: Conditions | None,
    launcher: Launcher | None,
    readings: Sequence[Reading],
    states: tuple[Snapshot | None, Snapshot | None],
) -> Conditions:
    settings, first = case.settings, next(iter(readings), Reading())
    board = board or Conditions(transport=case.board.link)
    info, built = (launcher.info, launcher.built) if launcher else (None, None)
    compiler = (built and built.version) or (info and info.compiler)
    shape = info.inputs[0].shape if info and info.inputs else None
    input_shape = [side or 1 for side in shape] if shape and None not in shape[1:] else None
    return Conditions(
        runtime=case.runtime,
        transport=board.transport,
        unit_id=board.unit_id,
        threads=first.threads or settings.threads,
        precision=settings.precision or (info and info.precision),
        input_shape=input_shape,
        settings_key=_settings_key(case, input_shape),
        warmup=Counts(asked=settings.warmup, done=first.warmup_done),
        repeat=Counts(asked=settings.repeat, done=first.summary.n if first.summary else None),
        runs=len(readings) or settings.runs,
        resolution_ms=first.resolution_ms,
        load_ms=first.load_ms,
        first_inference_ms=first.first_inference_ms,
        versions=board.versions | first.versions | ({"compiler": compiler} if compiler else {}),
        facts=board.facts
        | first.facts
        | {f"build {k}": v for k, v in (built.facts if built else {}).items()},
        before=states[0],
        after=states[1],
        **_files(launcher),
    )


def _files(launcher: Launcher | None) -> dict[str, Any]:
    if not (launcher and launcher.files):
        return {}
    model, digest = next(iter(launcher.files.model.items()), (None, None))
    return {
        "model": model,
        "model_hash": digest,
        "input_hashes": launcher.files.inputs,
        "runtime_hashes": launcher.files.runtime,
        "fed_shapes": {tensor.name: tensor.shape for tensor in launcher.fed if tensor.shape is not None},
        "made_up": [tensor.name for tensor in launcher.fed if tensor.made_up],
    }


def _settings_key(case: Case, input_shape: list[int] | None) -> str:
    """The settings that change what is being timed. Files are left out: a new file is what history judges.

    Stored histories depend on this recipe, so a new setting may join it only when it is set.
    """
    settings = case.settings
    files = {keys[0] for keys, _ in named_option_paths(case)}
    options = {key: value for key, value in settings.options.items() if key not in files}
    parts = [case.runtime, settings.threads, settings.preprocess.size, settings.governor, options]
    key = hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]
    if input_shape and settings.preprocess.size is None:
        key += "-" + "x".join(map(str, input_shape))
    return key
