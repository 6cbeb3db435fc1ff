"""Tries the usual preprocessing mistakes, to find the one that explains a board's output."""

import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm.config.inputs import is_photo
from farm.config.preprocess import Preprocess
from farm.tensors.preprocess import photo_array

# A mistake is named only if it brings the error near the limit, by a long way, and no other comes close.
_NEAR_LIMIT = 1.5
_BETTER_THAN_NONE = 0.6
_BETTER_THAN_NEXT = 0.7
_SCALES = {
    "pixels left at 0 to 255": (0.0, 1.0),
    "pixels scaled to 0 to 1": (0.0, 255.0),
    "pixels scaled to -1 to 1": (127.5, 127.5),
    "pixels shifted to -128 to 127": (128.0, 1.0),
}


def likely_mistake(
    photo: Path,
    settings: Preprocess,
    error: float,
    limit: float,
    errors_for: Callable[[Sequence[Path]], list[float]],
) -> str | None:
    """`errors_for` runs the reference on some inputs, and returns each one's error against the board."""
    if settings.function or not (is_photo(photo) and math.isfinite(error)):
        return None
    tried = [photo_array(photo, settings)]
    files: dict[str, Path] = {}
    with tempfile.TemporaryDirectory(prefix="farm-mistakes-") as folder:
        for name, array in _mistakes(photo, settings):
            if not any(np.array_equal(array, other) for other in tried):
                tried.append(array)
                files[name] = Path(folder, f"{len(files)}.npy")
                np.save(files[name], array)
        errors = errors_for(list(files.values()))
    found = sorted((value, name) for value, name in zip(errors, files, strict=True) if math.isfinite(value))
    (best, name), (second, _) = [*found, (math.inf, ""), (math.inf, "")][:2]
    if (
        best < min(_BETTER_THAN_NONE * error, _NEAR_LIMIT * max(limit, 0.1))
        and best < _BETTER_THAN_NEXT * second
    ):
        return f"the reference comes nearest (error {best:.2g}) with {name}"
    return None


def _mistakes(photo: Path, settings: Preprocess) -> Iterator[tuple[str, NDArray[Any]]]:
    def changed(**changes: Any) -> NDArray[Any]:
        return photo_array(photo, settings.model_copy(update=changes))

    if settings.order != "gray":
        other = "rgb" if settings.order == "bgr" else "bgr"
        swapped = f"{other.upper()} channel order: check preprocess.order"
        yield swapped, changed(order=other)
    layout = "nchw" if settings.layout == "nhwc" else "nhwc"
    scrambled = changed(layout=layout).reshape(changed().shape)
    yield f"its input laid out as {layout.upper()}: check preprocess.layout", scrambled
    for name, (mean, std) in _SCALES.items():
        yield f"another scale, {name}: check preprocess.mean and std", changed(mean=(mean,), std=(std,))
    if settings.letterbox:
        yield "the photo stretched, not padded: check preprocess.letterbox", changed(letterbox=None)
    if settings.resize:
        yield "the photo stretched, not cropped: check preprocess.resize", changed(resize=None)
