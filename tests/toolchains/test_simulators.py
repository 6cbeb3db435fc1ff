import json

import numpy as np
import pytest
from PIL import Image

from farm.errors import ConfigError
from farm.runtimes.registry import find_runtime
from tests.support import farm_json, samples, shared_file

AIPUBUILD = {"toolchain": "aipubuild", "config": "config/aipu.cfg"}
THINKER = {"runtime": "thinker_sim", "model": "net.bin", "inputs": ["first.bin", "second.bin"]}
PULSAR2 = THINKER | {"runtime": "pulsar2_sim", "model": "net.onnx"}
AIPU = {"runtime": "aipu_sim", "inputs": THINKER["inputs"]}


def run(lab, **targets):
    """Each stand-in gives back its input's first values, so the best class shows which bytes it was fed."""
    (lab.suites / "first.bin").write_bytes(bytes([1, 64, 3, 4, *[0] * 8]))
    (lab.suites / "second.bin").write_bytes(bytes([1, 2, 3, 32, *[0] * 8]))
    (lab.suites / "net.bin").write_bytes(samples.thinker(outputs=1))
    lab.suite(**targets)
    return {case["benchmark"]: case for case in farm_json("run", cwd=lab.root)[1]["cases"]}


def best(case):
    assert case["status"] == "passed", case["reason"]
    assert (case["latency_ms"], case["samples_ms"], case["placement"]) == (None, [], "cpu")
    return [(one["topk"][0]["index"], one["topk"][0]["score"]) for one in case["inputs"]]


def test_each_simulator_gives_scaled_answers_and_no_time(lab):
    Image.new("RGB", (8, 8), (100, 127, 207)).save(lab.suites / "blue.png")
    (lab.suites / "two.axmodel").write_bytes(samples.axmodel((("logits/0", 4), ("boxes", 2))))
    cases = run(
        lab,
        pulsar2=PULSAR2,
        two_outputs=PULSAR2 | {"model": "two.axmodel", "task": "classify"},
        thinker2=THINKER | {"env": {"THINKER": 2}},
        thinker3=THINKER | {"env": {"THINKER": 3}},
        told_order=THINKER | {"env": {"THINKER": 3}, "options": {"order": "model_first"}},
        aipu_option=AIPU | {"options": {"config": "config/aipu.cfg"}},
        aipu_build=AIPU | {"build": AIPUBUILD},
        aipu_photo=AIPU | {"model": "config/aipu.cfg", "inputs": "blue.png"},
    )
    assert best(cases["pulsar2"]) == best(cases["two_outputs"]) == [(1, 64), (3, 32)]
    assert best(cases["thinker2"]) == best(cases["thinker3"]) == best(cases["told_order"]) == [(1, 4), (3, 2)]
    assert best(cases["aipu_option"]) == best(cases["aipu_build"]) == [(1, 8), (3, 4)]
    assert best(cases["aipu_photo"]) == [(2, (207 - 127) / 8)]


def test_simulators_in_a_container_and_absent(bare_lab):
    inside = {"options": {"prefix": "../bin/container {dir}:/data"}}
    cases = run(
        bare_lab,
        pulsar2=PULSAR2 | inside,
        thinker=THINKER | inside | {"env": {"THINKER": 2}},
        by_path=PULSAR2 | {"tool": "../bin/pulsar2"},
        absent=PULSAR2,
        no_docker=PULSAR2 | {"options": {"prefix": "no-docker run"}},
    )
    assert best(cases["pulsar2"]) == best(cases["by_path"]) == [(1, 64), (3, 32)]
    assert best(cases["thinker"]) == [(1, 4), (3, 2)]
    assert (cases["absent"]["status"], cases["no_docker"]["status"]) == ("error", "error")


def test_exit_status_0_is_not_success(lab):
    (lab.suites / "wide.axmodel").write_bytes(samples.axmodel((("logits/0", 5),)))
    failures = {
        "model is truncated": THINKER
        | {"env": {"THINKER": 3, "THINKER_SAYS": "Failed to plan: ret = 20001"}},
        "wrote no output": THINKER | {"env": {"THINKER": 3, "THINKER_SAYS": ""}},
        "wrote 16 bytes": PULSAR2 | {"model": "wide.axmodel"},
        "max_ms": PULSAR2 | {"expect": {"max_ms": 1e6}},
    }
    for reason, case in run(lab, **failures).items():
        assert case["status"] == "failed" and reason in case["reason"], case["reason"]


def test_a_short_input_is_refused_before_anything_runs(lab):
    (lab.suites / "short.bin").write_bytes(bytes(5))
    (lab.suites / "net.bin").write_bytes(samples.thinker())
    with pytest.raises(ConfigError, match="input size is wrong"):
        lab.case(None, **THINKER | {"inputs": "short.bin"})


def test_a_simulator_as_the_reference(lab):
    def board(values, reference, **keys):
        name = f"{reference['runtime']}{values[1]}.bin"
        np.array(values, keys["output"]["dtype"]).tofile(lab.suites / name)
        expect = {"reference": reference | {"exact": True}}
        return {
            "inputs": "first.bin",
            "files": name,
            "command": f"cp {name} {{output}}",
            "expect": expect,
        } | keys

    aipu_sim = {"runtime": "aipu_sim", "options": {"config": "config/aipu.cfg"}}
    axmodel = {"model": "net.onnx", "output": {"dtype": "float32"}}
    cases = run(
        lab,
        same=board([1, 64, 3, 4], {"runtime": "pulsar2_sim"}, **axmodel),
        differs=board([1, 65, 3, 4], {"runtime": "pulsar2_sim"}, **axmodel),
        built=board([1, 64, 3, 4], aipu_sim, build=AIPUBUILD, output={"dtype": "int8"}),
    )
    statuses = {name: case["status"] for name, case in cases.items()}
    assert statuses == {"same": "passed", "differs": "failed", "built": "passed"}, json.dumps(cases)


def parse(runtime, name):
    reading = find_runtime(runtime)().parse(shared_file(f"logs/{name}.txt").read_text())
    assert reading.summary is None
    return reading


@pytest.mark.parametrize(
    ("runtime", "name", "first"),
    [
        ("thinker_sim", "csk6/thinker211_ok", (0, None)),
        ("thinker_sim", "csk6/thinker2_loop3", (0, 99)),
        ("thinker_sim", "csk6/thinker2_profile", (0, 99)),
        ("thinker_sim", "csk6/thinker_published_tutorial", (82, 127)),
        ("pulsar2_sim", "ax650/host_sim_topk", (285, 9.5094)),
    ],
)
def test_real_logs_with_an_answer(runtime, name, first):
    top = parse(runtime, name).answers[0].topk[0]
    assert (top.index, top.score) == first


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("thinker2_corrupt_model", "checksum"),
        ("thinker2_shape_too_big", "larger"),
        ("thinker2_missing_model_linebuffered", "open file failed"),
        ("thinker2_usage", "no result"),
        ("thinker3_truncated_model", "truncated"),
        ("thinker3_missing_model", "Failed to open"),
    ],
)
def test_real_thinker_failures(name, reason):
    assert reason in parse("thinker_sim", f"csk6/{name}").failure


@pytest.mark.parametrize("name", ["resnet18_ansi", "nasnet_abridged", "shufflenet"])
def test_the_aipu_simulators_wall_time_is_no_latency(name):
    reading = parse("aipu_sim", f"r329/aipubuild_run_{name}")
    assert (reading.failure, reading.versions) == (None, {"aipubuild": "4.0.175"})
