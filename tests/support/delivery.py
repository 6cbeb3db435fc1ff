"""A delivery of virtual units that take turns at one address, each with its own host key and unit id."""

from tests.support.boards import Dropbear
from tests.support.stored_runs import farm
from tests.support.workspace import scripted

LOT = "PO 4711/é <b>"


def deliver(ws, count):
    """Test every unit as an operator would, and return `farm lot`'s result and each test's verdict.

    Unit 2's number is first mistyped, unit 3 is over its limit, unit 4 has an old driver, and unit 5 is slow.
    """
    verdicts = []

    def accept(serial):
        outcome = ws.job("accept", "bench", "--serial", serial, "--lot", LOT)
        verdicts.append((serial, outcome.result["verdict"]))
        return outcome

    with Dropbear(ws.root.parent / "unit") as unit:
        probes = {"unit_id": "cat /etc/id", "driver": "cat /etc/driver"}
        ws.boards(bench={"type": "linux", **unit.inventory, "probes": probes})
        timed = scripted("cat /etc/speed", board="bench", expect={"max_ms": 14})
        ws.suite({"versions": {"driver": "6.4.*"}}, mobilenet=timed)
        for number in range(1, count + 1):
            unit.power_off()
            unit.change_host_key()
            ms = {3: 15.2, 5: 12.5}.get(number, 10 + number * 37 % 23 / 100)
            unit.install("/etc/id", f"c0de{number:04x}\n")
            unit.install("/etc/driver", "6.2.0\n" if number == 4 else "6.4.11\n")
            unit.install("/etc/speed", f"took {ms:.2f} ms\n")
            unit.power_on()
            if number == 2:
                slip = accept("SN-0O2").result["run"]
                assert "farm void" in accept("SN-002").stderr
                farm(
                    ws.reports, "void", slip, "--why", "O typed for 0", "--devices", str(ws.root / "devices")
                )
            accept(f"SN-{number:03}")
    return farm(ws.reports, "lot", LOT), verdicts


def came_out_right(lot, count):
    counts = [lot[name] for name in ("units", "accepted", "rejected", "incomplete")]
    rejects = [test["serial"] for test in lot["tests"] if test["verdict"] == "REJECT"]
    return (counts, rejects, lot["outliers"]) == ([count, count - 2, 2, 0], ["SN-003", "SN-004"], ["SN-005"])
