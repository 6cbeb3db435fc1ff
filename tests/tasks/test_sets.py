"""A detector's labelled sets, as labelling tools export them, and how its classes meet their categories."""

import json

import pytest
from PIL import Image

from farm.errors import CaseFailure, UsageError
from farm.results import Box
from farm.tasks.detect.coco import PhotoSet
from farm.tasks.detect.sets import read_set
from farm.tasks.scoring import SetScoring
from farm.tasks.values import keep_nothing
from tests.support import write
from tests.tasks.support import outcome_of, task_of

PHOTO = None
LINE = "1 0.35 0.6 0.4 0.6\n"  # a drum at [30, 30, 110, 90], in a photo of 200 by 100
NAMES = "names: [crate, drum]\n"
VOC = (
    "<annotation><filename>old name.jpg</filename><size><width>200</width><height>100</height></size>"
    "<object><name>drum</name><bndbox><xmin>{0}</xmin><ymin>{0}</ymin><xmax>110</xmax><ymax>90</ymax></bndbox>"
    "<part><name>lid</name></part></object><object><name>crate</name><difficult>1</difficult>"
    "<bndbox><xmin>150</xmin><ymin>5</ymin><xmax>190</xmax><ymax>20</ymax></bndbox></object></annotation>"
)


def coco(file_name, first=1, umbrella=None):
    names = [
        {"id": first + at, "name": name, "supercategory": umbrella}
        for at, name in enumerate(["crate", "drum"])
    ]
    return json.dumps(
        {
            "images": [{"id": 0, "file_name": file_name, "width": 200, "height": 100}],
            "categories": [{"id": 0, "name": umbrella, "supercategory": "none"}] * bool(umbrella) + names,
            "annotations": [{"image_id": 0, "category_id": first + 1, "bbox": [30, 30, 80, 60]}],
        }
    )


def label_studio(file_name):
    return "result.json", {"result.json": coco(file_name, 0), "images/a b.png": PHOTO}


EXPORTS = {
    "COCO, Roboflow": (
        ".",
        {"valid/_annotations.coco.json": coco("a.png", 1, "cargo"), "valid/a.png": PHOTO},
    ),
    "COCO, Roboflow, named as a class": ("a.json", {"a.json": coco("a.png", 1, "drum"), "a.png": PHOTO}),
    "COCO, CVAT": (
        "annotations/instances_default.json",
        {"annotations/instances_default.json": coco("a.png"), "images/default/a.png": PHOTO},
    ),
    "COCO, Label Studio": label_studio("images/7/a b.png"),
    "COCO, Label Studio on Windows": label_studio("..\\..\\media\\upload\\7\\a b.png"),
    "COCO, Label Studio's local files": label_studio("/data/local-files/?d=set%5Ca%20b.png"),
    "YOLO, Ultralytics": (
        "data.yaml",
        {
            "data.yaml": "path: /elsewhere\ntrain: images/train\nval: images/val\nnames: {0: crate, 1: drum}",
            "images/val/a.png": PHOTO,
            "labels/val/a.txt": LINE,
            "images/train/b.png": PHOTO,
        },
    ),
    "YOLO, Roboflow, as a polygon": (
        ".",
        {
            "data.yaml": f"train: ../train/images\nval: ../valid/images\nnc: 2\n{NAMES}",
            "valid/images/a_png.rf.0f.png": PHOTO,
            "valid/labels/a_png.rf.0f.txt": "1 0.15 0.3 0.55 0.3 0.4 0.9",
        },
    ),
    "YOLO, CVAT, with keypoints": (
        "data.yaml",
        {
            "data.yaml": f"path: .\nTrain: Train.txt\nkpt_shape: [2, 2]\n{NAMES}",
            "Train.txt": "data/images/Train/a.png\n",
            "images/Train/a.png": PHOTO,
            "labels/Train/a.txt": f"{LINE.strip()} 0.2 0.5 0 0",
        },
    ),
    "YOLO, CVAT's older form": (
        ".",
        {"obj.names": "crate\ndrum", "obj_train_data/a.png": PHOTO, "obj_train_data/a.txt": LINE},
    ),
    "YOLO, Label Studio": (".", {"classes.txt": "crate\ndrum", "images/a.png": PHOTO, "labels/a.txt": LINE}),
    "YOLO, labels alone": ("labels", {"images/a.png": PHOTO, "labels/a.txt": LINE}),
    "VOC": ("Annotations", {"Annotations/a.xml": VOC.format(31), "JPEGImages/a.png": PHOTO}),
    "VOC, CVAT": (".", {"Annotations/a.xml": VOC.format("30.0"), "JPEGImages/a.png": PHOTO}),
    "VOC, Roboflow": (".", {"valid/a.xml": VOC.format(31), "valid/a.png": PHOTO, "train/b.xml": "<"}),
}


def exported(folder, dataset, files, **keys):
    for name, text in files.items():
        write(folder / "set" / name, text or "")
        if text is PHOTO:
            Image.new("RGB", (200, 100)).save(folder / "set" / name)
    return task_of(task="detect", expect={"accuracy": {"dataset": folder / "set" / dataset}}, **keys)


def scored(task, index):
    scoring = SetScoring(task, task.settings.expect.accuracy)
    for sample in scoring.samples:
        scoring.add(
            outcome_of(task, sample=sample, boxes=[Box(index=index, score=0.9, box=(30, 30, 110, 90))])
        )
    return scoring.scores(keep_nothing)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_right_class_full_marks_and_another_none(tmp_path, name):
    labelled = exported(tmp_path, *EXPORTS[name], labels=write(tmp_path / "labels.txt", "crate\ndrum"))
    counted = exported(tmp_path, *EXPORTS[name], detect={"classes": 2})
    (photo,) = read_set(labelled.settings.expect.accuracy).photos
    assert photo.objects[0].bbox == pytest.approx((30, 30, 80, 60))
    for task in (labelled, counted)[: 1 if "VOC" in name else 2]:
        assert [scored(task, index).metrics[0].value for index in (1, 0)] == pytest.approx([1, 0])
    if "VOC" in name:
        with pytest.raises(CaseFailure, match="give `labels`"):
            scored(counted, 1)


COCO_IDS = [id_ for id_ in range(1, 91) if id_ not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


@pytest.mark.parametrize(
    ("ids", "umbrella", "classes", "of_last"),
    [
        (COCO_IDS, False, 80, 79),
        (COCO_IDS, False, 90, 89),
        (COCO_IDS, False, 91, 90),  # DETR
        (COCO_IDS, False, None, None),  # SSD does not show how many it has
        ([1, 2], True, 3, 2),
        ([1, 2], True, None, None),
        ([1, 2], False, None, 1),
        ([1, 2], False, 3, None),
        ([1, 3, 6], False, 80, None),
    ],
)
def test_with_no_labels_the_number_of_classes_decides_or_labels_are_asked_for(
    ids, umbrella, classes, of_last
):
    truth = PhotoSet([], dict.fromkeys(ids, "thing"), umbrella=umbrella)
    if of_last is None:
        with pytest.raises(CaseFailure, match="give `labels`"):
            truth.category_by_class(None, classes)
    else:
        assert truth.category_by_class(None, classes)[of_last] == ids[-1]


YOLO = EXPORTS["YOLO, Label Studio"][1]


@pytest.mark.parametrize(
    ("dataset", "files", "message"),
    [
        (".", YOLO | {"labels/a.txt": f"{LINE}2 0.5 0.5 0.1 0.1"}, r"a\.txt:2: there is no class 2"),
        (".", YOLO | {"labels/a.txt": "1 70 60 80 60"}, r"a\.txt:1: the box is not within 0 to 1"),
        (".", YOLO | {"labels/a.txt": "drum 0.5 0.5 0.1 0.1"}, r"a\.txt:1: write a class's index"),
        (".", YOLO | {"labels/a.txt": "1 0,35 0,6 0,4 0,6"}, r"a\.txt:1: "),
        (".", {"classes.txt": "crate", "images/a.png": PHOTO}, "have no objects"),
        ("data.yaml", {"data.yaml": f"val: gone\n{NAMES}"}, "set/gone does not exist"),
        (".", {"a.xml": "<annotation>\n<object></annotation>"}, r"a\.xml:2: not valid XML"),
        (".", {"annotations.xml": "<annotations/>"}, "is not in VOC's format"),
        (".", {"a.xml": VOC.format(500)}, "object 1 needs a name, and a bndbox"),
        ("a.json", {"a.json": coco("up/a.png"), "x/a.png": PHOTO, "y/a.png": PHOTO}, "could be .*x/a.png or"),
    ],
)
def test_a_damaged_set_is_refused_with_its_file(tmp_path, dataset, files, message):
    with pytest.raises(UsageError, match=message):
        read_set(exported(tmp_path, dataset, files).settings.expect.accuracy)


def test_a_set_is_known_by_its_photos_and_its_labels(tmp_path):
    def content_hash(folder, changes):
        return scored(exported(tmp_path / folder, ".", YOLO | changes), 1).dataset.content_hash

    plain = content_hash("plain", {})
    assert content_hash("moved", {}) == plain != content_hash("relabelled", {"labels/a.txt": "0" + LINE[1:]})
    task = exported(tmp_path / "retaken", ".", YOLO)
    Image.new("RGB", (200, 100), "red").save(tmp_path / "retaken/set/images/a.png")
    assert scored(task, 1).dataset.content_hash != plain


@pytest.mark.parametrize(
    ("name", "text", "label"),
    [
        ("list.txt", "a b.png yes, on", "yes, on"),
        ("list.txt", "Clips of May\n\na b.png\tyes, on\n", "yes, on"),
        ("list.txt", "a b.png", ""),
        ("list.csv", 'note;Text;file\nchecked;"yes; on";a b.png', "yes; on"),
        ("list.csv", "a b.png,yes &amp; on", "yes &amp; on"),
        ("list.csv", "a b.png,yes,checked", UsageError("list.csv:1: either 'yes' or 'checked'")),
        ("list.txt", "gone.png yes\na b.png no", UsageError("list.txt:1: .*gone.png does not exist")),
    ],
)
def test_a_functions_list_gives_each_input_its_text(tmp_path, name, text, label):
    function = write(
        tmp_path / "own.py", "def f(examples): return {f'n{len(one.label)}': 1 for one in examples}"
    )
    write(tmp_path / "a b.png", "")
    task = task_of(
        expect={"accuracy": {"dataset": write(tmp_path / name, text), "function": f"{function}:f"}}
    )
    if isinstance(label, UsageError):
        with pytest.raises(UsageError, match=str(label)):
            scored(task, 0)
    else:
        assert [metric.name for metric in scored(task, 0).metrics] == [f"n{len(label)}"]
