"""Choosing a TensorFlow Lite delegate, which `benchmark_model` and `label_image` do alike."""

from collections.abc import Iterator

from farm.config.case import Case
from farm.config.fields import Many, Section, Text
from farm.runtimes.job import Job

MODEL = "model.tflite"
# The Vivante driver serves the GPU too, and no log says which of the two it used.
NPU_NOT_GPU = {"USE_GPU_INFERENCE": "0"}
NOT_AN_NPU = ("XNNPACK", "GPU")
DELEGATE_TROUBLE = r"(?:Unable to load external delegate|Failed to apply \w+ delegate).*(?=\n)"

_LIBRARIES = {"vx": "/usr/lib/libvx_delegate.so"}


class DelegateOptions(Section):
    delegate: str = "vx"  # or nnapi, or the path of any external delegate on the board
    delegate_options: dict[str, Text] | None = None
    xnnpack: bool | None = None
    args: Many[Text] = ()


def check_delegate(case: Case) -> Iterator[tuple[str, str]]:
    env = case.board.env | case.settings.env
    if case.backend == "npu" and env.get("USE_GPU_INFERENCE", "0") != "0":
        yield "env", "USE_GPU_INFERENCE sends the model to the GPU, not the NPU; remove it"


def delegate_flags(job: Job, nnapi: list[str]) -> list[str]:
    """`nnapi` is the tool's own way to ask for that delegate."""
    options: DelegateOptions = job.options
    flags = [] if options.xnnpack is None else [f"--use_xnnpack={str(options.xnnpack).lower()}"]
    if job.backend == "cpu":
        return flags
    if options.delegate.lower() == "nnapi":
        return [*flags, *nnapi]
    flags.append(f"--external_delegate_path={_LIBRARIES.get(options.delegate.lower(), options.delegate)}")
    if options.delegate_options:
        pairs = ";".join(f"{key}:{value}" for key, value in options.delegate_options.items())
        flags.append(f"--external_delegate_options={pairs}")
    return flags


def warmup_runs(job: Job) -> tuple[int, list[str]]:
    """The count to ask for, and a note if it is not the suite's."""
    if job.warmup or not job.timed:
        return max(job.warmup, 1), []
    return 1, ["one warm-up ran although none was asked for: the first inference compiles the graph"]
