"""Reads annotated photos as labelling tools export them: COCO's JSON, YOLO's text files or VOC's XML."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from farm.config.answers import Accuracy
from farm.config.document import files_under
from farm.config.inputs import PHOTO_SUFFIXES
from farm.errors import UsageError
from farm.tasks.detect.coco import Annotation, Photo, PhotoFinder, PhotoSet, read_coco
from farm.tasks.label_formats import read_yaml
from farm.tasks.labels import read_labels
from farm.tasks.listed import is_file, listed_file
from farm.text import read_text, shown

MAX_FILE_BYTES = 16 * 1024**2  # for one photo's annotations, or a list of photos
_FORMS = "name COCO's .json file, YOLO's data.yaml or folder, or a folder of VOC's .xml files"
_SPLITS = ("val", "valid", "validation", "test", "train")  # the first that a set has is used
_NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels", "labels/classes.txt")
_POSE_AREA = 0.53  # the share of its box that a person fills, as Ultralytics takes it


def read_set(accuracy: Accuracy, *, outlines: bool = False) -> PhotoSet:
    """With `outlines`, each annotation keeps its polygons or keypoints, in COCO's form."""
    return _read(accuracy, outlines, accuracy.dataset.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _read(accuracy: Accuracy, outlines: bool, _version: int) -> PhotoSet:
    path = accuracy.dataset
    if path.is_dir():
        found = _from_folder(accuracy)
    elif path.suffix.lower() in (".yaml", ".yml"):
        found = _from_yolo_yaml(accuracy, path)
    elif path.suffix.lower() in (".xml", ".txt", ".csv", ".zip"):
        raise UsageError(f"{shown(path)}: is not a set of annotated photos", advice=_FORMS)
    else:
        found = read_coco(accuracy, outlines=outlines)
    boxes = [item.bbox for photo in found.photos for item in photo.objects if not item.crowd]
    if not boxes:
        raise UsageError(
            f"{shown(path)}: the photos used have no objects, so there is no mAP",
            advice="annotate some that are not marked as a crowd or as difficult",
        )
    if max(map(max, boxes)) <= 1:
        raise UsageError(f"{shown(path)}: its boxes are fractions of the photo; export them in pixels")
    if missing := [photo.path for photo in found.photos if not is_file(photo.path)]:
        raise UsageError(
            f"{shown(path)}: {len(missing)} of its photos do not exist, the first being {shown(missing[0])}",
            advice="name their folder with `images`, or drop them from the set",
        )
    return found


def _from_folder(accuracy: Accuracy) -> PhotoSet:
    folder = accuracy.dataset
    for name in ("data.yaml", "dataset.yaml"):
        if (folder / name).is_file():
            return _from_yolo_yaml(accuracy, folder / name)
    split = next((folder / name for name in _SPLITS if (folder / name).is_dir()), folder)
    if files := files_under(split, (".xml",)):
        return _from_voc(accuracy, accuracy.chosen(files))
    # Roboflow's, Label Studio's and CVAT's names for COCO's file.
    exports = [*split.glob("*.coco.json"), *split.glob("result.json"), *split.glob("annotations/*.json")]
    if len(exports) == 1:
        return read_coco(accuracy.model_copy(update={"dataset": exports[0]}), outlines=True)
    if exports or not files_under(split, (".txt",)):
        raise UsageError(f"{shown(folder)}: holds no one set of annotations", advice=_FORMS)
    places = [top / name for top in (split, folder, folder.parent) for name in (*_NAME_FILES, "data.yaml")]
    names = next(filter(is_file, places), None)
    top = accuracy.images or _swapped(split, "labels", "images")
    top = next((top / "images" / name for name in _SPLITS if (top / "images" / name).is_dir()), top)
    points = read_yaml(names).get("kpt_shape") if names and names.suffix == ".yaml" else None
    return _from_yolo(accuracy, files_under(top if top.is_dir() else split, PHOTO_SUFFIXES), names, points)


def _swapped(path: Path, old: str, new: str) -> Path:
    """YOLO keeps `images` and `labels` side by side, with the same names under each."""
    parts = list(path.parts)
    if old in parts[-4:]:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts)


def _from_yolo_yaml(accuracy: Accuracy, path: Path) -> PhotoSet:
    document = read_yaml(path)
    splits = {key.lower(): value for key, value in document.items() if value}
    written = next((splits[key] for key in _SPLITS if key in splits), None)
    if written is None:
        raise UsageError(f"{shown(path)}: names no photos", advice="add a line such as `val: images/val`")
    # `path` is often of the computer that trained the model, and Roboflow starts each split with ../
    roots = [listed_file(path.parent, str(document.get("path") or ".")), path.parent]
    photos = files_under(accuracy.images, PHOTO_SUFFIXES) if accuracy.images else []
    for entry in [] if photos else map(str, written if isinstance(written, list) else [written]):
        places = [listed_file(root, name) for name in (entry.removeprefix("../"), entry) for root in roots]
        if not (place := next(filter(Path.exists, places), None)):
            raise UsageError(
                f"{shown(path)}: {shown(places[-1])} does not exist",
                advice="correct it, or name the photos' folder with `images`",
            )
        photos += files_under(place, PHOTO_SUFFIXES) if place.is_dir() else _listed(accuracy, place)
    return _from_yolo(accuracy, photos, path if "names" in document else None, document.get("kpt_shape"))


def _listed(accuracy: Accuracy, path: Path) -> list[Path]:
    finder, lines = PhotoFinder(accuracy, path.parent), read_text(path, MAX_FILE_BYTES).split("\n")
    return [finder.find(line.strip()) for line in lines if line.strip() and not line.startswith("#")]


def _from_yolo(accuracy: Accuracy, listed: list[Path], names_file: Path | None, points: Any) -> PhotoSet:
    from farm.tensors.photo import photo_size

    if not listed:
        raise UsageError(
            f"{shown(accuracy.dataset)}: has no photos", advice="name their folder with `images`"
        )
    names = read_labels(names_file) if names_file else []
    photos, files = [], [names_file] if names_file else []
    for path in accuracy.chosen(listed):
        photo = Photo(path, photo_size(path) if is_file(path) else None)
        places = (_swapped(path, "images", "labels"), path, accuracy.dataset / path.name)
        # A photo with no file has no objects.
        if file := next(filter(is_file, (place.with_suffix(".txt") for place in places)), None):
            photo.objects.extend(_yolo_objects(file, photo.size or (2, 2), len(names), points))
            files.append(file)
        photos.append(photo)
    used = sorted({item.category for photo in photos for item in photo.objects})
    return PhotoSet(photos, dict(enumerate(names)) or dict.fromkeys(used, ""), "indices", files=files)


def _yolo_objects(file: Path, size: tuple[float, float], classes: int, points: Any) -> Iterator[Annotation]:
    """A line is a class and then, in fractions: a centre and a size, those and keypoints, or a polygon."""
    for number, line in enumerate(read_text(file, MAX_FILE_BYTES).split("\n"), 1):
        if not (words := re.findall(r"[^\s;\x1a]+", line.partition("#")[0])):
            continue
        place = f"{shown(file)}:{number}"
        index, *values = map(_number, words)
        is_polygon = not points and len(values) >= 6 and len(values) % 2 == 0
        if len(values) < 4 or not (index.is_integer() and all(map(math.isfinite, values))):
            raise UsageError(f"{place}: write a class's index and its box, such as `0 0.5 0.5 0.2 0.3`")
        if not 0 <= index < (classes or math.inf):
            raise UsageError(
                f"{place}: there is no class {index:g}; correct it, or add it to the set's names"
            )
        if not all(-0.1 <= value <= 1.1 for value in values[: None if is_polygon else 4]):
            raise UsageError(f"{place}: the box is not within 0 to 1; write fractions of the photo's size")
        pixels = [value * size[at % 2] for at, value in enumerate(values)]
        if is_polygon:
            x, y = min(pixels[::2]), min(pixels[1::2])
            bbox = (x, y, max(pixels[::2]) - x, max(pixels[1::2]) - y)
            more: dict[str, Any] = {"segmentation": [pixels]}
        else:
            bbox = (pixels[0] - pixels[2] / 2, pixels[1] - pixels[3] / 2, pixels[2], pixels[3])
            keypoints = _keypoints(values[4:], size, points)
            more = {"keypoints": keypoints, "area": _POSE_AREA * bbox[2] * bbox[3]} if keypoints else {}
        yield Annotation(int(index), bbox, False, more)


def _keypoints(values: list[float], size: tuple[float, float], shape: Any) -> list[float]:
    """As x, y and visibility. Points of two values have none, and are unlabelled at 0, 0."""
    step = 2 if isinstance(shape, list) and shape[-1:] == ["2"] else 3
    points = [values[at : at + step] for at in range(0, len(values) - step + 1, step)]
    return [
        v for x, y, *seen in points for v in (x * size[0], y * size[1], seen[0] if seen else 2 * (x + y > 0))
    ]


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


def _from_voc(accuracy: Accuracy, files: list[Path]) -> PhotoSet:
    finder, photos = PhotoFinder(accuracy, accuracy.dataset), []
    ids: dict[str, int] = {}
    for file in files:
        root = _xml(file)
        sides = _number(root.findtext("size/width")), _number(root.findtext("size/height"))
        # `filename` is often that of a photo which was renamed since.
        path = finder.find(str(file.relative_to(accuracy.dataset).with_suffix("")))
        path = path if is_file(path) else finder.find((root.findtext("filename") or file.stem).strip())
        photos.append(photo := Photo(path, sides if all(side > 0 for side in sides) else None))
        for position, item in enumerate(root.findall("object"), 1):
            name = (item.findtext("name") or "").strip()
            x0, y0, x1, y1 = (
                _number(item.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")
            )
            if not (name and 0 <= x1 - x0 < math.inf and 0 <= y1 - y0 < math.inf):
                raise UsageError(
                    f"{shown(file)}: object {position} needs a name, and a bndbox of two corners"
                )
            # VOC counts whole pixels from 1. CVAT writes decimals, which count from 0.
            first = "." not in (item.findtext("bndbox/xmin") or "")
            x0, y0 = max(x0 - first, 0), max(y0 - first, 0)
            difficult = (item.findtext("difficult") or "").strip().lower() in ("1", "true")
            photo.objects.append(
                Annotation(ids.setdefault(name, len(ids)), (x0, y0, x1 - x0, y1 - y0), difficult)
            )
    return PhotoSet(photos, {id_: name for name, id_ in ids.items()}, "arbitrary", files=files)


def _xml(file: Path) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(read_text(file, MAX_FILE_BYTES).lstrip())
    except ElementTree.ParseError as error:
        raise UsageError(
            f"{shown(file)}:{error.position[0]}: not valid XML", advice="export it again"
        ) from None
    if root.tag != "annotation":
        raise UsageError(
            f"{shown(file)}: is not in VOC's format", advice="export the set as Pascal VOC or COCO"
        )
    return root
