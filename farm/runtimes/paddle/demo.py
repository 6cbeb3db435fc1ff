"""Paddle Lite's classification and detection demos. They have no repeat setting, and print no index."""

import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from subprocess import CompletedProcess
from typing import Annotated, TypeVar

from pydantic import Field

from farm.config.case import Case
from farm.config.detect import Detect
from farm.config.fields import Section
from farm.errors import CaseFailure
from farm.results import Placement, Prediction
from farm.results.answers import Box
from farm.runtimes.base import Reading, Runtime
from farm.runtimes.common.launches import (
    help_text,
    joined,
    model_path,
    repeated,
    require_result,
    synthetic_warnings,
)
from farm.runtimes.common.photos import (
    USUAL_SIZE,
    bitmap,
    check_photos,
    detector_photos,
    detects,
    input_size,
    numbered_labels,
    on_the_photo,
    photos,
)
from farm.runtimes.job import Job
from farm.runtimes.paddle.demo_log import in_fractions, read_demo_log
from farm.runtimes.paddle.library import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    check_backend,
    device_kind,
    normalisation,
    profile_warnings,
    timed_runs,
)
from farm.tasks.base import Answer
from farm.tasks.detect.boxes import FAINTEST_SCORE

_TOOL = "paddle_demo"
_OLD_NAME = "image_classification_demo"
# The vendor's scripts set 5, which logs inside the timed region. The proof of placement needs none of it.
_QUIET = {"GLOG_v": "0"}

Entry = TypeVar("Entry", Prediction, Box)


class PaddleDemoOptions(Section):
    device: str = "eeasytech_npu"
    context: str = "null"
    type: Annotated[int, Field(ge=1, le=3)] | None = None  # as in the detection demo's own configuration


class PaddleDemo(Runtime):
    formats = ("paddle",)
    tasks = ("classify", "detect")
    profiles = True
    Options = PaddleDemoOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        yield from check_photos(case)
        yield from check_backend(case)
        if detects(case) and case.settings.options.get("type") is None:
            inputs = "1 (image), 2 (image, scale_factor) or 3 (im_shape, image, scale_factor)"
            yield "options", f"the detection demo must be told the model's inputs; set type to {inputs}"
        if detects(case) and not case.settings.preprocess.size:
            yield "preprocess", "the detection demo must be told the model's size; set preprocess.size"

    def run(self, job: Job) -> Reading:
        model = model_path(job)
        files: dict[str, Path | bytes] = {"model" if model.is_dir() else "model.nb": model}
        files["classes.txt"] = numbered_labels(job)
        job.deploy(files | dataset(job))
        tool = job.tool("demo", _OLD_NAME, "*/demo")
        reading = _run_old(job, tool, files) if _is_old(job, tool) else _run_listed(job, tool)
        reading.warnings += synthetic_warnings(job, lambda: reading.answers)
        reading.answers = [_answer(job, *pair) for pair in zip(job.inputs, reading.answers, strict=False)]
        reading.warnings += profile_warnings(job, reading)
        reading.placement = _placement(job, reading.placement)
        reading.threads = 1
        if job.threads != 1:
            reading.notes.append("the demo always uses one thread; paddle_benchmark can use more")
        if job.timed and reading.warmup_done != job.warmup:
            reading.notes.append(f"the demo ran {reading.warmup_done} warm-up of its own, not {job.warmup}")
        return reading

    def parse(self, log: str) -> Reading:
        reading = read_demo_log(log)
        if in_fractions(log):
            reading.notes.append("the corners are fractions of the photo, whose size is not in the log")
        return reading


def _placement(job: Job, logged: Placement) -> Placement:
    """A .nb shows what was left to the CPU, but only the log shows that the NPU ran the rest."""
    facts = job.info.facts if job.info else {}
    if logged == "unknown" and (not job.accelerated or facts.get("subgraph") is False):
        return "cpu"
    only_npus = device_kind(job.options.device, job.case.board.accelerators) == "npu"
    return "npu" if logged == "partial" and only_npus and facts.get("cpu_operators") == 0 else logged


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
    device = job.options.device if job.accelerated else "cpu"
    words = [model, *arguments, device, job.options.context, *["null"] * 4]
    # The streams stay apart: the library's lines would land in the middle of the demo's buffered ones.
    done = job.run(f"{setup}{tool} {shlex.join(words)}", env=_QUIET, launches=launches)
    reading = read_demo_log(f"{done.stderr}\n{done.stdout}", device_kind(device, job.case.board.accelerators))
    return _require_result(reading, done, from_folder=model != "model")


def _require_result(reading: Reading, done: CompletedProcess[str], from_folder: bool) -> Reading:
    """The demo's error names the kind of model that it wanted. That helps only if it got the other kind."""
    sign, advice = "(cxx config)", "a demo built with the full API needs the model's folder, not its .nb"
    if from_folder:
        sign, advice = "(mobile config)", "a light demo needs the .nb, not the folder"
    try:
        return require_result(reading, done, _TOOL)
    except CaseFailure as failure:
        raise CaseFailure(failure, advice=advice if sign in failure.what else None) from None


def _run_listed(job: Job, tool: str) -> Reading:
    out = shlex.quote(job.output_folder)
    setup = f"mkdir -p {out}/outputs && cp list.txt {out}/ || exit\n{_borrow(job, 'inputs')}"
    inputs = max(len(job.inputs), 1)
    reading = _launch(job, tool, ["./config.txt", job.output_folder], setup, inputs)
    timed = timed_lines(job)
    if len(reading.samples_ms) != timed + inputs - 1:
        raise CaseFailure(
            f"{_TOOL} timed {len(reading.samples_ms)} images of the {timed + inputs - 1} listed"
        )
    dropped = timed - timed_runs(job)
    reading.samples_ms = reading.samples_ms[dropped:timed]
    reading.answers = [repeated(reading.answers[:timed]), *reading.answers[timed:]]
    reading.warmup_done = dropped + 1
    return reading


def _run_old(job: Job, tool: str, files: dict[str, Path | bytes]) -> Reading:
    """This demo reads raw floats. Its size, normalisation and counts are compiled in."""
    import numpy as np

    if input_size(job) != USUAL_SIZE:
        raise CaseFailure(f"{_OLD_NAME} takes 224x224 images only; build the newer demo")
    given = normalisation(job)
    raw: dict[str, bytes] = {}
    for position, photo in enumerate(photos(job)):
        # Undo the compiled-in normalisation, so that the model gets the suite's.
        wanted = (np.asarray(photo) - np.array(given["mean"])) / given["std"]
        raw[f"{position}.raw"] = ((wanted * IMAGENET_STD + IMAGENET_MEAN) / 255).astype("<f4").tobytes()
    job.deploy(files | raw)
    combined = str(int((model_path(job) / "params").is_file()))
    first, *others = (_launch(job, tool, [combined, "classes.txt", name]) for name in raw)
    reading = joined(job, first, others)
    if job.timed and reading.summary and reading.summary.n != job.repeat:
        reading.notes.append(f"this demo has a fixed repeat of {reading.summary.n}, not {job.repeat}")
    return reading


def _answer(job: Job, source: Path, printed: Answer) -> Answer:
    if detects(job.case) and printed.boxes is None:
        raise CaseFailure("this is the classification demo; push the one from object_detection_demo")
    answer = _indexed(printed)
    return on_the_photo(job, source, answer, fractions=job.options.type == 1) if detects(job.case) else answer


def _indexed(answer: Answer) -> Answer:
    """The demo was given each class's number as its label."""
    if "Unknown" in [entry.label for entry in answer.topk[:1]] + [box.label for box in answer.boxes or ()]:
        raise CaseFailure("the model has more classes than the demo was told of; give its labels:")
    return replace(
        answer,
        topk=[_with_index(entry) for entry in answer.topk],
        boxes=answer.boxes and [_with_index(box) for box in answer.boxes],
        repeats=[_indexed(other) for other in answer.repeats],
    )


def _with_index(entry: Entry) -> Entry:
    """The classification demo drops a label's first word, and the detection demo keeps it."""
    number = (entry.label or "").removeprefix("class ")
    return entry.model_copy(update={"index": int(number), "label": None}) if number.isdecimal() else entry


def timed_lines(job: Job) -> int:
    """The demo's own untimed run is the first warm-up."""
    return max(job.warmup - 1, 0) + timed_runs(job)


def dataset(job: Job) -> dict[str, bytes]:
    pictures = detector_photos(job) if detects(job.case) else photos(job)
    images = {f"{position}.bmp": bitmap(photo) for position, photo in enumerate(pictures)}
    first, *others = images
    return {
        "config.txt": "".join(f"{key}:{value}\n" for key, value in _config(job).items()).encode(),
        "list.txt": "".join(f"{name}\n" for name in [first] * timed_lines(job) + others).encode(),
        **{f"inputs/{name}": image for name, image in images.items()},
    }


def _config(job: Job) -> dict[str, object]:
    height, width = input_size(job)
    config: dict[str, object] = {"width": width, "height": height, "label_list": "classes.txt"}
    for key, values in normalisation(job).items():
        config[key] = ",".join(f"{value / 255:.9g}" for value in (values * 3)[:3])
    if detects(job.case):
        settings = job.case.settings
        # mAP and a limit on a score need the faint boxes too.
        lowest = (
            0 if settings.expect.accuracy or settings.expect.score else (settings.detect or Detect()).score
        )
        config |= {"type": job.options.type, "draw_threshold": f"{max(lowest, FAINTEST_SCORE):f}"}
    return config
