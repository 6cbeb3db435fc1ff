"""Each layout of a detector's outputs gives back the boxes that it was made from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from farm.config.inputs import Sample
from farm.errors import CaseFailure
from farm.formats.info import ModelInfo, TensorInfo
from farm.results import Box
from farm.tasks.detect.boxes import iou
from tests.support import write
from tests.tasks import layouts
from tests.tasks.layouts import HEIGHT, KNOWN, LAYOUTS, WIDTH, quantised
from tests.tasks.support import outcome_of, task_of, tensor

SIZE = {"size": [HEIGHT, WIDTH]}
# One step of these is several pixels, or a whole score.
TOO_COARSE_FOR_INT8 = ("pixels", "end to end", "with a count")


def found(outputs, decoder, model=None, keys=None, /, **detect):
    task = task_of(model, detect={"decoder": decoder, **detect}, **{"preprocess": SIZE, **(keys or {})})
    return outcome_of(task, *outputs).result.boxes


def assert_known(boxes, pixels=0.1, score=0.002):
    assert [box.index for box in boxes] == [index for index, *_ in KNOWN]
    for box, (_, known_score, corners) in zip(boxes, KNOWN, strict=True):
        assert box.score == pytest.approx(known_score, abs=score)
        assert box.box == pytest.approx(corners, abs=pixels)


@pytest.mark.parametrize("name", LAYOUTS)
def test_float_outputs(name):
    assert_known(found(LAYOUTS[name](KNOWN), name.split()[0]))


@pytest.mark.parametrize("name", [n for n in LAYOUTS if not any(word in n for word in TOO_COARSE_FOR_INT8)])
def test_quantised_outputs(name):
    assert_known(found(map(quantised, LAYOUTS[name](KNOWN)), name.split()[0]), pixels=2.5, score=0.02)


@pytest.mark.parametrize("name", [name for name in LAYOUTS if not name.startswith("ssd TF")])
def test_an_empty_photo_has_no_boxes(name):
    assert found(LAYOUTS[name]([]), name.split()[0]) == []


def test_paddles_lone_minus_one_and_an_ssd_count_of_zero_are_no_boxes():
    assert found([[[-1]]], "rows") == []
    assert found([*layouts.ssd(KNOWN)[:3], [0]], "ssd") == []


@pytest.mark.parametrize(
    ("how", "first"),
    [
        ({"letterbox": 114}, (40, 24, 136, 152)),  # a quarter the size, 24 rows from the top
        ({"letterbox": {"centre": False}}, (40, 120, 136, 192)),
        ({}, (40, 60, 136, 124)),
        ({"resize": 96}, (180, 60, 228, 124)),  # half the size, less 80 columns on the left
    ],
)
def test_boxes_are_mapped_back_to_the_upright_photo(tmp_path, how, first):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (192, 640)).save(tmp_path / "a.jpg", exif=turned)
    task = task_of(detect={"decoder": "rows"}, preprocess=SIZE | how)
    result = outcome_of(task, layouts.rows(KNOWN), sample=Sample.of(tmp_path / "a.jpg")).result
    assert (result.size, result.boxes[0].box) == ((640, 192), first)


def one_box_ssd():
    return [[[[0.1, 0.1, 0.5, 0.5]]], [[1]], [[0.9]], [1]]


def square(*shape):
    return np.full(shape, 0.2)


AMBIGUOUS = {
    "layout": ("yolov8", [square(1, 20, 30)], {"layout": "nchw"}),
    "layout of maps": ("yolov8", [square(1, 12, 12, 12)], {"layout": "nhwc"}),
    "coordinates": ("rows", [[[0, 0.9, 1, 1, 4, 5]]], {"coordinates": "pixels"}),
    "outputs of one box": ("ssd", one_box_ssd(), {"outputs": list("0123")}),
    "outputs alike": ("ssd", [square(1, 2, 4), [[0, 1]], [[1, 1]], [2]], {"outputs": list("0123")}),
    "outputs of four": ("detr", [square(1, 9, 4), square(1, 9, 4)], {"outputs": ["0", "1"]}),
    "outputs of 64": ("yolov8", [square(1, 64, 12, 12), square(1, 64, 12, 12)], {"outputs": ["0", "1"]}),
    "end_to_end": ("yolov8", [[[[10, 10, 50, 50, 0.9, 1]] * 9]], {"end_to_end": True}),
    "scores": ("yolov8", [square(1, 9, 189) - 3 * (np.arange(9)[:, None] > 3)], {"scores": "logits"}),
    "anchors": ("yolov5", [square(1, 12, 12, 18)], {"anchors": [[10, 13, 16, 30, 33, 23]]}),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_output_that_could_mean_two_things_names_the_setting_that_settles_it(name):
    decoder, outputs, setting = AMBIGUOUS[name]
    keys = {"preprocess": {"size": 96}}
    with pytest.raises(CaseFailure, match=rf"set detect\.{name.split()[0]}"):
        found(outputs, decoder, None, keys)
    assert found(outputs, decoder, None, keys, **setting) is not None


@pytest.mark.parametrize(
    ("name", "decoder", "message"),
    [
        ("yolov5 fused, pixels", "yolov8", "looks like yolov5's"),
        ("yolov8 fused, pixels", "yolov5", "looks like yolov8's"),
        ("yolov8 Rockchip", "yolov5", "one map for each stride"),
        ("ssd TF1", "yolov8", r"the outputs are \[1, 4, 4\]"),
        ("yolov8 end to end", "rows", "rows takes class, score"),
        ("yolov5 AXera", "ssd", "four outputs"),
        ("yolox fused", "yolov8", "like yolox's"),
        ("yolov8 fused, pixels", "yolox", "looks like yolov8's"),
        ("yolov5 fused, fractions", "yolox", "FILE.py:NAME"),
    ],
)
def test_the_wrong_decoder_is_refused(name, decoder, message):
    with pytest.raises(CaseFailure, match=message):
        found(LAYOUTS[name](KNOWN), decoder)


@pytest.mark.parametrize("told", [{}, {"coordinates": "pixels"}, {"coordinates": "fractions"}])
def test_grid_offsets_are_never_read_as_pixels_or_fractions(told):
    assert_known(found(LAYOUTS["yolox fused"](KNOWN), "yolov5", **told))


@pytest.mark.parametrize("name", ["yolov5 AXera", "yolov8 AXera", "yolox Rockchip"])
def test_split_maps_are_refused_by_the_other_families(name):
    for decoder in {"yolov5", "yolov8", "yolox"} - {name.split()[0]}:
        with pytest.raises(CaseFailure, match=f"look like {name.split()[0]}'s"):
            found(LAYOUTS[name](KNOWN), decoder, classes=layouts.CLASSES)


@pytest.mark.parametrize(
    ("decoder", "output", "told", "message"),
    [
        (
            "yolov8",
            layouts.fused(KNOWN, objectness=False) / ([32] * 4 + [1] * 7),
            {},
            "not pixels or fractions",
        ),
        ("yolov8", layouts.fused(KNOWN, objectness=False), {"coordinates": "fractions"}, "not fractions"),
        ("rows", [[0, 0.9, x, 50, x + 2, 52] for x in range(100)], {}, "100 of 100 boxes are a few pixels"),
        ("rows", [[0, 0.9, 90, 60, 20, 20]], {}, "the wrong way round"),
        ("rows", layouts.rows(KNOWN), {"coordinates": "fractions"}, "3 of 3 boxes lie outside"),
    ],
)
def test_boxes_that_cannot_be_right_are_refused(decoder, output, told, message):
    with pytest.raises(CaseFailure, match=message) as refusal:
        found([output], decoder, **told)
    assert "set detect.coordinates" not in str(refusal.value)


@pytest.mark.parametrize("name", [name for name in LAYOUTS if "pixels" in name])
def test_scores_that_share_a_scale_with_pixels_are_refused(name):
    (table,) = map(quantised, LAYOUTS[name](KNOWN))
    for output in (table, table.real()) if "fused" in name else [table]:
        with pytest.raises(CaseFailure, match=r"step of 0\.6\d+ cannot hold a score"):
            found([output], name.split()[0])


def test_integers_with_no_scale_are_refused():
    with pytest.raises(CaseFailure, match=r"set output\.scale"):
        found([tensor(np.zeros((1, 11, 315)), "int8")], "yolov8")


def test_masks_after_the_classes_are_left_out_once_the_classes_are_counted():
    (table,) = LAYOUTS["yolov8 fused, pixels"](KNOWN)
    outputs = [np.concatenate([table, np.full((1, 32, 315), 3.0)], 1), np.zeros((1, 32, 24, 40))]
    assert_known(found(outputs, "yolov8", outputs="0", classes=7))


def test_the_model_file_says_which_ssd_output_is_which_and_its_background_label_is_dropped(tmp_path):
    roles = [
        TensorInfo(str(at), role=role) for at, role in enumerate(("scores", "boxes", "count", "classes"))
    ]
    outputs = [one_box_ssd()[at] for at in (2, 0, 3, 1)]
    labels = write(tmp_path / "labels.txt", "???\nperson\nbicycle\n")
    (box,) = found(outputs, None, ModelInfo("tflite", outputs=tuple(roles)), {"labels": labels})
    assert (box.index, box.label) == (1, "bicycle")


def test_nms_may_ignore_the_class():
    table = layouts.fused([(0, 0.9, (10, 10, 60, 60)), (1, 0.8, (12, 10, 62, 60))], objectness=False)
    assert [len(found([table], "yolov8", nms=nms)) for nms in ("by_class", "any_class")] == [2, 1]


@given(
    st.lists(st.tuples(*[st.integers(0, 30)] * 2, *[st.integers(10, 60)] * 2, st.integers(0, 1)), max_size=25)
)
def test_nms_keeps_what_the_textbook_loop_keeps(items):
    known = [(index, 0.99 - at / 100, (x, y, x + w, y + h)) for at, (x, y, w, h, index) in enumerate(items)]
    table = layouts.fused([], objectness=False)
    kept = []
    for row, (index, score, box) in zip(table[0], known, strict=False):
        row[:4], row[4 + index] = layouts.centred(box), score
        if all(iou(box, other) <= 0.451 for same, other in kept if same == index):
            kept.append((index, box))
    assert [(box.index, box.box) for box in found([table], "yolov8", iou=0.451)] == kept


@given(
    st.sampled_from(["ssd", "yolov5", "yolov8", "yolox", "detr", "rows"]),
    st.lists(
        st.lists(st.sampled_from([0, 1, 1, 3, 4, 5, 6, 12, 20, 64]), max_size=4), min_size=1, max_size=4
    ),
    st.sampled_from([0, 0.5, 1, 30, -1]),
)
def test_any_outputs_are_decoded_or_refused(decoder, shapes, value):
    try:
        assert isinstance(found([np.full(shape, value) for shape in shapes], decoder), list)
    except CaseFailure as failure:
        assert ";" in str(failure)


def test_a_users_function_gets_the_outputs_by_name(tmp_path):
    code = """
        def boxes(outputs, size):
            height, width = size
            return [[0, 0, width / 2, height, outputs["heat"].max(), 3], [1, 0, width / 2, height, 0.3, 3]]
        def flat(outputs, size):
            return [1, 2, 3]
    """
    file, outputs = write(tmp_path / "own.py", code), [tensor([0.1, 0.75], name="heat")]
    assert found(outputs, f"{file}:boxes") == [Box(index=3, score=0.75, box=(0, 0, 80, 96))]
    with pytest.raises(CaseFailure, match=r"own\.py: flat must return rows of x0"):
        found(outputs, f"{file}:flat")


def test_paddles_size_and_scale_inputs_are_filled_in(tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    shapes = {"im_shape": (None, 2), "image": (None, 3, 32, 64), "scale_factor": (None, 2)}
    model = ModelInfo(
        "onnx", inputs=tuple(TensorInfo(name, shape, "float32") for name, shape in shapes.items())
    )
    size, image, scale = task_of(model, task="detect").feed(Sample.of(tmp_path / "a.png"))
    assert (size.raw().tolist(), image.shape, scale.raw().tolist()) == ([[32, 64]], (1, 3, 32, 64), [[1, 1]])
