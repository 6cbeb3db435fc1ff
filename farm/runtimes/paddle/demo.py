"""Paddle Lite's generic classification demo. It has no warm-up or repeat setting, and prints no index."""

import posixpath
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from subprocess import CompletedProcess

from farm.config.case import Case
from farm.config.fields import Section
from farm.errors import CaseFailure
from farm.formats.inspect import inspect_model
from farm.results import Placement, Prediction
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.invoke import help_text, model_path, require_result
from farm.runtimes.common.photos import USUAL_SIZE, bitmap, check_photos, numbered_labels, photo_size, photos
from farm.runtimes.job import Job
from farm.runtimes.paddle.demo_log import read_demo_log
from farm.tasks.base import Answer

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

_TOOL = "paddle_demo"
_OLD_NAME = "image_classification_demo"
# The vendor's scripts set 5, which logs inside the timed region. The proof of placement needs none of it.
_QUIET = {"GLOG_v": "0"}
_HINTS = {
    "(cxx config)": "a demo built with the full API needs the model's folder, not its .nb",
    "HAL library for 'cpu'": "this .nb was optimised for the NPU; give the cpu a model of its own",
    "HAL library": "push the device's library folder with files:",
}


class PaddleDemoOptions(Section):
    device: str = "eeasytech_npu"
    context: str = "null"


class PaddleDemo(Runtime):
    formats = ("paddle",)
    Options = PaddleDemoOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        yield from check_photos(case)
        yield from check_backend(case)

    def run(self, job: Job) -> Reading:
        model = model_path(job)
        files: dict[str, Path | bytes] = {"model" if model.is_dir() else "model.nb": model}
        files["classes.txt"] = numbered_labels(job)
        job.deploy(files | _dataset(job))
        tool = job.tool("demo", _OLD_NAME, "*/demo")
        reading = _run_old(job, tool, files) if _is_old(job, tool) else _run_listed(job, tool)
        reading.answers = [_indexed(answer) for answer in reading.answers[: len(job.inputs)]]
        reading.placement = _placement(job, reading.placement)
        reading.threads = 1
        if job.threads != 1:
            reading.notes.append("the demo always uses one thread; paddle_benchmark can use more")
        if job.timed and reading.warmup_done != job.warmup:
            reading.notes.append(f"the demo ran {reading.warmup_done} warm-up of its own, not {job.warmup}")
        return reading

    def parse(self, log: str) -> Reading:
        return read_demo_log(log)


def check_backend(case: Case) -> Iterator[tuple[str, str]]:
    """`opt` fixes each operator's kernel, so the CPU cannot take over a subgraph."""
    model = case.settings.model
    if case.backend != "cpu" or not model:
        return
    with suppress(CaseFailure):  # a folder is optimised on the board, and a damaged file fails its own case
        if inspect_model(model).facts.get("subgraph"):
            yield "model", f"{model.name} was optimised for the NPU; give the cpu a .nb built for arm alone"


def normalisation(job: Job) -> dict[str, tuple[float, ...]]:
    """The vendor's own values, unless the suite has an opinion."""
    written = job.case.settings.preprocess
    if written.mean or written.std:
        return {"mean": written.mean or (0,), "std": written.std or (1,)}
    return {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}


def _placement(job: Job, logged: Placement) -> Placement:
    """A .nb shows what was left to the CPU, but only the log shows that the NPU ran the rest."""
    facts = job.info.facts if job.info else {}
    if logged == "unknown" and (job.backend == "cpu" or facts.get("subgraph") is False):
        return "cpu"
    return "npu" if logged == "partial" and facts.get("cpu_operators") == 0 else logged


def _timed_lines(job: Job) -> int:
    """The demo's own untimed run is the first warm-up."""
    return max(job.warmup - 1, 0) + job.repeat


def _dataset(job: Job) -> dict[str, bytes]:
    images = {f"{position}.bmp": bitmap(photo) for position, photo in enumerate(photos(job))}
    first, *others = images
    height, width = photo_size(job)
    config = [f"width:{width}", f"height:{height}", "label_list:classes.txt"]
    for key, values in normalisation(job).items():
        config.append(f"{key}:" + ",".join(f"{value / 255:.9g}" for value in (values * 3)[:3]))
    return {
        "config.txt": "".join(f"{line}\n" for line in config).encode(),
        "list.txt": "".join(f"{name}\n" for name in [first] * _timed_lines(job) + others).encode(),
        **{f"inputs/{name}": image for name, image in images.items()},
    }


def _is_old(job: Job, tool: str) -> bool:
    name = posixpath.basename(shlex.split(tool)[0])
    if name == "demo":
        return False
    usage = help_text(job, tool)
    return "dataset" not in usage and (name == _OLD_NAME or "label_path" in usage)


def _borrow(job: Job, name: str) -> str:
    """A command that shows a deployed folder in the output folder, where the demo may write beside it."""
    source, target = shlex.quote(f"{job.folder}/{name}"), shlex.quote(f"{job.output_folder}/{name}")
    return f"[ -e {target} ] || ln -s {source} {target} 2>/dev/null || cp -r {source} {target} || exit\n"


def _launch(job: Job, tool: str, arguments: list[str], setup: str = "", launches: int = 1) -> Reading:
    """A full-API demo saves `<model>.nb` beside the model's folder, which must not reach the cache."""
    model = "model"
    if model_path(job).is_dir():
        setup, model = setup + _borrow(job, "model"), f"{job.output_folder}/model"
    device = job.options.device if job.backend == "npu" else "cpu"
    words = [model, *arguments, device, job.options.context, *["null"] * 4]
    # The streams stay apart: the library's lines would land in the middle of the demo's buffered ones.
    done = job.run(f"{setup}{tool} {shlex.join(words)}", env=_QUIET, launches=launches)
    return _require_result(done, from_folder=model != "model")


def _require_result(done: CompletedProcess[str], from_folder: bool) -> Reading:
    reading = read_demo_log(f"{done.stderr}\n{done.stdout}")
    try:
        return require_result(reading, done, _TOOL)
    except CaseFailure as failure:
        hints = {"(mobile config)": "a light demo needs the .nb, not the folder"} if from_folder else _HINTS
        hint = next((hint for sign, hint in hints.items() if sign in str(failure)), None)
        raise CaseFailure(f"{failure}; {hint}" if hint else str(failure)) from None


def _run_listed(job: Job, tool: str) -> Reading:
    out = shlex.quote(job.output_folder)
    setup = f"mkdir -p {out}/outputs && cp list.txt {out}/ || exit\n{_borrow(job, 'inputs')}"
    inputs = max(len(job.inputs), 1)
    reading = _launch(job, tool, ["./config.txt", job.output_folder], setup, inputs)
    timed = _timed_lines(job)
    if len(reading.samples_ms) != timed + inputs - 1:
        raise CaseFailure(
            f"{_TOOL} timed {len(reading.samples_ms)} images of the {timed + inputs - 1} listed"
        )
    reading.samples_ms = reading.samples_ms[timed - job.repeat : timed]
    reading.answers = reading.answers[timed - 1 :]
    reading.warmup_done = timed - job.repeat + 1
    return reading


def _run_old(job: Job, tool: str, files: dict[str, Path | bytes]) -> Reading:
    """This demo reads raw floats. Its size, normalisation and counts are compiled in."""
    import numpy as np

    if photo_size(job) != USUAL_SIZE:
        raise CaseFailure(f"{_OLD_NAME} takes 224x224 images only; build the newer demo")
    given = normalisation(job)
    raw: dict[str, bytes] = {}
    for position, photo in enumerate(photos(job)):
        # Undo the compiled-in normalisation, so that the model gets the suite's.
        wanted = (np.asarray(photo) - np.array(given["mean"])) / given["std"]
        raw[f"{position}.raw"] = ((wanted * IMAGENET_STD + IMAGENET_MEAN) / 255).astype("<f4").tobytes()
    job.deploy(files | raw)
    combined = str(int((model_path(job) / "params").is_file()))
    reading, *others = (_launch(job, tool, [combined, "classes.txt", name]) for name in raw)
    reading.answers += [other.answers[0] for other in others]
    if job.timed and reading.summary and reading.summary.n != job.repeat:
        reading.notes.append(f"this demo has a fixed repeat of {reading.summary.n}, not {job.repeat}")
    return reading


def _indexed(answer: Answer) -> Answer:
    """The demo was given each class's number as its label."""
    if answer.topk and answer.topk[0].label == "Unknown":
        raise CaseFailure("the model has more classes than the demo was told of; give its labels:")
    return Answer(
        topk=[
            Prediction(index=int(entry.label), score=entry.score)
            if entry.label and entry.label.isdecimal()
            else entry
            for entry in answer.topk
        ]
    )
