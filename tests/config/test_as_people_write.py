"""Each form gives what the clean file gives."""

import codecs

import pytest

from farm.errors import ConfigError
from farm.runner.workspace import load_workspace
from farm.text import decode

DEVICES = """\
# 实验室的板子
boards:
  板子一:
    type: imx8mp
    ssh: root@imx.example:2222
    tags: [nightly]
  sh:
    type: sh506
    adb: 0123456701
    enabled: false
"""
SUITE = """\
# 每天晚上在所有板子上运行的测试
benchmarks:
  猫狗识别:
    model: m.tflite
    warmup: 2
    timeout: 120
    expect:
      max_ms: 4
    targets:
      - board: nightly
        backend: [npu]
"""


def meaning(ws, devices=DEVICES, suite=SUITE, encode=str.encode, suffix="yaml"):
    ws.write("suites/m.tflite", "model")
    for old in [*ws.root.glob("*/*.yaml"), *ws.root.glob("*/*.yml")]:
        old.unlink()
    (ws.root / f"devices/lab.{suffix}").write_bytes(encode(devices))
    (ws.root / f"suites/s.{suffix}").write_bytes(encode(suite))
    workspace = load_workspace(ws.root / "devices", [ws.root / "suites"])
    return workspace.inventory.boards, [(case.id, case.runtime, case.settings) for case in workspace.cases]


def test_the_clean_files(ws):
    boards, [(case_id, runtime, settings)] = meaning(ws)
    assert (case_id, runtime, settings.timeout) == ("猫狗识别[板子一-npu]", "benchmark_model", 120)
    assert (boards["板子一"].ssh.port, boards["sh"].adb.serial) == (2222, "0123456701")


ENCODINGS = {
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "gbk": lambda text: text.encode("gbk"),
    "tab indents": lambda text: text.replace("  ", "\t").encode(),
    "tab after colon": lambda text: text.replace(": ", ":\t").encode(),
    "trailing tabs": lambda text: text.replace("\n", "\t\n").encode(),
    "pasted indents": lambda text: text.replace("  ", "\u00a0\u00a0").encode(),
    "document marks": lambda text: f"---\n{text}...\n".encode(),
}


@pytest.mark.parametrize("form", ENCODINGS)
def test_however_it_is_saved(ws, form):
    assert meaning(ws, encode=ENCODINGS[form], suffix="yml") == meaning(ws)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("10 µΩ", "utf-8"),
        ("小猫", "utf-8"),
        ("Größe", "cp1252"),
        ("# Prüfstand für Kühler, 25 °C", "cp1252"),
        ("猫\n狗\n鸟\n", "gbk"),
        ("cat\n" * 60_000 + "café\n", "utf-8"),
    ],
    ids=lambda value: value[:8],
)
def test_text_is_read_as_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("clean", "written"),
    [
        ("imx8mp", "i.MX8MP"),
        ("imx8mp", "i.MX 8M Plus"),
        ("[npu]", "NPU"),
        ("[nightly]", "nightly"),
        ("warmup: 2", 'warmup: "2"'),
        ("120", "2m"),
        ("120", "1m 60s"),
        ("max_ms: 4", "max_ms: 4 ms"),
        ("max_ms: 4", "max_ms: {NPU: 4000us, cpu: 4.0, Gpu: 4ms}"),
        ("enabled: false", "enabled: No"),
        ("root@imx.example:2222", "{host: imx.example, user: root, port: '2222'}"),
        ("      - board", "        board"),
        (
            "benchmarks:\n  猫狗识别:\n    model: m.tflite",
            "x-m: &m {model: m.tflite}\nbenchmarks:\n  猫狗识别:\n    <<: *m",
        ),
        ("model: m.tflite", r"model: .\m.tflite"),
    ],
)
def test_however_it_is_spelt(ws, clean, written):
    assert clean in DEVICES + SUITE
    assert meaning(ws, DEVICES.replace(clean, written), SUITE.replace(clean, written)) == meaning(ws)


@pytest.mark.parametrize("shape", ["1x3x8", "1 \u00d7 3 \u00d7 8", "(1, 3, 8)", "'[1,3,8]'", "1 3 8"])
def test_a_shape_is_read_as_programs_print_it(ws, shape):
    _, [(_, _, settings)] = meaning(ws, suite=SUITE + f"        shapes:\n          x: {shape}\n")
    assert settings.shapes == {"x": (1, 3, 8)}


def test_a_reason_to_skip_keeps_its_comma_inside_braces(ws):
    suite = "benchmarks: {m: {model: m.onnx, targets: [{board: host, skip: slow, see the wiki, repeat: 3}]}}"
    ws.write("suites/m.onnx", "")
    _, [(_, _, settings)] = meaning(ws, "boards: {here: {type: host}}", suite)
    assert (settings.skip, settings.repeat) == ("slow, see the wiki", 3)


def test_tabs_that_could_mean_two_things_are_named(ws):
    with pytest.raises(ConfigError, match=r"s\.yaml:4: tabs make the indentation ambiguous"):
        meaning(ws, suite="benchmarks:\n  m:\n    expect:\n\tmax_ms: 4\n")


@pytest.mark.parametrize("text", ["0123456701", "1.10", "12:34:56", "on", "0x1F", "1e3"])
def test_identifiers_keep_their_source_text(ws, text):
    boards, _ = meaning(ws, DEVICES.replace("0123456701", text).replace("  sh:", f"  {text}:"))
    assert boards[text].adb.serial == text


def test_a_target_overrides_its_benchmark_and_maps_merge(ws):
    _, [(_, _, settings)] = meaning(ws, suite=SUITE + "        warmup: 9\n        expect: {top1: 3}\n")
    assert (settings.warmup, settings.expect.max_ms["npu"], settings.expect.top1) == (9, 4, "3")


def test_a_user_adds_a_board_type_without_code(ws):
    types = "types:\n  imx95: {extends: imx8mp, aliases: i.MX95, workdir: /data/farm}\n"
    boards, [(_, runtime, _)] = meaning(ws, types + DEVICES.replace("type: imx8mp", "type: I.MX95"))
    assert (boards["板子一"].type, boards["板子一"].workdir, runtime) == (
        "imx95",
        "/data/farm",
        "benchmark_model",
    )
