"""A labelled set of masks: a PNG for each photo, with the classes as palette indices, greys or colours."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from farm.config.answers import Accuracy
from farm.config.document import files_under
from farm.config.inputs import PHOTO_SUFFIXES
from farm.errors import CaseFailure
from farm.tasks.detect.decoding import Array
from farm.tasks.segment.class_map import MAX_CLASSES
from farm.tasks.segment.options import IGNORED, Colour, Value
from farm.tensors.photo import photo_size, upright_image
from farm.text import shown

_MASK_ENDING = re.compile(
    r"[_-](masks?|labels?|gt|seg|l|gtFine_label(Train)?Ids|leftImg8bit)$", re.IGNORECASE
)
_PHOTO_FOLDERS = ("images", "JPEGImages", "photos")
# Each channel takes every third bit of the index, from its own highest bit down.
_VOC_PALETTE = {
    tuple(
        sum((index >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3)) for channel in range(3)
    ): index
    for index in range(256)
}
_MOST_VALUES = 4096
_SHADES_OF_A_SOFT_EDGE = 8


class MaskFolder:
    """Every mask is looked at first: what 255 or a grey means follows only from the whole set."""

    def __init__(self, accuracy: Accuracy, told: Mapping[Value, int]) -> None:
        """`told` has the classes that the suite gives to values."""
        self._masks = dict(accuracy.chosen(list(_photos_and_masks(accuracy))))
        self.photos, self.files = list(self._masks), list(self._masks.values())
        self._folder, self._told = accuracy.dataset, told
        self._by_colour = any(isinstance(value, tuple) for value in told)
        self._first_in: dict[Value, Path] = {}
        for photo, mask in self._masks.items():
            (size, values), wanted = (
                _survey(mask, self._by_colour, mask.stat().st_mtime_ns),
                photo_size(photo),
            )
            if size != wanted:
                raise CaseFailure(
                    f"{shown(mask)}: is {size[0]}x{size[1]}, "
                    f"and its photo {photo.name} is {wanted[0]}x{wanted[1]}",
                    advice="save the mask at the photo's size, resizing by nearest neighbour",
                )
            for value in values:
                self._first_in.setdefault(value, mask)

    def reader(self, classes: int | None) -> Callable[[int], Array]:
        """Reads each photo's mask, by its position, as the classes of a model that has so many."""
        by_code = {int(_code(np.array(value))): index for value, index in self._by_value(classes).items()}
        if len(set(by_code.values()) - {IGNORED}) < 2:
            raise CaseFailure(
                f"{shown(self._folder)}: the masks used mark one class, so any model could be right",
                advice="if 255 marks an object, give its class, as in `task_options.mask_values: {255: 1}`",
            )
        codes, indices = np.array(sorted(by_code.items()), np.int32).T

        def read(position: int) -> Array:
            pixels = _code(np.asarray(_opened(self.files[position], self._by_colour)))
            return np.asarray(indices[np.searchsorted(codes, pixels).clip(max=len(codes) - 1)])

        return read

    def _by_value(self, classes: int | None) -> dict[Value, int]:
        greys = {value: value[0] if isinstance(value, tuple) else value for value in self._first_in}
        has_colours = any(isinstance(value, tuple) and len(set(value)) > 1 for value in greys)
        shades = set(greys.values())
        is_soft = sum(shade > 127 for shade in shades) > _SHADES_OF_A_SOFT_EDGE
        is_binary = classes == 2 and (shades <= {0, 255} or is_soft)
        by_value, last = {}, (classes or MAX_CLASSES) - 1
        for value, mask in self._first_in.items():
            if value in self._told:
                index = self._told[value]
            elif has_colours and isinstance(value, tuple):
                index = self._of_colour(value, mask, last)
            else:
                plain = IGNORED if greys[value] == 255 else greys[value]
                index = self._told.get(greys[value], int(greys[value] > 127) if is_binary else plain)
            if not IGNORED <= index <= last:
                raise CaseFailure(
                    f"{shown(mask)}: marks class {index}, and the model's are 0 to {last}",
                    advice="correct it, or give that value a class or `ignore` in task_options.mask_values",
                )
            by_value[value] = index
        return by_value

    def _of_colour(self, colour: Colour, mask: Path, last: int) -> int:
        """By VOC's palette, unless the suite has colours of its own. Black is 0 in either."""
        index = _VOC_PALETTE.get(colour)
        if index is None or (index and self._by_colour) or last < index < 255:
            written = "#{:02x}{:02x}{:02x}".format(*colour)
            raise CaseFailure(
                f"{shown(mask)}: nothing says which class the colour {written} is",
                advice=f"give each colour's class, as in `task_options.mask_values: {{'{written}': 1}}`",
            )
        return IGNORED if index == 255 else index


def _code(pixels: Array) -> Array:
    """One number for each pixel. A colour's is apart from every grey's."""
    values = pixels.astype(np.int32)
    return np.asarray(1 << 24 | values @ (1 << 16, 1 << 8, 1) if values.ndim in (1, 3) else values)


def _photos_and_masks(accuracy: Accuracy) -> Iterator[tuple[Path, Path]]:
    """The masks make the set: VOC has many more photos than masks."""
    folder = accuracy.dataset
    beside = (folder.parent / name for name in _PHOTO_FOLDERS)
    images = accuracy.images or next(filter(Path.is_dir, beside), None)
    if images is None or images == folder or not images.is_dir():
        raise CaseFailure(f"{shown(folder)}: name the photos of these masks, a folder apart, with `images`")
    photos: dict[str, list[Path]] = {}
    for photo in files_under(images, PHOTO_SUFFIXES):
        if not (photo.is_relative_to(folder) and folder.is_relative_to(images)):
            for stem in {photo.stem, _MASK_ENDING.sub("", photo.stem)}:
                photos.setdefault(stem, []).append(photo)
    taken: dict[Path, Path] = {}
    for mask in files_under(folder, PHOTO_SUFFIXES):
        if mask.is_relative_to(images) and images.is_relative_to(folder):
            continue
        named = photos.get(mask.stem) or photos.get(_MASK_ENDING.sub("", mask.stem)) or []
        in_step = [photo for photo in named if photo.parent == images / mask.parent.relative_to(folder)]
        if len(found := in_step or named) != 1:
            raise CaseFailure(
                f"{shown(mask)}: {shown(images)} has {len(found) or 'no'} photos of this name",
                advice="give each mask the name of one photo, or correct `images`",
            )
        if taken.setdefault(found[0], mask) != mask:
            raise CaseFailure(f"{shown(mask)}: is for the same photo as {shown(taken[found[0]])}; keep one")
        yield found[0], mask
    if not taken:
        raise CaseFailure(f"{shown(folder)}: holds no masks; save a PNG for each photo, under its name")


def _opened(mask: Path, by_colour: bool) -> Image.Image:
    image = upright_image(mask)
    if image.mode in ("RGBA", "LA"):  # what is transparent is not marked
        black = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    if image.mode == "1":
        return image.convert("L")
    if image.mode in ("P", "L") and not by_colour:
        return image
    return image.convert("I" if image.mode[0] in "IF" else "RGB")


@lru_cache(maxsize=50_000)  # a case reads its set when it is vetted, and again for each side
def _survey(mask: Path, by_colour: bool, _version: int) -> tuple[tuple[int, int], list[Value]]:
    image = _opened(mask, by_colour)
    counted: list[Any] | None = image.getcolors(_MOST_VALUES)
    if counted is None:
        raise CaseFailure(
            f"{shown(mask)}: has the colours of a photo", advice="save masks as PNG, with no smoothing"
        )
    return image.size, sorted(value for _, value in counted)
