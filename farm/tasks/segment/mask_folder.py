"""A labelled set of masks: a PNG for each photo, with the classes as palette indices, greys or colours."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from farm.config.answers import Accuracy
from farm.config.inputs import is_photo
from farm.errors import CaseFailure, UsageError
from farm.tasks.detect.decoding import Array
from farm.tasks.segment.colours import IGNORED, VOC_COLOURS, Colour
from farm.tensors.photo import photo_size, upright_image
from farm.text import shown

Value = int | Colour  # what a mask's pixel holds

_MASK_ENDING = re.compile(r"[_-](masks?|labels?|gt|seg|l|gtFine_label(Train)?Ids|leftImg8bit)$", re.IGNORECASE)
_PHOTO_FOLDERS = ("images", "JPEGImages", "photos")
_MOST_VALUES = 4096
_SHADES_OF_A_SOFT_EDGE = 16


@dataclass(frozen=True)
class MaskFolder:
    masks: Mapping[Path, Path]  # by photo
    by_value: Mapping[Value, int]
    by_colour: bool  # a palette's colours count, and not its indices

    def class_map(self, photo: Path) -> Array:
        image = _opened(self.masks[photo], self.by_colour)
        pixels = np.asarray(image).astype(np.int32)
        codes = {_code(value): index for value, index in self.by_value.items()}
        if pixels.ndim == 3:
            pixels = _code((pixels[..., 0], pixels[..., 1], pixels[..., 2]))
        known = sorted(codes)
        return np.asarray(np.array([codes[code] for code in known], np.int32)[np.searchsorted(known, pixels)])


def _code(value: int | tuple[int | Array, ...]) -> Array:
    return value if isinstance(value, int) else 1 << 24 | value[0] << 16 | value[1] << 8 | value[2]


def read_mask_folder(accuracy: Accuracy, classes: int | None, told: Mapping[Value, int]) -> MaskFolder:
    """Every mask is looked at first: what 255 or a grey means follows only from the whole set."""
    pairs = list(_photos_and_masks(accuracy))
    masks = dict(pairs[at] for at in accuracy.positions(len(pairs)))
    by_colour = any(isinstance(value, tuple) for value in told)
    first_in: dict[Value, Path] = {}
    for photo, mask in masks.items():
        image, size = _opened(mask, by_colour), photo_size(photo)
        if image.size != size:
            raise UsageError(
                f"{shown(mask)}: is {image.width}x{image.height}, and its photo {photo.name} is "
                f"{size[0]}x{size[1]}; save the mask at the photo's size, resizing by nearest neighbour"
            )
        for value in _values_in(image, mask):
            first_in.setdefault(value, mask)
    by_value = _classes(first_in, classes, told)
    if len(set(by_value.values()) - {IGNORED}) < 2:
        raise UsageError(
            f"{shown(accuracy.dataset)}: the masks used mark only one class, so a model that finds nothing "
            "would be right; if 255 is an object, give its class, as in `task_options.mask_values: {255: 1}`"
        )
    return MaskFolder(masks, by_value, by_colour)


def _files(folder: Path) -> list[Path]:
    found = (path for path in folder.rglob("*") if is_photo(path))
    return sorted(path for path in found if not any(p[0] == "." for p in path.relative_to(folder).parts))


def _photos_and_masks(accuracy: Accuracy) -> Iterator[tuple[Path, Path]]:
    """The masks make the set: VOC has many more photos than masks."""
    folder = accuracy.dataset
    beside = (folder.parent / name for name in _PHOTO_FOLDERS)
    images = accuracy.images or next(filter(Path.is_dir, beside), None)
    if images is None or images == folder or not images.is_dir():
        raise UsageError(f"{shown(folder)}: name the photos of these masks, a folder apart, with `images`")
    photos: dict[str, list[Path]] = {}
    for photo in _files(images):
        if not (photo.is_relative_to(folder) and folder.is_relative_to(images)):
            for stem in {photo.stem, _MASK_ENDING.sub("", photo.stem)}:
                photos.setdefault(stem, []).append(photo)
    taken: dict[Path, Path] = {}
    for mask in _files(folder):
        if mask.is_relative_to(images) and images.is_relative_to(folder):
            continue
        named = photos.get(mask.stem) or photos.get(_MASK_ENDING.sub("", mask.stem)) or []
        in_step = [photo for photo in named if photo.parent == images / mask.parent.relative_to(folder)]
        if len(found := in_step or named) != 1:
            raise UsageError(
                f"{shown(mask)}: {shown(images)} has {len(found) or 'no'} photos of this name; "
                "give each mask the name of one photo, or correct `images`"
            )
        if taken.setdefault(found[0], mask) != mask:
            raise UsageError(f"{shown(mask)}: is for the same photo as {shown(taken[found[0]])}; keep one")
        yield found[0], mask
    if not taken:
        raise UsageError(f"{shown(folder)}: holds no masks; save a PNG for each photo, under its name")


def _opened(mask: Path, by_colour: bool) -> Image.Image:
    try:
        image = upright_image(mask)
    except CaseFailure as failure:
        raise UsageError(str(failure)) from None
    if image.mode in ("RGBA", "LA"):  # what is transparent is not marked
        black = Image.new("RGBA", image.size, "black")
        return Image.alpha_composite(black, image.convert("RGBA")).convert("RGB")
    if image.mode == "1":
        return image.convert("L")
    if image.mode in ("P", "L") and not by_colour:
        return image
    return image.convert("I" if image.mode[0] in "IF" else "RGB")


def _values_in(image: Image.Image, mask: Path) -> list[Value]:
    counted = image.getcolors(_MOST_VALUES)
    if counted is None:
        raise UsageError(f"{shown(mask)}: has the colours of a photo; save masks as PNG, with no smoothing")
    return sorted(value for _, value in counted)  # type: ignore[misc]


def _classes(first_in: Mapping[Value, Path], classes: int | None, told: Mapping[Value, int]) -> dict[Value, int]:
    has_colours = any(isinstance(value, tuple) and len(set(value)) > 1 for value in first_in)
    greys = {value: value[0] if isinstance(value, tuple) else value for value in first_in}
    shades = set(greys.values())
    is_soft = 255 in shades and len(shades) > _SHADES_OF_A_SOFT_EDGE
    is_binary = classes == 2 and not has_colours and (shades <= {0, 255} or is_soft)
    by_value = {}
    for value, mask in first_in.items():
        key = value if has_colours and isinstance(value, tuple) else greys[value]
        index = told.get(value, told.get(key))
        if index is None and isinstance(key, tuple):
            if key not in VOC_COLOURS or any(isinstance(other, tuple) for other in told if other != (0, 0, 0)) and key != (0, 0, 0):
                written = "#{:02x}{:02x}{:02x}".format(*key)
                raise UsageError(
                    f"{shown(mask)}: nothing says which class the colour {written} is; "
                    f"give each colour's class, as in `task_options.mask_values: {{'{written}': 1}}`"
                )
            key = VOC_COLOURS.index(key)
        if index is None and isinstance(key, int):
            index = int(key > 127) if is_binary else IGNORED if key == 255 else key
        if index is None or (classes and index >= classes):
            raise UsageError(
                f"{shown(mask)}: marks class {index}, and the model's are 0 to {(classes or 0) - 1}; "
                "correct the mask, or give that value a class or `ignore` under task_options.mask_values"
            )
        by_value[value] = index
    return by_value
