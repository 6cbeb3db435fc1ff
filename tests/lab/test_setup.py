"""A board's `setup` command, and what its probes see."""

import threading
import time

import pytest

from farm.config.board import Board
from farm.errors import Cancelled, LabError
from farm.lab import recovery
from farm.lab.lease import describe_holder
from farm.lab.recovery import make_ready, recover
from farm.lab.station import LeaseOptions, Station
from tests.support import wait_until
from tests.support.boards import OpenSsh
from tests.support.workspace import scripted


def local(folder, **keys):
    entry = {"type": "linux", "transport": "local", "workdir": str(folder / "work")}
    return Board.model_validate(entry | {"name": "b", "folder": folder} | keys)


def job(**options):
    return LeaseOptions("a job", setup=True, **options)


def test_it_runs_once_for_a_job_and_its_last_line_outlives_reconnects(tmp_path):
    script = r"echo $FARM_BOARD >>runs; printf '10%%\r100%%\r\033[32mbsp 6.6\033[0m\n\n'; echo 8 records >&2"
    board = local(tmp_path, setup=script)
    with Station(board, LeaseOptions("farm doctor")) as station:
        make_ready(station)
        assert not (tmp_path / "runs").exists() and "image" not in station.identity.versions
    with Station(board, job()) as station:
        make_ready(station)
        recover(station, "a lost link", [])
        station.release()
        make_ready(station)
        assert station.identity.versions["image"] == "bsp 6.6" and "kernel" in station.identity.versions
    assert (tmp_path / "runs").read_text() == "b\n"


def test_it_runs_again_if_another_job_set_the_board_up_meanwhile(tmp_path):
    old, new = (Station(local(tmp_path, setup=f"echo {name} | tee image"), job()) for name in ("old", "new"))
    for station in (old, new, old):
        with station:
            make_ready(station)
            assert station.identity.versions["image"] == (tmp_path / "image").read_text().strip()


def test_a_failure_quotes_its_first_cause_and_bars_the_board(tmp_path):
    script = "echo >>runs; echo 'error: no USB device' >&2; echo giving up >&2; PASSWORD=hunter2 exit 4"
    with Station(local(tmp_path, setup=script), job()) as station:
        for _ in range(2):
            with pytest.raises(LabError, match=r"status 4: giving up .*error: no USB device") as caught:
                make_ready(station)
            assert type(caught.value) is LabError and "hunter2" not in str(caught.value)
    assert (tmp_path / "runs").read_text() == "\n"


def test_it_holds_the_lease_can_be_stopped_and_has_a_deadline(tmp_path, monkeypatch):
    board, terms, holders = local(tmp_path, setup="touch began; sleep 600"), job(), []

    def stop():
        wait_until((tmp_path / "began").exists)
        holders.append(describe_holder(board))
        terms.cancel.set()

    threading.Thread(target=stop).start()
    with Station(board, terms) as station, pytest.raises(Cancelled):
        make_ready(station)
    assert "a job" in holders[0]
    monkeypatch.setattr(recovery, "SETUP_TIMEOUT", 0.1)
    with Station(board, job()) as station, pytest.raises(LabError, match="did not finish"):
        make_ready(station)


def test_a_reflashed_board_is_waited_for_and_may_bring_a_new_key_unless_strict(tmp_path):
    with OpenSsh(tmp_path / "b", poor=True) as virtual:

        def after_a_flash(**ssh):
            flashed = virtual.tmp / "flashed"
            flashed.unlink(missing_ok=True)
            virtual.power_off()
            virtual.change_host_key()
            boot = threading.Thread(
                target=lambda: (wait_until(flashed.exists), time.sleep(0.3), virtual.power_on())
            )
            boot.start()
            board = virtual.board(setup="touch flashed; echo v2", ssh=virtual.link["ssh"] | ssh)
            try:
                with Station(board, job()) as station:
                    make_ready(station)
                    return station.identity.versions["image"]
            finally:
                boot.join()

        assert [after_a_flash(), after_a_flash()] == ["v2", "v2"]
        with pytest.raises(LabError, match="farm trust"):
            after_a_flash(host_key="strict")


def test_probes_see_the_env_of_the_board(tmp_path):
    probes = {"health": '[ "$SDK" = 7 ]', "unit_id": "echo unit-$SDK", "driver": "echo $SDK.1"}
    with Station(local(tmp_path, probes=probes, env={"SDK": "7", "PATH": "/opt/sdk"}), job()) as station:
        make_ready(station)
        assert (station.identity.unit_id, station.identity.versions["driver"]) == ("unit-7", "7.1")
        assert "kernel" in station.identity.versions


def test_a_run_records_the_image_and_runs_no_case_after_a_failed_setup(ws):
    ws.boards(
        b=ws.local("b", setup="echo bsp-2"), bad=ws.local("bad", setup="echo no such image >&2; exit 1")
    )
    ws.suite(m=scripted(f"echo >>{ws.root}/launches; echo took 2 ms"))
    good, bad = map(ws.run().cases.get, ("m[b-cpu]", "m[bad-cpu]"))
    assert (good["status"], good["conditions"]["versions"]["image"]) == ("passed", "bsp-2")
    assert bad["status"] == "error" and "no such image" in bad["reason"]
    assert (ws.root / "launches").read_text() == "\n"
