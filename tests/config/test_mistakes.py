"""Each mistake names its file, line and key, and all of them come at once."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import ConfigError
from farm.runner.workspace import load_workspace

HOST = "boards:\n  here: {type: host}\n"
SUITE = "benchmarks:\n  m:\n    model: m.onnx\n    targets: [{board: here}]\n"


def load(ws, devices=HOST, suite=SUITE):
    ws.write("devices/lab.yaml", devices)
    ws.write("suites/s.yaml", suite)
    ws.write("suites/m.onnx", "model")
    return load_workspace(ws.root / "devices", [ws.root / "suites"])


def complaints(ws, **files):
    with pytest.raises(ConfigError) as caught:
        load(ws, **files)
    return str(caught.value).replace(f"{ws.root}/", "").splitlines()


def test_all_mistakes_come_at_once_and_no_board_is_touched(ws):
    ws.write("devices/lab.yaml", "boards:\n  a: {type: imx8mq, ssh: x}\n  b:\n    type: host\n    tag: [x]\n")
    suite = """
        benchmarks:
          m:
            warmpu: 3
            repeat: many
            targets:
              - {board: hots, model: m.onnx}
              - {board: b, model: gone.onnx, runtime: onxruntime}
    """
    ws.write("suites/s.yaml", suite)
    for command in ("check", "run"):
        done = ws.farm(command)
        assert (done.returncode, done.stdout) == (2, "")
        assert done.stderr.splitlines() == [
            "devices/lab.yaml:2: boards.a.type: unknown board type 'imx8mq'; did you mean 'imx8mp'?",
            "devices/lab.yaml:5: boards.b.tag: unknown key; did you mean 'tags'?",
            "suites/s.yaml:3: benchmarks.m.warmpu: unknown key; did you mean 'warmup'?",
            "suites/s.yaml:4: benchmarks.m.repeat: must be a whole number, not 'many'",
            "suites/s.yaml:6: benchmarks.m.board: 'hots' is no board's name, type or tag; "
            "did you mean 'host'?",
            "suites/s.yaml:7: benchmarks.m.model: suites/gone.onnx does not exist; "
            "paths are relative to this file",
            "suites/s.yaml:7: benchmarks.m.runtime: unknown runtime 'onxruntime'; "
            "did you mean 'onnxruntime'?",
        ]
    assert not ws.reports.exists()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("preprocess: {layuot: nchw}", "preprocess.layuot: unknown key; did you mean 'layout'?"),
        ("backend: dsp", "'dsp' is not allowed"),
        ("repeat: 0", "repeat: must be greater than or equal to 1"),
        ("timeout: soon", "'soon' is not a time"),
        ("expect: {max_ms: .nan}", "is not a latency"),
        ("expect: {top1: {dog.jpg: 1}}", "is not one of the inputs"),
        ("parse: {sample: 'took [0-9'}", "not a valid regular expression"),
        ("parse: {mean: took}", "put the number in brackets"),
        ("options: {provider: x}", "did you mean 'providers'?"),
        ("expect: {max_p99_ms: 4}", "metrics: {p99: {max: 33}}"),
        ("iterations: 4", "is `repeat`"),
        ("report: 4", "unknown key; choose from"),
        ("backend: tpu", "choose from cpu, gpu, npu"),
        ("modle: m.onnx", "did you mean 'model'?"),
        ("env: {'A B': 1}", "name of an environment variable"),
        ("preprocess: {size: 224, resize: 200}", "raise resize"),
        ("expect: {max_ms: 1,5}", "cuts a number in two"),
        ("expect: {score: {max: 1,200}}", "cuts a number in two"),
        ("env: {MODES: fast, small}", "write a list as [a, b]"),
        ("expect: {max_ms:4}", "needs a space after it"),
        ("parse: {error: \u2018FAIL\u2019}", "curly quotes"),
        ("expect: {metrics: {cpu_share: {max: 10}}}", "as in 25%"),
        ("expect: {metrics: {peak_memory: {min: 90%}}}", "remove the %"),
        ("expect: {metrics: {power: {max: 1}, Power: {min: 0}}}", "spelt in two ways"),
        ("expect: {metrics: {peak_memory: 300}}", "its keys are min, max"),
        ("expect: {metrics: {peak-memory: {max: 1}}}", "letters, digits and _"),
        ("expect: {score: {minimum: 0.5}}", "did you mean 'min'?"),
        ("expect: {objects: [{label: a, cuont: 2}]}", "did you mean 'count'?"),
        ("expect: {objects: [{label: a, box: [0.1, 0.1, 0.5, 0.9]}]}", "not in fractions"),
        ("detect: {score: 25}", "as in 25%"),
        ("detect: {anchors: [10, 13, 16, 30]}", "give each head a list"),
        ("sweep: {threads: '1, 2'}", "in brackets"),
        ("inputs: [{ids: m.onnx}]", "{name: long, files:"),
        ("inputs: [photos/*.png]", "name the folder"),
    ],
)
def test_a_wrong_setting_is_placed_on_its_line(ws, line, expected):
    (message,) = complaints(ws, suite=SUITE + f"    {line}\n")
    assert message.startswith("suites/s.yaml:5: ") and expected in message


@pytest.mark.parametrize(
    ("board", "expected"),
    [
        ("{type: linux}", "has no way in"),
        ("{type: linux, ssh: a, transport: adb}", "no `adb:` key"),
        ("{type: csk6, ssh: a}", "has no shell"),
        ("{type: linux, ssh: -oProxyCommand=x}", "does not start with '-'"),
        ("{type: host, name: other}", "unknown key"),
        ("{type: linux, labgrid: {coordinator: 'a:1'}}", "give either place or tags"),
        ("{type: host, accelerators: 'A, B'}", "several names in one"),
        ("{type: host, meter: /sys/power}", "its keys are file, times, rails, command, unit"),
    ],
)
def test_a_wrong_board_is_placed_on_its_line(ws, board, expected):
    (message,) = complaints(ws, devices=HOST + f"  other: {board}\n")
    assert message.startswith("devices/lab.yaml:3: boards.other") and expected in message


@pytest.mark.parametrize("ssh", ["{host: a, password: hunter2}", "'root:hunter2@a'"])
def test_a_password_in_a_file_is_refused_and_not_repeated(ws, ssh):
    (message,) = complaints(ws, devices=HOST + f"  other: {{type: linux, ssh: {ssh}}}\n")
    assert "password_env" in message and "hunter2" not in message


def test_stray_text_in_braces_is_not_repeated(ws):
    (message,) = complaints(ws, devices=HOST + "  other: {type: linux, ssh: {host: a, password:hunter2}}\n")
    assert "needs a space" in message and "hunter2" not in message


@pytest.mark.parametrize(
    "blank", ["{top1: }", "{top1 : null}", "{metrics: {}}", "{objects: [{label: a, box: }]}"]
)
def test_a_blank_expectation_is_a_warning(ws, blank):
    (warning,) = load(
        ws, suite=SUITE + f"    expect: {blank}\n    detect: {{decoder: yolov8}}\n    inputs: m.onnx\n"
    ).warnings
    assert "is blank, so it checks nothing" in warning


def test_duplicates_give_both_lines(ws):
    (key,) = complaints(ws, suite=SUITE + "    model: m.onnx\n")
    assert "line 3 and line 5" in key
    (case,) = complaints(ws, suite=SUITE.replace("[{board: here}]", "\n    - board: here\n    - board: host"))
    assert case.startswith("suites/s.yaml:6: m[here-cpu]") and "suites/s.yaml:5" in case
    ws.write("devices/more.yml", "# again\n" + HOST)
    (board,) = complaints(ws)
    assert board.startswith("devices/more.yml:3") and "devices/lab.yaml:2" in board


def test_the_files_of_a_target_without_an_enabled_board_go_unchecked(ws):
    devices = HOST + "  off: {type: ax650, ssh: a, enabled: false}\n"
    assert load(ws, devices, SUITE.replace("m.onnx", "gone").replace("here", "[off, r329]")).cases == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x-a: " + "[" * 5000, "nested deeper than the limit"),
        (
            "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25)),
            "expand",
        ),
        ("#" * (2 << 20), "larger than the limit of 1 MiB"),
        ("x-a: &a [*a]", "names no anchor before it"),
        ("x-a: 1\n---\nx-b: 2", "a second document"),
        ("x-a: \x07", "control"),
        ('x-a: "\\d+"', "single quotes"),
    ],
    ids=range(7),
)
def test_files_past_the_limits_or_not_yaml_are_refused(ws, text, expected):
    (message,) = complaints(ws, devices=HOST + text)
    assert message.startswith("devices/lab.yaml") and expected in message


WORDS = "board targets model expect top1 max_ms inputs preprocess size backend npu host here 1 options parse"
VALUES = st.recursive(
    st.sampled_from([*WORDS.split(), "~", "''", "m.onnx", "-1"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(WORDS.split()), inner, max_size=4).map(
            lambda items: "{" + ", ".join(f"{key}: {value}" for key, value in items.items()) + "}"
        )
    ),
    max_leaves=10,
)


@given(key=st.sampled_from(WORDS.split()), value=VALUES, noise=st.text(max_size=8))
def test_any_suite_loads_or_is_refused_with_a_place(ws, key, value, noise):
    try:
        workspace = load(ws, suite=f"{SUITE}    {key}: {value}\n{noise}")
    except ConfigError as error:
        assert all(problem.file.endswith("s.yaml") and problem.line for problem in error.problems)
    else:
        assert all(case.board.name == "here" for case in workspace.cases)
