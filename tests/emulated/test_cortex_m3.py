"""A Cortex-M3 whose firmware speaks MLPerf Tiny's protocol. Its classes are red, green and blue."""

import numpy as np
import pytest
from PIL import Image

from tests.emulated.qemu import CortexM3

pytestmark = pytest.mark.emulated

COLOURS = {"red.png": (200, 100, 20), "blue.png": (60, 120, 140)}


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    with CortexM3(tmp_path_factory.mktemp("m3")) as running:
        yield running


def measure(ws, emulator, size):
    ws.boards(b={"type": "csk6", "serial": emulator.serial})
    for name, colour in COLOURS.items():
        Image.new("RGB", (40, 40), colour).save(ws.root / name)
    benchmark = {"inputs": [ws.root / name for name in COLOURS], "preprocess": {"size": size}}
    ws.suite(m=benchmark | {"targets": [{"board": "b", "runtime": "mlperf_tiny", "backend": "cpu"}]})
    return ws.run().only


def test_every_pixel_arrives_as_it_is_and_the_firmware_times_itself(ws, emulator):
    case = measure(ws, emulator, 32)
    assert case["status"] == "passed" and case["latency_ms"]["mean"] > 0, case["reason"]
    for answer, colour in zip(case["inputs"], COLOURS.values(), strict=True):
        shares = {found["index"]: found["score"] for found in answer["topk"]}
        assert [shares[index] for index in range(3)] == pytest.approx(
            np.divide(colour, sum(colour)), abs=0.002
        )


def test_an_input_of_the_wrong_size_fails(ws, emulator):
    case = measure(ws, emulator, 16)
    assert case["status"] == "failed" and "3072" in case["reason"]
