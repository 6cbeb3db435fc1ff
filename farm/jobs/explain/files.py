"""`farm explain MODEL --against REFERENCE`: two files on the host, or a vendor's table. No workspace."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from farm import __version__
from farm.config.answers import TaskSettings
from farm.config.inputs import Sample, input_files
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure, UsageError
from farm.explain.cpu import HostCpu
from farm.explain.findings import FAULTY_DB, unseen, verdict_check
from farm.explain.graph import CannotLook, Graph, Mismatch, Values, load_graph
from farm.explain.quantised import Answers, explain_quantised
from farm.explain.tables import explain_table
from farm.explain.vendors import is_compiled, no_way_inside
from farm.formats.info import ModelInfo
from farm.formats.inspect import inspect_model
from farm.history.record import RunWriter, new_run_id
from farm.results import CaseResult, Run
from farm.results.checks import answer_of, reasons_of, status_of
from farm.results.explanations import Explanation
from farm.tensors.agreement import distance
from farm.tensors.feeds import feeds
from farm.tensors.shapes import fits, shape_text
from farm.text import read_text, shown

_LARGEST_TABLE = 16 << 20
# With no suite there is no stated limit. A healthy int8 MobileNetV2 is off by up to 0.15.
_MOST_ERROR = 0.25


@dataclass(frozen=True)
class TwoFiles:
    model: Path
    reference: Path
    inputs: Sequence[Path]
    mean: Sequence[float] = ()
    std: Sequence[float] = ()

    def explain(self, say: Callable[[str], None]) -> Explanation:
        try:
            infos = inspect_model(self.model), inspect_model(self.reference)
            samples = [Sample.of(file) for path in self.inputs for file in _files_in(path)]
            for info in filter(is_compiled, infos):
                raise no_way_inside(info)
            if infos[0].format != infos[1].format:
                raise other_format(self.model, self.reference)
            with HostCpu() as cpu:
                graphs = load_graph(self.model), load_graph(self.reference)
                preprocess, notes = self._preprocess(graphs[0], samples)
                fed = [_feeds(graphs, infos, sample, preprocess, notes) for sample in samples]
                found = explain_quantised(
                    *graphs, fed, cpu, differs=lambda all_: _differ(graphs[0], all_), say=say
                )
        except (Mismatch, CaseFailure) as error:
            raise UsageError(error.what, evidence=error.evidence, advice=error.advice) from None
        except CannotLook as error:
            return unseen(error)
        if not found.cause and (found.output_db or 0) < FAULTY_DB:
            notes.append(
                f"The outputs are {found.output_db:.0f} dB apart, so a suite's default max_error would fail."
            )
        told = {"inputs": [sample.name for sample in samples], "notes": [*found.notes, *dict.fromkeys(notes)]}
        return found.model_copy(update=told)

    def _preprocess(self, graph: Graph, samples: Sequence[Sample]) -> tuple[Preprocess, list[str]]:
        """A quantised input's range tells roughly how the calibration photos were scaled."""
        if self.mean or self.std or not any(sample.photo for sample in samples):
            return Preprocess(mean=tuple(self.mean) or None, std=tuple(self.std) or None), []
        grid = graph.rounded_to(graph.settled(graph.inputs[0]))
        low, high = grid.holds if grid else (0.0, 1.0)
        std = 255 / (high - low)
        note = (
            f"Pixels were scaled to {low:.3g} to {high:.3g}; --mean and --std give the model's own scaling."
        )
        return Preprocess(mean=(-low * std,), std=(std,)), [note]


def other_format(model: Path, reference: Path) -> CannotLook:
    return CannotLook(
        f"{model.name} and {reference.name} are in different formats, so their layers cannot be matched",
        advice=f"export the float model as {model.suffix} too, and give that as the reference",
    )


def _files_in(path: Path) -> list[Path]:
    files = input_files(path) if path.is_dir() else [path] * path.is_file()
    if not files:
        raise UsageError(
            f"--input {shown(path)}: there is no such input", advice="name a photo, WAV, .npy or .npz file"
        )
    return files


def _feeds(
    graphs: Sequence[Graph],
    infos: Sequence[ModelInfo],
    sample: Sample,
    preprocess: Preprocess,
    notes: list[str],
) -> tuple[Values, Values]:
    """A file of the model's own integers is dequantised for the reference."""
    (model, reference), settings = graphs, TaskSettings(preprocess=preprocess)
    if len(model.inputs) != len(reference.inputs):
        raise Mismatch.of(
            model, reference, f"their inputs number {len(model.inputs)} and {len(reference.inputs)}"
        )
    tensors = feeds(sample, settings, infos[0].inputs, {})
    notes += [f"No file feeds '{tensor.name}', so it is all zeros." for tensor in tensors if tensor.made_up]
    ours, theirs = model.feed(tensors), {}
    with suppress(CaseFailure):
        theirs = reference.feed(feeds(sample, settings, infos[1].inputs, {}))
    own_names = reference.inputs if set(reference.inputs) == set(ours) else model.inputs
    for name, info, own in zip(reference.inputs, infos[1].inputs, own_names, strict=True):
        if name not in theirs or (model.grid(own) and np.array_equal(theirs[name], ours[own])):
            if info.shape is not None and not fits(ours[own].shape, info.shape):
                raise Mismatch.of(
                    model, reference, f"they take {list(ours[own].shape)} and {shape_text(info.shape)}"
                )
            like = np.empty(ours[own].shape, info.dtype)
            theirs[name] = reference.stored(name, model.real(own, ours[own]), like)
    return ours, theirs


def _differ(graph: Graph, answers: Sequence[Answers]) -> bool:
    errors = (distance(graph.tensors(ours), graph.tensors(theirs)).relative_error for ours, theirs in answers)
    return not all(error <= _MOST_ERROR for error in errors)


def explain_saved_table(path: Path) -> Explanation:
    try:
        return explain_table(read_text(path, _LARGEST_TABLE))
    except CannotLook as error:
        raise UsageError(f"{shown(path)}: {error.what}", advice=error.advice) from None


def record(name: str, explanation: Explanation, out: Path, rerun: str, started: datetime) -> RunWriter:
    """Store it as a run of one case, so that `farm report` draws it again."""
    run = Run(
        kind="explain",
        run=new_run_id(started),
        started=started,
        farm_version=__version__,
        history=False,
        planned=[name],
    )
    checks = [verdict_check(explanation)]
    status, reason = status_of(checks, None)
    writer = RunWriter(out, run)
    writer.add(
        CaseResult(
            id=name,
            benchmark=name,
            board="host",
            backend="cpu",
            placement="cpu" if explanation.inputs else None,
            task="tensor",
            answer=answer_of(checks),
            status=status,
            reason=reason,
            reasons=reasons_of(checks),
            checks=checks,
            explanation=explanation.model_copy(update={"id": name}),
            reproduce=rerun,
            started=started,
            duration_s=round((datetime.now(UTC) - started).total_seconds(), 3),
        )
    )
    writer.finish()
    return writer
