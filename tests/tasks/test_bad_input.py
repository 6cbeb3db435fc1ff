"""What `farm check` says of a wrong input, function or annotation file."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.answers import Accuracy
from farm.errors import UsageError
from farm.tasks.detect.sets import read_set
from tests.support import write
from tests.support.blocks import BLOCKS, write_set
from tests.support.workspace import TINY, Workspace, scripted
from tests.tasks.support import check_in_process, save_graph, write_wav


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("bad"))
    suites = ws.root / "suites"
    save_graph(
        suites / "sum.onnx",
        [("Add", ["left", "right"], "y")],
        dict.fromkeys(("left", "right"), (1, 4)),
        {"y": [1, 4]},
    )
    np.savez(suites / "name.npz", lefft=np.ones((1, 4)))
    np.savez(suites / "shape.npz", left=np.ones((1, 5)))
    np.save(suites / "x.npy", np.ones(4))
    write_wav(suites / "slow.wav", np.zeros(4), 8000)
    ws.write("suites/hooks.py", "def raises(path):\n    return {}['mel']\n")
    ws.write("suites/broken.py", "import os\ndef (:\n")
    ws.write("suites/pets.txt", "cat\ndog\nfish\n")
    ws.write("suites/empty/notes.txt", "")
    document = write_set(suites / "coco", 2)
    ws.write("suites/coco/cut.json", json.dumps(document, indent=1)[:200])
    document["annotations"][1]["image_id"] = 77
    ws.write("suites/coco/orphan.json", json.dumps(document))
    return ws


def on_set(name, images="coco/images"):
    return BLOCKS | {"expect": {"accuracy": {"dataset": f"coco/{name}.json", "images": images}}}


SUM = {"model": "sum.onnx"}
MISTAKES = [
    (SUM | {"inputs": "name.npz"}, "name.npz: the model has no input 'lefft'; did you mean 'left'?"),
    (
        SUM | {"inputs": "shape.npz"},
        "'left' of suites/shape.npz gives [1, 5], 20 bytes, but the model takes [1, 4]",
    ),
    (SUM | {"inputs": {"name": "a", "files": {"rigt": "x.npy"}}}, "a: the model has no input 'rigt'"),
    (SUM | {"inputs": {"name": "a", "files": {"left": "y.npy"}}}, "suites/y.npy does not exist"),
    (SUM | {"inputs": [{"name": "a", "file": {"left": "x.npy"}}]}, "did you mean 'files'?"),
    (SUM | {"shapes": {"left": [2, 4]}}, "shapes may set only the dynamic dimensions"),
    (SUM | {"inputs": "slow.wav", "preprocess": {"sample_rate": 16000}}, "slow.wav: is sampled at 8000 Hz"),
    (
        SUM | {"inputs": "slow.wav", "preprocess": {"function": "hooks.py:raises"}},
        "hooks.py:2: raises, given",
    ),
    (SUM | {"preprocess": {"function": "broken.py:f"}}, "broken.py:2: loading it raised SyntaxError"),
    (SUM | {"preprocess": {"function": "hooks.py"}}, "write a file and a function in it"),
    (SUM | {"expect": {"score": {"min": 2, "max": 1}}}, "swap them"),
    (SUM | {"task": "tensor", "expect": {"top1": 1}}, "expect.top1: this task cannot measure it"),
    (SUM | {"task": "tensors"}, "did you mean 'tensor'?"),
    (BLOCKS | {"detect": {"decoder": "yolov9"}}, "is neither a decoder nor FILE.py:NAME"),
    (BLOCKS | {"detect": {"score": 0.5}}, "detect.decoder: is required"),
    (BLOCKS | {"expect": {"objects": "red blok"}}, "did you mean 'red block'?"),
    (BLOCKS | {"expect": {"objects": {"label": 0, "box": [50, 50, 20, 20]}}}, "as two corners"),
    (on_set("cut"), "coco/cut.json:18: not valid JSON"),
    (on_set("orphan"), "orphan.json: annotations[1] has the image_id 77, which is not listed"),
    (on_set("instances", "empty"), "2 of its photos do not exist, the first being suites/empty/0.png"),
    (on_set("instances") | {"labels": "pets.txt"}, "no label names any of the set's categories"),
]


@pytest.mark.parametrize(("keys", "message"), MISTAKES, ids=[message[-30:] for _, message in MISTAKES])
def test_a_mistake_is_found_at_farm_check(lab, keys, message, monkeypatch, capsys):
    lab.suite(m=keys | {"targets": "b"})
    code, said = check_in_process(lab, monkeypatch, capsys)
    assert code == 2 and message in said and "suites/suite.yaml:" in said, said


def test_without_pycocotools_the_install_command_is_given(lab, monkeypatch, capsys):
    lab.suite(m=on_set("instances") | {"targets": "b"})
    assert check_in_process(lab, monkeypatch, capsys)[0] == 0
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    assert "pip install pycocotools" in check_in_process(lab, monkeypatch, capsys)[1]


def annotated(lab, folder, change):
    document = json.loads((lab.root / "suites/coco/instances.json").read_text())
    change(document)
    path = write(folder / "changed.json", json.dumps(document))
    return read_set(Accuracy(dataset=path, images=lab.root / "suites/coco/images"))


def test_annotations_that_went_through_a_data_frame_are_the_same_set(lab, tmp_path_factory):
    def as_exported(document):
        for item in document["categories"]:
            item.update(id=float(item["id"]), name=f" {item['name']}")
        for item in document["annotations"]:
            item.update(category_id=f"{item['category_id']}.0", iscrowd="False", area=None)

    plain = annotated(lab, tmp_path_factory.mktemp("plain"), lambda document: None)
    assert annotated(lab, tmp_path_factory.mktemp("exported"), as_exported) == plain


@pytest.mark.parametrize(
    ("section", "values", "message"),
    [
        ("annotations", {"bbox": [0.5, 0.5, 0.2, 0.2]}, "its boxes are fractions of the photo"),
        ("categories", {"id": 1}, r"categories\[1\] has the id of 'red block'"),
        ("images", {"file_name": "a" * 300}, "2 of its photos do not exist"),
    ],
)
def test_annotations_that_would_give_a_wrong_map_are_refused(lab, tmp_path, section, values, message):
    with pytest.raises(UsageError, match=message):
        annotated(lab, tmp_path, lambda document: [item.update(values) for item in document[section]])


def test_a_wav_at_a_recorders_rate_is_doubted_until_the_rate_is_stated(lab, monkeypatch, capsys):
    for preprocess, doubted in (({}, True), ({"sample_rate": 8000}, False)):
        lab.suite(m=SUM | {"inputs": "slow.wav", "preprocess": preprocess, "targets": "b"})
        code, said = check_in_process(lab, monkeypatch, capsys)
        assert (code, "slow.wav is sampled at 8000 Hz, and is not resampled" in said) == (0, doubted)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text("1a\0/", max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.just("id"), inner),
    max_leaves=5,
)


@given(st.sampled_from(["images", "annotations", "categories"]), st.integers(0, 4), JSON)
def test_any_damage_to_annotations_is_read_or_refused(lab, tmp_path_factory, section, key, value):
    document = json.loads((lab.root / "suites/coco/instances.json").read_text())
    item = document[section][0]
    if key < len(item):
        item[list(item)[key]] = value
    else:
        document[section][0] = value
    path = tmp_path_factory.mktemp("coco") / "damaged.json"
    path.write_text(json.dumps(document))
    try:
        assert len(read_set(Accuracy(dataset=path, images=lab.root / "suites/coco/images")).photos) == 2
    except UsageError as error:
        assert "damaged.json" in str(error)


def test_checking_photos_or_a_timing_loads_no_heavy_library(lab):
    lab.suite(
        a=TINY | {"expect": {"top1": "red"}, "targets": "b"},
        b=on_set("instances") | {"targets": "b"},
        c=scripted(),
    )
    code = (
        "import atexit, sys, farm.cli; atexit.register(lambda: print(*sys.modules)); farm.cli.main(['check'])"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=lab.root, capture_output=True, text=True, check=True
    )
    assert "farm.tasks.detect.task" in done.stdout and not {"numpy", "PIL"} & set(done.stdout.split())
