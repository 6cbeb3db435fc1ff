"""Which expectations no case could measure, and the cases that a sweep makes."""

import pytest

from farm.errors import ConfigError
from farm.runner.workspace import load_workspace
from tests.support.workspace import scripted


def load(ws, *targets, **shared):
    (tool,) = scripted()["targets"]
    ws.boards(b=ws.local("b"), c=ws.local("c"), off=ws.local("off", backend="npu", enabled=False))
    ws.suite(m=shared | {"targets": [tool | {"board": "b"} | target for target in targets]})
    return load_workspace(ws.root / "devices", [ws.root / "suites"])


NPU = {"backend": "npu"}


@pytest.mark.parametrize(
    ("expect", "targets", "lost"),
    [
        ({"max_ms": 4}, [{}], []),
        ({"max_ms": {"npu": 4}}, [{}], ["max_ms"]),
        ({"max_ms": {"cpu": 4}}, [NPU], ["max_ms"]),
        ({"max_ms": {"npu": 4}, "placement": "npu"}, [{}, {"board": "off"}], []),
        ({"max_ms": {"npu": 4}}, [{}, {"board": "ax650"}], []),
        ({"max_ms": {"npu": 4}}, [{}, NPU | {"expect": {"max_ms": 3}}], []),
        ({"placement": "npu"}, [{}, NPU | {"skip": "later"}], []),
        ({}, [{"expect": {"max_ms": {"npu": 4}}}, NPU], ["max_ms"]),
        ({"min_speedup": 2}, [{}, NPU], []),
        ({"min_speedup": 2}, [{}, NPU | {"board": "c"}], ["min_speedup"]),
        ({}, [{"expect": {"min_speedup": 2}}, NPU], ["min_speedup"]),
    ],
)
def test_only_what_no_target_could_measure_is_lost(ws, expect, targets, lost):
    assert [item.name for item in load(ws, *targets, expect=expect).cases[0].unmeasurable] == lost


def test_a_sweep_makes_a_case_of_each_combination(ws):
    cases = load(ws, {"name": "a"}, sweep={"threads": [1, 2], "env": {"MODE": ["x", "0.50"]}}).cases
    assert [case.id for case in cases[:2]] == [
        "m[b-cpu-a-threads=1-env.MODE=x]",
        "m[b-cpu-a-threads=1-env.MODE=0.50]",
    ]
    assert [(case.settings.threads, case.settings.env["MODE"]) for case in cases[2:]] == [
        (2, "x"),
        (2, "0.50"),
    ]
    assert (cases[2].parameters, {case.sweep for case in cases}) == (
        {"threads": 2, "env.MODE": "x"},
        {"m[b-cpu-a]"},
    )


def test_a_swept_input_keeps_the_dots_in_its_name(ws):
    cases = load(ws, {}, sweep={"shapes.input.1": ["1x8", [1, 16]]}).cases
    assert [case.settings.shapes for case in cases] == [{"input.1": (1, 8)}, {"input.1": (1, 16)}]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sweep": {"thread": [1]}}, "did you mean 'threads'"),
        ({"sweep": {"threads": [1, "many"]}}, "must be a whole number"),
        ({"sweep": {"threads": [1, 1]}}, "each once"),
        ({"sweep": {"threads": []}}, "one value or more"),
        ({"sweep": {"board": ["b"]}}, "cannot be swept"),
        ({"sweep": {"threads": list(range(1, 20)), "repeat": list(range(1, 20))}}, "over the limit of 256"),
        ({"expect": {"metrics": {"peak_memry": {"max": 1}}}}, "did you mean 'peak_memory'"),
        ({"expect": {"metrics": {"power": {"min": 2, "max": 1}}}}, "min is over max"),
    ],
)
def test_a_mistake_is_named_with_its_line(ws, keys, message):
    with pytest.raises(ConfigError, match=rf"suite\.yaml:\d+: .*{message}"):
        load(ws, {}, **keys)


def test_a_metric_keeps_one_unit(ws):
    def rate(unit):
        metric = {"pattern": "(.+) fast", "unit": unit, "better": "higher"}
        return {"name": unit, "parse": {"metrics": {"rate": metric}}}

    with pytest.raises(ConfigError, match=r"suite\.yaml:\d+: .*rate is in 'Hz' at .*suite\.yaml:\d+"):
        load(ws, rate("Hz"), rate("kHz"))
