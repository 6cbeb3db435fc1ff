"""Checks that would pass with no evidence: dead references, repeated outputs and loosely paired ones."""

import json

import numpy as np
import pytest
from PIL import Image

from farm.config.answers import Reference
from farm.errors import CaseFailure
from farm.formats.info import ModelInfo, TensorInfo
from farm.results import Box, InputResult
from farm.tasks.detect.agreement import match_boxes
from farm.tasks.detect.boxes import Detections
from tests.support.workspace import CLASSES, PATTERNS, TINY, Workspace, scripted
from tests.tasks import layouts
from tests.tasks.support import SAMPLE, outcome_of, task_of, tensor

GOLDEN = Reference(golden="g")
PHOTOS = {"red.png": "red", "blue.png": "blue", "red.bmp": "red", "copy.png": "red"}
OUTPUTS = {
    "varied": np.linspace(-3, 3, 20),
    "few": [0.1, 0.2, 0.7],
    "saturated": [0, 1, 0],
    "mask": np.eye(8),
    "zeros": np.zeros(4),
    "empty": [],
}
SCORE = """
    import numpy as np

    def reddest(examples):
        wrong = sum(one.result["topk"][0]["label"] != one.label for one in examples)
        peak = np.mean([max(array.max() for array in one.outputs.values()) for one in examples])
        return {"error_rate": wrong / len(examples), "peak": (peak, "higher")}

    def blind(examples):
        return {"quality": 0.9}

    def broken(examples):
        return {"quality": float("nan")}
"""


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("evidence"))
    suites = ws.write("suites/score.py", SCORE).parent
    for name, colour in PHOTOS.items():
        Image.new("RGB", (8, 8), colour).save(suites / name)
    for name, values in OUTPUTS.items():
        np.save(suites / f"{name}.npy", np.float32(values))
    ws.write("suites/right.txt", "Photos of May\nfile\tcolour\nred.png\tred\nblue.png  blue\n")
    ws.write("suites/wrong.txt", "red.png green\nblue.png green\n")

    def giving(output, inputs, **keys):
        line = f": {{input}}; cp {output}.npy {{output}}; echo took 1 ms"
        return scripted(
            line, files=f"{output}.npy", inputs=inputs, task="tensor", preprocess={"size": 8}, **keys
        )

    def printing(*scores, inputs=("red.png", "blue.png")):
        lines = "".join(f"echo class {index} {score}; " for index, score in enumerate(scores))
        return scripted(
            f": {{input}}; {lines}echo took 1 ms", parse=PATTERNS | {"topk": CLASSES}, inputs=list(inputs)
        )

    def on_set(dataset, function=None, order="rgb", **expect):
        accuracy = {"dataset": dataset, "max_drop": "1%"} | (
            {"function": f"score.py:{function}"} if function else {}
        )
        reference = {"model": TINY["model"], "max_error": 9, "min_cosine": -1}
        target = {"board": "b", "preprocess": {"order": order}, "warmup": 0, "repeat": 1}
        return TINY | {
            "expect": {"accuracy": accuracy, "reference": reference, **expect},
            "targets": [target],
        }

    ws.suite(
        **{
            f"same_{name}": giving(name, ["red.png", "blue.png"])
            for name in ("varied", "few", "saturated", "mask")
        },
        same_pixels=giving("varied", ["red.png", "red.bmp"]),
        same_in_set=giving(
            "varied", "red.png", expect={"accuracy": {"dataset": "wrong.txt", "function": "score.py:blind"}}
        ),
        same_printed=printing(0.5, 0.2, 0.1, 0.05, 0.01),
        same_printed_saturated=printing(0.99, 0.004, 0, 0, 0),
        same_printed_copy=printing(0.5, 0.2, 0.1, 0.05, 0.01, inputs=("red.png", "copy.png")),
        empty=giving("empty", "red.png"),
        dead_golden=giving("zeros", "few.npy", expect={"reference": {"golden": "zeros.npy", "exact": True}}),
        live_golden=giving("few", "few.npy", expect={"reference": {"golden": "few.npy", "exact": True}}),
        loose_golden=giving(
            "few", "few.npy", expect={"reference": {"golden": "few.npy", "max_error": 1, "min_cosine": 0}}
        ),
        dead_drop=on_set("wrong.txt"),
        live_drop=on_set("right.txt"),
        own=on_set("right.txt", "reddest", metrics={"peak": {"min": 0.1}}),
        own_bgr=on_set("right.txt", "reddest", "bgr", metrics={"error_rate": {"max": 0.5}}),
        own_blind=on_set("right.txt", "blind"),
        own_broken=on_set("right.txt", "broken"),
    )
    return ws.run()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("same_varied", "not reading its input; red.png and blue.png gave the same output"),
        ("same_few", "not reading its input"),
        ("same_in_set", "not reading its input"),
        ("same_printed", "not reading its input"),
        ("same_printed_saturated", None),
        ("same_printed_copy", None),
        ("same_saturated", None),
        ("same_mask", None),
        ("same_pixels", None),
        ("empty", "the output is empty"),
        ("dead_golden", "the reference proves nothing"),
        ("loose_golden", "the reference proves nothing"),
        ("live_golden", None),
        ("dead_drop", "the reference proves nothing: its top-1 accuracy is 0"),
        ("live_drop", None),
        ("own", None),
        ("own_bgr", "error_rate is 1, over"),
        ("own_bgr", "the rise in error_rate is 1"),
        ("own_blind", "the reference proves nothing: its quality is 0.9"),
        ("own_broken", "score.py: broken returned nan for quality"),
    ],
)
def test_a_pass_needs_evidence(ran, name, reason):
    case = ran.named(name)
    assert case["status"] == ("failed" if reason else "passed"), case["reason"]
    assert (reason or "") in (case["reason"] or "")


def test_a_functions_figures_are_metrics_with_a_direction_and_a_history(ran):
    case = ran.named("own")
    rate, peak = (case["metrics"][name] for name in ("error_rate", "peak"))
    assert (rate["value"], rate["better"], rate["kind"], peak["better"]) == (0, "lower", "quality", "higher")
    assert rate["trend"] and case["dataset"]["reference"]["error_rate"] == 0 and "top1" not in case["metrics"]
    assert "a lower error_rate is taken to be better" in " ".join(case["notes"])


def boxes(*scores, width=40):
    return [
        Box(index=0, score=score, box=(50 * at, 0, 50 * at + width, 40)) for at, score in enumerate(scores)
    ]


@pytest.mark.parametrize(
    ("golden", "found", "threshold", "agree"),
    [
        (boxes(0.33, 0.33), [], 0.25, False),
        (boxes(0.33, 0.33), boxes(0.2, 0.2), 0.25, False),
        (boxes(0.95, 0.8, 0.7, 0.6), boxes(0.95), 0.9, False),
        (boxes(0.95, 0.8, 0.7, 0.6), boxes(0.95, 0.8, 0.7, 0.6), 0.9, False),
        (boxes(0.9), boxes(0.9) + boxes(0.9, width=39), 0.25, False),
        (boxes(0.9) + boxes(0.9, width=39), boxes(0.9), 0.25, False),
        (boxes(0.9, 0.28), boxes(0.9, 0.22), 0.25, True),
        (boxes(0.9, 0.28), boxes(0.9), 0.25, True),  # the tool may not have printed it
        (boxes(0.33, 0.33), boxes(0.3, 0.36), 0.25, True),
    ],
)
def test_golden_boxes_match_one_to_one(golden, found, threshold, agree):
    task = task_of(detect={"score": threshold})
    pair = outcome_of(task, boxes=found), task.restored(SAMPLE, InputResult(name="a", boxes=golden))
    assert task.compare(task, [pair], GOLDEN).agree is agree
    assert not task.compare(task, [(task.dead(pair[0]), pair[1])], GOLDEN).agree


def relabelled(found, *places):
    return [box.model_copy(update={"index": 1}) if at in places else box for at, box in enumerate(found)]


FULL, UNSURE = boxes(*[0.9] * 9, 0.45), boxes(*[0.5] * 6)


@pytest.mark.parametrize(
    ("ours", "theirs", "agree"),
    [
        ([*FULL[:9], boxes(*[0.44] * 11)[10]], FULL, True),  # another box took the last place of ten
        (FULL[:9], FULL, False),
        ([*FULL[1:], boxes(*[0.9] * 11)[10]], FULL, False),
        (relabelled(UNSURE, 0), UNSURE, True),  # two classes tie for one box
        (relabelled(UNSURE, 0, 1, 2), UNSURE, False),
        (relabelled(FULL, 0), FULL, False),
        (boxes(*[0.95] * 3), boxes(*[0.95] * 6), False),
    ],
)
def test_a_tie_that_the_outputs_hide_is_forgiven_only_among_boxes_that_match(ours, theirs, agree):
    task = task_of(task="detect")
    new, old = (outcome_of(task, boxes=side) for side in (ours, theirs))
    assert task.compare(task, [(new, old)]).agree is agree
    assert (task.changed(task.record(old), task.record(new)) is None) is agree


def test_a_weak_box_is_forgiven_only_if_the_raw_outputs_show_it():
    task = task_of(detect={"decoder": "yolov8"}, preprocess={"size": [layouts.HEIGHT, layouts.WIDTH]})

    def with_weak(*scores):
        known = [*layouts.KNOWN, *((3, score, (0, 0, 30, 20)) for score in scores)]
        return outcome_of(task, layouts.fused(known, objectness=False))

    assert [task.compare(task, [(ours, with_weak(0.3))]).agree for ours in (with_weak(0.2), with_weak())] == [
        True,
        False,
    ]


def test_thousands_of_boxes_are_matched_and_more_are_refused():
    task, crowd = task_of(task="detect"), boxes(*[0.9] * 1000)
    match = task.compare(task, [(outcome_of(task, boxes=crowd[1:]), outcome_of(task, boxes=crowd))], GOLDEN)
    assert "1 of 1000 boxes have no match" in match.why
    with pytest.raises(CaseFailure, match="11,000 boxes for one photo, over the limit of 10,000"):
        outcome_of(task, boxes=crowd * 11)


@pytest.mark.parametrize(
    ("shape", "agree"), [((1, 4, 6), True), ((4, 6), True), ((24,), True), ((6, 4), False), ((1, 24), False)]
)
def test_an_outputs_shape_is_part_of_its_answer(shape, agree):
    task, values = task_of(task="tensor"), np.arange(24)
    ours, theirs = (outcome_of(task, values.reshape(sides)) for sides in (shape, (1, 4, 6)))
    stored = (InputResult(**json.loads(task.record(side).model_dump_json())) for side in (theirs, ours))
    assert [task.compare(task, [(ours, theirs)], limits).agree for limits in (None, GOLDEN)] == [agree] * 2
    assert (task.changed(*stored) is None) == agree


@pytest.mark.parametrize(("declared", "flaw"), [((3, 4), "'found' is empty"), ((None, 4), None)])
def test_only_an_output_of_dynamic_size_may_be_empty(declared, flaw):
    task = task_of(
        ModelInfo("onnx", outputs=(TensorInfo("count"), TensorInfo("found", declared))), task="tensor"
    )
    assert (
        task.flaw(outcome_of(task, tensor([0], name="count"), tensor(np.zeros((0, 4)), name="found"))) == flaw
    )


@pytest.mark.parametrize(
    ("ours", "theirs", "is_false"), [(0.26, 0.22, False), (0.9, 0.22, True), (0.26, 0.13, True)]
)
def test_a_faint_box_may_be_a_coordinate_step_from_its_twin(ours, theirs, is_false):
    narrow, wide = boxes(ours, width=10), boxes(theirs, width=25)
    mine, other = (
        Detections(kept, lambda score, iou, every=every: every, 0.25, shows_faint=True)
        for kept, every in ((narrow, narrow), ([], wide))
    )
    assert bool(match_boxes(mine, other).false) is is_false
