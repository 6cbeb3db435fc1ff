"""Energy from a meter's readings, on waveforms whose answer is known. No clock is read here."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.config.meter import Meter
from farm.lab.sampling.energy import Clock, MeteredLaunch, consumption
from farm.lab.sampling.meters import watts
from farm.lab.sampling.traces import MOST_POINTS, npu_load, trace
from farm.results import Latency
from farm.runtimes.base import Reading

MS, REPEAT, WARMUP, START = 40.0, 100, 10, 1000.0
TIMED = MS * REPEAT / 1000


def metered(*, startup=0.1, load=2.0, teardown=0.1, interval=0.1, seed=0):
    """1 W idle, 9 W while loading, 7 W warming up, and a ripple about 3 W while timed: 120 mJ each."""
    began = START + startup + load + MS * WARMUP / 1000
    end = began + TIMED + teardown

    def level(at):
        if began <= at <= began + TIMED:
            return 3 + math.sin(2 * math.pi * (at - began) / 0.53)
        return 1 if not START <= at <= end else 9 if at < START + startup + load else 7

    jitter, at, readings = random.Random(seed), START - 1, []
    while (at := at + interval * jitter.uniform(0.8, 1.4)) < end + 1:
        readings.append((at, level(at)))
    return readings, (START, end), (began, began + TIMED)


def figures(readings, reading, *spans, clock=None):
    found = consumption(readings, [MeteredLaunch(reading, spans, REPEAT)], clock, on_board=False)
    return {metric.name: metric.value for metric in found.metrics}, found


@given(
    startup=st.floats(0, 0.45),
    load=st.floats(0, 20),
    teardown=st.floats(0, 0.45),
    interval=st.floats(0.01, 0.1),
    seed=st.integers(0, 1000),
    stamps=st.booleans(),
)
def test_a_known_waveform_gives_its_energy_without_loading_and_warm_up(stamps, **shape):
    readings, span, timed = metered(**shape)
    told = {"load_ms": 1000 * shape["load"], "warmup_done": WARMUP}
    if stamps:
        told = {"timed_span": (timed[0] - 900, timed[1] - 900)}
    reading = Reading(samples_ms=[MS] * REPEAT, **told)
    found, _ = figures(readings, reading, (START - 0.5, START - 0.4), span, clock=Clock(900, 0.01))
    assert found == pytest.approx({"power": 3, "energy": 120}, rel=0.05)


def test_a_mean_and_the_count_asked_for_place_the_timed_part_when_they_fill_the_launch():
    readings, span, _ = metered(load=0.1)
    found, _ = figures(readings, Reading(latency=Latency(mean=MS)), span)
    assert found["energy"] == pytest.approx(120, rel=0.05)


@pytest.mark.parametrize("ms", [MS, 10 * MS], ids=["a long load goes untold", "more than the launch took"])
def test_times_that_do_not_fill_the_launch_give_power_alone(ms):
    readings, span, _ = metered()
    found, said = figures(readings, Reading(samples_ms=[ms] * REPEAT), span)
    assert list(found) == ["power"] and 4.5 < found["power"] < 6 and "told apart" in said.notes[0]


def test_too_few_readings_or_none_above_zero_give_no_figure():
    readings, span, timed = metered()
    reading, clock = Reading(samples_ms=[MS] * REPEAT, timed_span=timed), Clock(0, 0)
    found, said = figures(readings[::40], reading, span, clock=clock)
    assert not found and "raise repeat" in said.warnings[0]
    found, said = figures([(at, 0.0) for at, _ in readings], reading, span, clock=clock)
    assert not found and "wiring" in said.warnings[0]
    stalled = [point for point in readings if point[0] < timed[0] + 0.5]
    assert "energy" not in figures(stalled, reading, span, clock=clock)[0]


@pytest.mark.parametrize(
    ("line", "pattern", "value"),
    [
        ("2500", None, 2.5),
        ("\x1b[32mch1: 2.5e3 mW\x1b[0m", None, 2.5),
        ("12.0,2500", None, None),
        ("2,500", None, None),
        ("12.0,2500", r",(\d+)", 2.5),
        ("p=nan", r"p=(\w+)", None),
        ("time,power", None, None),
    ],
)
def test_a_line_gives_a_reading_only_if_it_holds_exactly_one(line, pattern, value):
    assert watts(Meter(command="x", unit="MW", pattern=pattern), line) == value


@pytest.mark.parametrize(
    ("text", "percent"),
    [
        ("NPU load:  Core0: 12%, Core1: 61%, Core2:  0%,", 61),
        ("core:vnpu-Non time:1 period:1000000 utilization:81%", 81),
        ("nputop info is empty!", 0),
        ("core : 0 load : 90% core : 1 load : 35%", 35),
        ("40@1000000000Hz", 40),
        ("no such thing", None),
    ],
)
def test_npu_load_as_each_driver_words_it(text, percent):
    assert npu_load(text) == percent


@given(st.integers(2, 5000), st.integers(0, 1000))
def test_a_trace_is_short_and_keeps_its_ends_and_a_single_dip(count, seed):
    noise = random.Random(seed)
    points = [(at / 10, float(noise.randint(1790, 1800))) for at in range(count)]
    dip = noise.randrange(count)
    points[dip] = (dip / 10, 400.0)
    kept = trace("CPU clock", "MHz", points, None).points
    assert len(kept) <= MOST_POINTS and kept == sorted(kept)
    assert {points[0], points[dip], points[-1]} <= set(kept)


def test_a_longer_command_for_further_photos_is_not_taken_for_the_timed_one():
    readings, span, _ = metered(load=0.1)
    photos = (span[1] + 1, span[1] + 14)
    readings += [(photos[0] + tenth / 10, 1.5) for tenth in range(1, 130)]
    found, _ = figures(readings, Reading(latency=Latency(mean=MS)), (START - 0.5, START - 0.4), span, photos)
    assert found == pytest.approx({"power": 3, "energy": 120}, rel=0.05)
