"""Sampling while a case runs. Each test waits for readings, not for a time, so load cannot fail it."""

import logging
import shlex
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest
from pydantic import ValidationError

from farm.config.board import Board
from farm.config.meter import Meter
from farm.errors import CommandTimeout, LabError
from farm.lab.sampling import board as sampler
from farm.lab.sampling.monitor import Monitor
from farm.lab.station import LeaseOptions, Station
from tests.support import wait_until, write
from tests.support.boards import Adb, Dropbear, SerialBoard

CALM = {"zone0": 41000, "cooler0/type": "cpufreq-cpu0", "cooler0/cur_state": 0, "power": 1500000}


def sensors(folder, **more):
    for name, value in (CALM | more).items():
        write(folder / name, f"{value}\n")
    globs = {"temperature": "zone*", "cpufreq": "policy*", "cooling": "cooler*", "npu_load": "load"}
    return {name: f"{folder}/{glob}" for name, glob in globs.items()}


def file_meter(folder, **keys):
    return {"file": f"{folder}/pow*", "unit": "uW", "interval": 0.05} | keys


def until_logged(workdir, text, times=2):
    """A shell line that waits until the sampler has seen something."""
    seen = f"$(cat {workdir}/.sessions/*/sampler.log | grep -c {text})"
    return f"until [ {seen} -ge {times} ]; do sleep 0.05; done"


@contextmanager
def connected(board):
    with Station(board, LeaseOptions("test")) as station:
        station.connect()
        yield station


def local(tmp_path, **keys):
    board = {"type": "linux", "name": "b", "transport": "local", "workdir": str(tmp_path / "work")}
    nothing = dict.fromkeys(("temperature", "cpufreq", "cooling"), f"{tmp_path}/none*")
    return Board.model_validate(board | {"folder": tmp_path, "sensors": nothing} | keys)


def watch(station, command=":"):
    with Monitor(station) as monitor:
        monitor.start(60)
        station.shell.run(command)
        return monitor.finish()


def processes_naming(path):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if any(str(path) in word for word in process.cmdline()) else []
    return found


@pytest.mark.parametrize(
    "make", [lambda tmp: Dropbear(tmp, poor=True), Adb, SerialBoard], ids=["ssh", "adb", "serial"]
)
def test_every_link_sees_throttling_that_comes_and_goes_and_leaves_no_process(tmp_path, make):
    folder = tmp_path / "sys files"
    with make(tmp_path / "board") as virtual:
        keys = {"sensors": sensors(folder, load="NPU load:\n Core0: 7%"), "meter": file_meter(folder)}
        heat = "echo 1 >cooler0/cur_state; echo 4000000 >power; echo 91000 >zone0"
        cool = "echo 0 >cooler0/cur_state; echo 41000 >zone0"
        with connected(virtual.board(**keys)) as station:
            wait = until_logged(station.shell.workdir, 91000)
            sampled = watch(station, f"cd '{folder}'; {heat}; {wait}; {cool}")
            wait_until(lambda: not processes_naming(station.shell.tempdir + "/sampler"))
            assert all("watchdog" in one.parent().cmdline() for one in virtual.running("sleep"))
    assert sampled.before.temperature_c == sampled.after.temperature_c == 41 and not sampled.warnings
    assert "cooling state 1" in sampled.throttled and "s into the case" in sampled.throttled
    peaks = {trace.name: max(value for _, value in trace.points) for trace in sampled.traces}
    assert peaks == {"power": 4, "temperature": 91, "NPU load": 7}


def test_a_warm_case_costs_two_commands_and_a_board_with_no_sensors_no_sampler(tmp_path, caplog):
    for keys, samples in (({"sensors": sensors(tmp_path / "sys")}, True), ({}, False)):
        with connected(local(tmp_path, **keys)) as station:
            watch(station)
            caplog.clear()
            with caplog.at_level(logging.DEBUG, "farm.remote"):
                watch(station, "the case")
        before, _, after = caplog.messages
        assert ("/sampler" in before, "/sampler" in after) == (samples, samples)


def test_the_sampler_outlives_a_timeout_and_ends_with_an_error_or_a_cut_link(tmp_path):
    folder = tmp_path / "sys"
    keys = {"sensors": sensors(folder), "meter": file_meter(folder)}
    with Dropbear(tmp_path / "board") as virtual, connected(virtual.board(**keys)) as station:
        sampler = station.shell.tempdir + "/sampler"
        with pytest.raises(LabError, match="full"), Monitor(station) as monitor:
            monitor.start(60)
            with pytest.raises(CommandTimeout):
                station.shell.run("sleep 600", timeout=0.1)
            assert virtual.running(sampler)
            raise LabError("the disk is full")
        wait_until(lambda: not virtual.running(sampler))
        with Monitor(station) as monitor:
            monitor.start(60)
            assert virtual.running(sampler)
            virtual.cut_link()
            wait_until(lambda: not virtual.running(sampler))


def python_meter(tmp_path, code):
    script = write(tmp_path / "meter.py", code)
    return shlex.join([sys.executable, "-S", str(script)])


@pytest.mark.parametrize("streams", [False, True])
def test_a_host_command_may_print_one_reading_or_a_stream(tmp_path, streams):
    # Python holds back what it prints into a pipe.
    stream = "import time\nprint('power (mW)')\nwhile True: print('2500 mW'); time.sleep(0.2)"
    command = python_meter(tmp_path, stream) if streams else f"cd {tmp_path}; printf 2500"
    with connected(local(tmp_path, meter={"command": command, "unit": "mW", "interval": 0.02})) as station:
        (power,) = watch(station).traces
    assert (power.idle, power.points[-1][1]) == (2.5, 2.5)
    wait_until(lambda: not processes_naming(command))


@pytest.mark.parametrize(
    ("meter", "cause"),
    [
        ({"command": "echo 1; echo 'no such port' >&2; exit 4"}, "exited with status 4: no such port"),
        ({"command": "no-such-meter"}, "not found"),
        ({"command": "while :; do echo 5.0 V 0.4 A; done"}, "meter.pattern"),
        ({"file": "{}/gone"}, "cannot be read on the board"),
        ({"file": "{}/cooler0/*"}, "matches 2 files"),
    ],
)
def test_a_meter_that_fails_costs_only_its_figure(tmp_path, monkeypatch, meter, cause):
    monkeypatch.setattr("farm.lab.sampling.monitor._FIRST_READING_SECONDS", 1 if "pattern" in cause else 60)
    meter = {key: text.format(tmp_path) for key, text in meter.items()} | {"unit": "W"}
    with connected(local(tmp_path, sensors=sensors(tmp_path), meter=meter)) as station:
        sampled = watch(station)
    assert cause in sampled.warnings[0] and not sampled.power and sampled.after.temperature_c == 41


@pytest.mark.parametrize(
    "keys", [{}, {"file": "a", "command": "b"}, {"file": "a", "unit": "V"}, {"file": "a", "pattern": r"\d+"}]
)
def test_a_meter_needs_one_source_a_unit_of_power_and_a_group(keys):
    with pytest.raises(ValidationError):
        Meter.model_validate({"unit": "W"} | keys)


def rails(*named):
    files = {"in7_label": "sum of shunt voltages", "in7_input": 99, "curr7_input": 99}
    for number, (label, milliamps) in enumerate(named, 1):
        files |= {f"in{number}_label": label, f"in{number}_input": 5000, f"curr{number}_input": milliamps}
    return files


GAUGE = {"file": "current_now", "times": "voltage_now", "unit": "uW", "scale": 1e-6}


@pytest.mark.parametrize(
    ("keys", "files", "level"),
    [
        ({"file": "power_now", "unit": "uW"}, {"power_now": -2_500_000}, 2.5),
        (GAUGE, {"current_now": -500_000, "voltage_now": 4_000_000, "status": "Discharging"}, 2),
        (GAUGE, {"current_now": 900_000, "voltage_now": 4_000_000, "status": "Charging"}, None),
        ({"rails": "in*_label"}, rails(("VDD_IN", 1200), ("VDD_SOC", 300)), 6),
        ({"rails": "in*_label"}, rails(("VDD_GPU_SOC", 400), ("NC", 70), ("VDD_CPU_CV", 200)), 3),
        ({"rails": "rail_name_*"}, {"rail_name_0": "POM_5V_IN", "in_power0_input": 4100}, 4.1),
    ],
)
def test_gauges_and_rails_give_the_boards_draw_in_watts(tmp_path, keys, files, level):
    folder = tmp_path / "power_supply/a b"
    for name, value in files.items():
        write(folder / name, f"{value}\n")
    paths = {key: f"{folder}/{keys[key]}" for key in keys.keys() & {"file", "times", "rails"}}
    with connected(local(tmp_path, meter=keys | paths | {"interval": 0.02})) as station:
        seen = watch(station, until_logged(tmp_path / "work", "'|'"))
    if level is None:
        assert not seen.power and "not discharging" in seen.warnings[0]
    else:
        assert seen.power[0][1] == pytest.approx(level)


def test_an_npu_clock_that_dips_during_a_case_is_throttling(tmp_path):
    clock = write(tmp_path / "npu/cur_freq", "1000000000\n")
    board = local(tmp_path)
    board = board.model_copy(update={"sensors": board.sensors.model_copy(update={"npu_clock": str(clock)})})
    dip = f"echo 300000000 >{clock}; {until_logged(tmp_path / 'work', 300000000)}; echo 1000000000 >{clock}"
    with connected(board) as station:
        seen = watch(station, dip)
    assert "NPU clock fell from 1000 to 300 MHz" in seen.throttled and seen.throttled_at > 0


def test_the_log_of_a_day_long_case_stays_short(tmp_path):
    script = sampler.start_script(local(tmp_path, meter=file_meter(tmp_path)), "/folder", lifetime=86400)
    intervals = [float(word) for word in script.rpartition('"')[2].split()]
    assert sum(intervals) * 600 >= 86400 and len(intervals) * 600 < 8000
