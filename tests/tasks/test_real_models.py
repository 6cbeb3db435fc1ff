"""Published models, against figures and outputs that were got without this product."""

import sys

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw

from farm.tasks.classify.dataset import read_dataset
from farm.tasks.labels import read_labels
from tests.support import need, shared_file, write
from tests.support.boards import OpenSsh
from tests.tasks.support import from_wheel, write_wav

pytestmark = pytest.mark.timeout(900)

ONCE = {"warmup": 0, "repeat": 1, "timeout": 600}
LITERT = ONCE | {"runtime": "litert", "targets": "b"}
MINILM = ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
MINILM_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
YOLO = {"std": 255, "letterbox": 114}
# Model, labels and preprocessing; mAP and mAP50; a bus and a person, each with its score.
DETECTORS = {
    "yolov8": (
        ("yolov8n_int8_416", "coco80", YOLO),
        (0.318, 0.468),
        {"bus": (0.89, [93, 137, 556, 446]), "person": (0.92, [114, 238, 222, 538])},
    ),
    "yolov5": (
        ("yolov5n_int8", "coco80", YOLO),
        (0.263, 0.444),
        {"bus": (0.47, [108, 151, 552, 446]), "person": (0.84, [108, 232, 202, 531])},
    ),
    "ssd": (
        ("ssd_mobilenet_v1", "ssd_labels", {}),
        (0.155, 0.263),
        {"bus": (0.80, [87, 132, 549, 439]), "person": (0.74, [205, 233, 293, 503])},
    ),
}
BLAZEFACE = """
    import numpy as np

    def faces(outputs, size):
        centres = np.array([
            ((x + 0.5) / side, (y + 0.5) / side)
            for side, each in ((16, 2), (8, 6)) for y in range(side) for x in range(side) for _ in range(each)
        ]) * size
        offsets = outputs["regressors"][0]
        centres, halves = centres + offsets[:, :2], offsets[:, 2:4] / 2
        scores = 1 / (1 + np.exp(-outputs["classificators"][0].clip(-50, 50)))
        return np.hstack([centres - halves, centres + halves, scores, 0 * scores])
"""


@pytest.mark.parametrize("decoder", DETECTORS)
def test_a_detector_gives_the_boxes_and_the_map_of_an_independent_decoder(ws, decoder):
    folder = shared_file("models/detect")
    (model, labels, preprocess), figures, known = DETECTORS[decoder]
    accuracy = {"dataset": folder / "coco50/instances.json", "images": folder / "coco50/images"}
    files = {"model": f"{model}.tflite", "labels": f"{labels}.txt", "inputs": "bus.jpg"}
    keys = {"preprocess": preprocess, "detect": {"decoder": decoder}, "expect": {"accuracy": accuracy}}
    ws.suite(m=LITERT | keys | {key: folder / name for key, name in files.items()})
    case = ws.run().only
    assert (case["status"], case["warnings"]) == ("passed", [])
    assert [case["metrics"][name]["value"] for name in ("map", "map50")] == pytest.approx(figures, abs=0.01)
    boxes = case["inputs"][0]["boxes"]
    for label, (score, corners) in known.items():
        alike = [
            box for box in boxes if box["label"] == label and box["box"] == pytest.approx(corners, abs=3)
        ]
        assert [box["score"] for box in alike] == pytest.approx([score], abs=0.03), boxes


def test_the_keyword_model_gets_all_twelve_of_its_inputs(ws):
    folder = shared_file("models/tiny")
    top1 = {path.name: path.stem.split("_")[1] for path in (folder / "kws_inputs").iterdir()}
    keys = {
        "model": folder / "kws_ref_model.tflite",
        "inputs": folder / "kws_inputs",
        "expect": {"top1": top1},
    }
    ws.suite(m=LITERT | keys)
    case = ws.run().only
    assert case["status"] == "passed" and sorted(item["topk"][0]["index"] for item in case["inputs"]) == [
        *range(12)
    ]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("labels_with_header.csv", ["tench", "goldfish", "great white shark", "tiger shark"]),
        ("labels_pbtxt.pbtxt", ["", "apple", "pear"]),
        ("labels_trailing_remark.txt", ["nobody", "person"]),
        ("labels_space_class.txt", ["\u3000", "甲", "乙"]),
    ],
)
def test_published_label_files(name, labels):
    assert read_labels(shared_file(f"faults/{name}")) == labels


def test_mlperf_tinys_list(tmp_path):
    listed = write(tmp_path / "y_labels.csv", shared_file("faults/mlperf_y_labels.csv").read_text())
    for name in "ab":
        write(tmp_path / f"sample_{name}.bin", "x")
    assert [example.answer for example in read_dataset(listed, None)] == ["2", "1"]


def drawn_face():
    image = Image.new("RGB", (400, 300), (120, 150, 180))
    draw, hair = ImageDraw.Draw(image), (60, 40, 30)
    draw.ellipse((200, 40, 340, 200), hair)
    draw.ellipse((210, 70, 330, 230), (225, 180, 150))
    for x in (245, 295):
        draw.ellipse((x - 14, 128, x + 14, 142), "white")
        draw.ellipse((x - 6, 128, x + 6, 142), hair)
        draw.line((x - 16, 118, x + 16, 118), hair, 5)
    draw.polygon([(270, 145), (260, 175), (280, 175)], (195, 145, 120))
    draw.ellipse((248, 190, 292, 204), (170, 80, 80))
    return image


def test_blazeface_finds_a_face_where_it_was_drawn(ws):
    model = from_wheel(
        "mediapipe==0.10.14", "mediapipe/modules/face_detection/face_detection_short_range.tflite"
    )
    suites = ws.write("suites/blaze.py", BLAZEFACE).parent
    drawn_face().save(suites / "right.png")
    drawn_face().transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(suites / "left.png")
    Image.new("RGB", (400, 300), "grey").save(suites / "wall.png")
    objects = {
        "right": {"label": 0, "box": [210, 100, 330, 230]},
        "left": {"label": 0, "box": [70, 100, 190, 230]},
    }
    keys = {"model": model, "inputs": ["right.png", "left.png", "wall.png"]}
    keys |= {"preprocess": {"mean": 127.5, "std": 127.5, "letterbox": 0}}
    keys |= {
        "detect": {"decoder": "blaze.py:faces", "score": 0.5},
        "expect": {"objects": objects | {"wall": []}},
    }
    ws.suite(m=LITERT | keys)
    case = ws.run().only
    assert case["status"] == "passed", case["reason"]
    assert [len(item["boxes"]) for item in case["inputs"]] == [1, 1, 0]


def minilm():
    try:
        return hf_hub_download(*MINILM, revision=MINILM_REVISION)
    except Exception:  # whichever its HTTP library raises
        need(False, "the model hub")


def test_minilm_and_silero_agree_with_onnx_runtime_on_the_host_and_over_ssh(ws, tmp_path):
    suites = ws.write("suites/keep", "").parent
    text, vad = minilm(), from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad_16k_op15.onnx")

    def called_directly(model, name, feeds):
        session = onnxruntime.InferenceSession(model)
        names = [output.name for output in session.get_outputs()]
        np.savez(suites / name, **dict(zip(names, session.run(None, feeds), strict=True)))
        return name

    def tokens(*ids):
        row = np.array([[101, *ids, 102]])
        return {"token_type_ids": row % 2, "attention_mask": (row != 0).astype("int64"), "input_ids": row}

    short, long = tokens(7592, 2088), tokens(*range(2000, 2020), 0, 0)
    np.savez(suites / "short.npz", **short)
    sound = np.rint(np.sin(np.arange(576) / 9) * 9000).astype("int16")
    audio = {"state": np.full((2, 1, 128), 0.1, "float32"), "sr": np.array(16000)}
    write_wav(suites / "tone.wav", sound)
    for name, array in (long | audio).items():
        np.save(suites / name, array)
    goldens = [called_directly(text, "a.npz", short), called_directly(text, "b.npz", long)]
    heard = called_directly(vad, "c.npz", audio | {"input": (sound / 32768).astype("float32")[None]})

    def benchmark(model, inputs, golden):
        expect = {"reference": {"golden": golden, "max_error": 1e-4}}
        return ONCE | {"model": model, "inputs": inputs, "expect": expect, "targets": ["b", "remote"]}

    files = {"input": "tone.wav"} | {name: f"{name}.npy" for name in audio}
    ws.suite(
        minilm=benchmark(
            text, ["short.npz", {"name": "long", "files": {n: f"{n}.npy" for n in long}}], goldens
        ),
        silero=benchmark(vad, {"name": "tone", "files": files}, heard),
    )
    with OpenSsh(tmp_path / "board") as board:
        remote = {"type": "linux", "tools": {"onnxruntime": sys.executable}, **board.inventory}
        ws.boards(b=ws.local("b"), remote=remote)
        cases = ws.run().result["cases"]
    assert sorted(case["conditions"]["transport"] for case in cases) == ["local", "local", "ssh", "ssh"]
    for case in cases:
        assert (case["status"], case["task"], case["answer"]) == ("passed", "tensor", "right"), case["reason"]
        assert not case["conditions"]["made_up"] and not case["topk"]
    assert [item["outputs"][0]["shape"] for item in cases[0]["inputs"]] == [[1, 4, 384], [1, 24, 384]]
