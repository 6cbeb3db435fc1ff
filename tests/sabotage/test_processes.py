"""Cells that need real processes: a file that an earlier launch left on the board, and signals to `farm`."""

import json
import shutil
import signal
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.support import wait_until
from tests.support.workspace import PATTERNS, scripted

JOBS = {"run": (), "compare": ("--rounds", "2"), "accept": ("b", "--serial", "SN-1"), "gate": ("old",)}
FILES = ("--json", "result.json", "--junitxml", "junit.xml")


def arrange(ws, command, **keys):
    line = f"echo took 2.00 ms; [ {{backend}} = cpu ] || echo on NPU; {command}"
    ws.suite(net=scripted(line, parse=PATTERNS, backend=["cpu", "npu"], model="net.sh", **keys))
    shutil.copytree(ws.root / "suites", ws.root / "old/suites")


def junit(ws):
    return {item.tag for item in ElementTree.parse(ws.root / "junit.xml").iterfind(".//testcase/*")}


@pytest.mark.parametrize("job", JOBS)
def test_a_result_that_an_earlier_launch_left_is_not_an_answer(ws, job):
    ws.write("suites/net.sh", "cp $1 result.bin")
    np.arange(8, dtype="f4").tofile(ws.root / "suites/x.bin")
    keys = {"inputs": "x.bin", "task": "tensor", "expect": {"reference": {"golden": "x.bin", "exact": True}}}
    arrange(ws, "sh {model} {input}; cp result.bin {output}", **keys)
    assert ws.farm(job, *JOBS[job], *FILES).returncode == 0
    ws.write("suites/net.sh", "true")
    assert ws.farm(job, *JOBS[job], *FILES).returncode == 1 and "failure" in junit(ws)


@pytest.mark.parametrize(
    ("job", "number"), [*((job, signal.SIGTERM) for job in JOBS), ("run", signal.SIGKILL)]
)
def test_a_signal_leaves_no_green(ws, job, number):
    ws.write("suites/net.sh", f"touch {ws.root}/started; while [ -e {ws.root}/started ]; do sleep 0.1; done")
    arrange(ws, "sh {model}")
    ws.write("result.json", json.dumps({"exit_code": 0}, indent=1))
    ws.write("junit.xml", '<?xml version="1.0"?><testsuites/>')
    process = ws.start(job, *JOBS[job], *FILES)
    try:
        wait_until((ws.root / "started").exists)
        process.send_signal(number)
        process.communicate(timeout=60)
    finally:
        (ws.root / "started").unlink(missing_ok=True)
    (summary,) = ws.reports.glob("*/summary.md")
    assert summary.read_text().startswith("## !")
    assert 'class="verdict lab"' in summary.with_name("index.html").read_text()
    if number == signal.SIGKILL:
        assert not (ws.root / "result.json").exists() and not (ws.root / "junit.xml").exists()
    else:
        assert process.returncode == json.loads((ws.root / "result.json").read_text())["exit_code"] == 3
        assert "error" in junit(ws) and "failure" not in junit(ws)
