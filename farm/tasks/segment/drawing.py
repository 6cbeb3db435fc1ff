"""Classes as colours over a photo, striped where they differ from a label or a reference."""

import colorsys
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from farm.results.answers import Picture
from farm.tasks.detect.boxes import class_name, mark
from farm.tasks.detect.decoding import Array
from farm.tasks.grids import Extent, shrunk
from farm.tasks.instances.objects import Instance, Pairing
from farm.tasks.segment.class_map import ClassMap
from farm.tasks.segment.masks import Mask
from farm.tasks.segment.options import IGNORED
from farm.tasks.values import Keep
from farm.tensors.photo import encoded

SIDE = 640
_WRONG = (255, 32, 32)
_MOST_NAMED, _MOST_MIXUPS = 12, 3
_NOTHING = -3


def _colour(index: int) -> tuple[int, ...]:
    """Neighbouring classes get distant hues, and none is near the red of a mistake."""
    hue = 0.12 + 0.72 * ((0.55 + index * 0.618034) % 1)
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.9, 1.0 if index % 3 else 0.8))


def _overlay(ours: Array, names: dict[int, str], wrong: Array, other: str, keep: Keep) -> dict[str, object]:
    """The classes that have names are painted."""
    pixels = np.zeros((*ours.shape, 4), np.uint8)
    legend: dict[str, tuple[int, ...]] = {}
    edges = (np.diff(ours, axis=0, prepend=ours[:1]) != 0) | (np.diff(ours, axis=1, prepend=ours[:, :1]) != 0)
    for index, name in names.items():
        pixels[ours == index] = (*_colour(index), 120)
        pixels[(ours == index) & edges, 3] = 255
        if len(legend) < _MOST_NAMED:
            legend[name] = _colour(index)
    if wrong.any():
        period = max(2, max(ours.shape) // 64)
        pixels[wrong & (np.indices(ours.shape).sum(0) % period < 0.4 * period)] = (*_WRONG, 220)
        legend[f"differs from {other}"] = _WRONG
    return {
        "overlay": keep(encoded(Image.fromarray(pixels), "PNG")),
        "legend": {name: f"#{bytes(colour).hex()}" for name, colour in legend.items()},
    }


def drawn_map(ours: ClassMap, theirs: Array | None, other: str, keep: Keep) -> Picture:
    """`theirs` are the other side's classes, at any size."""
    classes = ours.at(shrunk(ours.size, SIDE) if theirs is None else theirs.shape[::-1])
    theirs = classes if theirs is None else theirs
    wrong = (classes != theirs) & (theirs != IGNORED)
    first = 0 if ours.labels and not ours.labels.has_background else 1
    cover = {index: share for index, share in ours.cover().items() if index >= first}
    summary = ", ".join(f"{ours.name(index)} {_percent(share)}" for index, share in [*cover.items()][:4])
    painted = _overlay(classes, {index: ours.name(index) for index in cover}, wrong, other, keep)
    return Picture.model_validate(
        {
            "summary": summary or "only background",
            "facts": _mixups(classes, theirs, wrong, ours.name),
            **painted,
        }
    )


def _mixups(ours: Array, theirs: Array, wrong: Array, name: Callable[[int], str]) -> dict[str, str]:
    counts = Counter(zip(theirs[wrong].tolist(), ours[wrong].tolist(), strict=True))
    return {
        f"{name(wanted)} taken for {name(given)}": f"{_percent(count / ours.size)} of the photo"
        for (wanted, given), count in counts.most_common(_MOST_MIXUPS)
    }


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def drawn_masks(objects: Pairing[Mask], size: tuple[int, int], other: str, keep: Keep) -> Picture:
    places = Extent(0, 0, *size).centres(shrunk(size, SIDE))
    ours = [*(item for item, _ in objects.paired), *objects.false]
    classes = np.full([len(side) for side in places], _NOTHING)
    for box, mask in sorted(ours, key=lambda item: item.box.score or 0):
        classes[mask.over(*places)] = box.index or 0

    def covered(items: Sequence[Instance[Mask]]) -> Array:
        return np.asarray(sum((item.shape.over(*places) for item in items), np.zeros(classes.shape, int)) > 0)

    wrong = covered([*objects.missed, *objects.false])
    for item, partner in objects.paired:
        wrong |= covered([item]) ^ covered([partner or item])
    names = {item.box.index or 0: class_name(item.box) for item in ours}
    marks = [mark(item.box, "missed") for item in objects.missed]
    marks += [mark(item.box, "false") for item in objects.false]
    marks += [mark(item.box, "found") for item, _ in objects.paired]
    summary = f"{len(ours) or 'no'} mask{'s' * (len(ours) != 1)} found"
    return Picture.model_validate(
        {"summary": summary, "marks": marks, **_overlay(classes, names, wrong, other, keep)}
    )
