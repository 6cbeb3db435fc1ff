"""Recovery, quarantine and `farm doctor`."""

import os
import pty

import pytest

from tests.support import free_port, wait_until
from tests.support.boards import OpenSsh, SerialBoard
from tests.support.workspace import scripted


@pytest.fixture
def sshd(tmp_path):
    with OpenSsh(tmp_path / "sshd") as board:
        yield board


def steps(case):
    return [step.split(":")[0] for attempt in case["retries"] for step in attempt["recovery"]]


def test_recovery_climbs_from_reconnect_through_reboot_to_power(ws, sshd):
    sick, log = sshd.tmp / "sick", sshd.tmp / "log"
    board = {"type": "linux", **sshd.inventory, "probes": {"health": f"[ ! -e {sick} ]"}, "boot_timeout": 0.5}
    ws.suite(breaks=scripted(f"touch {sick}; echo took 1 ms"), next=scripted())
    ws.boards(b=board | {"reboot": f"rm {sick}", "power": f"echo power >>{log}"})
    case = ws.run().named("next")
    assert (case["status"], case["attempts"], steps(case)) == ("passed", 2, ["reconnect", "reboot"])
    assert not log.exists()
    ws.boards(b=board | {"reboot": "true", "power": {"off": f"echo off >>{log}", "on": f"rm {sick}"}})
    assert steps(ws.run().named("next")) == ["reconnect", "reboot", "power-cycle"]
    assert log.read_text() == "off\n"


def test_a_board_whose_network_is_dead_is_rebooted_through_its_console(ws, tmp_path):
    with SerialBoard(tmp_path / "console") as console:
        dead = {"type": "linux", "ssh": f"127.0.0.1:{free_port()}", "boot_timeout": 0.1}
        ws.boards(b=dead | console.inventory | {"reboot": f"touch {console.tmp}/rebooted"})
        ws.suite(m=scripted())
        *_, verdict, reboot = ws.run().only["notes"]
        assert "only its ssh link is down" in verdict and "recovery, reboot: " in reboot
        assert (console.tmp / "rebooted").exists()


def test_a_board_that_is_this_computer_is_never_rebooted(ws, sshd):
    sshd.install("/usr/local/bin/reboot", f"#!/bin/sh\ntouch {sshd.tmp}/rebooted\n")
    ws.boards(b={"type": "linux", **sshd.inventory, "probes": {"health": "false"}})
    ws.suite(m=scripted())
    assert ws.farm("exec", "b", "command -v reboot").stdout == "/usr/local/bin/reboot\n"
    assert ws.run().only["status"] == "error" and not (sshd.tmp / "rebooted").exists()


def test_a_dead_board_is_quarantined_and_returns_when_a_check_passes(ws, sshd):
    cycles = ws.root / "cycles"
    quick = {"reconnect_timeout": 0.1, "boot_timeout": 0.1, "power": f"echo cycle >>{cycles}"}
    ws.boards(b={"type": "linux", **sshd.inventory, **quick})
    ws.suite(dies=scripted("sleep 3003"), **{f"n{number}": scripted() for number in range(5)})
    job = ws.start("run")
    wait_until(lambda: sshd.running("3003"))
    sshd.power_off()
    job.communicate(timeout=60)
    cases = ws.runs()[0].cases
    assert (job.returncode, len(cases), cycles.read_text()) == (3, 6, "cycle\n")
    assert all(case.status == "error" and "quarantined" in case.reason for case in cases)
    assert ws.job("status").result["boards"][0]["health"] == "quarantined"
    sshd.power_on()
    assert ws.farm("doctor").returncode == 0
    assert ws.job("status").result["boards"][0]["health"] == "healthy"


def test_a_case_is_retried_only_once_and_the_next_still_runs(ws, sshd):
    ws.boards(b={"type": "linux", **sshd.inventory})
    began = sshd.tmp / "began"
    ws.suite(cuts=scripted(f"touch {began}; sleep 3004"), next=scripted())
    job = ws.start("run")
    for _ in range(2):
        wait_until(began.exists)
        began.unlink()
        sshd.cut_link()
    job.communicate(timeout=60)
    assert [(case.status, case.attempts) for case in ws.runs()[0].cases] == [("error", 2), ("passed", 1)]
    assert not began.exists() and not sshd.running("3004")


def test_dmesg_and_the_console_are_saved_with_a_failure(ws, sshd):
    sshd.install("/usr/local/bin/dmesg", "#!/bin/sh\necho '[ 9.1] npu: MMU fault'\n")
    board_end, host_end = pty.openpty()
    ws.boards(b={"type": "linux", **sshd.inventory, "serial": os.ttyname(host_end)})
    ws.suite(
        m=scripted(f"touch {sshd.tmp}/began; until [ -e {sshd.tmp}/said ]; do sleep 0.1; done; sleep 0.5")
    )
    job = ws.start("run")
    wait_until((sshd.tmp / "began").exists)
    os.write(board_end, b"Oops on the console\r\n")
    (sshd.tmp / "said").touch()
    job.communicate(timeout=60)
    (run,) = ws.runs()
    saved = {kind: (ws.reports / run.run / path).read_text() for kind, path in run.cases[0].evidence.items()}
    assert "MMU fault" in saved["dmesg"] and "Oops on the console" in saved["console"]


def test_a_changed_host_key_is_no_reason_to_cut_the_power_and_one_command_mends_it(ws, sshd):
    ws.boards(b={"type": "linux", **sshd.inventory, "power": f"touch {ws.root}/cycled"})
    ws.suite(m=scripted())
    assert ws.run().code == 0
    sshd.power_off()
    sshd.change_host_key()
    sshd.power_on()
    assert "farm trust b" in ws.run().only["reason"] and not (ws.root / "cycled").exists()
    assert ws.farm("trust", "b").returncode == 0
    assert ws.run().code == 0


def test_doctor_says_how_to_fix_each_fault(ws, sshd):
    refused = sshd.link["ssh"] | {"user": "nobody-here"}
    ws.boards(
        imx={"type": "imx8mp", **sshd.inventory, "power": "no-such-pdu-ctl cycle 3"},
        gone={"type": "linux", "ssh": f"127.0.0.1:{free_port()}"},
        locked={"type": "linux", "ssh": refused},
    )
    outcome = ws.job("doctor")
    found = {b["board"]: {f["name"]: f for f in b["findings"]} for b in outcome.result["boards"]}
    failed = {
        board: {name for name, f in own.items() if f["status"] == "failed"} for board, own in found.items()
    }
    assert (outcome.code, failed) == (
        3,
        {"imx": {"npu device", "power"}, "gone": {"link"}, "locked": {"login"}},
    )
    assert {"benchmark_model", "npu driver", "free space", "temperature", "governor"} <= set(found["imx"])
    assert all(f["fix"] for own in found.values() for f in own.values() if f["status"] != "ok")
