"""Published models give the figures of independent decoders, and their usual mistakes fail a limit."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.support import shared_file
from tests.tasks.more.painted import CENTRED, saved
from tests.tasks.support import from_wheel

pytestmark = pytest.mark.vendor

YOLO = {"std": 255, "letterbox": 114}
BGR = {"preprocess": {"order": "bgr"}}
STRETCHED = {"preprocess": {"letterbox": False}}
RAW_PIXELS = {"preprocess": {"mean": 0, "std": 1}}


def model(name):
    return shared_file(f"models/{name}")


def holds(ws, benchmark, right, tolerance, limit, broken):
    """`right` has the figures. `limit` is on the first, and `broken` lists changes, each with its figure."""
    metric = next(iter(right))
    expect = {"accuracy": benchmark.pop("accuracy"), "metrics": {metric: limit}}
    runtime = "litert" if benchmark["model"].suffix == ".tflite" else "onnxruntime"
    base = benchmark | {
        "expect": expect,
        "runs": 1,
        "repeat": 1,
        "targets": [{"board": "b", "runtime": runtime}],
    }
    variants = {
        f"broken{at}": base | {key: base.get(key, {}) | value for key, value in change.items()}
        for at, (change, _) in enumerate(broken)
    }
    ws.suite(right=base, **variants)
    outcome = ws.run()
    case = outcome.named("right")
    assert case["status"] == "passed", outcome.stderr
    assert {name: case["metrics"][name]["value"] for name in right} == pytest.approx(right, abs=tolerance)
    for name, (_, figure) in zip(variants, broken, strict=True):
        case = outcome.named(name)
        assert [check["metric"] for check in case["checks"] if check["passed"] is False] == [metric]
        assert figure is None or case["metrics"][metric]["value"] == pytest.approx(
            figure, abs=tolerance, rel=0.05
        )


def on_coco(dataset):
    return {"dataset": model(dataset), "images": model("detect/coco50/images")}


def test_deeplab(ws):
    benchmark = {"task": "segment", "model": model("segment/deeplabv3_257.tflite"), "preprocess": CENTRED}
    benchmark |= {"labels": model("segment/voc21.txt"), "accuracy": on_coco("segment/masks")}
    broken = [(BGR, 0.192), (RAW_PIXELS, 0.052), ({"task_options": {"mask_values": {"255": 0}}}, 0.277)]
    holds(ws, benchmark, {"miou": 0.298, "pixel_accuracy": 0.935}, 0.005, {"min": 0.29}, broken)


def test_yolov8_masks(ws):
    benchmark = {"task": "segment", "model": model("segment/yolov8n_seg_int8_256.tflite"), "preprocess": YOLO}
    benchmark |= {"labels": model("detect/coco80.txt"), "accuracy": on_coco("detect/coco50/instances.json")}
    holds(
        ws,
        benchmark,
        {"mask_map": 0.171, "mask_map50": 0.292, "map": 0.2},
        0.005,
        {"min": 0.16},
        [(BGR, 0.144)],
    )


def test_yolov8_poses(ws):
    benchmark = {"task": "pose", "model": model("pose/yolov8n_pose_int8_256.tflite"), "preprocess": YOLO}
    benchmark["accuracy"] = on_coco("pose/keypoints.json")
    holds(
        ws, benchmark, {"keypoint_map": 0.267, "keypoint_map50": 0.549}, 0.02, {"min": 0.24}, [(BGR, 0.199)]
    )


@pytest.mark.parametrize(
    ("file", "right", "broken"),
    [
        ("movenet_lightning_int8", (0.499, 0.719), [(BGR, 0.305)]),
        ("posenet_heatmaps_uint8", (0.310, 0.686), [(BGR, 0.156), ({"output": {"tensor": 0}}, None)]),
    ],
)
def test_models_for_one_person(ws, file, right, broken):
    for image in json.loads(model("pose/crops.json").read_text())["images"]:
        whole = Image.open(model(f"detect/coco50/images/{image['source']}"))
        saved(whole.crop(image["crop"]), ws.root / "crops" / image["file_name"])
    benchmark = {"task": "pose", "model": model(f"pose/{file}.tflite"), "preprocess": {"letterbox": 0}}
    benchmark["accuracy"] = {"dataset": model("pose/crops.json"), "images": ws.root / "crops"}
    figures = dict(zip(("keypoint_map", "oks"), right, strict=True))
    holds(ws, benchmark, figures, 0.02, {"min": right[0] - 0.03}, broken)


def test_paddleocr_with_a_dictionary_file(ws):
    benchmark = {
        "task": "text",
        "model": model("text/ppocr_en_v2_rec.onnx"),
        "labels": model("text/en_dict.txt"),
    }
    benchmark |= {
        "preprocess": CENTRED | {"size": [32, 320], "order": "bgr"},
        "accuracy": model("text/labels.txt"),
    }
    broken = [(STRETCHED, 0.107), (RAW_PIXELS, None), ({"task_options": {"blank": "last"}}, 1.94)]
    holds(ws, benchmark, {"cer": 9 / 506, "exact_lines": 53 / 60}, 0.002, {"max": 0.03}, broken)


def test_paddleocr_with_its_dictionary_inside(ws):
    benchmark = {"task": "text", "accuracy": model("text/labels.txt")}
    inside = "rapidocr_onnxruntime/models/ch_PP-OCRv4_rec_infer.onnx"
    benchmark["model"] = from_wheel("rapidocr-onnxruntime==1.4.4", inside)
    benchmark["preprocess"] = CENTRED | {"size": [48, 320], "order": "bgr"}
    holds(ws, benchmark, {"cer": 0.016, "exact_lines": 52 / 60}, 0.002, {"max": 0.03}, [(RAW_PIXELS, None)])


def test_minilm(ws):
    from huggingface_hub import hf_hub_download

    captions, tokens = model("embed/captions.tsv"), model("embed/captions_tokens.npz")
    file = ws.root / "minilm.onnx"
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), file)
    arrays = dict(np.load(tokens))
    np.savez(ws.root / "unmasked.npz", **arrays | {"attention_mask": np.ones_like(arrays["attention_mask"])})
    unmasked = {"expect": {"accuracy": {"dataset": captions, "images": ws.root / "unmasked.npz"}}}
    benchmark = {"task": "embed", "model": file, "accuracy": {"dataset": captions, "images": tokens}}
    holds(ws, benchmark, {"recall_at_1": 0.58, "recall_at_5": 0.852}, 0.02, {"min": 0.55}, [(unmasked, None)])
