"""Each task through `farm run`, on ONNX Runtime."""

import re

import pytest

from tests.support import ROOT, write
from tests.tasks.more import painted
from tests.tasks.more.painted import PAINTED
from tests.tasks.support import check_in_process


def on_board(benchmark, **expect):
    return benchmark | {"expect": benchmark["expect"] | expect, "runs": 1, "repeat": 1, "targets": "b"}


def test_the_examples_in_the_manual_pass(ws):
    pages = {task: PAINTED[task] for task in ("segment", "pose", "text")}
    pages["embed"] = painted.sentences, "recall_at_1"
    for task, (paint, _) in pages.items():
        paint(ws.root / "suites" / task)
        page = (ROOT / f"docs/tasks/{task}.md").read_text()
        ws.write(f"suites/{task}/example.yaml", re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    outcome = ws.run()
    assert outcome.code == 0, outcome.stderr
    cases = {case["task"]: case for case in outcome.result["cases"]}
    figures = {task: cases[task]["metrics"][metric]["value"] for task, (_, metric) in pages.items()}
    assert figures == pytest.approx({"segment": 1, "pose": 1, "text": 0, "embed": 1})
    assert {case["answer"] for case in cases.values()} == {"right"}
    assert any(
        "averages the 4 classes that are labelled or predicted" in note for note in cases["segment"]["notes"]
    )


@pytest.mark.parametrize("task", PAINTED)
def test_swapped_channels_fail_against_the_reference_and_are_drawn(ws, task):
    right = PAINTED[task][0](ws.root / "suites")
    order = "rgb" if right["preprocess"].get("order") else "bgr"
    wrong = right | {"preprocess": right["preprocess"] | {"order": order}}
    expect = {
        "reference": {"model": right["model"], "preprocess": right["preprocess"]},
        "accuracy": right["expect"]["accuracy"] | {"max_drop": "2%"},
    }
    ws.suite(right=on_board(right, **expect), wrong=on_board(wrong, **expect))
    outcome = ws.run()
    assert outcome.named("right")["status"] == "passed", outcome.stderr
    case = outcome.named("wrong")
    failed = {check["name"] for check in case["checks"] if check["passed"] is False}
    # An embedding with its colours swapped still tells the groups apart.
    assert failed == ({"min_cosine"} if task == "embed" else {"reference", "max_drop"})
    assert "the reference" in str(case["inputs"][0]["picture"]).replace("Reference", "the reference")
    assert len(case["dataset"]["worst"]) == (0 if task == "embed" else 4)


def test_the_dictionary_may_come_from_the_model(ws):
    benchmark = painted.text(ws.root / "suites", metadata={"character": "A\nB\n1\n2\n3\n"})
    del benchmark["labels"]
    ws.suite(m=on_board(benchmark, text="AB 123"))
    assert ws.run().only["answer"] == "right"


def test_check_names_a_wrong_mask_and_a_wrong_dictionary(ws, monkeypatch, capsys):
    folder = ws.root / "suites"
    sized, classed, text = painted.segment(folder / "a"), painted.segment(folder / "b"), painted.text(folder)
    painted.saved(painted.scene(0, 2), folder / "a/masks/2.png")
    painted.saved(painted.scene(0) * 9, folder / "b/masks/3.png")
    write(text["labels"], "A\nB\n1\n2\n")
    ws.suite(sized=on_board(sized), classed=on_board(classed), text=on_board(text))
    code, said = check_in_process(ws, monkeypatch, capsys)
    assert code == 2
    for words in ("a/masks/2.png: is 128x96", "b/masks/3.png: marks class 9", "en_dict.txt: has 4 entries"):
        assert words in said
