"""The exit code, the terminal, the page, summary.md, JSON and JUnit tell one verdict, however a run ends."""

import json
import signal
import subprocess
import sys
import time
from xml.etree import ElementTree

import pytest

from farm.history.record import run_folders
from farm.report.ci_files import discard_result
from tests.support.workspace import Workspace, scripted

FILES = ("--json", "result.json", "--junitxml", "junit.xml")
TONES = {0: ("good", "warn"), 1: ("bad",), 3: ("lab",)}


@pytest.fixture
def ws(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.suite(net=scripted("echo took 2 ms on NPU", backend="npu"))
    workspace.write("result.json", '{\n "exit_code": 0}')
    workspace.write("junit.xml", '<?xml version="1.0"?><testsuites/>')
    return workspace


def junit(ws):
    """Each test case's outcome, by name."""
    suite = ElementTree.parse(ws.root / "junit.xml").getroot()[0]
    outcomes = {
        case.attrib["name"]: next((part.tag for part in case if part.tag != "properties"), "passed")
        for case in suite
    }
    tags = list(outcomes.values())
    counts = [int(suite.get(name)) for name in ("tests", "failures", "errors")]
    assert counts == [len(tags), tags.count("failure"), tags.count("error")]
    return outcomes


def assert_all_say(ws, code, stdout):
    result, tags = json.loads((ws.root / "result.json").read_text()), junit(ws).values()
    page = ws.root / result["report"]
    assert result["exit_code"] == code == (1 if "failure" in tags else 3 if "error" in tags else 0)
    assert any(f'class="verdict {tone}"' in page.read_text() for tone in TONES[code])
    assert result["headline"] in stdout and result["headline"] in page.with_name("summary.md").read_text()
    return result["headline"]


def test_a_unit_that_is_rejected_for_its_memory_fails_in_junit(ws):
    ws.suite({"min_memory": "900 GiB"}, net=scripted("echo took 2 ms on NPU", backend="npu"))
    done = ws.farm("accept", "b", "--serial", "SN-1", *FILES)
    assert done.returncode == 1 and assert_all_say(ws, 1, done.stdout).startswith("REJECT")
    assert junit(ws)["memory"] == "failure" and junit(ws)["net[b-npu]"] == "passed"


@pytest.mark.parametrize("command", [["compare"], ["run", "-k", "nothing"]])
def test_a_run_that_measured_nothing_is_an_error_in_junit(ws, command):
    done = ws.farm(*command, *FILES)
    assert done.returncode == 3 and assert_all_say(ws, 3, done.stdout)


def test_a_pass_with_no_proof_of_the_npu_says_so(ws):
    assert assert_all_say(ws, 0, ws.farm("run", *FILES).stdout).startswith("All passed")
    ws.suite(net=scripted(backend="npu", parse={"mean": r"took (\S+) ms"}))
    headline = assert_all_say(ws, 0, ws.farm("run", *FILES).stdout)
    assert headline.startswith("Passed") and "1 unproven on the NPU" in headline


def stopped(ws, number):
    ws.suite(a=scripted(), b=scripted(f"echo $$ > {ws.root}/began; exec sleep 3"), c=scripted())
    process = ws.start("run", *FILES)
    while not (ws.root / "began").exists() and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(number)
    return process.communicate()[0], process.returncode


def test_an_interrupted_run_names_the_cases_that_it_left_in_junit(ws):
    stdout, code = stopped(ws, signal.SIGTERM)
    assert code == 3 and assert_all_say(ws, 3, stdout).startswith("Interrupted")
    assert [outcome for _, outcome in sorted(junit(ws).items())] == ["passed", "error", "error"]


def test_a_killed_run_leaves_no_old_verdict(ws):
    stopped(ws, signal.SIGKILL)
    assert not (ws.root / "result.json").exists() and not (ws.root / "junit.xml").exists()


@pytest.mark.parametrize(
    "words",
    [
        ["run", *FILES, "--no-such-option"],
        ["gate", "nowhere", "--json=result.json", "--junitxml=junit.xml"],
        ["run", "--wait", "soon", *FILES[:2], "--", *FILES[2:]],
    ],
)
def test_a_mistake_leaves_no_old_verdict(ws, words):
    assert ws.farm(*words).returncode == 2
    assert not (ws.root / "result.json").exists() and not (ws.root / "junit.xml").exists()


def test_bare_pytest_leaves_no_old_verdict_after_a_mistake(ws):
    ws.write("suites/suite.yaml", "benchmarks: 7")
    done = subprocess.run([sys.executable, "-m", "pytest", "suites", *FILES[2:]], cwd=ws.root)
    assert done.returncode == 4 and not (ws.root / "junit.xml").exists()


def test_json_that_cannot_be_written_turns_every_other_form_from_green(ws):
    done = ws.farm("run", "--json", "/dev/full", *FILES[2:])
    (folder,) = run_folders(ws.reports)
    assert done.returncode == 3 and "No space left" in done.stdout and "error" in junit(ws).values()
    assert 'class="verdict lab"' in (folder / "index.html").read_text()


def test_only_a_result_is_discarded_and_a_link_to_it_stays(ws):
    (ws.root / "link").symlink_to("result.json")
    ws.write("notes.txt", "mine")
    for name in ("notes.txt", "suites", "link", "absent"):
        discard_result(ws.root / name)
    assert (ws.root / "notes.txt").exists() and (ws.root / "link").is_symlink()
    assert not (ws.root / "result.json").exists()


def test_a_suite_that_follows_json_by_mistake_is_not_overwritten(ws):
    suite = (ws.root / "suites/suite.yaml").read_text()
    assert ws.farm("run", "--json", "suites/suite.yaml").returncode == 2
    assert (ws.root / "suites/suite.yaml").read_text() == suite
