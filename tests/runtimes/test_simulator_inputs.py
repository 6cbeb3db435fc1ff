"""Each simulator with two named inputs. The stand-ins give back the second input as the first output."""

import struct

import numpy as np

from tests.support import samples

PULSAR2 = r"""#!/bin/sh
mkdir out/0 && head -c 8 in/0/state_0.bin >out/0/echo.bin && head -c 4 in/0/image.bin >out/0/other.bin
"""
THINKER = r"""#!/bin/sh
[ $# = 4 ] && cp "$3" "$4"
"""
AIPUBUILD = r"""#!/bin/sh
cp "$(sed -n 's/^inputs *= *.*,//p' "$1")" "$(sed -n 's/^outputs *= *//p' "$1")" && echo Simulator finished
"""
INI = """
    [Common]
    mode = build
    [Parser]
    input_model = net.pb
    input = image, state
    input_shape = [1, 2, 2, 3], [1, 4]
    output = echo
    [GBuilder]
    outputs = aipu.bin
"""


def thinker_with_two_inputs():
    """The sample's first output, of [1, 4], is made its second input."""
    ends = "<4H2I"
    model = samples.thinker(outputs=2).replace(
        struct.pack(ends, 1, 2, 0, 16, 16, 28), struct.pack(ends, 2, 1, 0, 16, 16, 28)
    )
    return model[:16] + struct.pack("<I", samples.crc24(model[80:])) + model[20:]


def test_inputs_go_by_name_and_outputs_come_back_described(ws):
    def benchmark(runtime, script, arrays, **target):
        tool = ws.write(f"suites/{runtime}.sh", script)
        np.savez(tool.with_suffix(".npz"), **arrays)
        keys = {"board": "here", "runtime": runtime, "tool": tool, **target}
        return {"task": "tensor", "inputs": [f"{runtime}.npz"], "targets": [keys]}

    image, state = np.zeros((1, 2, 2, 3), "uint8"), np.int8([[16, 32, 48, 64]])
    floats_as_bytes = np.float32([1, 4, 0]).view("uint8").reshape(image.shape)
    ws.boards(here={"type": "host"})
    ws.suite(
        pulsar2=benchmark(
            "pulsar2_sim", PULSAR2, {"state:0": floats_as_bytes, "image": image}, model="net.axmodel"
        ),
        thinker=benchmark(
            "thinker_sim",
            THINKER,
            {"output0": state, "input": np.zeros((1, 3, 2, 2), "int8")},
            model="net.bin",
            options={"order": "model_first"},
        ),
        aipu=benchmark(
            "aipu_sim",
            AIPUBUILD,
            {"state": state, "image": image.view("int8")},
            options={"config": "aipu.cfg"},
        ),
    )
    ws.write("suites/aipu.cfg", INI)
    ws.write("suites/net.pb", "a graph")
    (ws.root / "suites/net.axmodel").write_bytes(
        samples.axmodel((("echo", 2), ("other", 1)), ("image", "state:0"))
    )
    (ws.root / "suites/net.bin").write_bytes(thinker_with_two_inputs())
    outcome = ws.run()

    def outputs(name):
        case = outcome.named(name)
        assert case["status"] == "passed", case["reason"]
        return [
            (each["name"], each["shape"], each["min"], each["max"]) for each in case["inputs"][0]["outputs"]
        ]

    assert outputs("pulsar2") == [("echo", [1, 2], 1, 4), ("other", [1, 1], 0, 0)]
    assert outputs("thinker") == [("output1", [1, 4], 1, 4)]
    assert outputs("aipu") == [("echo", [4], 16, 64)]
