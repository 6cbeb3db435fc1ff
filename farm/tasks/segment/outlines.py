"""Annotated polygons and run lengths: as masks, as class maps, and scored by mask mAP."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from farm.errors import CaseFailure
from farm.results import Box
from farm.tasks.detect.coco import Annotation, Photo, PhotoSet
from farm.tasks.detect.decoding import Array
from farm.tasks.detect.scoring import annotated_scale
from farm.tasks.grids import Extent
from farm.tasks.instances.base import InstanceTask
from farm.tasks.instances.precision import AveragePrecision, Entry, Matching
from farm.tasks.instances.scoring import InstanceScorer
from farm.tasks.labels import Labels
from farm.tasks.segment.masks import Mask
from farm.tasks.segment.options import IGNORED
from farm.tensors.photo import MAX_PIXELS, photo_size
from farm.text import shown


class Outlines:
    """A set whose objects have outlines. They are vetted here, since pycocotools trusts them."""

    def __init__(self, truth: PhotoSet, source: Path, labels: Labels | None) -> None:
        self.truth, self._source, self._labels = truth, source, labels
        self.photos, self.files = [photo.path for photo in truth.photos], truth.files
        for photo in truth.photos:
            for item in photo.objects:
                if not (item.crowd or item.more.get("segmentation")):
                    raise self._unfit(photo, "has a box and no outline")

    def _unfit(self, photo: Photo, fault: str) -> CaseFailure:
        return CaseFailure(
            f"{shown(self._source)}: an object in {photo.path.name} {fault}",
            advice="export the set again, with polygons or masks at the photos' size",
        )

    def run_lengths(self, item: Annotation, photo: Photo, size: tuple[int, int]) -> Any:
        (width, height), (x, y, across, down) = size, item.bbox
        outline = item.more.get("segmentation") or [[x, y, x + across, y, x + across, y + down, x, y + down]]
        if not 0 < width * height <= MAX_PIXELS:
            raise self._unfit(photo, f"is annotated for {width}x{height} pixels")
        try:
            if not isinstance(outline, dict):
                parts = [outline] if np.isscalar(outline[0]) else outline
                points = [np.array(part, float).reshape(-1, 2) for part in parts if len(part) >= 6]
                polygons = [
                    np.asarray_chkfinite(part).clip(-max(size), 2 * max(size)).ravel() for part in points
                ]
                return rle.merge(rle.frPyObjects([part.tolist() for part in polygons], height, width))
            if list(outline["size"]) != [height, width]:
                other = "x".join(map(str, outline["size"][::-1]))
                raise self._unfit(photo, f"has a mask of {other}, and the photo is {width}x{height}")
            if isinstance(counts := outline["counts"], str):
                return rle.encode(rle.decode(outline))
            if sum(counts) == width * height and min(counts) >= 0:
                return rle.frPyObjects(
                    {"size": [height, width], "counts": list(map(int, counts))}, height, width
                )
        except (ValueError, TypeError, KeyError, IndexError, OverflowError):
            pass
        raise self._unfit(
            photo, "has an outline that is neither polygons of three points or more, nor run lengths"
        )

    def reader(self, classes: int | None) -> Callable[[int], Array]:
        """Paints each photo's class map, by its position. What has no class of the model's is class 0."""
        used = {item.category for photo in self.truth.photos for item in photo.objects}
        labels, names = self._labels, self.truth.categories
        by_category = {id_: at for id_ in used for at in (labels.classes_named(names[id_]) if labels else ())}
        if classes == 2 and len(used) == 1 and not by_category:
            by_category = dict.fromkeys(used, 1)
        if not by_category:
            raise CaseFailure(
                f"{shown(self._source)}: nothing says which of the model's classes its categories are",
                advice="give `labels`, with the names that the set uses",
            )
        rest = IGNORED if 0 in by_category.values() else 0  # class 0 may be a road, and no background

        def read(position: int) -> Array:
            photo = self.truth.photos[position]
            size = photo_size(photo.path)
            annotated_scale(photo, size)
            size = (round(photo.size[0]), round(photo.size[1])) if photo.size else size
            objects = [
                (self.run_lengths(one, photo, size), one)
                for one in photo.objects
                if one.category in by_category
            ]
            painted = np.full(size[::-1], rest, np.int32)
            # Small objects lie over large ones, and all of them over a crowd.
            for mask, item in sorted(objects, key=lambda pair: (not pair[1].crowd, -int(rle.area(pair[0])))):
                painted[rle.decode(mask) > 0] = IGNORED if item.crowd else by_category[item.category]
            return painted

        return read


class MaskScorer(InstanceScorer[Mask]):
    def __init__(self, task: InstanceTask, outlines: Outlines) -> None:
        super().__init__(task, outlines.truth)
        self._outlines, self._masks, self._boxes = (
            outlines,
            AveragePrecision("segm"),
            AveragePrecision("bbox"),
        )

    def labelled_entry(self, item: Annotation, photo: Photo, size: tuple[int, int]) -> Entry:
        return {"segmentation": self._outlines.run_lengths(item, photo, size)}

    def labelled_shape(self, entry: Entry, box: Box, scale: float) -> Mask:
        return _LabelledMask(entry["segmentation"], scale)

    def found_entry(self, shape: Mask, size: tuple[int, int], scale: float) -> Entry:
        places = Extent(0, 0, size[0] / scale, size[1] / scale).centres(size)
        return {"segmentation": rle.encode(shape.over(*places).view(np.uint8))}

    def tally(self, size: tuple[int, int], labelled: Sequence[Entry], found: Sequence[Entry]) -> Matching:
        self._boxes.add(size, labelled, found)
        return self._masks.add(size, labelled, found)

    def figures(self) -> dict[str, float]:
        figures = *self._masks.means(), *self._boxes.means()
        return dict(zip(("mask_map", "mask_map50", "map", "map50"), figures, strict=True))


class _LabelledMask(Mask):
    """Stays as run lengths until it is drawn."""

    def __init__(self, runs: Any, scale: float) -> None:
        self._runs, self._scale = runs, scale

    def over(self, ys: Array, xs: Array) -> Array:
        pixels = rle.decode(self._runs)
        rows, columns = (
            (places * self._scale).astype(int).clip(0, side - 1)
            for places, side in zip((ys, xs), pixels.shape, strict=True)
        )
        return np.asarray(pixels[rows][:, columns] > 0)
