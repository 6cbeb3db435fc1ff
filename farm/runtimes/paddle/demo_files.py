"""The photos, list and configuration that Paddle Lite's demos read."""

from farm.config.detect import Detect
from farm.runtimes.common.photos import bitmap, detector_photos, detects, input_size, photos
from farm.runtimes.job import Job
from farm.runtimes.paddle.profile import PROFILED_RUNS
from farm.tasks.detect.boxes import FAINTEST_SCORE

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


def normalisation(job: Job) -> dict[str, tuple[float, ...]]:
    """The vendor's own values, unless the suite has an opinion."""
    written = job.case.settings.preprocess
    if written.mean or written.std:
        return {"mean": written.mean or (0,), "std": written.std or (1,)}
    return {"mean": IMAGENET_MEAN, "std": IMAGENET_STD}


def timed_runs(job: Job) -> int:
    return max(job.repeat, PROFILED_RUNS) if job.profile else job.repeat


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
