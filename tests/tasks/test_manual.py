"""The examples on the tasks' pages work as written."""

import os
import re
import tomllib

import numpy as np
import pytest

from farm.tasks.scoring import SetScoring
from farm.tasks.values import keep_nothing
from tests.support import ROOT, write
from tests.support.blocks import write_set
from tests.support.workspace import CAT
from tests.tasks.support import check_in_process, outcome_of, save_graph, task_of, tensor, write_wav


def block(page, language):
    file = ROOT / "docs" / ("reference/task-plugins.md" if page == "plugins" else f"tasks/{page}.md")
    return re.search(rf"```{language}\n(.*?)```", file.read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["classify", "detect", "tensor"])
def test_a_suite_passes_farm_check(ws, page, monkeypatch, capsys):
    ws.boards(
        **{kind: {"type": kind, "ssh": "board.example", "runtime": "litert"} for kind in ("linux", "imx8mp")}
    )
    suite = ws.write("suites/example.yaml", block(page, "yaml"))
    for name in re.findall(r"[\w-]+\.(?:onnx|tflite|jpg|np[yz])", suite.read_text()):
        ws.write(f"suites/{name}", "made for the test")
    for name in ("imagenet", "coco80"):
        ws.write(f"suites/{name}.txt", "Egyptian cat\nbus\nperson\nred block\ngreen block\nblue block\n")
    for name in ("alexa", "hello"):
        write_wav(ws.root / f"suites/{name}.wav", np.zeros(16000))
    ws.write("suites/features.py", block("tensor", "python"))
    write_set(ws.root / "suites/coco", 1)
    assert check_in_process(ws, monkeypatch, capsys)[0] == 0


def test_the_decoder_finds_a_peak(tmp_path):
    file, heat = write(tmp_path / "own.py", block("detect", "python")), np.zeros((1, 64, 64))
    heat[0, 20, 30:32] = 0.75, 0.5
    task = task_of(detect={"decoder": f"{file}:decode"}, preprocess={"size": 64})
    assert [box.box for box in outcome_of(task, tensor(heat, name="heat")).result.boxes] == [(22, 12, 38, 28)]


def test_the_plug_in_installs_through_its_entry_point_and_judges(ws, tmp_path):
    ((group, entries),) = tomllib.loads(block("plugins", "toml"))["project"]["entry-points"].items()
    site = tmp_path / "site"
    write(site / "farm_segment.py", block("plugins", "python"))
    write(
        site / "farm_segment-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: farm-segment\nVersion: 1\n"
    )
    write(site / "farm_segment-1.dist-info/entry_points.txt", f"[{group}]\nsegment = {entries['segment']}\n")
    env = {"PYTHONPATH": os.pathsep.join([str(site), str(ROOT)])}
    ws.copy(CAT, "suites/street.jpg")
    ends = ({name: [1, 3, 8, 8]} for name in "xy")
    save_graph(ws.root / "suites/selfie.onnx", [("Sub", ["x", "level"], "y")], *ends, level=110)
    example = block("plugins", "yaml")
    stricter = example.removeprefix("benchmarks:\n").replace("people", "strict").replace("0.2", "0.99")
    no_answer = stricter.replace("strict", "timed").replace("    inputs: [street.jpg]\n", "")
    ws.write("suites/example.yaml", example + stricter + no_answer)
    people, strict, timed = ws.run(env=env).cases.values()
    assert (timed["status"], timed["answer"]) == ("failed", "unchecked")
    assert "checks were not made: onnxruntime gave no answer" in timed["reason"]
    assert (people["status"], people["task"], people["answer"]) == ("passed", "segment", "right")
    assert strict["reason"] == f"the mask covers only {people['inputs'][0]['details']['cover']:.0%}"
    ws.write("suites/example.yaml", example.replace("min_cover", "min_covr"))
    assert "example.yaml:4: benchmarks.people.task_options.min_covr" in ws.farm("check", env=env).stderr


def test_the_score_function_counts_the_mistakes(tmp_path):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/accuracy.md").read_text(), re.DOTALL)[1]
    listed = "".join(f"{write(tmp_path / f'{at}.bin', str(at)).name} 1\n" for at in range(4))
    function = f"{write(tmp_path / 'score.py', code)}:mistakes"
    task = task_of(
        expect={"accuracy": {"dataset": write(tmp_path / "clips.txt", listed), "function": function}}
    )
    scoring = SetScoring(task, task.settings.expect.accuracy)
    for sample, scores in zip(scoring.samples, ([0, 1], [1, 0], [0, 1], [0, 1]), strict=True):
        scoring.add(outcome_of(task, scores, sample=sample))
    assert [(one.name, one.value) for one in scoring.scores(keep_nothing).metrics] == [("error_rate", 0.25)]
