"""Class maps and instance masks: their decoders, labelled sets, scores and agreement."""

import io

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

from farm.errors import CaseFailure
from tests.support import write
from tests.tasks.more.painted import CLASSES, coco, saved, scene
from tests.tasks.more.support import (
    Kept,
    against_reference,
    photo,
    quantised,
    scored,
    verdicts,
    yolo_maps,
    yolo_table,
)
from tests.tasks.support import outcome_of, task_of, tensor

SCENE = scene(0)
VOC = np.uint8([(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0)])


def logits(classes, count=4):
    return 6 * np.eye(count)[classes][None] - 3


def segmenter(tmp_path, names=CLASSES, size=(48, 64), preprocess=None, **options):
    labels = {"labels": write(tmp_path / "labels.txt", "\n".join(names))} if names else {}
    return task_of(
        task="segment", preprocess={"size": size, **(preprocess or {})}, task_options=options, **labels
    )


@pytest.mark.parametrize(
    "output",
    [
        logits(SCENE),
        logits(SCENE).transpose(0, 3, 1, 2),
        quantised(logits(SCENE)),
        np.eye(4)[SCENE],
        tensor(SCENE[None], "int64"),
        tensor(SCENE[None, None], "uint8"),
        SCENE[None, ..., None],
        logits(SCENE.repeat(2, 0).repeat(2, 1)),
    ],
)
def test_every_layout_gives_the_same_classes(tmp_path, output):
    found = outcome_of(segmenter(tmp_path), output, sample=photo(tmp_path / "a.png", 128, 96)).result
    assert np.array_equal(found.at((128, 96)), scene(0, 2))


@pytest.mark.parametrize(("low", "high"), [(0.45, 0.55), (-4.5, 0.3), (0, 1)])
def test_one_channel_is_cut_at_a_probability_of_a_half(tmp_path, low, high):
    mask = np.where(SCENE == 1, high, low)[None, ..., None]
    task = segmenter(tmp_path, ["person"])
    outcome = outcome_of(task, mask, sample=photo(tmp_path / "a.png"))
    assert np.array_equal(outcome.result.at((64, 48)), SCENE == 1)
    assert task.score(outcome, "person") == task.score(outcome) == (SCENE == 1).mean()


def test_the_letterbox_is_dropped_and_a_crop_leaves_pixels_with_no_class(tmp_path):
    sample, padded = photo(tmp_path / "a.png"), np.pad(SCENE, ((8, 8), (0, 0)), constant_values=3)
    boxed = segmenter(tmp_path, size=64, preprocess={"letterbox": 0})
    assert np.array_equal(outcome_of(boxed, logits(padded), sample=sample).result.at((64, 48)), SCENE)
    cropped = segmenter(tmp_path, size=48, preprocess={"resize": 48})
    found = outcome_of(cropped, logits(SCENE[:, 8:56]), sample=sample).result.at((64, 48))
    assert np.array_equal(found[:, 8:56], SCENE[:, 8:56]) and (found[:, :8] < 0).all()


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        ([np.arange(64.0).reshape(1, 4, 4, 4)], "set task_options.layout"),
        ([SCENE[None] * 1.3], "set task_options.decoder"),
        ([tensor((SCENE[None] > 0) * 255, "uint8")], "set output.scale"),
        ([tensor(SCENE[None] * 4, "int64")], "runs from 0 to 8"),
        ([logits(SCENE), logits(SCENE)], "output.tensor"),
        ([np.arange(10.0)], "segment takes a map"),
    ],
)
def test_outputs_that_could_mean_two_things_name_the_key(tmp_path, outputs, said):
    with pytest.raises(CaseFailure, match=said):
        outcome_of(segmenter(tmp_path, size=48), *outputs, sample=photo(tmp_path / "a.png"))


def test_an_empty_class_map_is_an_answer_and_constant_logits_are_not(tmp_path):
    task, sample = segmenter(tmp_path), photo(tmp_path / "a.png")
    assert task.flaw(outcome_of(task, tensor(0 * SCENE[None], "int64"), sample=sample)) is None
    assert task.flaw(outcome_of(task, 0 * logits(SCENE), sample=sample)) == "is constant"


def with_palette(classes):
    image = Image.fromarray(classes, "P")
    image.putpalette(np.random.default_rng(0).integers(0, 255, 768, np.uint8).tobytes())
    return image


def mask_set(tmp_path, *masks, name="{}.png"):
    for number, mask in enumerate(masks):
        photo(tmp_path / f"photos/{number}.jpg")
        saved(mask, tmp_path / "masks" / name.format(number))
    return tmp_path / "masks"


@pytest.mark.parametrize(
    ("mask", "values"),
    [
        (SCENE, {}),
        (with_palette(SCENE), {}),
        (SCENE.astype(np.uint16), {}),
        (np.dstack([SCENE] * 3), {}),
        (VOC[SCENE], {}),
        (np.dstack([VOC[SCENE], 255 * (SCENE > 0).astype(np.uint8)]), {}),
        (SCENE * 70, {"70": "person", "140": "2"}),
        (np.uint8(list(CLASSES.values()))[SCENE], {"#ff0000": "person", "0, 255, 0": "car"}),
    ],
)
def test_every_kind_of_mask_gives_the_same_score(tmp_path, mask, values):
    wrong = np.where(SCENE == 2, 0, SCENE)
    scorer = scored(segmenter(tmp_path, mask_values=values), [[logits(wrong)]], mask_set(tmp_path, mask))
    background = (SCENE == 0).sum() / (wrong == 0).sum()
    assert scorer.figures() == pytest.approx(
        {"miou": (background + 1) / 3, "pixel_accuracy": (wrong == SCENE).mean()}
    )


def test_miou_sums_over_the_set_skips_255_and_averages_what_is_labelled_or_predicted(tmp_path):
    random = np.random.default_rng(0)
    truth = random.choice(np.uint8([0, 1, 2, 255]), (3, 48, 64), p=[0.5, 0.3, 0.1, 0.1])
    given = np.where(random.random(truth.shape) < [[[0.1]], [[0.9]], [[0.5]]], 3, truth % 255)
    folder = mask_set(tmp_path, *truth, name="{}_mask.png")
    scorer = scored(segmenter(tmp_path, None), [[logits(one, 9)] for one in given], folder)
    one, other = truth[truth != 255], given[truth != 255]
    ious = [((one == at) & (other == at)).sum() / ((one == at) | (other == at)).sum() for at in range(4)]
    assert scorer.figures()["miou"] == pytest.approx(np.mean(ious))
    assert [item.name for item in scorer.worst(Kept())] == ["1.jpg", "2.jpg", "0.jpg"]


def test_255_is_the_object_only_where_the_whole_set_is_black_and_white(tmp_path):
    person, task = (SCENE == 1).astype(np.uint8), segmenter(tmp_path, None)
    soft = np.where(person, np.arange(192, 256), np.arange(64)).astype(np.uint8)
    for name, masks in {
        "plain": [person * 255] * 2,
        "bits": [Image.fromarray(person > 0)] * 2,
        "soft": [soft] * 2,
        "void": [person, np.where(person | (SCENE == 2), 255, 0).astype(np.uint8)],
    }.items():
        scorer = scored(task, [[person[None] * 0.8]] * 2, mask_set(tmp_path / name, *masks))
        assert scorer.figures()["miou"] == 1, name


@pytest.mark.parametrize(
    ("mask", "said"),
    [
        (scene(0, 2), "0.png: is 128x96, and its photo 0.jpg is 64x48; save the mask at the photo's size"),
        (SCENE * 7, "0.png: marks class 7, and the model's are 0 to 3; correct it"),
        (VOC[SCENE] // 2, "0.png: nothing says which class the colour #004000 is; .*mask_values"),
        (np.uint8(255) * (SCENE == 1), "masks: the masks used mark one class.*mask_values"),
    ],
)
def test_a_wrong_mask_is_named_with_its_fix(tmp_path, mask, said):
    with pytest.raises(CaseFailure, match=said):
        scored(segmenter(tmp_path), [], mask_set(tmp_path, mask))


def test_a_mask_needs_exactly_one_photo(tmp_path):
    folder = mask_set(tmp_path, SCENE)
    saved(SCENE, folder / "stray.png")
    with pytest.raises(CaseFailure, match=r"stray.png: .* has no photos of this name"):
        scored(segmenter(tmp_path), [], folder)


def test_the_picture_stripes_only_the_wrong_pixels(tmp_path):
    kept, wrong = Kept(), np.where(SCENE == 2, 3, SCENE)
    (worst,) = scored(segmenter(tmp_path), [[logits(wrong)]], mask_set(tmp_path, SCENE)).worst(kept)
    pixels = np.asarray(Image.open(io.BytesIO(kept[worst.picture.overlay])))
    red = (pixels[..., :3] == list(bytes.fromhex(worst.picture.legend["differs from the label"][1:]))).all(2)
    assert red[SCENE == 2].mean() > 0.3 and not red[SCENE != 2].any()
    assert np.array_equal(pixels[..., 3] > 0, SCENE > 0)
    assert worst.picture.facts == {"car taken for dog": "9% of the photo"}


def test_class_maps_agree_only_as_far_as_rounding_explains(tmp_path):
    task, sample = segmenter(tmp_path), photo(tmp_path / "a.png")
    small = SCENE.copy()
    small[2:8, 50:56] = 3

    def answer(output):
        return outcome_of(task, output, sample=sample)

    def close_call(lead):
        values = logits(SCENE)
        values[0, 2:8, 50:56, 3] = 3 + lead
        return answer(values)

    right = answer(logits(small))
    assert verdicts(task, answer(quantised(logits(small))), right) == {True}
    assert verdicts(task, answer(tensor(small[None], "int64")), right) == {True}
    assert verdicts(task, close_call(-0.2), close_call(0.2)) == {True}
    for wrong in (
        SCENE,
        small[:, ::-1],
        np.where(small == 1, 2, small),
    ):  # the first has 99% of its pixels right
        assert verdicts(task, answer(logits(wrong)), right) == {False}
    assert against_reference(task, task.dead(right), right).agree is False
    assert against_reference(task, answer(logits(small) * 2), right, max_error=0.1).agree is False


BOX = (24, 8, 88, 72)


def prototypes(size=96):
    """The first is positive in a square within BOX, and the second everywhere."""
    maps = np.zeros((1, size // 4, size // 4, 32))
    maps[..., 0], maps[..., 1] = -4, 4
    maps[0, 4:12, 8:16, 0] = 4
    return maps


def yolo_layouts(weights):
    row, protos = [*BOX, 0.9, 0, *weights], prototypes()
    table, heads = yolo_table([row], 3, 96), yolo_maps(BOX, 3, weights)
    in_fractions = table / np.r_[[96] * 4, [1] * 35][:, None]
    anchors = np.insert(np.concatenate([table[0].T, *[table[0].T * np.r_[[1] * 4, [0] * 35]] * 2]), 4, 1, 1)
    first = [np.moveaxis(one, -1, 0)[None] for b, c, w in heads for one in (b, c, c.max(2, keepdims=True), w)]
    return {
        "fused": [table, protos.transpose(0, 3, 1, 2)],
        "tflite": [quantised(protos), in_fractions],
        "yolov5": [anchors[None], protos],
        "rows": [np.array([[row] + [[0] * 38] * 299]), protos],
        "axera": [*(np.dstack(one[:2])[None] for one in heads), *(one[2][None] for one in heads), protos],
        "rockchip": [*first, protos.transpose(0, 3, 1, 2)],
    }


def yolo(tmp_path):
    return segmenter(tmp_path, list(CLASSES)[1:], 96, {"letterbox": 114})


@pytest.mark.parametrize("layout", yolo_layouts(np.eye(32)[0]))
def test_yolos_masks_lose_the_padding_and_are_cut_to_their_box(tmp_path, layout):
    sample, ys, xs = photo(tmp_path / "a.png", 192, 160), np.arange(160) + 0.5, np.arange(192) + 0.5
    for prototype, (x0, y0, x1, y1) in enumerate([(64, 16, 128, 80), (48, 0, 176, 128)]):
        outputs = yolo_layouts(np.eye(32)[prototype])[layout]
        ((box, mask),) = outcome_of(yolo(tmp_path), *outputs, sample=sample).result.objects
        wanted = np.outer((ys > y0) & (ys < y1), (xs > x0) & (xs < x1))
        assert (box.label, box.box) == ("person", (48, 0, 176, 128))
        assert (mask.over(ys, xs) ^ wanted).sum() < 0.01 * wanted.sum()  # resizing rounds the corners


def test_a_wrong_mask_in_a_right_box_differs(tmp_path):
    task, sample = yolo(tmp_path), photo(tmp_path / "a.png", 96, 96)

    def answer(weights, layout="fused"):
        return outcome_of(task, *yolo_layouts(weights)[layout], sample=sample)

    right = answer(np.eye(32)[0])
    assert verdicts(task, answer(np.eye(32)[0], "rockchip"), right) == {True}
    assert (
        verdicts(task, answer(np.eye(32)[1]), right) == verdicts(task, answer(np.zeros(32)), right) == {False}
    )


SQUARE = [32, 16, 64, 16, 64, 48, 32, 48]


def outline_set(tmp_path, outline, size=96):
    photo(tmp_path / "images/a.png", 96, 96)
    if outline == "yolo":
        write(tmp_path / "labels/a.txt", " ".join(map(str, [0, *np.divide(SQUARE, 96)])))
        return write(tmp_path / "data.yaml", "val: images\nnames: [person]")
    item = {"image_id": 1, "category_id": 7, "bbox": [32, 16, 32, 32], "segmentation": outline}
    image = {"id": 1, "file_name": "images/a.png", "width": size, "height": size}
    return coco(tmp_path / "set.json", [image], [item], {7: "person"})


def square_runs():
    encoded = rle.frPyObjects([SQUARE], 96, 96)[0]
    changes = np.flatnonzero(np.diff(rle.decode(encoded).ravel("F"), prepend=0, append=2))
    counts = np.diff(changes, prepend=0).tolist()
    return [{"size": [96, 96], "counts": one} for one in (encoded["counts"].decode(), counts)]


@pytest.mark.parametrize(
    ("outline", "size"),
    [([SQUARE], 96), ([[2 * x for x in SQUARE]], 192), ("yolo", 96), *((one, 96) for one in square_runs())],
)
def test_outlines_score_both_instance_masks_and_class_maps(tmp_path, outline, size):
    dataset = outline_set(tmp_path, outline, size)
    right, wrong = (scored(yolo(tmp_path), [yolo_layouts(one)["fused"]], dataset) for one in np.eye(32)[:2])
    assert (right.figures()["mask_map"], wrong.figures()["mask_map"]) == pytest.approx((1, 0))
    picture = wrong.worst(Kept())[0].picture
    assert [mark.role for mark in picture.marks] == ["missed", "false"] and len(picture.legend) == 2
    classes = (prototypes()[0, ..., 0] > 0).astype(int)
    assert scored(segmenter(tmp_path, size=96), [[logits(classes)]], dataset).figures()["miou"] == 1


@pytest.mark.parametrize(
    ("outline", "said"),
    [
        ([], "has a box and no outline"),
        ([[1, 2, 3, 4]], "has an outline that is neither"),
        ([[1, 2, 3, 4, 5, "x"]], "has an outline that is neither"),
        ({"size": [96, 96], "counts": [5, 10**6]}, "has an outline that is neither"),
        ({"size": [96, 96], "counts": "0PPPP1"}, "has an outline that is neither"),
        ({"size": [10, 20], "counts": [200]}, "has a mask of 20x10, and the photo is 96x96"),
    ],
)
def test_a_wrong_outline_is_named_with_its_fix(tmp_path, outline, said):
    with pytest.raises(CaseFailure, match=f"set.json: an object in a.png {said}.*export the set again"):
        scored(yolo(tmp_path), [yolo_layouts(np.eye(32)[0])["fused"]], outline_set(tmp_path, outline))
