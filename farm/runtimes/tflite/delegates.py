"""Choosing a TensorFlow Lite delegate, which `benchmark_model`, `label_image` and `litert` do alike."""

import hashlib
import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence

from farm.backends import GPU, NPU
from farm.config.case import Case
from farm.config.fields import Many, Section, Text
from farm.digests import file_digest
from farm.errors import CaseFailure, CommandTimeout, LabError
from farm.runtimes.base import Reading
from farm.runtimes.common.accelerators import runs_on
from farm.runtimes.common.failures import output_of
from farm.runtimes.common.launches import model_path
from farm.runtimes.common.logs import clean_log
from farm.runtimes.job import Job
from farm.runtimes.tflite.delegation import Asked

MODEL = "model.tflite"
# The Vivante driver serves the GPU too, and no log says which of the two it used.
NPU_NOT_GPU = {"USE_GPU_INFERENCE": "0"}

_LIBRARIES = {name: f"/usr/lib/lib{name}_delegate.so" for name in ("vx", "ethosu", "neutron")}
_LIBRARIES["qnn"] = "libQnnTFLiteDelegate.so"
_BUILT_IN = ("gpu", "nnapi", "hexagon")
_USUAL_OPTIONS = {_LIBRARIES["qnn"]: {"backend_type": "htp"}}
_DRIVERS_TAG = re.compile(r"[EF]/[^:]*(?i:nn|neur|npu|dsp|hexagon|gpu|adreno|mali|tpu|apu|rpc|execution)")
_LOGCAT_LINES = 3
_CACHE_OPTION = "cache_file_path"
_CACHE_ARGUMENT = re.compile(rf"(?<={_CACHE_OPTION}:)[^;]+")
_NO_LIBRARY = r'([^\s:("]{1,300}): cannot open shared object file|dlopen failed: library "([^"]+)" not found'


class DelegateOptions(Section):
    delegate: str | None = None  # one of `_LIBRARIES` or `_BUILT_IN`, or the path of any external delegate
    delegate_options: dict[str, Text] | None = None
    xnnpack: bool | None = None
    args: Many[Text] = ()


def check_delegate(case: Case) -> Iterator[tuple[str, str]]:
    env = case.board.env | case.settings.env
    if case.unit is NPU and env.get("USE_GPU_INFERENCE", "0") != "0":
        yield "env", "USE_GPU_INFERENCE sends the model to the GPU, not the NPU; remove it"
    if case.unit is NPU and str(case.settings.options.get("delegate")).lower() == "gpu":
        yield "options.delegate", "the GPU is a backend of its own; write `backend: gpu`, and remove this"


def _named(name: str) -> str:
    word = name.lower().replace("-", "")
    return word if word in _BUILT_IN else _LIBRARIES.get(word, name)


def _written_library(job: Job) -> str:
    return _named(job.options.delegate or job.case.board.delegate or "vx")


def library(job: Job) -> str:
    """An external delegate's file, or the name of one that is built into the tools."""
    written = _written_library(job)
    # A target may serve both the GPU and the NPU, and its `delegate` is then the NPU's.
    if job.case.unit is GPU and runs_on(written, job.options.delegate_options) not in ("gpu", "unknown"):
        return "gpu"
    return written


def library_options(job: Job) -> dict[str, str]:
    is_theirs = library(job) == _written_library(job) or not job.options.delegate
    options = _USUAL_OPTIONS.get(library(job), {}) | ((is_theirs and job.options.delegate_options) or {})
    if job.accelerated and options.get(_CACHE_OPTION):
        options[_CACHE_OPTION] = _cache_file(job, options[_CACHE_OPTION])
    return options


def asked(job: Job) -> Asked:
    return Asked(library(job), job.options.delegate_options or {}, job.case.board.accelerators)


def delegate_flags(job: Job, nnapi: list[str], args: Sequence[str]) -> list[str]:
    """`nnapi` is the tool's own way to ask for that delegate."""
    options: DelegateOptions = job.options
    flags, name, settings = [], library(job), library_options(job)
    if job.accelerated and name in _BUILT_IN:
        if name == "hexagon" and job.case.settings.files:
            settings.setdefault("lib_path", job.folder)
        flags += nnapi if name == "nnapi" else [f"--use_{name}=true"]
        flags += [f"--{name}_{key}={value}" for key, value in settings.items()]
    elif job.accelerated:
        flags.append(f"--external_delegate_path={name}")
        if pairs := ";".join(f"{key}:{value}" for key, value in settings.items()):
            flags.append(f"--external_delegate_options={pairs}")
    flags += [_CACHE_ARGUMENT.sub(lambda path: _cache_file(job, path[0]), argument) for argument in args]
    # Delegates apply in the order of their flags, and XNNPACK would leave the NPU nothing.
    return flags + ([] if options.xnnpack is None else [f"--use_xnnpack={str(options.xnnpack).lower()}"])


def _cache_file(job: Job, path: str) -> str:
    """A cache path for this model and driver alone, since a delegate runs whatever graph it finds there."""
    from farm.transports.files.cache import KEPT

    probes = [job.case.board.probes.driver or ":", "uname -rv", f"ls -lL {shlex.quote(library(job))}"]
    script = "\n".join(f"( {probe}\n)" for probe in probes)
    driver = job.once(script, lambda: repr(job.board.run(script, env=job.case.board.env).stdout))
    pushed = [file_digest(file) for file in job.case.settings.files if file.is_file()]
    shapes = [tensor.shape for tensor in job.feeds(*job.samples[:1])] if has_dynamic_dimensions(job) else []
    made_from = (file_digest(model_path(job)), driver, job.options, pushed, shapes)
    key = hashlib.sha256(repr(made_from).encode()).hexdigest()[:16]
    # In the deployed folder, only KEPT outlives a launch.
    return posixpath.join(KEPT, f"{path}/{key}" if _caches_in_folder(job) else f"{path}.{key}")


def _caches_in_folder(job: Job) -> bool:
    """The Ethos-U delegate writes a file for each partition, into a folder that must exist."""
    return "ethosu" in posixpath.basename(library(job))


def cache_setup(job: Job) -> str:
    """Shell text to put before the tool, which makes the folder for the delegate's cache."""
    written = _CACHE_ARGUMENT.findall(";".join(getattr(job.options, "args", ())))
    paths = [library_options(job).get(_CACHE_OPTION), *(_cache_file(job, path) for path in written)]
    folders = [path if _caches_in_folder(job) else posixpath.dirname(path) for path in paths if path]
    return f"mkdir -p {shlex.join(folders)} && " if folders and job.accelerated else ""


def has_dynamic_dimensions(job: Job) -> bool:
    return any(None in (item.shape or ()) for item in job.model_inputs)


def warmup_runs(job: Job) -> tuple[int, list[str]]:
    """The count to ask for, and a note if it is not the suite's."""
    if job.warmup or not job.timed:
        return max(job.warmup, 1), []
    return 1, ["one warm-up ran although none was asked for: the first inference compiles the graph"]


def blaming_the_npu(job: Job, run: Callable[[Job], Reading]) -> Reading:
    """A failure or a fallback is the lab's fault when the board lacks the NPU or the delegate's libraries."""
    has_logcat = job.accelerated and job.has_program("logcat")
    if has_logcat:
        job.prepare("logcat -c")
    try:
        reading = run(job)
    except CaseFailure as failure:
        if job.accelerated and job.commands and not isinstance(failure, CommandTimeout):
            _require_libraries(job)
            _require_device(job)
            if has_logcat and (said := _logcat_errors(job)):
                raise CaseFailure(
                    failure.what, evidence=[*failure.evidence, *said], advice=failure.advice
                ) from None
        raise
    if job.accelerated and reading.placement == "cpu":
        _require_libraries(job)
        reading.warnings += _logcat_errors(job) if has_logcat else []
    return reading


def _logcat_errors(job: Job) -> list[str]:
    """On Android the driver is another process, and tells only logcat why it refused a model."""
    lines = dict.fromkeys(clean_log(job.prepare("logcat -d -v tag '*:E'").stdout).split("\n"))
    return [f"logcat: {line[:200]}" for line in lines if _DRIVERS_TAG.match(line)][:_LOGCAT_LINES]


def _require_libraries(job: Job) -> None:
    log, board = clean_log("\n".join(map(output_of, job.commands))), job.case.board.name
    for names in re.findall(_NO_LIBRARY, "\n".join(line for line in log.split("\n") if "delegate" in line)):
        # A delegate that is itself absent is a fallback: the suite may have misnamed it.
        if (missing := "".join(names)).rpartition("/")[2] != library(job).rpartition("/")[2]:
            raise LabError(f"the delegate needs {missing}, which {board} lacks", advice="install it")


def _require_device(job: Job) -> None:
    board = job.case.board
    if not (board.delegate and board.npu_device):
        return
    if job.board.run(f"[ -e {shlex.quote(board.npu_device)} ]").exit_code:
        raise LabError(
            f"the NPU of {board.name} is missing: there is no {board.npu_device}",
            advice="load its driver, or correct the board's npu_device",
        )
