"""`compare`, `gate` and `accept` with streams and neighbours, and with a GPU."""

import shutil

import pytest

from tests.support.session import run_job
from tests.support.workspace import PATTERNS, scripted

EACH = {"sample": PATTERNS["mean"], "npu": "on NPU", "gpu": "on GPU"}
STEADY = "took 20.00 ms\n" * 200
STREAMS = {
    "rough": ("took 20.00 ms\n" * 4 + "took 26.00 ms\n") * 40,
    "stalling": ("took 20.00 ms\n" * 19 + "took 150.00 ms\n") * 10,
    "slowing": "took 20.00 ms\n" * 120 + "took 90.00 ms\n" * 80,
}


def camera(command="cat {model}", **keys):
    """One process of its tool outlasts the stream, and prints the times that its model file holds."""
    stream = {"stream": {"fps": 30, "for": "1ms"}, "warmup": 0}
    return scripted(command, parse=EACH, **{"model": "net.txt"} | stream | keys)


def gate(ws, change):
    shutil.copytree(ws.root / "suites", ws.root / "old/suites")
    change()
    outcome = ws.job("gate", "old")
    return outcome.code, {
        (d["id"], d["metric"]) for d in outcome.result["differences"] if d["verdict"] == "worse"
    }


@pytest.mark.parametrize(
    ("new", "worse"),
    [
        ("rough", []),
        ("stalling", ["p90", "late_frames"]),
        ("slowing", ["p90", "late_frames", "sustained_fps"]),
    ],
)
def test_the_gate_sees_a_stream_get_worse_with_the_same_median(ws, new, worse):
    ws.write("suites/net.txt", STEADY)
    ws.suite(m=camera())
    code, found = gate(ws, lambda: ws.write("suites/net.txt", STREAMS[new]))
    assert code == bool(worse) and found >= {("m[b-cpu]", metric) for metric in worse}


def test_a_change_may_drop_the_stream(ws):
    ws.write("suites/net.txt", STEADY)
    ws.suite(m=camera())
    assert gate(ws, lambda: ws.suite(m=camera(stream=None, repeat=200))) == (0, set())


def test_the_gate_measures_a_case_whose_neighbour_alone_changed(ws):
    load = ws.root / "load"
    ws.write("load", "10")
    ws.write("suites/other.txt", "10")
    other = scripted(
        f"cp {{model}} {load}.$$; mv {load}.$$ {load}; sleep 0.3; echo took 1.00 ms", model="other.txt"
    )
    # Both last long enough that the gap between two of the neighbour's processes is a small part.
    ws.suite(m=scripted(f"sleep 0.3; echo took $(cat {load}).00 ms", beside=["other"]), other=other)
    code, worse = gate(ws, lambda: ws.write("suites/other.txt", "30"))
    # Alone, the case reads the load that the other side's neighbour left, so its contention means nothing.
    assert (code, worse - {("m[b-cpu]", "contention")}) == (1, {("m[b-cpu]", "latency")})


@pytest.mark.parametrize(
    ("later", "verdict"), [("rough", "ACCEPT"), ("stalling", "REJECT"), ("slowing", "REJECT")]
)
@pytest.mark.parametrize("how", [{"soak": 0.01}, {"like": ["good"]}], ids=["soak", "like"])
def test_acceptance_holds_a_stream_against_its_start_and_a_good_unit(ws, how, later, verdict):
    ws.write("suites/net.txt", STEADY)
    ws.write("later.txt", STREAMS[later])
    ws.boards(b=ws.local("b", env={"LATER": "1"}), good=ws.local("good", probes={"unit_id": "echo good"}))
    is_later = f"[ -e {ws.root}/warm ]" if "soak" in how else '[ -n "$LATER" ]'
    ws.suite(
        m=camera(f"if {is_later}; then cat {ws.root}/later.txt; else cat {{model}}; fi; touch {ws.root}/warm")
    )
    assert run_job(ws, "accept", **how).verdict == verdict


def test_compare_holds_each_accelerator_against_the_cpu_in_a_stream(ws):
    ws.write("suites/cpu.txt", STEADY)
    ws.write("suites/npu.txt", "on NPU\n" + STEADY.replace("20", "5"))
    ws.write("suites/gpu.txt", "on GPU\n" + STEADY.replace("20", "10"))
    targets = [camera(model=f"{name}.txt", backend=name)["targets"][0] for name in ("cpu", "npu", "gpu")]
    ws.suite(
        m={"targets": targets, "expect": {"metrics": {"late_frames": {"max": "1%"}}, "min_speedup": 1.5}}
    )
    run = run_job(ws, "compare")
    speedups = {one.npu_case: one.speedup for one in run.comparisons}
    assert (run.exit_code, speedups) == (0, pytest.approx({"m[b-npu]": 4, "m[b-gpu]": 2}))
    for text, said in (
        (STEADY, "CPU fallback"),
        ("on NPU\n" + STEADY, "ran on the NPU"),
        ("on GPU\n" + STEADY, "speed-up"),
    ):
        ws.write("suites/gpu.txt", text)
        run = run_job(ws, "compare")
        assert [case.status for case in run.cases] == ["passed", "passed", "failed"]
        assert said in run.cases[2].reason


def test_a_tail_that_is_worse_in_most_launches_fails_the_gate_whatever_the_first_gave(ws):
    def launches(name, stalls):
        """Launch number n prints the stalling stream where `stalls` has a 1."""
        return (
            f"echo >>{ws.root}/{name}; n=$(wc -l <{ws.root}/{name}); pattern={stalls}\n"
            '[ "$(echo $pattern | cut -c$(((n - 1) % ${#pattern} + 1)))" = 1 ] && cat stalling || cat steady'
        )

    ws.write("suites/steady", STEADY)
    ws.write("suites/stalling", STREAMS["stalling"])
    ws.write("suites/net.txt", launches("old-count", "1000000000"))
    ws.suite(m=camera("sh {model}", files=["steady", "stalling"]))
    code, worse = gate(ws, lambda: ws.write("suites/net.txt", launches("new-count", "0111")))
    assert code == 1 and ("m[b-cpu]", "p90") in worse


@pytest.mark.parametrize(("stalls", "verdict"), [(24, "undecided"), (60, "worse")])
def test_one_launch_of_each_side_decides_a_tail_only_if_many_samples_show_it(ws, stalls, verdict):
    ws.suite(m=scripted("cat {model}", parse=EACH, model="net.txt", warmup=0, repeat=200, regression="off"))
    ws.write("suites/net.txt", STEADY)
    before = ws.run().result["run"]
    ws.write("suites/net.txt", "took 20.00 ms\n" * (200 - stalls) + "took 90.00 ms\n" * stalls)
    ws.run()
    assert ws.job("diff", before, "latest").result["verdict"] == verdict
