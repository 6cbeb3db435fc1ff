"""Frames reach the runner as they are measured, in the order and number in which they ran."""

import sys
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.config.parse import Parse
from farm.errors import CaseFailure, LinkError
from farm.runtimes.base import run_job
from farm.runtimes.common.streams import FrameSieve
from farm.runtimes.generic.onboard import measure
from farm.runtimes.job import Job, Stream
from farm.runtimes.registry import find_runtime
from tests.runner.fakes import plan
from tests.support.workspace import TINY

PARSE = {"sample": r"took (\S+) ms", "topk": r"class (?P<index>\d+) (?P<score>\S+)", "error": "broke"}


class Frames:
    def __init__(self, fps=None, seconds=1):
        self.ms, self.waited = [], []
        self.stream = Stream(fps, seconds, self.add)

    def add(self, ms, waited):
        self.ms += ms
        self.waited += waited or []


def streamed(folder, frames, text, size=4096, then=None, command="tool {fps} {seconds}", **keys):
    """Runs `command` on a board that prints `text` in pieces of `size` bytes."""
    commands, log, data = [], [], text.encode()

    def run(line, on_stdout, **_):
        commands.append(line)
        for start in range(0, len(data), size):
            on_stdout(data[start : start + size])
        if then:
            raise then
        return SimpleNamespace(exit_code=0, stdout=b"", stderr=b"")

    case = plan(folder, command=command, **{"parse": PARSE} | keys).case
    board = SimpleNamespace(run=run, deploy=lambda *_: "/work", learnt={})
    job = Job(case, board, None, None, (), None, None, 2, 10, "slot", log.append, stream=frames.stream)
    return run_job(find_runtime("command")(), job), commands[0], "".join(log)


def frame(ms=2, best=7):
    return f"class {best} 0.9\nclass 3 0.1\ntook {ms} ms\n"


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 999), min_size=3, max_size=40), st.integers(1, 200))
def test_however_the_output_is_cut_every_frame_arrives_once(tmp_path_factory, times, size):
    frames, text = Frames(30, 2.5), "".join(map(frame, times))
    reading, command, _ = streamed(
        tmp_path_factory.getbasetemp(), frames, text, size, command="tool {fps} {seconds} {warmup}"
    )
    assert (frames.ms, frames.waited, reading.samples_ms) == (times[2:], [], [])
    assert [entry.index for entry in reading.answers[0].topk] == [7, 3] and not reading.answers[0].repeats
    assert command.endswith("tool 30 2.5 2")


def test_a_long_stream_leaves_a_short_log_that_still_has_its_one_wrong_answer(tmp_path):
    frames = Frames()
    reading, _, log = streamed(
        tmp_path, frames, frame() * 9000 + frame(best=5) + "ERROR: odd\n" + frame() * 9000
    )
    assert len(frames.ms) == 18001 and len(log) < 20_000
    assert [other.topk[0].index for other in reading.answers[0].repeats] == [5]
    assert reading.warnings == ["the tool finished, but reported: ERROR: odd"]


@pytest.mark.parametrize(("line", "reason"), [("it broke\n", "it broke"), (frame("nan"), "nan as a time")])
def test_a_fault_in_the_middle_fails_the_stream(tmp_path, line, reason):
    with pytest.raises(CaseFailure, match=reason):
        streamed(tmp_path, Frames(), frame() * 2000 + line + frame() * 2000)


def test_a_lost_link_keeps_what_was_measured(tmp_path):
    frames = Frames()
    with pytest.raises(LinkError):
        streamed(
            tmp_path,
            frames,
            "took 4 ms\n" * 500 + "took 4",
            then=LinkError("gone"),
            parse={"sample": PARSE["sample"]},
        )
    assert frames.ms == [4] * 500


def test_frames_behind_a_stall_are_timed_from_when_they_were_due(monkeypatch, capsys):
    clock, costs = SimpleNamespace(now=100.0), iter([0.002] * 10 + [0.052] + [0.002] * 99)

    def advance(seconds):
        clock.now += seconds

    monkeypatch.setattr(measure, "time", SimpleNamespace(perf_counter=lambda: clock.now, sleep=advance))
    engine = SimpleNamespace(feed=lambda _: None, invoke=lambda: advance(next(costs)))
    measure.run_stream(engine, [], fps=100, seconds=0.3)
    frames = Frames(100)
    sieve = FrameSieve(frames.stream, measure.FRAMES)
    for byte in f"a library's line{capsys.readouterr().out}".encode():
        sieve.take(bytes([byte]))
    assert frames.ms == pytest.approx([2] * 10 + [52] + [2] * 19, abs=1e-3)
    assert frames.waited == pytest.approx([0] * 11 + [42, 34, 26, 18, 10, 2] + [0] * 13, abs=1e-3)
    assert sieve.rest().strip() == "a library's line"


def test_onnxruntime_is_paced_and_still_answers(ws):
    from farm.lab.station import LeaseOptions, Station
    from farm.runner.files import Files
    from farm.runner.launcher import Launcher
    from farm.runner.workspace import load_workspace

    ws.suite(m={**TINY, "targets": [{"board": "b", "tool": sys.executable}]})
    (case,) = load_workspace(ws.root / "devices", [ws.root / "suites/suite.yaml"]).cases
    frames, log = Frames(50, 0.4), []
    with Station(case.board, LeaseOptions("test")) as station:
        station.connect()
        job = Launcher(case, Files.of(case, case.settings.model, None), log.append).job(station, case.samples)
        job.stream = frames.stream
        reading = run_job(find_runtime("onnxruntime")(), job)
    assert 1 <= len(frames.ms) == len(frames.waited) <= 20 and min(frames.ms) > 0
    assert (reading.samples_ms, len(reading.answers), measure.FRAMES in "".join(log)) == ([], 1, False)


@pytest.mark.parametrize(
    ("runtime", "parse", "kind"),
    [
        ("litert", {}, "paced"),
        ("rknn_benchmark", {}, "each"),
        ("benchmark_model", {}, "summary"),
        ("command", {"sample": "(.)"}, "each"),
        ("command", {"mean": "(.)"}, "summary"),
        ("command", {}, None),
        ("llama_bench", {}, None),
        ("rknn_sim", {}, None),
    ],
)
def test_each_runtime_says_what_it_can_give(runtime, parse, kind):
    case = SimpleNamespace(settings=SimpleNamespace(parse=Parse(**parse)))
    assert find_runtime(runtime)().stream_kind(case) == kind
