"""Faults that strike the later launches of a case: its profile, its labelled set and a gate's pairs."""

import json
import shutil
import sys
import threading

import pytest

from farm.lab.lease import describe_holder
from tests.support import ROOT, by_id, wait_until
from tests.support.faults import KILL, LINGER, STRIKES, strike
from tests.support.workspace import PATTERNS, TINY, Workspace, scripted

WORKS = ("profile", "detection", "gate")
FAULTS = (*STRIKES, KILL)


def interrupt(tmp, board, work, fault):
    """Deal one fault to one job on this board, and check how it ends."""
    ws = Workspace(tmp)
    ws.write("power", "2000000\n")
    switch, ask = ws.root / "switch", ws.root / "ask"
    keys = {"reconnect_timeout": 1, "regression": "off", "meter": {"file": ws.root / "power", "unit": "uW"}}
    keys |= {"power": f"touch {switch}; while [ -e {switch} ]; do sleep 0.05; done"}
    ws.boards(b={"type": "linux", "ssh": board.link["ssh"] | {"connect_timeout": 5}, **keys})
    # The launch that is struck follows the timed one; in a gate, both sides' first.
    pause = f"echo >>{ws.root}/count; [ $(wc -l <{ws.root}/count) != {4 if work == 'gate' else 2} ] || "
    pause += f"{{ touch {ask}; sleep {LINGER}; }}"
    arguments = {"profile": _profile, "detection": _detection, "gate": _gate}[work](ws, pause)

    job = ws.start(*arguments, "--json", "result.json")
    reader = threading.Thread(target=job.communicate)
    reader.start()
    wait_until(lambda: ask.exists() or not reader.is_alive(), 200)
    assert ask.exists()
    strike(board, fault, job)
    while reader.is_alive():
        reader.join(0.02)
        if switch.exists():
            strike(board, "reboot", None)
            switch.unlink()
    if fault == KILL:
        assert ws.runs()[-1].finished is None
        ws.farm(*arguments, "--json", "result.json")
    result = json.loads((ws.root / "result.json").read_text())
    case = by_id(result)["m[b-cpu]"]
    if work == "gate":
        verdicts = {one["metric"]: one["verdict"] for one in result["differences"]}
        assert (verdicts["latency"], verdicts["peak_memory"]) == ("worse", "same"), result["differences"]
    else:
        assert (case["status"], case["attempts"]) == ("passed", 1 if fault == KILL else 2), case["reason"]
        assert case["metrics"]["power"]["value"] == pytest.approx(2), case["warnings"]
        assert case["layers"] if work == "profile" else case["metrics"]["map50"]["value"] > 0.99
    assert not board.running(LINGER) and describe_holder(board.board()) is None


def _python(ws, pause):
    # On a fast host the launch alone is over before the meter has three readings of it.
    return ws.write("suites/python", f'#!/bin/sh\n{pause}\nsleep 1\nexec {sys.executable} "$@"\n')


def _profile(ws, pause):
    ws.suite(m=TINY | {"targets": [{"board": "b", "tool": _python(ws, pause)}]})
    return ["run", "--profile"]


def _detection(ws, pause):
    photo = {"id": 1, "file_name": "blocks.png"}
    red = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [30, 110, 100, 70], "area": 7000, "iscrowd": 0}
    coco = {"images": [photo], "annotations": [red], "categories": [{"id": 1, "name": "red block"}]}
    ws.write("suites/coco.json", json.dumps(coco))
    files = {"model": ROOT / "suites/models/blocks.onnx", "labels": ROOT / "suites/models/blocks.txt"}
    keys = {"inputs": ROOT / "suites/images/blocks.png", "preprocess": {"std": 255, "letterbox": 114}}
    expect = {"accuracy": {"dataset": "coco.json", "images": ROOT / "suites/images"}}
    target = {"board": "b", "tool": _python(ws, pause), "detect": {"decoder": "yolov8"}}
    ws.suite(m=files | keys | {"expect": expect, "targets": [target]})
    return ["run"]


def _gate(ws, pause):
    parse = PATTERNS | {"metrics": {"peak_memory": r"used (\d+)"}}
    ws.suite(m=scripted(f"{pause}; cat {{model}}", parse=parse, model="net.txt"))
    ws.write("suites/net.txt", "took 10.00 ms, used 50")
    shutil.copytree(ws.root / "suites", ws.root / "old/suites")
    ws.write("suites/net.txt", "took 11.00 ms, used 50")
    return ["gate", "old"]
