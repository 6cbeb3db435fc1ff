import pytest

from tests.support.browser import open_page
from tests.support.workspace import scripted

BOTH = ["cpu", "npu"]


def sides(cpu, npu, **target):
    return scripted(f"if [ {{backend}} = cpu ]; then {cpu}; else {npu}; fi", backend=BOTH, **target)


def test_sides_are_interleaved_and_the_speedup_comes_from_the_rounds(ws):
    order = ws.root / "order"
    ws.write("suites/x.bin", "x")
    cpu = f"echo cpu >>{order}; echo took $((39 + $(wc -l <{order}) % 3)) ms; printf 'adcb' >{{output}}"
    npu = f"echo npu >>{order}; echo took 4.000 ms on NPU; printf 'aecb' >{{output}}; : {{input}}"
    keys = {"inputs": "x.bin", "output": {"dtype": "uint8"}, "threads": 2, "expect": {"min_speedup": 8}}
    ws.suite(m=sides(cpu, npu, **keys), alone=scripted())
    outcome = ws.job("compare", "--rounds", "4")
    (comparison,) = outcome.result["comparisons"]
    assert (outcome.code, outcome.result["kind"], list(outcome.cases)) == (
        0,
        "compare",
        ["m[b-cpu]", "m[b-npu]"],
    )
    assert order.read_text().split() == ["cpu", "npu", "npu", "cpu"] * 2
    assert comparison["cpu_rounds_ms"] == [40, 40, 41, 41]
    assert comparison["interval"][0] < comparison["speedup"] == pytest.approx(10.12, abs=0.01)
    assert comparison["speedup"] < comparison["interval"][1]
    agreement = comparison["agreement"]
    assert (agreement["top1_same"], agreement["topk_overlap"], agreement["max_abs_error"]) == (True, 1, 1)
    with open_page(ws.root / outcome.result["report"]) as page:
        assert "10.1" in page.inner_text("body")
    assert ws.job("history").result["series"] == []


def test_a_fallback_is_a_failure_and_not_a_speedup_of_one(ws):
    ws.suite(
        fallback=sides("echo took 40 ms", "echo took 40 ms"),
        little=sides("echo took 40 ms", "echo took 20 ms on NPU", expect={"min_speedup": 3}),
        broken=sides("exit 1", "echo took 20 ms on NPU"),
        lonely=scripted("echo took 1 ms on NPU", backend="npu", expect={"min_speedup": 3}),
    )
    outcome = ws.job("compare")
    speedups = {item["benchmark"]: item["speedup"] for item in outcome.result["comparisons"]}
    assert (outcome.code, speedups) == (1, {"fallback": None, "little": pytest.approx(2), "broken": None})
    assert [case_id for case_id, status in outcome.statuses.items() if status == "failed"] == [
        "fallback[b-npu]",
        "little[b-npu]",
        "broken[b-cpu]",
        "lonely[b-npu]",
    ]


def test_nothing_to_compare_is_incomplete(ws):
    ws.suite(m=scripted())
    outcome = ws.job("compare")
    assert outcome.code == 3 and "Nothing to compare" in outcome.stderr
