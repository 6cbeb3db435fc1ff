"""A meter and the sampler through `farm run`."""

import pytest

from tests.lab.test_sampling import file_meter, processes_naming, python_meter, sensors, until_logged
from tests.support import wait_until
from tests.support.workspace import TINY, scripted


def test_a_killed_job_leaves_neither_sampler_nor_meter(ws):
    meter = python_meter(ws.root, "import time\nwhile True: print(1); time.sleep(0.05)")
    ws.boards(b=ws.local("b", sensors=sensors(ws.root / "sys"), meter={"command": meter, "unit": "W"}))
    ws.suite(m=scripted(f"touch {ws.root}/started; sleep 600"))
    with ws.start("run") as job:
        wait_until((ws.root / "started").exists)
        assert processes_naming(ws.root / "meter.py") and processes_naming(f"{ws.root}/board-b/.sessions")
        job.kill()
    wait_until(lambda: not processes_naming(ws.root))


def test_a_run_records_power_and_energy_and_a_failed_meter_fails_only_its_limit(ws):
    folder = ws.root / "sys"
    ws.boards(
        b=ws.local("b", sensors=sensors(folder), meter=file_meter(folder, interval=0.01)),
        broken=ws.local("broken", meter={"command": "exit 1", "unit": "W"}),
    )
    real = {
        "board": "b",
        "model": TINY["model"],
        "repeat": 50000,
        "expect": {"metrics": {"power": {"max": 2}}},
    }
    wait = until_logged(f"{ws.root}/board-b", 1500000, times=40)
    ws.suite(
        real={"targets": [real]},
        loads=scripted(f"{wait}; echo took 0.1 ms", board="b"),
        free=scripted(board="broken"),
        limited=scripted(board="broken", expect={"metrics": {"power": {"max": 2}}}),
    )
    outcome = ws.run()
    real, loads, free, limited = map(outcome.named, ("real", "loads", "free", "limited"))
    assert real["status"] == "passed" and real["traces"][0]["name"] == "power"
    assert real["metrics"]["energy"]["value"] == pytest.approx(1.5 * real["latency_ms"]["mean"])
    assert list(loads["metrics"]) == ["power"] and "no energy" in loads["notes"][-1]
    assert free["status"] == "passed" and "the meter failed" in free["warnings"][0]
    assert limited["status"] == "failed" and "power" in limited["reason"]


def test_throttling_that_is_over_before_the_case_ends_makes_it_invalid(ws):
    ws.boards(b=ws.local("b", sensors=sensors(ws.root / "sys")))
    state, wait = ws.root / "sys/cooler0/cur_state", until_logged(f"{ws.root}/board-b", "'| 3$'", times=1)
    ws.suite(m=scripted(f"echo 3 >{state}; {wait}; echo 0 >{state}; echo took 9 ms", expect={"max_ms": 3}))
    case = ws.run().only
    assert (case["status"], case["attempts"]) == ("invalid", 2) and "cooling state 3" in case["reason"]
