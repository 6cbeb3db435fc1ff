"""`llama-bench`: its real logs, and runs of a stand-in that replays a fixture."""

import json

import pytest

from farm.errors import ConfigError
from farm.runner.workspace import load_workspace
from farm.runtimes.registry import find_runtime
from tests.support import shared_file
from tests.support.log_formats import llama_json, llama_loader, llama_table
from tests.support.samples import gguf
from tests.support.workspace import CAT, Workspace

SNAPDRAGON = """#!/bin/sh
IFS=';'; for folder in $ADSP_LIBRARY_PATH; do [ -f "$folder/libggml-htp-v79.so" ] && dsp=yes; done; IFS=' '
case "$*" in
--help) echo "  --list-devices" ;;
--list-devices) printf "Available devices:\\n  GPUOpenCL: A\\n"; [ -z "$dsp" ] || echo "  HTP0: Hexagon" ;;
*"-dev HTP0 "*) cat {suites}/npu.out; cat {suites}/npu.err >&2 ;;
esac
"""


def rates(reading):
    return [metric.value for metric in reading.metrics]


def test_a_real_table():
    tests = json.loads(shared_file("logs/llama_bench/markdown_depth.json").read_text())["tests"]
    reading = find_runtime("llama_bench")().parse(
        shared_file("logs/llama_bench/markdown_depth.txt").read_text()
    )
    assert rates(reading) == [test["tokens_per_s"] for test in tests[:2]]
    assert (reading.summary, reading.placement, reading.facts["layers_requested"]) == (None, "unknown", -1)
    assert "pp512 @ d512 6425.91 tok/s, tg128 @ d512 116.71 tok/s" in reading.warnings[0]


def test_real_json_between_two_prompts():
    text = shared_file("logs/llama_bench/real_output_json.out").read_text()
    reading = find_runtime("llama_bench")().parse(f'$ llama-bench -m "${{MODEL}}" -o json\n{text}$ \n')
    assert rates(reading) == [test["avg_ts"] for test in json.loads(text)]
    assert (reading.placement, reading.warnings) == ("cpu", [])


def test_csv_and_a_table_copied_from_a_web_page():
    parse = find_runtime("llama_bench")().parse
    rows = '"0a1b2c3","BLAS,CPU","64","0","61.5"\n"0a1b2c3","BLAS,CPU","0","16","12.25"\n"0a1b2c3","BLAS'
    reading = parse(f"$ llama-bench -o csv\nbuild_commit,backends,n_prompt,n_gen,avg_ts\n{rows}")
    assert (rates(reading), reading.placement) == ([61.5, 12.25], "cpu")
    assert reading.warnings == ["1 of the tests are cut short or damaged, and were left out"]
    table = llama_table(("pp64", "61.50"), ("tg16", "12.25"))
    copied = "".join(line.strip("| ").replace(" | ", "\t") + "\n" for line in table.splitlines())
    assert parse(copied) == parse(table)


def replaying(ws, name, stdout, stderr="", **target):
    ws.write(f"suites/{name}.out", stdout)
    ws.write(f"suites/{name}.err", stderr)
    tool = ws.write(
        f"{name}.sh", f'#!/bin/sh\nls; cd "{ws.root}/suites"; cat {name}.out; cat {name}.err >&2\n'
    )
    return {"targets": [{"board": "b", "runtime": "llama_bench", "model": "net.gguf", "tool": tool} | target]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("llama"))
    ws.boards(b=ws.local("b", accelerators=["Acme"]))
    on_npu, built_for_npu = {"backend": "npu"}, llama_json("HTP")
    ws.suite(
        cpu=replaying(ws, "cpu", llama_json(), threads=3, repeat=2, options={"prompt": 64, "generate": 16}),
        slow=replaying(ws, "slow", llama_json(), expect={"metrics": {"decode_tokens_per_s": {"min": 13}}}),
        npu=replaying(ws, "npu", built_for_npu, llama_loader(17, CPU=90, HTP0=500), **on_npu),
        own_npu=replaying(ws, "own", built_for_npu, llama_loader(17, CPU=90, Acme0=500), **on_npu),
        requested=replaying(ws, "requested", built_for_npu, expect={"placement": "npu"}, **on_npu),
        fell_back=replaying(ws, "fell", built_for_npu, llama_loader(17, CPU_Mapped=590), **on_npu),
        always_on=replaying(ws, "always_on", built_for_npu, llama_loader(0, CPU=90, RKNPU=500)),
        snapdragon={
            "targets": [
                {"board": "b", "runtime": "llama_bench", "model": "net.gguf", "files": "kit", **on_npu}
            ]
        },
        half=replaying(ws, "half", llama_json()[:-60]),
        split=replaying(ws, "split", llama_json(), model="big-00001-of-00002.gguf"),
    )
    ws.write("suites/kit/lib/libggml-htp-v79.so", "")
    ws.write("suites/kit/bin/llama-bench", SNAPDRAGON.format(suites=ws.root / "suites"))
    for name in ("net", "big-00001-of-00002", "big-00002-of-00002"):
        (ws.root / "suites" / f"{name}.gguf").write_bytes(gguf())
    outcome = ws.run()
    outcome.log = lambda name: ws.stored(outcome, outcome.named(name)["log"])
    return outcome


def test_rates_alone_are_a_measurement(run):
    case = run.named("cpu")
    assert (case["status"], case["latency_ms"], case["placement"]) == ("passed", None, "cpu")
    assert {name: metric["value"] for name, metric in case["metrics"].items()} == {
        "prefill_tokens_per_s": 61.5,
        "decode_tokens_per_s": 12.25,
    }
    assert "-p 64 -n 16 -r 2 -t 3 -ngl 0" in run.log("cpu")


def test_only_the_loaders_log_proves_an_npu(run):
    assert [run.named(name)["placement"] for name in ("npu", "own_npu", "requested")] == [
        "npu",
        "npu",
        "unknown",
    ]


def test_a_snapdragon_gets_its_dsp_libraries_and_the_npu_alone(run):
    assert (run.named("snapdragon")["status"], run.named("snapdragon")["placement"]) == ("passed", "npu")


def test_every_part_of_a_split_model_is_pushed(run):
    assert "big-00002-of-00002.gguf" in run.log("split")


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("slow", "decode_tokens_per_s"),
        ("requested", "placement"),
        ("fell_back", "CPU fallback"),
        ("always_on", "this cpu case ran on the NPU"),
        ("half", "pp64, not one"),
    ],
)
def test_failures(run, name, reason):
    assert run.named(name)["status"] == "failed"
    assert reason in run.named(name)["reason"]


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"inputs": [CAT]}, "makes up its own tokens"),
        ({"expect": {"max_ms": 5}}, "gives no latency"),
        ({"options": {"args": ["-t", "4"]}}, "set threads instead"),
        ({"options": {"prompt": 0, "generate": 0}}, "nothing would be measured"),
    ],
)
def test_what_cannot_work_is_refused(ws, target, message):
    ws.suite(chat=replaying(ws, "chat", "", **target))
    (ws.root / "suites" / "net.gguf").write_bytes(gguf())
    with pytest.raises(ConfigError, match=rf"suite.yaml:\d+: .*{message}"):
        load_workspace(ws.root / "devices", [ws.root / "suites" / "suite.yaml"])
