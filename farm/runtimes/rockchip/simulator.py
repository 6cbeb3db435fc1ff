"""The simulator in rknn-toolkit2. It cannot load an .rknn, so it compiles the source again."""

from collections.abc import Iterator
from pathlib import Path

from farm.config.build import Build
from farm.config.case import Case
from farm.errors import CaseFailure
from farm.runtimes.base import Reading
from farm.runtimes.common.failures import output_of, require_success
from farm.runtimes.common.logs import as_printed
from farm.runtimes.common.simulator import (
    OUT,
    Simulator,
    SimulatorOptions,
    described_model,
    saved_answers,
    simulated,
)
from farm.runtimes.job import Job
from farm.runtimes.rockchip import simulate
from farm.runtimes.rockchip.feeds import npy_files, saved_output
from farm.toolchains.registry import check_build, toolchain_name
from farm.toolchains.rknn import Rknn
from farm.toolchains.stage import BadBuild

_SCRIPT = "simulate.py"
_NO_BUILD = "rknn_sim cannot load a compiled model; give the target build:, or say how with options.build"


class RknnSimOptions(SimulatorOptions):
    build: Build | None = None  # how a ready .rknn was made


class RknnSim(Simulator):
    formats = ("rknn",)
    Options = RknnSimOptions
    program = "python3"
    toolchain = "rknn"

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        yield from super().check(case)
        build = self.own_build(case)
        if not build:
            yield "options", _NO_BUILD
        elif toolchain_name(build) != self.toolchain:
            yield "options.build", "rknn_sim runs only what the rknn toolchain builds; write toolchain: rknn"
        elif case.settings.options.get("build"):
            yield from ((f"options.{key}", message) for key, message in check_build(build))

    def own_build(self, case: Case) -> Build | None:
        return self.options_of(case).build or super().own_build(case)

    def run(self, job: Job) -> Reading:
        _, info = described_model(job)
        if not (build := self.own_build(job.case)):
            raise CaseFailure(_NO_BUILD)
        # As a reference it runs on the host, whose type names no chip.
        chip = build.target or (info.target or "").partition(",")[0]
        toolchain = Rknn(build.model_copy(update={"target": chip}), job.case)
        try:
            files: dict[str, Path | bytes] = toolchain.staged().files | {_SCRIPT: Path(simulate.__file__)}
        except BadBuild as error:
            raise CaseFailure(f"{error.place}: {error}") from None
        for number, sample in enumerate(job.samples):
            files |= {
                f"inputs/{number}-{place}.npy": data for place, data in enumerate(npy_files(job, sample))
            }
        call = [_SCRIPT, str(len(job.samples)), str(len(info.inputs)), OUT]
        done = self.launch(job, files, [call], seconds_to_build=build.timeout)
        findings = toolchain.read(as_printed(output_of(done)))
        require_success(done, "rknn-toolkit2", findings.failure)
        reading = simulated(
            saved_answers(
                job, info.outputs, lambda data, one: saved_output(data, one.name), "{}-{}.npy".format
            )
        )
        reading.versions = {"rknn-toolkit2": findings.version} if findings.version else {}
        return reading
