"""The starter's detector of coloured blocks, and annotated photos for it."""

import json
import random

from tests.support import ROOT
from tests.support.starter_models import CLASSES, picture

BLOCKS = {
    "model": ROOT / "suites/models/blocks.onnx",
    "labels": ROOT / "suites/models/blocks.txt",
    "inputs": [ROOT / "suites/images/blocks.png"],
    "preprocess": {"std": 255, "letterbox": 114},
    "detect": {"decoder": "yolov8"},
}


def write_set(folder, count):
    """Photos of one to three blocks. The categories' ids have gaps, and run against the classes' order."""
    (folder / "images").mkdir(parents=True)
    ids, rng = dict(zip(CLASSES, (9, 4, 1), strict=True)), random.Random(0)
    categories = [{"id": id_, "name": name} for name, id_ in ids.items()]
    document = {"images": [], "annotations": [], "categories": categories}
    for number in range(count):
        blocks = {}
        for column, name in enumerate(rng.sample(CLASSES, 1 + number % 3)):
            x, y, width, height = (
                column * 100 + rng.randrange(20),
                rng.randrange(60),
                70,
                rng.randrange(60, 130),
            )
            blocks[name] = (x, y, x + width, y + height)
            bbox = [x, y, width, height]
            document["annotations"].append({"image_id": number, "category_id": ids[name], "bbox": bbox})
        picture(blocks).save(folder / f"images/{number}.png")
        document["images"].append({"id": number, "file_name": f"{number}.png", "width": 320, "height": 200})
    (folder / "instances.json").write_text(json.dumps(document))
    return document
