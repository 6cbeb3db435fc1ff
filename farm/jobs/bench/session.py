"""`farm bench`: models timed on boards, with no suite of the user's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from farm.config.case import Case
from farm.config.inputs import is_photo, is_wav
from farm.jobs.bench.files import knows_scaling
from farm.results import Check, InputResult, Run
from farm.runner.measurement import Measurement
from farm.runner.request import Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.runtimes.registry import find_runtime


class BenchSession(Session):
    kind = "bench"
    has_scope = leaves_pytest_cache = runs_tests = False

    def __init__(
        self, workspace: Workspace, request: Request, devices: Path, left_out: Sequence[str]
    ) -> None:
        """`devices` is the user's own inventory, which need not exist."""
        super().__init__(workspace, request)
        self._left_out = left_out
        # Host keys and setup scripts belong in the user's folder, and not in the scratch inventory's.
        folder = devices.parent if devices.is_file() else devices if devices.exists() else request.out
        self.cases = [_as_run(case, folder.absolute()) for case in self.cases]

    def on_start(self, run: Run) -> None:
        assert self.writer
        for warning in self._left_out:
            self.writer.warn(warning)

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        untimed = Check(name="timing", passed=None, detail="the tool gave no timing", kind="launch")
        return [_without_doubtful_answer(one).plus([] if _is_timed(one) else [untimed]) for one in measured]


def _as_run(case: Case, folder: Path) -> Case:
    settings = case.settings.model_copy(update={"profile": find_runtime(case.runtime).profiles})
    return replace(case, board=case.board.model_copy(update={"folder": folder}), settings=settings)


def _is_timed(measured: Measurement) -> bool:
    """A case that did not pass has a reason of its own."""
    kinds = {metric.kind for name, metric in measured.result.all_metrics.items() if name != "load"}
    return "timing" in kinds or measured.result.status != "passed"


def _without_doubtful_answer(measured: Measurement) -> Measurement:
    """Arrays are the user's own making."""
    files, paths, answers = measured.plan.files, measured.case.inputs, measured.result.inputs
    is_scaled = knows_scaling(measured.case, files.info if files else None)
    suits = paths and all(is_scaled if is_photo(path) else not is_wav(path) for path in paths)
    if suits or not any(answer.topk or answer.boxes for answer in answers):
        return measured
    why = "the model may expect its input scaled; --mean and --std say how"
    note = f"no answer is shown, since {why if paths else 'the input is synthetic'}"
    plain = [InputResult(name=one.name, output_hash=one.output_hash, outputs=one.outputs) for one in answers]
    task = measured.result.task if measured.result.set_size else "tensor"
    return measured.recording(topk=[], inputs=plain, task=task).plus(notes=[note])
