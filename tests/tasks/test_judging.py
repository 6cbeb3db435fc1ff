"""Choosing a task, and what each makes of a right, a wrong and a changed answer."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.answers import Reference
from farm.config.inputs import NO_INPUT
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.formats.info import ModelInfo, TensorInfo
from farm.results import Box, InputResult, Prediction
from farm.results.checks import reasons_of
from farm.tasks.base import Answer
from farm.tasks.registry import task_name
from farm.tensors.diagnose import likely_mistake
from farm.tensors.raw import Tensor
from tests.support import write
from tests.support.workspace import CAT
from tests.tasks import layouts
from tests.tasks.layouts import KNOWN
from tests.tasks.support import outcome_of, task_of, tensor

ROWS = {"detect": {"decoder": "rows"}, "preprocess": {"size": [layouts.HEIGHT, layouts.WIDTH]}}


def giving(shape):
    return ModelInfo("onnx", inputs=(TensorInfo("x"),), outputs=(TensorInfo("y", shape),))


@pytest.mark.parametrize(
    ("keys", "shape", "answer", "name"),
    [
        ({}, (1, 1000), None, "classify"),
        ({}, (None, 10, 1, 1), None, "classify"),
        ({}, None, None, "classify"),
        ({}, (1, 84, 8400), None, "tensor"),
        ({}, (None, None, 384), None, "tensor"),
        ({}, (1, 1), None, "tensor"),
        ({}, None, Answer(outputs=[tensor(np.ones((4, 4)))]), "tensor"),
        ({}, (4, 4), Answer(topk=[Prediction(index=1)]), "classify"),
        ({}, (4, 4), Answer(boxes=[]), "detect"),
        ({"labels": "a.txt"}, (4, 4), None, "classify"),
        ({"label_offset": 0}, (4, 4), None, "classify"),
        ({"softmax": True}, (4, 4), None, "classify"),
        ({"output": {"tensor": "1"}}, (4, 4), None, "classify"),
        ({"expect": {"top1": "0"}}, (1, 1), None, "classify"),
        ({"expect": {"accuracy": "set"}}, (4, 4), None, "classify"),
        ({"parse": {"topk": r"(?P<index>\d)"}}, (4, 4), None, "classify"),
        ({"labels": "a.txt", "detect": {"decoder": "YOLO11"}}, (1, 9), None, "detect"),
        ({"labels": "a.txt", "expect": {"objects": "bus"}}, None, None, "detect"),
        ({"labels": "a.txt", "task": "tensor"}, (1, 9), None, "tensor"),
    ],
)
def test_which_task_a_case_has(keys, shape, answer, name):
    assert task_name(task_of(**keys).settings, giving(shape), answer) == name


def failures(task, *outputs, **printed):
    checks = list(task.checks(outcome_of(task, *outputs, **printed)))
    assert checks
    return [str(check.reason) for check in checks if not check.passed]


@pytest.mark.parametrize(
    ("keys", "output", "label", "score"),
    [
        ({"task": "tensor"}, [[0.1, 0.8], [0.3, 0.2]], None, 0.8),
        ({"task": "tensor"}, [0.9, 0.1], "1", 0.1),
        ({"softmax": True}, [0, np.log(3)], None, 0.75),
        ({"label_offset": 1}, np.arange(30) / 100, "2", 0.03),
        (ROWS, layouts.rows(KNOWN), None, 0.9),
        (ROWS, layouts.rows([*KNOWN, (4, 0.1, (1, 1, 50, 50))]), "4", 0.1),
        (ROWS, layouts.rows([]), None, 0),
    ],
)
def test_every_task_has_a_score(keys, output, label, score):
    for low, high, failed in ((-0.01, 0.01, 0), (0.01, 0.02, 1), (-0.02, -0.01, 1)):
        task = task_of(**keys, expect={"score": {"min": score + low, "max": score + high, "label": label}})
        assert len(failures(task, output)) == failed
    assert task.record(outcome_of(task, output)).score == pytest.approx(score)


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([{"label": "5", "box": [11, 30, 35, 60]}, "0", {"label": "2", "count": 1}], None),
        ([{"label": "5", "count": 2}], "at least 2 x class 5, and found 1"),
        ([{"label": "0", "box": [10, 30, 34, 62]}], "class 0 at [10, 30, 34, 62] was missed"),
        ([{"label": "5", "box": [20, 30, 44, 62]}], "at an IoU of 0.41"),
        ([{"label": "5", "box": [10, 30, 34, 62]}] * 2, "was missed"),
        ("bus", "give `labels`"),
        ([], "expected nothing, and found class 5"),
    ],
)
def test_expected_objects(objects, message):
    task = task_of(**ROWS, expect={"objects": objects})
    failed = failures(task, layouts.rows(KNOWN))
    assert [message in detail for detail in failed] == [True] * bool(message)
    missed = task.record(outcome_of(task, layouts.rows(KNOWN))).missed
    assert len(missed) == any("missed" in detail for detail in failed)


@pytest.mark.parametrize(
    ("label", "answer", "message"),
    [
        ("bus", Answer([tensor(layouts.rows(KNOWN))]), "give `labels`"),
        ("0", Answer(boxes=[Box(label="bus", score=0.9, box=(1, 2, 3, 4))]), "give `labels`"),
        ("7", Answer([tensor(layouts.fused(KNOWN, objectness=False))]), "has 7 classes, and none is '7'"),
    ],
)
def test_a_class_that_no_box_could_have_does_not_pass_a_max_score(label, answer, message):
    decoder = {"detect": {"decoder": "yolov8" if label == "7" else "rows"}}
    task = task_of(**ROWS | decoder, expect={"score": {"label": label, "max": 0.1}})
    with pytest.raises(CaseFailure, match=message):
        list(task.checks(task.outcome(NO_INPUT, answer)))


def test_a_box_of_no_class_is_not_the_expected_object():
    task = task_of(expect={"objects": "bus"})
    assert "give `labels`" in "".join(failures(task, boxes=[Box(score=0.9, box=(1, 2, 3, 4))]))


def test_printed_boxes_need_no_decoder_and_get_their_names_and_indices(tmp_path):
    task = task_of(task="detect", labels=write(tmp_path / "labels.txt", "person\nbus\n"))
    printed = [Box(index=0, score=0.5, box=(1, 2, 3, 4)), Box(label="Bus ", score=0.8, box=(1, 2, 3, 4))]
    boxes = outcome_of(task, boxes=[*printed, Box(index=0, score=0.1, box=(1, 2, 3, 4))]).result.boxes
    assert [(box.index, box.label) for box in boxes] == [(1, "Bus"), (0, "person")]


def moved(score=1.0, shift=0, index=0):
    return [(i + index, s * score, tuple(np.add(box, shift))) for i, s, box in KNOWN]


WEAK = (3, 0.27, (0, 0, 30, 20))


@pytest.mark.parametrize(
    ("ours", "theirs", "passes", "changed"),
    [
        (moved(0.9, 1), KNOWN, True, False),
        (KNOWN, [*KNOWN, WEAK], True, False),
        (KNOWN[:2], KNOWN, False, True),
        ([*KNOWN, (3, 0.8, WEAK[2])], KNOWN, False, True),
        ([*KNOWN, *KNOWN], KNOWN, False, True),
        (moved(0.4), KNOWN, False, True),
        (moved(index=1), KNOWN, False, True),
        ([], KNOWN, False, True),
        ([], [WEAK], False, False),
        ([(3, 0.2, WEAK[2])], [WEAK], False, False),
    ],
)
def test_boxes_against_a_reference_another_case_and_the_last_run(ours, theirs, passes, changed):
    task = task_of(**ROWS)
    pair = [outcome_of(task, layouts.rows(side)) for side in (ours, theirs)]
    (check,) = task.compare(task, [pair], Reference(golden="g")).checks
    assert check.passed == passes and bool(check.detail) != passes
    assert task.compare(task, [pair]).agree == passes
    assert bool(task.changed(task.record(pair[1]), task.record(pair[0]))) == changed


def verdict(match):
    return {False: "differs", None: "uncompared", True: match.why and "warns"}[match.agree]


@pytest.mark.parametrize("name", ["tensor", "classify"])
@pytest.mark.parametrize("layout", [name for name in layouts.LAYOUTS if "yolov8 fused" in name])
def test_zeroed_class_scores_are_not_hidden_by_the_coordinates_beside_them(name, layout):
    task = task_of(task=name)
    good, blind = (outcome_of(task, *layouts.LAYOUTS[layout](known)) for known in (KNOWN, []))
    error, _ = task.compare(task, [(blind, good)], Reference(golden="g")).checks
    assert not error.passed and "the scores in the output" in error.detail
    assert "best score of 0.9" in task.changed(task.record(good), task.record(blind))


def test_a_reference_names_the_output_that_differs():
    task = task_of(task="tensor")
    ours, theirs = (outcome_of(task, tensor([1, 2], name="a"), tensor([1, b], name="b")) for b in (1, 9))
    assert "of output 'b'" in task.compare(task, [(ours, theirs)], Reference(golden="g")).why


def test_the_value_furthest_from_the_reference_is_recorded():
    task = task_of(task="tensor")
    ours, theirs = (outcome_of(task, tensor([[1, 2], [last, 4]], name="y")) for last in (3, 9))
    assert task.record(ours, theirs).picture.facts == {
        "Furthest apart": "y[1, 0] is 3, and the reference's 9"
    }
    assert task.record(ours, ours).picture is None


def change(task, old, new):
    stored = (task.record(outcome_of(task, side)).model_dump_json() for side in (old, new))
    return task.changed(*map(InputResult.model_validate_json, stored))


@given(st.integers(0, 999), st.sampled_from([1, 7, 33, 1000, 20_000]), st.sampled_from([0.01, 1, 500]))
def test_rounding_is_no_change_and_another_output_is_one(seed, count, scale):
    random, task = np.random.default_rng(seed), task_of(task="tensor")
    values = (random.uniform(0.5, 1, count) * np.resize([-1, 1], count) * scale).astype("float32")
    assert change(task, values, values.astype("float16") * random.normal(1, 0.005, count)) is None
    assert change(task, values, values * 0.5)
    assert count < 33 or change(task, values, random.permutation(values))


@pytest.mark.parametrize("name", ["tensor", "classify"])
def test_a_silenced_wake_word_has_changed_and_a_quiet_ones_noise_has_not(name):
    task = task_of(task=name)
    assert change(task, [[1.0]], [[0.0]]) == "output '0' from 1 to 0"
    assert change(task, [[0.001]], [[0.004]]) is None


def test_a_classifier_has_changed_when_its_class_or_its_confidence_has():
    task = task_of()
    assert change(task, [0.9, 0.1], [0.1, 0.9]) == "top-1 from 0 to 1"
    assert change(task, [0.9, 0.1], [0.55, 0.45])
    assert change(task, [0.50001, 0.5], [0.5, 0.50001]) is None
    old, new = (InputResult(name="a", topk=[Prediction(index=1, score=score)]) for score in (0.9, 0.2))
    assert task.changed(old, new) == "the score of 1 from 0.9 to 0.2"


@pytest.mark.parametrize(("key", "shape"), [("top1", (1, 1)), ("in_top5", (1, 2))])
def test_a_check_that_cannot_fail_is_a_warning(key, shape):
    ((where, doubt),) = task_of(giving(shape), expect={key: "0"}).doubts()
    assert where == f"expect.{key}" and "cannot fail" in doubt
    blind = task_of(expect={key: "0"})
    assert blind.remarks(outcome_of(blind, np.ones(shape)))[0] == [doubt]
    assert not list(task_of(giving((1, 6)), expect={key: "0"}).doubts())


def softmax_output(best, classes):
    raw = np.full(classes, -128)
    raw[best], raw[best - 1] = 100, -101
    return replace(tensor(raw, "int8"), scale=1 / 256, zero_point=-128)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_miss_among_few_classes_earns_no_hint(classes):
    (reason,) = failures(task_of(expect={"top1": "0"}), softmax_output(1, classes))
    assert reason.startswith("top-1 is 1, expected 0; check `preprocess`")


def test_a_miss_among_many_classes_earns_only_the_hints_that_fit():
    (detail,) = failures(task_of(expect={"top1": "7"}), softmax_output(8, 1000))
    assert "label_offset: 1" in detail and "uint8" not in detail
    misread = Tensor(np.uint8([0, 0, 0, 200, 0, 0, 30]).tobytes(), "int8")
    assert "looks like uint8" in failures(task_of(expect={"top1": "3"}), misread)[0]


def printed(*pairs):
    return {"topk": [Prediction(index=index, score=score) for index, score in pairs]}


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([0.1, 0.9, 0], [0.2, 0.8, 0], None),
        ([0.9, 0.1, 0], [0.1, 0.9, 0], "differs"),
        ([0.51, 0.49, 0], [0.4, 0.6, 0], "warns"),
        ([0.5, 0.5, 0], [0.4, 0.6, 0], None),
        ([0.51, 0.49], [0.01, 0.99], "differs"),  # an NPU that has stopped choosing is in no near tie
        ([0.25] * 4, [0.97, 0.01, 0.01, 0.01], "differs"),
        ([0, 0.1, 0.9], [0.1, 0.9], "uncompared"),  # a background class, with no label_offset
        ([0.1, 0.9, 0, 0], [0.1, 0.9], "differs"),
        ([0.055, 0.495, 0], [0.1, 0.9, 0], "differs"),
        ([-1.1, 4.4, 0], [-2, 8, 0], "differs"),
        ([-2, 8, 0], [0.001, 0.99, 0.009], None),  # one model ends in a softmax
        ([0.02], [0.98], "differs"),
    ],
)
def test_two_classifiers_side_by_side(ours, theirs, expected):
    task = task_of()
    assert verdict(task.compare(task, [(outcome_of(task, ours), outcome_of(task, theirs))])) == expected


def test_printed_classes_that_differ_fail():
    task = task_of(giving((1, 1000)))
    pair = [outcome_of(task, sample=NO_INPUT, **printed((index, 0.9))) for index in (7, 285)]
    assert task.compare(task, [pair]).why == "top-1 is 7 against 285"


@pytest.mark.parametrize(
    ("ours", "expected"),
    [
        ([3.1, -4], None),
        ([3, -5.5], "differs"),
        ([4, 3], "differs"),
        ([1, 2, 3], "differs"),
        (tensor([30, -40], "int8"), "uncompared"),
    ],
)
def test_two_tensor_outputs_side_by_side(ours, expected):
    task = task_of(task="tensor")
    assert verdict(task.compare(task, [(outcome_of(task, ours), outcome_of(task, [3, -4]))])) == expected


@pytest.mark.parametrize("dtype", ["int8", "float32"])
def test_a_large_output_costs_less_than_its_own_size_again(dtype):
    size = 32 * 2**20
    values = np.zeros(size // np.dtype(dtype).itemsize, dtype)
    values[[3, -7]] = 5, 9
    large, task = Tensor.from_array(values), task_of(softmax=True, expect={"score": {"min": 0}})
    tracemalloc.start()
    try:
        outcome = outcome_of(task, large)
        checks = [
            *task.checks(outcome),
            *task.compare(task, [(outcome, outcome)], Reference(golden="g")).checks,
        ]
        record = task.record(outcome)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [item.index for item in record.topk] == [values.size - 7, 3, 0, 1, 2]
    assert all(check.passed for check in checks) and peak < size


def test_a_model_with_several_outputs_is_no_classifier_unless_the_suite_says_so():
    model = ModelInfo(
        "tflite", outputs=(TensorInfo("points", (1, 195)), TensorInfo("mask", (1, 256, 256, 1)))
    )
    assert [task_name(task_of(**keys).settings, model) for keys in ({}, {"softmax": True})] == [
        "tensor",
        "classify",
    ]


def test_an_error_and_a_cosine_that_both_fail_give_one_reason():
    task = task_of(task="tensor")
    match = task.compare(task, [(outcome_of(task, [1, 0]), outcome_of(task, [0, 1]))], Reference(golden="g"))
    (reason,) = reasons_of([match.checks[0].model_copy(update={"advice": "a hint"}), match.checks[1]])
    assert "relative error" in reason.what and "cosine" in reason.evidence[0] and reason.advice == "a hint"


@pytest.mark.parametrize(("left", "is_named"), [(0.02, True), (0.59, False)])
def test_a_mistake_is_named_only_if_it_explains_the_error(left, is_named):
    recipe = Preprocess(size=(8, 8), layout="nchw")
    hint = likely_mistake(CAT, recipe, 2.0, 0.1, lambda files: [left, *[2.0] * (len(files) - 1)])
    assert ("BGR" in (hint or "")) == is_named
