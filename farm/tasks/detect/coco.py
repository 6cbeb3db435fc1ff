"""Reads a set of photos annotated in COCO's JSON format."""

import importlib.util
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from farm.config.answers import Accuracy
from farm.errors import UsageError
from farm.tasks.labels import Labels
from farm.tasks.listed import is_file, listed_file
from farm.text import read_text, shown

MAX_FILE_BYTES = 512 * 1024**2
INSTALL = "mAP needs pycocotools; install it with `pip install pycocotools`"

_WHOLE_NUMBER = re.compile(r"(\d{1,30})(?:\.0)?")
_KEYS = {"images", "annotations", "categories", "id", "file_name", "width", "height", "name"}
_KEYS |= {"image_id", "category_id", "bbox", "iscrowd"}


class Annotation(NamedTuple):
    category: int
    bbox: tuple[float, ...]  # x, y, width, height
    crowd: bool


@dataclass(frozen=True)
class Photo:
    path: Path
    size: tuple[float, float] | None
    objects: list[Annotation] = field(default_factory=list)


@dataclass(frozen=True)
class CocoSet:
    photos: list[Photo]
    categories: dict[int, str]  # in the order of their ids

    def category_by_class(self, labels: Labels | None) -> dict[int, int]:
        """By name where there are labels, else in the order of the ids."""
        if not labels:
            return dict(enumerate(self.categories))
        return {index: id_ for id_, name in self.categories.items() for index in labels.classes_named(name)}

    def unnamed(self, labels: Labels) -> list[str]:
        """The categories that have objects, and that no label names."""
        used = {item.category for photo in self.photos for item in photo.objects}
        return [
            name for id_, name in self.categories.items() if id_ in used and not labels.classes_named(name)
        ]


def can_evaluate() -> bool:
    return importlib.util.find_spec("pycocotools") is not None


def read_coco(accuracy: Accuracy) -> CocoSet:
    if not accuracy.dataset.is_file():
        raise UsageError(
            f"{shown(accuracy.dataset)}: is not a file; name the annotations, in COCO's JSON format"
        )
    return _read(accuracy, accuracy.dataset.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _read(accuracy: Accuracy, _version: int) -> CocoSet:
    path = accuracy.dataset
    document = _parse(path)
    categories = _categories(document, path)
    photos: dict[Any, Photo] = {}
    folder = accuracy.images or path.parent
    for place, item in _entries(document, "images", path, ("id", "file_name")):
        if item["id"] in photos:
            raise UsageError(f"{place} has the id of an earlier image; give each its own")
        sides = _numbers([item.get("width"), item.get("height")])
        size = (sides[0], sides[1]) if sides and min(sides) > 0 else None
        photos[item["id"]] = Photo(listed_file(folder, str(item["file_name"])), size)
    for place, item in _entries(document, "annotations", path, ("image_id", "category_id")):
        for key, known in (("image_id", photos), ("category_id", categories)):
            if item[key] not in known:
                raise UsageError(
                    f"{place} has the {key} {item[key]!r}, which is not listed; add it, or drop this"
                )
        bbox = _numbers(item.get("bbox"))
        if not bbox or len(bbox) != 4 or min(bbox[2:]) < 0:
            raise UsageError(f"{place} needs a bbox of four numbers: x, y, width and height")
        crowd = str(item.get("iscrowd")).lower() in ("1", "1.0", "true")
        photos[item["image_id"]].objects.append(Annotation(item["category_id"], bbox, crowd))
    listed = list(photos.values())
    chosen = [listed[at] for at in accuracy.positions(len(listed))]
    boxes = [item.bbox for photo in chosen for item in photo.objects if not item.crowd]
    if not boxes:
        raise UsageError(f"{shown(path)}: the photos used have no objects, so there is no mAP; annotate some")
    if max(map(max, boxes)) <= 1:
        raise UsageError(f"{shown(path)}: its boxes are fractions of the photo; export them in pixels")
    if missing := [photo.path for photo in chosen if not is_file(photo.path)]:
        raise UsageError(
            f"{shown(path)}: {len(missing)} of its photos do not exist, the first being {shown(missing[0])}; "
            "name their folder with `images`, or drop them from the file"
        )
    return CocoSet(chosen, dict(sorted(categories.items())))


def _parse(path: Path) -> Any:
    try:
        # Outlines are most of a real file, and are dropped as they are read.
        return json.loads(
            read_text(path, MAX_FILE_BYTES),
            object_pairs_hook=lambda pairs: {key: value for key, value in pairs if key in _KEYS},
        )
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{shown(path)}:{error.lineno}: not valid JSON: {error.msg}; export it again, in COCO's format"
        ) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{shown(path)}: is not in COCO's JSON format; export it again") from None


def _entries(document: Any, key: str, path: Path, needed: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    items = document.get(key) if isinstance(document, dict) else None
    if not isinstance(items, list):
        raise UsageError(f"{shown(path)}: has no list of '{key}'; export it again, in COCO's format")
    name = shown(path)
    for position, item in enumerate(items):
        place = f"{name}: {key}[{position}]"
        for wanted in needed:
            if not (isinstance(item, dict) and isinstance(item.get(wanted), int | float | str)):
                raise UsageError(f"{place} has no '{wanted}'; add it")
            # Some tools quote an id in one list and not in the other, and pandas writes 1 as 1.0.
            if wanted.endswith("id") and (whole := _WHOLE_NUMBER.fullmatch(str(item[wanted]))):
                item[wanted] = int(whole[1])
        yield place, item


def _categories(document: Any, path: Path) -> dict[int, str]:
    names: dict[int, str] = {}
    for place, item in _entries(document, "categories", path, ("id", "name")):
        if not isinstance(item["id"], int):
            raise UsageError(f"{place} has an id that is not a whole number; correct it")
        name = str(item["name"]).strip()
        if names.setdefault(item["id"], name) != name:
            raise UsageError(f"{place} has the id of '{names[item['id']]}'; give each category its own")
    return names


def _numbers(values: Any) -> tuple[float, ...] | None:
    try:
        numbers = tuple(map(float, values)) if isinstance(values, list) else None
    except (TypeError, ValueError, OverflowError):
        return None
    return numbers if numbers and all(map(math.isfinite, numbers)) else None
