"""Poses: their decoders, labelled sets and agreement, and the streaming mAP that masks share."""

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval, Params

from farm.errors import CaseFailure
from farm.tasks.instances.precision import AveragePrecision
from farm.tasks.pose.skeleton import usual_sigmas
from tests.support import write
from tests.tasks.more.painted import coco
from tests.tasks.more.support import Kept, photo, quantised, scored, verdicts, yolo_maps, yolo_table
from tests.tasks.support import outcome_of, task_of

BOX = (24, 8, 88, 72)
POINTS = np.random.default_rng(0).integers((7, 4), (21, 17), (17, 2)) * 4.0  # in the input, of 96 pixels
IN_PHOTO = (POINTS - (0, 8)) * 2  # of 192 by 160
SURE = 1 / (1 + np.exp(-3))


def poser(**options):
    return task_of(task="pose", preprocess={"size": 96, "letterbox": 0}, task_options=options)


def movenet(points):
    return np.c_[points[:, ::-1] / 96, np.full(len(points), SURE)][None, None]


def posenet(points):
    heat, offsets, point = np.full((1, 6, 6, 17), -6.0), np.zeros((1, 6, 6, 34)), np.arange(17)
    x, y = (points // 16).astype(int).T
    heat[0, y, x, point] = 3
    offsets[0, y, x, point], offsets[0, y, x, point + 17] = points[:, 1] % 16, points[:, 0] % 16
    return [offsets, heat, np.ones((1, 6, 6, 64))]


def layouts():
    flat = np.c_[POINTS, np.full(17, SURE)].ravel()
    table, plain = yolo_table([[*BOX, SURE, 0, *flat]], 1, 96), np.zeros((1, 17, 24, 24))
    plain[0, np.arange(17), *(POINTS // 4).astype(int).T[::-1]] = SURE
    heads = yolo_maps(BOX, 1, np.c_[(POINTS / 16 - (3, 2)) / 2, np.full(17, 3)].ravel())
    decoded, several = np.zeros((1, 17, 3, 189)), np.zeros((1, 6, 56))
    decoded[0, :, :, 144 + 2 * 6 + 3] = flat.reshape(17, 3)
    several[0, 4] = [*movenet(POINTS).ravel(), 8 / 96, 24 / 96, 72 / 96, 88 / 96, SURE]
    return {
        "movenet": [movenet(POINTS)],
        "multipose": [several],
        "posenet": posenet(POINTS),
        "posenet, channels first": [one.transpose(0, 3, 1, 2) for one in posenet(POINTS)],
        "heatmaps alone": [plain],
        "yolo": [table],
        "yolo in fractions": [table / np.r_[[96] * 4, 1, [96, 96, 1] * 17][:, None]],
        "yolo rows": [np.array([[[*BOX, SURE, 0, *flat]] + [[0] * 57] * 299])],
        "axera": [*(np.dstack(one[:2])[None] for one in heads), *(one[2][None] for one in heads)],
        "rockchip": [*(np.dstack(one[:2]).transpose(2, 0, 1)[None] for one in heads), decoded],
    }


@pytest.fixture
def sample(tmp_path):
    return photo(tmp_path / "images/a.png", 192, 160)


@pytest.mark.parametrize("layout", layouts())
def test_every_layout_gives_the_same_person(sample, layout):
    ((box, skeleton),) = outcome_of(poser(), *layouts()[layout], sample=sample).result.objects
    assert (box.label, box.score) == ("person", pytest.approx(SURE))
    assert skeleton.points == pytest.approx(np.c_[IN_PHOTO, np.full(17, SURE)], abs=1e-3)


def test_points_with_no_score_need_their_number(sample):
    table = yolo_table([[*BOX, SURE, 0, *POINTS[:6].ravel()]], 1, 96)
    with pytest.raises(CaseFailure, match=r"set task_options\.points"):
        outcome_of(poser(), table, sample=sample)
    ((_, skeleton),) = outcome_of(poser(points=6), table, sample=sample).result.objects
    assert skeleton.points[:, :2] == pytest.approx(IN_PHOTO[:6])


def test_a_bare_list_of_points_could_be_in_either_order(sample):
    with pytest.raises(CaseFailure, match=r"set task_options\.decoder"):
        outcome_of(poser(), movenet(POINTS)[0], sample=sample)
    assert outcome_of(poser(decoder="movenet"), movenet(POINTS)[0], sample=sample).result.objects


def test_poses_agree_only_as_far_as_rounding_explains(sample):
    task = poser()
    right = outcome_of(task, movenet(POINTS), sample=sample)
    assert verdicts(task, outcome_of(task, quantised(movenet(POINTS + 1)), sample=sample), right) == {True}
    for wrong in (movenet(POINTS[:, ::-1]), movenet(POINTS + 8), movenet(POINTS[::-1]), movenet(POINTS) * 0):
        assert verdicts(task, outcome_of(task, wrong, sample=sample), right) == {False}


def keypoint_set(tmp_path, form, points=IN_PHOTO):
    """The nose is not labelled."""
    labelled = np.c_[points, np.arange(len(points)) % 2 + 1]
    labelled[0] = 0
    if form == "coco":
        person = {"image_id": 1, "category_id": 1, "bbox": [48, 0, 128, 128]}
        people = [
            person | {"keypoints": labelled.ravel().tolist()},
            person | {"keypoints": [0] * labelled.size},
        ]
        return coco(tmp_path / "set.json", [{"id": 1, "file_name": "images/a.png"}], people, {1: "person"})
    values = (labelled / (192, 160, 1))[:, : int(form)].ravel()
    write(tmp_path / "labels/a.txt", " ".join(map(str, [0, 112 / 192, 0.4, 128 / 192, 0.8, *values])))
    return write(tmp_path / "data.yaml", f"val: images\nkpt_shape: [{len(points)}, {form}]\nnames: [human]")


@pytest.mark.parametrize("form", ["coco", "2", "3"])
def test_every_form_of_set_gives_the_same_oks(tmp_path, sample, form):
    moved = POINTS.copy()
    moved[[0, 9], 0] += 15
    scorer = scored(poser(), [[movenet(moved)]], keypoint_set(tmp_path, form))
    wrist = np.exp(-(30**2) / (2 * 0.53 * 128**2 * (2 * 0.062) ** 2))
    assert scorer.figures() == pytest.approx(
        {"keypoint_map": 0.9, "keypoint_map50": 1, "oks": (15 + wrist) / 16}
    )
    picture = scorer.worst(Kept())[0].picture
    assert picture.facts == {"Far from the label": "left wrist"}
    missed = [mark.at for mark in picture.marks if (mark.shape, mark.role) == ("point", "missed")]
    assert missed == [IN_PHOTO[9].tolist()]


@pytest.mark.parametrize(
    ("points", "options", "said"),
    [
        (IN_PHOTO[:5], {}, "has 5 points a person, and the model 17; use a set"),
        (IN_PHOTO, {"sigmas": [0.1, 0.1]}, "has 17 points a person, for 2 sigmas; give"),
        (IN_PHOTO[:1], {}, "the photos used have no labelled keypoints; name a set"),
    ],
)
def test_a_set_that_does_not_fit_is_named_with_its_fix(tmp_path, sample, points, options, said):
    with pytest.raises(CaseFailure, match=f"set.json: {said}"):
        scored(poser(**options), [[movenet(POINTS)]], keypoint_set(tmp_path, "coco", points))


def test_the_sigmas_are_cocos():
    assert usual_sigmas(17) == pytest.approx(Params("keypoints").kpt_oks_sigmas)


@pytest.mark.parametrize("kind", ["bbox", "segm", "keypoints"])
def test_a_photo_at_a_time_gives_what_pycocotools_gives_for_the_whole_set(kind):
    random, ours = np.random.default_rng(1), AveragePrecision(kind, usual_sigmas(17))

    def entry(number, category, box, **more):
        x, y, width, height = box
        points = np.c_[np.linspace((x, y), (x + width, y + height), 17), np.ones(17)].ravel().tolist()
        shapes = {
            "keypoints": points,
            "num_keypoints": 17,
            "segmentation": rle.frPyObjects(box[None], 64, 64)[0],
        }
        return {
            "image_id": number,
            "category_id": category,
            "bbox": box.tolist(),
            "area": 900,
            **shapes,
            **more,
        }

    truth, results = [], []
    for number in range(12):
        boxes = [(int(random.integers(3)), random.uniform(8, 30, 4)) for _ in range(number % 4)]
        labelled = [entry(number, *box, iscrowd=int(random.random() < 0.2)) for box in boxes]
        found = [
            entry(number, category, box + random.normal(0, 1.5, 4), score=int(random.integers(8)) / 8)
            for category, box in [*boxes, (number % 4, np.full(4, 9))] * 2
        ]
        ours.add((64, 64), labelled, found)
        truth, results = truth + labelled, results + found
    sides = COCO(), COCO()
    for side, entries in zip(sides, (truth, results), strict=True):
        side.dataset = {
            "images": [{"id": number, "width": 64, "height": 64} for number in range(12)],
            "categories": [{"id": id_} for id_ in range(4)],
            "annotations": [item | {"id": id_} for id_, item in enumerate(entries, 1)],
        }
        side.createIndex()
    whole = COCOeval(*sides, kind)
    whole.evaluate(), whole.accumulate(), whole.summarize()
    assert 0.05 < whole.stats[0] < 0.95 and ours.means() == pytest.approx(whole.stats[:2])
