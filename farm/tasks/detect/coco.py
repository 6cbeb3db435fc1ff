"""A set of annotated photos, and reading one from COCO's JSON format."""

import math
import re
import unicodedata
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote

from farm.config.answers import Accuracy
from farm.config.document import files_under
from farm.config.inputs import PHOTO_SUFFIXES
from farm.errors import CaseFailure, UsageError
from farm.tasks.label_formats import parse_json
from farm.tasks.labels import Labels
from farm.tasks.listed import is_file, listed_file
from farm.text import read_text, shown

MAX_FILE_BYTES = 512 * 1024**2
_AGAIN = "export it again, in COCO's format"

_WHOLE_NUMBER = re.compile(r"(\d{1,30})(?:\.0)?")
_KEYS = {"images", "annotations", "categories", "id", "file_name", "width", "height", "name"}
_KEYS |= {"image_id", "category_id", "bbox", "iscrowd", "supercategory"}
_OUTLINE_KEYS = {"segmentation", "keypoints", "area", "size", "counts"}


class Annotation(NamedTuple):
    category: int
    bbox: tuple[float, ...]  # x, y, width, height
    crowd: bool  # or otherwise neither to be found nor missed
    more: Mapping[str, Any] = {}  # segmentation, keypoints and area, as COCO has them, if asked for


@dataclass(frozen=True)
class Photo:
    path: Path
    size: tuple[float, float] | None
    objects: list[Annotation] = field(default_factory=list)


@dataclass(frozen=True)
class PhotoSet:
    photos: list[Photo]
    categories: dict[int, str]  # in the order of their ids
    # What the ids say of a model's classes: they are its indices, they are in its order, or nothing.
    ids: Literal["indices", "ordered", "arbitrary"] = "ordered"
    umbrella: bool = False  # Roboflow's unused category 0 was left out
    files: Sequence[Path] = ()  # those that hold the annotations

    def category_by_class(self, labels: Labels | None, classes: int | None = None) -> dict[int, int]:
        """By name where there are labels. Without, `classes` of the model must show how they are numbered."""
        ids = list(self.categories)
        if labels and any(self.categories.values()):
            return {at: id_ for id_, name in self.categories.items() for at in labels.classes_named(name)}
        is_coco = (len(ids), ids[-1]) == (80, 90)
        if self.ids == "indices" or (self.umbrella and classes == ids[-1] + 1) or (is_coco and classes == 91):
            return {id_: id_ for id_ in ids}
        if is_coco and classes == 90:
            return {id_ - 1: id_ for id_ in ids}
        is_plain = ids[-1] - ids[0] == len(ids) - 1 and not self.umbrella
        if self.ids == "ordered" and (classes == len(ids) if classes else is_plain):
            return dict(enumerate(ids))
        model = f"the model's {classes} classes" if classes else "the model's classes"
        raise CaseFailure(
            f"nothing says which of {model} are the set's {len(ids)} categories",
            advice="give `labels`, a file that names the model's classes in order",
        )

    def unnamed(self, labels: Labels) -> list[str]:
        """The categories that have objects, and that no label names."""
        used = {item.category for photo in self.photos for item in photo.objects}
        names = (name for id_, name in self.categories.items() if id_ in used)
        return [name for name in names if name and not labels.classes_named(name)]


class PhotoFinder:
    """Finds a photo by the path that a labelling tool wrote, or else by its name, if only one has it."""

    def __init__(self, accuracy: Accuracy, folder: Path) -> None:
        self._folder = accuracy.images or folder
        # CVAT and VOC keep the photos in a folder beside that of the annotations.
        beside = [] if accuracy.images else [folder.parent / name for name in ("images", "JPEGImages")]
        self._searched = [self._folder, *beside]

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for file in {file for top in self._searched for file in files_under(top, PHOTO_SUFFIXES)}:
            for name in (file.name, file.stem):
                found.setdefault(unicodedata.normalize("NFC", name), []).append(file)
        return found

    def find(self, written: str) -> Path:
        """The written path, if the photo is nowhere."""
        if is_file(direct := listed_file(self._folder, written)):
            return direct
        for spelling in (written, unquote(written)):  # Label Studio writes URLs
            parts = re.split(r"[/\\]|\?d=", unicodedata.normalize("NFC", spelling))
            found = sorted(self._by_name.get(parts[-1], ()))
            for depth in range(2, len(parts) + 1):
                found = [file for file in found if file.parts[-depth:-1] == (*parts[-depth:-1],)] or found
            if len(found) > 1:
                raise UsageError(
                    f"'{written}' could be {shown(found[0])} or {shown(found[1])}",
                    advice="name the right folder with `images`",
                )
            if found:
                return found[0]
        return direct


def read_coco(accuracy: Accuracy, *, outlines: bool = False) -> PhotoSet:
    path, keys = accuracy.dataset, _KEYS | _OUTLINE_KEYS if outlines else _KEYS

    def wanted(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Outlines are most of a real file, so unless they are asked for they go as they are read."""
        item = {key: value for key, value in pairs if key in keys}
        if isinstance(polygons := item.get("segmentation"), list):
            with suppress(TypeError, OverflowError):  # an eighth of the memory
                item["segmentation"] = [array("f", polygon) for polygon in polygons]
        return item

    document = parse_json(read_text(path, MAX_FILE_BYTES), path, _AGAIN, object_pairs_hook=wanted)
    categories = _categories(document, path)
    photos: dict[Any, Photo] = {}
    for place, item in _entries(document, "images", path, ("id", "file_name")):
        if item["id"] in photos:
            raise UsageError(f"{place} has the id of an earlier image; give each its own")
        sides = _numbers([item.get("width"), item.get("height")])
        size = (sides[0], sides[1]) if sides and min(sides) > 0 else None
        photos[item["id"]] = Photo(Path(str(item["file_name"])), size)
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
        more = {key: item[key] for key in item.keys() & _OUTLINE_KEYS}
        photos[item["image_id"]].objects.append(Annotation(item["category_id"], bbox, crowd, more))
    used = {item.category for photo in photos.values() for item in photo.objects}
    parents = [str(item.get("supercategory")) for item in document["categories"] if item["id"]]
    if umbrella := 0 not in used and categories.get(0) in parents:
        del categories[0]
    finder = PhotoFinder(accuracy, path.parent)
    chosen = [
        replace(photo, path=finder.find(str(photo.path))) for photo in accuracy.chosen([*photos.values()])
    ]
    return PhotoSet(chosen, dict(sorted(categories.items())), umbrella=umbrella)


def _entries(document: Any, key: str, path: Path, needed: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    items = document.get(key) if isinstance(document, dict) else None
    if not isinstance(items, list):
        raise UsageError(f"{shown(path)}: has no list of '{key}'", advice=_AGAIN)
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
