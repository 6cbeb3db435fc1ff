"""Looks inside a measured case: its board against the host's CPU, then its model against its reference."""

import re
import shlex
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from farm.config.inputs import NO_INPUT, Sample
from farm.config.preprocess import Output
from farm.errors import CaseFailure
from farm.explain.cpu import HostCpu
from farm.explain.delegated import explain_on_board
from farm.explain.findings import decibels
from farm.explain.graph import Array, CannotLook, Graph, Values, load_graph
from farm.explain.quantised import Answers, explain_quantised
from farm.explain.vendors import ANALYSED_BY, VendorAnalysis, is_compiled, no_way_inside
from farm.jobs.explain.files import other_format
from farm.results.explanations import Explanation
from farm.runner.files import Files
from farm.runner.launcher import Launcher
from farm.runner.measurement import Measurement
from farm.runner.rig import Rig
from farm.runtimes.base import run_job
from farm.runtimes.registry import find_runtime
from farm.runtimes.rockchip.feeds import npy_files
from farm.tasks.base import Answer, Outcome
from farm.toolchains.registry import toolchain_name

# They load any model of their format, and hand back every output.
_OPEN_RUNTIMES = ("litert", "benchmark_model", "onnxruntime")
_MOST_INPUTS = 3
_NAMED_DB = 6.0  # the head start that a named layer has over an error that is spread
_MOST_ROOM = 192 << 20  # bytes of tensors in one launch
# The runtime holds the tensors, hands out copies, and writes those to what is often a RAM disk.
_SHARE_OF_MEMORY = 0.2
_SHARE_OF_DISK = 0.5
_NO_LAYERS = CannotLook(
    "the reference is saved tensors or another runtime's answer, and has no layers to compare",
    advice="give the float model as reference.model",
)


class Inquiry:
    """Raises CannotLook if it finds no way in, or if `seconds` run out."""

    def __init__(self, rig: Rig, measured: Measurement, seconds: float, *, shows_steps: bool) -> None:
        plan = measured.plan
        assert plan.files
        self._rig, self._measured, self._files = rig, measured, plan.files
        self._case, self._judge, self._limits = plan.case, plan.reference, plan.case.settings.expect.reference
        self._launcher = Launcher(plan.case, plan.files, plan.log.write, task_name=plan.task_name)
        self._deadline = time.monotonic() + seconds
        self._launches = int(bool(measured.result.placement))
        self._notes: list[str] = []
        self._say = rig.station.notice if shows_steps else rig.station.status

    @cached_property
    def failing(self) -> list[Sample]:
        """The inputs on which the reference does not hold, the worst first."""
        theirs = self._judge.theirs if self._judge else {}
        outcomes = [one for one in self._measured.outcomes if one.sample.name in theirs]
        named = {check.input for check in self._measured.result.checks if check.passed is False}
        failing = [one.sample for one in outcomes if self._leaves_the_reference(one)]
        return sorted(failing, key=lambda sample: sample.name not in named)

    @cached_property
    def _samples(self) -> Sequence[Sample]:
        return (self.failing or self._case.samples or [NO_INPUT])[:_MOST_INPUTS]

    def _leaves_the_reference(self, ours: Outcome[Any]) -> bool:
        assert self._judge
        task, pair = self._launcher.task, (ours, self._judge.theirs[ours.sample.name])
        return not task.compare(
            self._judge.launcher.task if self._judge.launcher else task, [pair], self._limits
        ).agree

    def explain(self) -> Explanation:
        model, info = self._files.model, self._files.info
        if not (model and info):
            raise CannotLook("it has no model in a known format", advice="name one with `model`")
        if is_compiled(info):
            found = self._by_the_vendor()
        else:
            with HostCpu(self._raise_if_stopped) as cpu:
                found = self._in_two_steps(load_graph(model), cpu)
        return found.model_copy(update={"notes": found.notes + self._notes, "launches": self._launches})

    def _in_two_steps(self, graph: Graph, cpu: HostCpu) -> Explanation:
        found: list[Explanation] = []
        obstacles: list[CannotLook] = []
        for step in (self._on_the_board, self._against_the_reference):
            try:
                found += filter(None, [step(graph, cpu)])
            except CannotLook as obstacle:
                obstacles.append(obstacle)
        if verdict := self._verdict(found, is_complete=not obstacles):
            self._notes += [f"Not looked at: {obstacle}." for obstacle in obstacles]
            return verdict
        first = obstacles[0] if obstacles else _NO_LAYERS
        raise CannotLook(first.what, evidence=[one.summary for one in found], advice=first.advice)

    def _verdict(self, found: Sequence[Explanation], *, is_complete: bool) -> Explanation | None:
        if not found:
            return None
        # Both steps may find something. The one that costs the outputs more is the cause.
        causes = [one for one in found if one.suspect or (one.cause and self.failing)]
        chief = min(
            causes, key=lambda one: (one.output_db or 0) - _NAMED_DB * bool(one.suspect), default=None
        )
        self._notes += [f"Also: {one.summary}." for one in causes if one.suspect and one is not chief]
        if chief and (chief.suspect or is_complete):
            return chief
        if self._limits and not self.failing:
            agreed = "the reference holds, and no layer is wrong alone"
            return found[-1].model_copy(update={"cause": None, "summary": agreed, "advice": []})
        # That no single layer is at fault can be said only if every one was looked at.
        told = [one for one in found if one.cause or not self.failing]
        return told[-1] if told and is_complete else None

    def _on_the_board(self, graph: Graph, cpu: HostCpu) -> Explanation:
        case, task = self._case, self._launcher.task
        if case.runtime not in _OPEN_RUNTIMES:
            raise CannotLook(
                f"{case.runtime} cannot hand back a model's inner tensors",
                advice=f"run the case with one of {', '.join(_OPEN_RUNTIMES)}",
            )
        if self._measured.stop and not self._measured.readings:
            raise CannotLook(f"the model did not run: {self._measured.result.reason}")
        if self._measured.result.placement:
            self._require_the_accelerator(self._measured.result.placement)
        answers = self._answers(graph)
        sample = self._furthest(graph, cpu, answers) if answers and not self.failing else self._samples[0]
        feed = self._feed(graph, sample)
        self._require_time_to_fetch(sum(graph.sizes(feed).values()))

        def board(model: bytes, feeds: Sequence[Values]) -> list[list[Array]]:
            return [self._launch(graph, model, each) for each in feeds]

        def differs(*answers: Values) -> bool:
            with suppress(CaseFailure):  # the task may not be able to decode them
                ours, theirs = (task.outcome(sample, Answer(graph.tensors(answer))) for answer in answers)
                return not task.compare(task, [(ours, theirs)], self._limits).agree
            return not all(np.array_equal(answers[0][name], answers[1][name]) for name in graph.outputs)

        self._rig.ready()
        if not (answer := answers.get(sample)):
            (answer,) = graph.read(board, [feed], [])
        found = explain_on_board(
            graph, feed, answer, board, cpu, differs=differs, room=self._room(), say=self._say
        )
        compared = f"{graph.path.name} on {case.board.name} against the same file on the host's CPU"
        return found.model_copy(
            update={"compared": compared, "inputs": [sample.name] if sample.files else []}
        )

    def _answers(self, graph: Graph) -> dict[Sample, Values]:
        """The raw outputs that the case's own launch gave for its files, which saves a launch."""
        return {
            one.sample: dict(zip(graph.outputs, (tensor.raw() for tensor in one.answer.outputs), strict=True))
            for one in self._measured.outcomes
            if one.sample.files
            and len(one.answer.outputs) == len(graph.outputs)
            and not self._case.settings.output.dtype
        }

    def _furthest(self, graph: Graph, cpu: HostCpu, answers: dict[Sample, Values]) -> Sample:
        """The input on which the board differs most from the host. Only one is looked into."""
        if len(answers) == 1:
            return next(iter(answers))
        feeds = [self._feed(graph, sample) for sample in answers]
        hosts = dict(zip(answers, graph.read(cpu, feeds, []), strict=True))

        def nearness(sample: Sample) -> float:
            pairs = ((name, hosts[sample][name], array) for name, array in answers[sample].items())
            return min(
                decibels(graph.real(name, wanted), graph.real(name, got)) for name, wanted, got in pairs
            )

        return min(answers, key=nearness)

    def _feed(self, graph: Graph, sample: Sample) -> Values:
        """With no input the case ran on zeros, which would hide most faults."""
        feed = graph.feed(self._launcher.task.feed(sample))
        if sample.files:
            return feed
        self._notes.append("The case has no inputs, so noise was fed. A real input shows more.")
        noise = np.random.default_rng(0)
        for name, zeros in feed.items():
            if grid := graph.grid(name):
                feed[name] = grid.raw(noise.uniform(*grid.holds, zeros.shape))
            elif zeros.dtype.kind == "f":
                feed[name] = noise.random(zeros.shape).astype(zeros.dtype)
        return feed

    def _launch(self, graph: Graph, model: bytes, feed: Values) -> list[Array]:
        self._raise_if_stopped()
        settings, station = self._case.settings, self._rig.station
        options = dict(settings.options)
        if written := options.get("delegate_options"):  # or each launch would leave a compiled graph behind
            options["delegate_options"] = {
                key: value for key, value in written.items() if key != "cache_file_path"
            }
        changes = {
            "name": "explained",  # a folder of its own on the board, so that the case's files stay cached
            "options": options,
            "output": Output(),
            "timeout": max(min(settings.timeout, self._seconds_left), 1),
        }
        case, tensors = replace(self._case, settings=settings.model_copy(update=changes)), graph.tensors(feed)
        names = [item.name for item in self._files.info.inputs] if self._files.info else []
        tensors = [replace(tensor, name=name) for tensor, name in zip(tensors, names, strict=True)]
        with tempfile.TemporaryDirectory(prefix="farm-explain-") as folder:
            (path := Path(folder, graph.path.name)).write_bytes(model)
            launcher = Launcher(case, Files.of(case, path), self._launcher.log, task_name="tensor")
            job = replace(
                launcher.job(station, self._samples[:1], timed=False), feed=lambda *_, **__: tensors
            )
            self._launches += 1
            try:
                reading = run_job(find_runtime(case.runtime)(), job)
            finally:
                station.tidy()
        self._require_the_accelerator(reading.placement)
        if not (reading.answers and reading.answers[0].outputs):
            raise CannotLook(
                f"this {case.runtime} saves no outputs", advice="use a newer build of it, or litert"
            )
        return [tensor.raw() for tensor in reading.answers[0].outputs]

    def _require_the_accelerator(self, placement: Any) -> None:
        unit = self._case.unit
        if unit.is_accelerator and placement == "cpu":
            when = " once its tensors were outputs" if self._launches > 1 else ""
            raise CannotLook(
                f"the model ran on the board's CPU{when}, so nothing was seen of the {unit.title}"
            )

    def _room(self) -> float:
        shell = self._rig.station.shell
        said = shell.run(f"cat /proc/meminfo; df -Pk {shlex.quote(shell.workdir)}").stdout.decode(
            errors="replace"
        )
        shares = {r"MemAvailable: +(\d+)": _SHARE_OF_MEMORY, r" (\d+) +\d+% ": _SHARE_OF_DISK}
        found = (
            int(kib) * 1024 * share for pattern, share in shares.items() for kib in re.findall(pattern, said)
        )
        return min([_MOST_ROOM, *found])

    def _require_time_to_fetch(self, size: int) -> None:
        """A transfer has no deadline of its own, and a serial line takes ten bits a byte."""
        board = self._case.board
        if board.link == "serial" and board.serial and size * 10 / board.serial.baud > self._seconds_left:
            raise self._out_of_time()

    def _against_the_reference(self, graph: Graph, cpu: HostCpu) -> Explanation | None:
        """None if the reference is saved tensors, or this very model on the same values."""
        other = self._judge.launcher if self._judge else None
        if not (other and other.model and other.info):
            return None
        if other.info.format != graph.format or is_compiled(other.info):
            raise other_format(graph.path, other.model)
        reference = graph if other.model == graph.path else load_graph(other.model)
        task, samples = self._launcher.task, self._samples
        feeds = [(graph.feed(task.feed(one)), reference.feed(other.task.feed(one))) for one in samples]
        if reference is graph and all(
            np.array_equal(ours[name], theirs[name]) for ours, theirs in feeds for name in ours
        ):
            return None

        def differs(answers: Sequence[Answers]) -> bool:
            pairs = zip(samples, answers, strict=True)
            return any(
                self._leaves_the_reference(task.outcome(one, Answer(graph.tensors(ours))))
                for one, (ours, _) in pairs
            )

        found = explain_quantised(graph, reference, feeds, cpu, differs=differs, say=self._say)
        return found.model_copy(update={"inputs": [sample.name for sample in samples]})

    def _by_the_vendor(self) -> Explanation:
        assert self._files.info
        case, plan, sample = self._case, self._measured.plan, self._samples[0]
        build = case.settings.build
        if not (build and toolchain_name(build) in ANALYSED_BY):
            raise no_way_inside(self._files.info)
        if (
            self.failing
            and self._limits
            and self._limits.runtime
            and find_runtime(self._limits.runtime).simulator
        ):
            raise CannotLook(
                "the board differs from the vendor's simulator, and does not show its layers",
                advice="check its runtime's version against the compiler's, and send the vendor a bundle",
            )

        def inputs() -> list[bytes]:
            if not sample.files:
                raise CannotLook(
                    "the toolkit's analysis needs an input", advice="give the benchmark `inputs`"
                )
            return npy_files(self._launcher.job(self._rig.station, [sample]), sample)

        self._say(f"running the analysis of {toolchain_name(build)}")
        found = VendorAnalysis(
            case,
            build,
            plan.context.folder.parent / "builds",
            min(build.timeout, self._seconds_left),
            plan.context.lease_options.cancel,
            lambda log: plan.log.attach("analysis", log),
        ).run(inputs)
        if self.failing and not found.cause:
            raise CannotLook(
                "the vendor's analysis finds no fault, and sees neither the board nor the preprocessing",
                advice="compare the mean, std and channel order that were compiled in with the reference's",
            )
        return found

    @property
    def _seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def _out_of_time(self) -> CannotLook:
        command = shlex.join(["farm", "explain", self._case.id])
        return CannotLook("the search for the layer did not fit in ab_timeout", advice=f"run `{command}`")

    def _raise_if_stopped(self) -> None:
        self._rig.station.raise_if_cancelled()
        if self._seconds_left <= 0:
            raise self._out_of_time()
