"""Temperature, clocks and the governor, on a board whose sensors are plain files."""

import subprocess

import pytest

from farm.config.board import Limits, Sensors
from farm.lab.conditions import sensor_files, snapshot_of, snapshot_script, throttling
from tests.support import write
from tests.support.workspace import scripted

STEADY = {
    "zone0": "41000",
    "zone1": "52500",
    "policy0/scaling_cur_freq": "1200000",
    "policy0/scaling_max_freq": "1800000",
    "policy0/cpuinfo_max_freq": "1800000",
    "policy0/scaling_governor": "ondemand",
    "cooler0/type": "thermal-cpufreq-0",
    "cooler0/cur_state": "0",
    "cooler1/type": "pwm-fan",
    "cooler1/cur_state": "3",
}


@pytest.fixture
def sys(ws):
    for name, value in STEADY.items():
        ws.write(f"sys/{name}", value + "\n")
    return ws.root / "sys"


def test_conditions_are_read_on_both_sides_and_a_fan_is_no_throttle(ws, sys):
    ws.suite(m=scripted(f"echo 60000 >{sys}/zone0; echo took 2 ms"))
    case = ws.run().only
    before, after = case["conditions"]["before"], case["conditions"]["after"]
    assert (case["status"], before["temperature_c"], after["temperature_c"]) == ("passed", 52.5, 60)
    assert (before["cpu_mhz"], before["governor"]) == ({"policy0": 1200}, {"policy0": "ondemand"})
    assert before["cooling"] == {"cooler0 thermal-cpufreq-0": 0, "cooler1 pwm-fan": 3} and before["load"] >= 0


@pytest.mark.parametrize(
    ("file", "value", "reason"),
    [
        ("cooler0/cur_state", 1, "cooling state 1"),
        ("policy0/scaling_max_freq", 416000, "held at 416 of 1800"),
    ],
)
def test_a_throttled_run_is_retried_once_then_invalid_and_never_slow(ws, sys, file, value, reason):
    tool = f"echo {value} >{sys}/{file}; echo took 9 ms"
    ws.suite(m=scripted(tool, expect={"max_ms": 3}))
    outcome = ws.run()
    assert (outcome.code, outcome.only["status"], outcome.only["attempts"]) == (3, "invalid", 2)
    assert reason in outcome.only["reason"]
    ws.suite(m=scripted(tool, backend="npu"))
    assert (ws.run().only["status"], ws.runs()[-1].cases[0].attempts) == ("failed", 1)


def test_a_retry_in_good_conditions_counts(ws, sys):
    state = sys / "policy0/scaling_max_freq"
    ws.suite(m=scripted(f"[ -e {sys}/once ] || echo 1700000 >{state}; touch {sys}/once; echo took 2 ms"))
    case = ws.run().only
    assert (case["status"], case["retries"][0]["status"]) == ("passed", "invalid")


def test_the_governor_is_pinned_read_back_and_restored_even_after_a_failure(ws, sys):
    ws.write("sys/policy0/scaling_cur_freq", "1800000\n")
    ws.write("sys/policy4/scaling_governor", "offline\n")
    ws.write("sys/policy4/affected_cpus", "\n")
    ws.suite(m=scripted(f"cat {sys}/policy*/scaling_governor; exit 1", governor="performance"))
    outcome = ws.run()
    assert "performance\noffline\n" in ws.stored(outcome, outcome.only["log"])
    assert (sys / "policy0/scaling_governor").read_text() == "ondemand\n"


def test_what_cannot_be_pinned_or_read_is_said(ws):
    ws.suite(m=scripted(governor="performance", cool=40))
    warnings = ws.run().only["warnings"]
    assert "no temperature sensor" in warnings[0] and "could not be pinned" in warnings[1]


def test_a_suite_waits_for_a_board_to_cool(ws, sys):
    warm_up = (
        f"echo 70000 >{sys}/zone0; (sleep 0.5; echo 30000 >{sys}/zone0) >/dev/null 2>&1 & echo took 1 ms"
    )
    ws.suite(
        first=scripted(warm_up),
        cooled=scripted(cool={"below": 55, "timeout": "1m"}),
        never=scripted(cool={"below": 20, "timeout": 0.1}),
    )
    outcome = ws.run()
    assert outcome.named("cooled")["conditions"]["before"]["temperature_c"] == 52.5
    assert (
        outcome.named("never")["status"] == "invalid" and "still at 52.5" in outcome.named("never")["reason"]
    )


def state_of(tmp_path, files):
    for name, value in files.items():
        write(tmp_path / name, f"{value}\n")
    sensors = Sensors(
        temperature=f"{tmp_path}/zone*/temp",
        cpufreq=f"{tmp_path}/policy*",
        cooling=f"{tmp_path}/cooler*",
        npu_clock=f"{tmp_path}/npu/cur_freq",
        ddr_clock=f"{tmp_path}/ddr/cur_freq",
    )
    said = subprocess.check_output(["sh", "-c", snapshot_script(sensors)], text=True)
    return snapshot_of(sensor_files(said))


def cooler(kind):
    return {"cooler0/type": kind, "cooler0/cur_state": 2}


def policy(driver, now, limit, rated, **more):
    files = {"scaling_cur_freq": now, "scaling_max_freq": limit, "cpuinfo_max_freq": rated, **more}
    files |= {"scaling_driver": driver, "scaling_governor": "performance"}
    return {f"policy0/{name}": value for name, value in files.items()}


@pytest.mark.parametrize(
    ("files", "throttled"),
    [
        *((cooler(kind), False) for kind in ("CORE-floor", "DFLL-floor", "vdd-gpu-vts", "hot-surface-alert")),
        *((cooler(kind), True) for kind in ("cpu-balanced", "devfreq-fdab0000.npu", "Processor")),
        (policy("intel_pstate", 800000, 4700000, 4700000), False),
        (policy("amd-pstate-epp", 400000, 4700000, 4700000), False),
        (policy("intel_pstate", 800000, 2100000, 4700000, base_frequency=2100000), False),
        (policy("acpi-cpufreq", 1, 3400000, 4900000, scaling_available_frequencies="3400000 2200000"), False),
        (policy("cpufreq-dt", 0, 1800000, 1800000), False),
        (policy("intel_pstate", 800000, 1200000, 4700000, base_frequency=2100000), True),
        (policy("cpufreq-dt", 416000, 1800000, 1800000), True),
        ({"zone0/type": "PMIC-Die", "zone0/temp": 100000, "zone1/temp": 40000}, False),
        ({"zone0/type": "CPU-therm", "zone0/temp": 100000, "zone1/temp": 40000}, True),
    ],
)
def test_only_real_throttling_counts(tmp_path, files, throttled):
    state = state_of(tmp_path, files)
    assert bool(throttling(state, state, Limits(max_temperature=85))) == throttled


@pytest.mark.parametrize(
    ("zone", "value", "hottest"),
    [("soc", 97, 41), ("socd", 80, 41), ("pm8150b-ibat-lvl0", 190, 41), ("soc", 63000, 63), ("cpu", 63, 63)],
)
def test_a_zone_that_measures_the_battery_is_no_thermometer(tmp_path, zone, value, hottest):
    files = {"zone0/temp": 41000, "zone1/temp": value, "zone1/type": zone}
    assert state_of(tmp_path, files).temperature_c == hottest


@pytest.mark.parametrize("device", ["npu", "ddr"])
@pytest.mark.parametrize(
    ("governor", "falls", "cause"),
    [
        ("performance", "cur_freq", "clock fell from 1000 to 600 MHz"),
        ("", "cur_freq", "clock fell from 1000 to 600 MHz"),
        ("rknpu_ondemand", "max_freq", "clock limit fell from 1000 to 600 MHz"),
        ("rknpu_ondemand", "cur_freq", None),
    ],
)
def test_a_falling_clock_is_throttling_unless_it_follows_the_load(tmp_path, device, governor, falls, cause):
    full = {f"{device}/cur_freq": 10**9, f"{device}/max_freq": 10**9, f"{device}/governor": governor}
    before, after = state_of(tmp_path, full), state_of(tmp_path, {f"{device}/{falls}": 600_000_000})
    assert throttling(before, after, Limits()) == (cause and f"the {device.upper()} {cause}")
    assert throttling(after, before, Limits()) is None


DUMPSYS = """#!/bin/sh
case $1 in
thermalservice) printf 'Thermal Status: %s\\nCached temperatures:\\n' $STATUS
  printf '\\tTemperature{mValue=80.0, mType=0, mName=cpu0, mStatus=0}\\nCurrent temperatures from HAL:\\n'
  printf '\\tTemperature{mValue=%s, mType=%s, mName=a, mStatus=0}\\n' 44.5 0 47.5 9 96.0 8;;
battery) printf '  AC powered: false\\n  USB powered: true\\n  present: true\\n  level: 17\\n';;
power) echo '  mWakefulness=Dozing';;
esac
"""


@pytest.mark.parametrize("status", [0, 2])
def test_android_tells_its_thermal_status_battery_and_sleep(tmp_path, status):
    write(tmp_path / "dumpsys", DUMPSYS)
    script = snapshot_script(Sensors(temperature="/none", cpufreq="/none", cooling="/none", dumpsys=True))
    env = {"PATH": f"{tmp_path}:/usr/bin:/bin", "STATUS": str(status)}
    state = snapshot_of(sensor_files(subprocess.check_output(["sh", "-c", script], text=True, env=env)))
    assert (state.temperature_c, state.battery_percent, state.is_charging) == (47.5, 17, True)
    assert state.is_awake is False
    assert throttling(state, state, Limits()) == ("Android's thermal status was 2" if status else None)
