"""Streams and neighbours, through the command and on real shells."""

import pytest

from farm.errors import ConfigError
from farm.runner.measure import measure
from farm.runner.workspace import load_workspace
from tests.runner.fakes import FakeRig, plan, printed
from tests.runner.test_measure import LOST
from tests.support import wait_until
from tests.support.boards import Adb, Dropbear, SerialBoard
from tests.support.workspace import CLASSES, TINY, scripted

EACH = {"sample": r"took (\S+) ms"}
SLOW_END = "on NPU\nclass 285 1\nused 10 MiB\n" + "took 20 ms\n" * 600 + "took 90 ms\n" * 400
ONCE = {"fps": 30, "for": "1ms"}
BOARDS = {"ssh": Dropbear, "adb": Adb, "serial": lambda tmp: SerialBoard(tmp, 4_000_000, userland="busybox")}


def result_of(tmp_path, rig, **keys):
    return measure(rig, [plan(tmp_path, **keys)])[0].result


@pytest.mark.parametrize("keys", [{"stream": ONCE}, {"repeat": 1000}], ids=["stream", "plain"])
def test_max_ms_holds_for_each_fifth(tmp_path, keys):
    slow = result_of(tmp_path, FakeRig(run=[SLOW_END]), expect={"max_ms": 33}, **keys)
    assert (slow.status, slow.typical_ms) == ("failed", 20)
    assert "fifth of the launch is 90 ms" in slow.reason
    assert result_of(tmp_path, FakeRig(run=[SLOW_END]), expect={"max_ms": 90}, **keys).status == "passed"


def test_any_case_with_enough_samples_has_tails(tmp_path):
    limit = {"metrics": {"p99": {"max": 100}}}
    enough = result_of(tmp_path, FakeRig(run=[SLOW_END]), repeat=1000, expect=limit)
    assert (enough.status, enough.metrics["p99"].value, enough.metrics["p90"].is_tail) == ("passed", 90, True)
    few = result_of(tmp_path, FakeRig(), runs=3, expect=limit)
    assert few.status == "failed" and "it needs 1000 samples, and the tool gave 3" in few.reason


def test_in_a_stream_throttling_is_a_finding(ws):
    ws.write("sys/zone0", "50000")
    ws.boards(b=ws.local("b", limits={"max_temperature": 80}))
    heat = f"echo 95000 >{ws.root}/sys/zone0; for ms in 20 20 20 20 90 90 90 90; do echo took $ms ms; done"
    limit = {"metrics": {"late_frames": {"max": "1%"}}}
    ws.suite(camera={"stream": ONCE, "warmup": 0, "expect": limit, **scripted(heat, parse=EACH)})
    case = ws.run().only
    assert (case["status"], case["attempts"], case["spoiled"]) == ("failed", 1, None)
    assert "from 20 to 90 ms" in case["reason"] and "throttled under this load" in case["reason"]
    assert case["stream"]["source"] == "derived" and "derived" in case["notes"][0]


def test_a_tool_that_ends_early_is_launched_again_and_every_answer_is_judged(tmp_path):
    stream = {"for": "300ms"}
    result = result_of(tmp_path, rig := FakeRig(), stream=stream, expect={"top1": "285"})
    assert result.status == "passed" and result.stream.elapsed_s >= 0.29 and result.conditions.runs == 1
    assert result.stream.processes == result.stream.frames == len(rig.commands) > 1
    expect = {"top1": "285", "metrics": {"peak_memory": {"max": 20}}}
    for later in (printed(top1=7), printed(on="CPU"), printed(memory=99), "on NPU\nclass 285 1\n"):
        rig = FakeRig(run=[printed(), later])
        assert result_of(tmp_path, rig, stream={"for": "2s"}, expect=expect).status == "failed"


def test_a_link_lost_late_keeps_the_frames_and_is_no_pass(tmp_path):
    result = result_of(tmp_path, FakeRig(run=[SLOW_END, LOST]), stream={"fps": 30, "for": "1h"})
    assert (result.status, result.attempts, result.stream.frames) == ("error", 1, 1000)
    assert result.metrics["late_frames"].value == 0.4 and not result.has_fair_figures
    early = result_of(tmp_path, FakeRig(run=[LOST]), stream=ONCE)
    assert (early.status, early.attempts) == ("passed", 2)


def test_a_tool_that_gives_only_means_runs_in_windows_and_has_no_tails(ws):
    ws.suite(m={"stream": {"fps": 30, "for": "0.5s"}, **scripted("sleep 0.05; echo took 50 ms")})
    case = ws.run().only
    assert (case["status"], case["stream"]["source"], list(case["metrics"])) == (
        "passed",
        "windows",
        ["sustained_fps"],
    )
    assert case["metrics"]["sustained_fps"]["value"] == pytest.approx(20)


def test_onnx_runtime_is_paced_beside_a_neighbour(ws):
    ws.boards(b={"type": "host", "workdir": ws.root / "board"})
    wanted = {"expect": {"top1": "brown"}, "targets": ["b"], **TINY}
    ws.suite(camera={"stream": {"fps": 200, "for": 1}, "beside": "other", **wanted}, other=wanted)
    case = ws.run("--case", "camera[b-cpu]").only
    assert (case["status"], case["answer"], case["stream"]["source"]) == ("passed", "right", "paced")
    assert case["stream"]["frames"] <= 201 and {"late_frames", "sustained_fps"} < set(case["metrics"])
    assert case["metrics"]["contention"]["value"] == case["latency_ms"]["median"] / case["alone_ms"]
    assert [(one["id"], one["status"]) for one in case["beside"]] == [("other[b-cpu]", "passed")]


def pair(flag, own="", neighbour="echo class 1 0.9", **keys):
    """The first takes 30 ms while the second's flag is up, and 10 ms otherwise."""
    timed = f"sleep 0.3; if [ -e {flag} ]; then echo took 30 ms; {own or ':'}; else echo took 10 ms; fi"
    busy = f"touch {flag}; sleep 1.5; rm {flag}; echo took 1400 ms; {neighbour}"
    return {
        "main": {"beside": ["other"], "warmup": 0, "repeat": 1, **keys, **scripted(timed, parse=EACH)},
        "other": {
            "warmup": 0,
            "repeat": 1,
            "expect": {"top1": 1},
            **scripted(busy, parse=EACH | {"topk": CLASSES}),
        },
    }


@pytest.mark.parametrize("transport", BOARDS)
def test_neighbours_overlap_the_timed_part(ws, tmp_path, transport):
    with BOARDS[transport](tmp_path / "board") as board:
        ws.boards(b={"type": "linux", **board.inventory})
        ws.suite(**pair("/tmp/busy", expect={"max_ms": 20}))
        case = ws.run("--case", "main[b-cpu]").only
        assert (case["status"], case["alone_ms"], case["metrics"]["contention"]["value"]) == ("failed", 10, 3)
        assert "latency is 30 ms" in case["reason"] and not board.running("1.5")


def test_a_neighbours_wrong_answer_fails_the_case(ws):
    ws.suite(**pair(ws.root / "busy", neighbour="echo class 7 0.9"))
    case = ws.run("--case", "main[b-cpu]").only
    assert case["status"] == "failed" and "its neighbour other[b-cpu]: " in case["reason"]


def test_no_neighbour_outlives_a_failure(ws, tmp_path):
    with Dropbear(tmp_path / "board") as board:
        ws.boards(b={"type": "linux", **board.inventory})
        suite = pair("/tmp/busy", own="exit 9")
        stays = "[ -e /tmp/warm ] && touch /tmp/busy && sleep 98765; "
        stays += "touch /tmp/warm; echo took 900 ms; echo class 1 1"
        suite["other"]["targets"][0]["command"] = stays
        ws.suite(**suite)
        case = ws.run("--case", "main[b-cpu]").only
        assert case["status"] == "failed" and "status 9" in case["reason"]
        wait_until(lambda: not board.running("98765"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stream": {"fps": 30}}, "stream.for: is required"),
        ({"stream": {"fps": 30, "fro": 1}}, "unknown key"),
        ({"stream": {"fps": "1000 fps", "for": "1d"}}, "over the limit of 10,000,000"),
        ({"beside": "othre"}, "did you mean 'other'"),
        ({"beside": "elsewhere"}, "elsewhere has no case on b"),
        ({"beside": "swept"}, "swept has 2 cases on b"),
        ({"expect": {"metrics": {"contention": {"max": 2}}}}, "needs neighbours"),
        ({"stream": "1s", "expect": {"metrics": {"late_frames": {"max": "1%"}}}}, "needs a stream"),
    ],
)
def test_check_says_what_cannot_be_measured(ws, keys, message):
    others = {
        "other": scripted(),
        "elsewhere": scripted(board="host"),
        "swept": scripted(sweep={"threads": [1, 2]}),
    }
    ws.suite(m={**keys, **scripted()}, **others)
    with pytest.raises(ConfigError, match=message):
        load_workspace(ws.root / "devices", [ws.root / "suites"])


def test_a_tail_limit_on_a_stream_of_means_warns_and_then_fails(ws):
    ws.suite(m={"stream": "1s", "expect": {"metrics": {"p99": {"max": 1000}}}} | scripted())
    (warning,) = load_workspace(ws.root / "devices", [ws.root / "suites"]).warnings
    assert "gives only means" in str(warning)
    outcome = ws.run()
    assert outcome.code == 1 and "p99" in outcome.named("m")["reason"]


def test_check_warns_of_a_limit_on_what_the_tool_never_gives(ws):
    limits = {"expect": {"metrics": {"npu_memory": {"max": 1}, "power": {"max": 1}, "p99": {"max": 9}}}}
    own_tail = {"mean": r"(\d+) ms", "metrics": {"p99": {"pattern": r"(\d+) us", "unit": "us"}}}
    ws.suite(m=limits | scripted(parse=own_tail))
    memory, power = load_workspace(ws.root / "devices", [ws.root / "suites"]).warnings
    assert "command never gives it" in memory and "has no `meter`" in power


def streamed(ws, script, expect, stream=None, **parse):
    target = scripted(f": {{seconds}}; {script}", parse=EACH | parse)
    ws.suite(m={"stream": stream or ONCE, "warmup": 0, "expect": expect, **target})
    return ws.run("--no-history").only


def test_a_tool_that_freezes_outside_its_timer_owes_frames(ws):
    limits = {"metrics": {"late_frames": {"max": "1%"}, "sustained_fps": {"min": 30}}}
    stream = {"fps": 30, "for": 1}
    frozen = streamed(ws, "echo took 5 ms; sleep 3", limits, stream)
    assert [check["passed"] for check in frozen["checks"]] == [False, False]
    healthy = streamed(ws, "yes took 5 ms | head -n 3000; sleep 1", limits, stream)
    assert (healthy["status"], healthy["metrics"]["sustained_fps"]["value"]) == ("passed", 30)


def test_a_score_or_a_metric_that_is_wrong_only_in_mid_stream_fails(ws):
    def status(score, memory):
        frames = [(0.9, 50), (0.9, 50), (score, memory), (0.9, 50), (0.9, 50)]
        script = "; ".join(
            f"echo used {mib}; echo class 1 {s}; echo took 5 ms; sleep 0.05" for s, mib in frames
        )
        expect = {"score": {"min": 0.8}, "metrics": {"peak_memory": {"max": 100}}}
        return streamed(ws, script, expect, topk=CLASSES, metrics={"peak_memory": r"used (\d+)"})["status"]

    assert [status(0.9, 50), status(0.1, 50), status(0.9, 900)] == ["passed", "failed", "failed"]


def test_a_stream_that_was_slow_for_half_its_time_breaks_max_ms(tmp_path):
    output = "on NPU\nclass 285 1\nused 1 MiB\n" + "took 5 ms\n" * 300 + "took 90 ms\n" * 17
    result = result_of(tmp_path, FakeRig(run=[output]), stream={"for": "1ms"}, expect={"max_ms": 33})
    assert result.status == "failed" and "is 90 ms" in result.reason


def test_a_neighbour_that_hardly_infers_proves_no_limit_on_contention(ws):
    suite = pair(ws.root / "busy", expect={"metrics": {"contention": {"max": 5}}})
    target = suite["other"]["targets"][0]
    target["command"] = target["command"].replace("1400", "1")
    ws.suite(**suite)
    case = ws.run("--case", "main[b-cpu]").only
    assert case["status"] == "invalid" and "inferred for 0%" in case["reason"]


def test_a_tail_that_a_tool_prints_needs_enough_repeats_too(ws):
    def status(repeat):
        tool = scripted(
            ": {repeat}; echo took 2 ms, p99 3", parse={"mean": r"took (\S+)", "p99": r"p99 (\S+)"}
        )
        ws.suite(m={"repeat": repeat, "expect": {"metrics": {"p99": {"max": 9}}}, **tool})
        return ws.run("--no-history").only["status"]

    assert (status(3), status(1000)) == ("failed", "passed")
