"""Fills a case's record from what its launches gave."""

import hashlib
import json
import statistics
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from farm.config.case import Case
from farm.config.inputs import is_photo
from farm.digests import tree_digest
from farm.lab.station import Station
from farm.results import CaseResult, Conditions, Counts, InputResult, Latency
from farm.runner.launcher import Launcher, Outcome
from farm.runner.logs import save_thumbnail
from farm.runner.workspace import named_option_paths
from farm.runtimes.base import Reading


def blank_result(case: Case, reproduce: str) -> CaseResult:
    settings = case.settings
    return CaseResult(
        id=case.id,
        benchmark=case.benchmark,
        board=case.board.name,
        board_type=case.board.type,
        backend=case.backend,
        target=settings.name,
        status="error",
        suite=case.suite.name,
        reproduce=reproduce,
        conditions=Conditions(
            runtime=case.runtime,
            transport=case.board.link,
            threads=settings.threads,
            precision=settings.precision,
            settings_key=_settings_key(case),
            warmup=Counts(asked=settings.warmup),
            repeat=Counts(asked=settings.repeat),
            runs=settings.runs,
        ),
    )


def _settings_key(case: Case) -> str:
    """The settings that change what is being timed. Files are left out: a new file is what history judges.

    Stored histories depend on this recipe, so a new setting may join it only when it is set.
    """
    settings = case.settings
    files = {keys[0] for keys, _ in named_option_paths(case)}
    options = {key: value for key, value in settings.options.items() if key not in files}
    parts = [case.runtime, settings.threads, settings.preprocess.size, settings.governor, options]
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:12]


def describe_files(conditions: Conditions, launcher: Launcher) -> None:
    case, info = launcher.case, launcher.info
    if launcher.model:
        conditions.model, conditions.model_hash = launcher.model.name, tree_digest(launcher.model)
    conditions.input_hashes = {path.name: tree_digest(path) for path in case.inputs}
    pushed = [*case.settings.files, *(path for _, path in named_option_paths(case))]
    if launcher.model and info:
        pushed += [launcher.model.parent / name for name in info.external_files]
    conditions.runtime_hashes = {path.name: tree_digest(path) for path in pushed}
    if info:
        conditions.precision = conditions.precision or info.precision
        if info.compiler:
            conditions.versions["compiler"] = info.compiler
        if info.inputs and info.inputs[0].shape and None not in info.inputs[0].shape[1:]:
            conditions.input_shape = [side or 1 for side in info.inputs[0].shape]
            if case.settings.preprocess.size is None:
                conditions.settings_key += "-" + "x".join(map(str, conditions.input_shape))
    if built := launcher.built:
        conditions.facts |= {f"build {name}": value for name, value in built.facts.items()}
        if built.version:
            conditions.versions["compiler"] = built.version


def describe_board(conditions: Conditions, station: Station) -> None:
    conditions.transport = station.board.link
    conditions.unit_id = station.identity.unit_id
    if station.place and station.place.name:
        conditions.facts["labgrid place"] = station.place.name
        # Tags can give another unit each night; its place is then the best name that it has.
        conditions.unit_id = conditions.unit_id or f"labgrid place {station.place.name}"
    conditions.versions |= station.identity.versions


def describe_readings(result: CaseResult, readings: Sequence[Reading]) -> None:
    first, conditions = readings[0], result.conditions
    result.samples_ms = [sample for reading in readings for sample in reading.samples_ms]
    result.latency_ms = pooled_latency(readings)
    summaries = [summary for reading in readings if (summary := reading.summary)]
    result.runs_ms = [summary.typical for summary in summaries if summary.typical is not None]
    result.notes += dict.fromkeys(note for reading in readings for note in reading.notes)
    conditions.runs = len(readings)
    conditions.threads = first.threads or conditions.threads
    conditions.resolution_ms = first.resolution_ms
    conditions.load_ms, conditions.first_inference_ms = first.load_ms, first.first_inference_ms
    conditions.versions |= first.versions
    conditions.facts |= {name: value for name, value in first.facts.items() if name != "raw_scores"}
    assert conditions.warmup and conditions.repeat
    conditions.warmup.done = first.warmup_done
    conditions.repeat.done = summaries[0].n if summaries else None


def pooled_latency(readings: Sequence[Reading]) -> Latency | None:
    """Summaries pool into a minimum, maximum and mean. A median cannot be had from them."""
    if all(reading.samples_ms for reading in readings):
        return Latency.of([sample for reading in readings for sample in reading.samples_ms])
    summaries = [summary for reading in readings if (summary := reading.summary)]
    if len(summaries) < 2:
        return summaries[0] if summaries else None
    pooled = {}
    for name, combine in (("n", sum), ("min", min), ("max", max), ("mean", statistics.mean)):
        values = [getattr(summary, name) for summary in summaries]
        pooled[name] = None if None in values else combine(values)
    return Latency.model_validate(pooled)


def describe_outcomes(
    result: CaseResult, outcomes: Sequence[Outcome], launcher: Launcher, folder: Path
) -> None:
    for outcome in outcomes:
        source, ranking = outcome.source, outcome.ranking
        item = InputResult(name=source.name if source else "built in", output_hash=output_hash(outcome))
        item.topk = [prediction for prediction in ranking.topk if prediction.score == prediction.score]
        item.tied_top1 = ranking.tied_best
        if source and is_photo(source):
            with suppress(OSError):
                item.thumbnail = save_thumbnail(folder, source)
        result.inputs.append(item)
    if outcomes:
        result.topk = result.inputs[0].topk
        _note_label_doubts(result, outcomes[0], launcher.case)


def _note_label_doubts(result: CaseResult, outcome: Outcome, case: Case) -> None:
    labels, classes = outcome.ranking.labels, outcome.ranking.classes
    if labels and outcome.scores and classes and classes - case.settings.label_offset != len(labels):
        result.warnings.append(
            f"the output has {classes} values and the label file {len(labels)} names, with label_offset "
            f"{case.settings.label_offset}; the names shown may be shifted"
        )
    if labels and labels.has_background and not outcome.scores:
        result.notes.append(
            "the labels start with a background class; if the model has none, delete that line"
        )
    if case.settings.softmax and not outcome.scores:
        result.notes.append(
            "softmax needs the whole output, which this tool does not give; scores are its own"
        )


def output_hash(outcome: Outcome) -> str:
    printed = repr([(item.index, item.label, item.score) for item in outcome.ranking.ranked]).encode()
    return hashlib.sha256(b"".join(tensor.data for tensor in outcome.outputs) or printed).hexdigest()[:16]
