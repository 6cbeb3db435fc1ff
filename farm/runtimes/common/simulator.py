"""What the vendors' simulators share: a folder of their own, a prefix, and never a latency."""

import math
import os
import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from farm.config.build import Build, ShellLine
from farm.config.case import Case
from farm.config.fields import Section
from farm.errors import CaseFailure, LabError
from farm.formats.info import ModelInfo, TensorInfo
from farm.host.process import NO_TELEMETRY
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.launches import output_tensor
from farm.runtimes.job import Job
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor
from farm.text import printable
from farm.toolchains.base import CANNOT_START, with_prefix
from farm.toolchains.registry import toolchain_name

OUT = "out"


class SimulatorOptions(Section):
    prefix: ShellLine | None = None


class Simulator(Runtime):
    backends = ("cpu",)
    simulator = True
    Options: ClassVar[type[SimulatorOptions]] = SimulatorOptions

    program: ClassVar[str]
    toolchain: ClassVar[str | None] = None  # the compiler that is the same program

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        if not (case.settings.inputs or case.settings.expect.accuracy):
            yield "inputs", f"{case.runtime} gives answers and no timing, so it needs inputs; add them"

    def own_build(self, case: Case) -> Build | None:
        build = case.settings.build
        return build if build and toolchain_name(build) == self.toolchain else None

    def launch(
        self,
        job: Job,
        files: Mapping[str, Path | bytes],
        calls: Sequence[Sequence[str]],
        seconds_to_build: float = 0,
    ) -> subprocess.CompletedProcess[str]:
        """Run the program once for each list of arguments. What it writes to `out/` is the job's output.

        It works on copies in a fresh folder: a container sees only that, and these tools litter.
        """
        job.deploy(files)
        build = self.own_build(job.case)
        prefix = job.options.prefix or (build.prefix if build else None)
        tool, work = self._tool(job, build, prefix), job.board.scratch()
        lines = [
            with_prefix(prefix, f"{tool} {shlex.join(arguments)}", work, job.case.suite.absolute().parent)
            for arguments in calls
        ]
        folder = shlex.quote(work)
        quiet = {name: value for name, value in NO_TELEMETRY.items() if name not in os.environ}
        done = job.run(
            f"mkdir -p {folder}/{OUT} && cp -RL . {folder} && cd {folder} && chmod -R u+w . || exit\n"
            f"{' && '.join(lines)}\nstatus=$?\n"
            f"cp -R {OUT}/. {shlex.quote(job.output_folder)}\n"
            f"cd /; rm -rf {folder} 2>/dev/null; exit $status",
            env=quiet | (build.env if build else {}),
            launches=max(len(calls), len(job.samples))
            + math.ceil(seconds_to_build / job.case.settings.timeout),
        )
        if done.returncode in CANNOT_START:
            said = printable(done.stderr).strip().rpartition("\n")[2][:300]
            raise LabError(f"{self.program} could not be started: {said}; install it, or mend options.prefix")
        return done

    def _tool(self, job: Job, build: Build | None, prefix: str | None) -> str:
        own = job.case.settings.tool or (build.tool if build else None)
        if own and "/" in own and (local := job.case.suite.absolute().parent / own).is_file():
            return shlex.quote(str(local))
        return shlex.quote(own or self.program) if prefix else job.tool(own or self.program)


def simulated(answers: Sequence[Answer] = (), failure: str | None = None) -> Reading:
    note = "Simulated on the host: no NPU ran, and no time is reported."
    return Reading(failure=failure, answers=list(answers), placement="cpu", notes=[note])


def saved_answers(
    job: Job,
    outputs: Sequence[TensorInfo],
    read: Callable[[bytes | None, TensorInfo], Tensor] = output_tensor,
    name: Callable[[int, int], str] = "{}-{}.bin".format,
) -> list[Answer]:
    """An answer for each sample. `name` gives the file for a sample's number and an output's."""
    saved = job.outputs()
    return [
        Answer([read(saved.get(name(number, order)), output) for order, output in enumerate(outputs)])
        for number in range(len(job.samples))
    ]


def described_model(job: Job) -> tuple[Path, ModelInfo]:
    """The model and its description, for a simulator that is fed by the description."""
    assert job.model
    if not (job.info and job.info.inputs and job.info.outputs):
        raise CaseFailure(f"{job.model.name} names no inputs and outputs; see `farm inspect`")
    return job.model, job.info
