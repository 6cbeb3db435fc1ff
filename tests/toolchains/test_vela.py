"""Vela's command and its log. The real one runs in tests/vendor."""

import shlex

import pytest

from farm.config.build import Build
from farm.text import printable
from farm.toolchains.registry import check_build, find_toolchain
from tests.support import farm_json, run_farm, samples, shared_file, write
from tests.toolchains.conftest import case_for

SUMMARY = """
Accelerator clock                                 500 MHz

Total SRAM used                                  2.50 KiB

CPU operators = 1 (25.0%)
   CPU: {listed}
NPU operators = 3 (75.0%)
   NPU: Conv2D = stem/conv (outputs [1, 8, 8, 4])
"""
CURRENT = """
Warning: No memory mode specified. Using a default of Dedicated_Sram_384KB.

Warning (supported operators) operator: TANH, ofm: 'head gate'
Reason: Operation has tensor with unsupported DataType Float32 (gate)
Types must be integers

Original Operator NNG Operator Target Staging Usage Peak% Op Cycles Network% NPU SRAM AC DRAM AC Name
Conv2D   Conv2D       NPU   2560  100.00  30000  60.00  30000  12  0  0  0  6912  90.00  4.10  stem/conv
Softmax  MaxPool      NPU    128    5.00  15000  30.00  15000   2  0  0  0    64  10.00  0.10  scores
Softmax  Mul          NPU    128    5.00   5000  10.00   5000   2  0  0  0     0   0.00  0.00  scores
Tanh     Passthrough  CPU      0     nan      0   0.00      0   0  0  0  0     0   0.00  0.00  head gate
""" + SUMMARY.format(listed="Passthrough = head gate (outputs [1, 1, 1, 4])")
OLDER = """
Warning: TANH 'head gate' is not supported on the NPU. Placing on CPU instead
 - Operation has tensor with unsupported DataType Float32 (gate)
   Types must be integers
Info: SHAPE 'removed later' is a CPU only op

TFLite_operator NNG Operator SRAM Usage Peak% Op Cycles Network% NPU SRAM AC DRAM AC Name
Conv2D   Conv2DBias   2560  100.00  30000  60.00  30000  12  0  0  0  6912  90.00  4.10  stem/conv
Softmax  MaxPool       128    5.00  20000  40.00  20000   2  0  0  0    64  10.00  0.10  scores
""" + SUMMARY.format(listed="Tanh = head gate (inputs [[1, 4]], outputs [[1, 4]])")
AS_PASTED = ["{}\n", "    {}\r\n", "\x1b[33m{}\x1b[0m\n", "[2024-05-01 10:00:01] {}\n", "> {}  \n"]


def read(log, form="{}\n"):
    pasted = "".join(form.format(line) for line in log.splitlines())
    return find_toolchain(Build(toolchain="vela", source="m")).read(printable(pasted))


@pytest.mark.parametrize("form", AS_PASTED)
@pytest.mark.parametrize("log", [CURRENT, OLDER], ids=["current", "older"])
def test_what_stays_on_the_cpu_and_why(log, form):
    findings = read(log, form)
    assert (findings.failure, findings.placement) == (None, "partial")
    assert findings.facts == {"npu_operators": 3, "cpu_operators": 1, "sram_bytes": 2560}
    why = "Operation has tensor with unsupported DataType Float32 (gate); Types must be integers"
    assert [(layer.name, layer.op, layer.on, layer.ms, layer.reason) for layer in findings.layers] == [
        ("stem/conv", "Conv2D", "npu", 0.06, None),
        ("scores", "Softmax", "npu", 0.04, None),
        ("head gate", "Tanh", "cpu", None, why),
    ]
    assert all(layer.estimate for layer in findings.layers)


@pytest.mark.parametrize("form", AS_PASTED)
def test_a_real_log(form):
    findings = read(shared_file("logs/vela/mixed.txt").read_text(), form)
    assert (findings.placement, findings.facts["cpu_operators"], findings.facts["npu_operators"]) == (
        "partial",
        1,
        2,
    )
    assert [(layer.name, layer.op, layer.on, layer.ms, layer.reason) for layer in findings.layers] == [
        ("t1", "Add", "npu", pytest.approx(17e-6), None),
        ("t2", "Div", "cpu", None, "Unsupported opType"),
        ("t3", "Add", "npu", pytest.approx(17e-6), None),
    ]


def test_a_model_with_nothing_for_the_npu_fails_with_the_first_reason():
    failure = read(CURRENT.replace("NPU operators = 3", "NPU operators = 0")).failure
    assert "no operator would run on the NPU" in failure and "Tanh 'head gate' (Operation has" in failure


def test_a_log_with_no_summary_proves_no_placement():
    findings = read(CURRENT.partition("CPU operators")[0])
    assert (findings.placement, len(findings.warnings)) == (None, 1)


@pytest.mark.parametrize(
    ("content", "chip", "problem"),
    [
        (samples.tflite(), "imx95", "which b lacks"),
        (samples.tflite("ethos-u"), "imx93", "plain TensorFlow Lite"),
        (samples.EVERY_FORMAT["onnx"], "imx93", "plain TensorFlow Lite"),
        (samples.tflite()[:-9], "imx93", "truncated"),
    ],
    ids=["other chip", "compiled", "onnx", "cut"],
)
def test_check_refuses_what_vela_cannot_do(tmp_path, content, chip, problem):
    (tmp_path / "m").write_bytes(content)
    build = Build(toolchain="vela", source=tmp_path / "m")
    ((_, message),) = check_build(build, case_for(build, chip))
    assert problem in message


def test_farm_build_tells_of_the_cpus_operators_also_from_the_cache(lab):
    (lab.suites / "net.tflite").write_bytes(samples.tflite())
    (lab.root / "compiled").write_bytes(samples.tflite("ethos-u"))
    compiled, log = shlex.quote(str(lab.root / "compiled")), shlex.quote(CURRENT)
    script = f'#!/bin/sh\n[ "$1" = --version ] && exit\ncp {compiled} out/net_vela.tflite; echo {log}'
    write(lab.bin / "vela", script)
    lab.boards(here={"type": "imx93", "serial": "/dev/unused"})
    lab.suite(net={"build": {"toolchain": "vela", "source": "net.tflite"}, "backend": ["cpu", "npu"]})
    assert "on the CPU: Tanh 'head gate' (Operation has" in run_farm("build", cwd=lab.root).stdout
    code, result = farm_json("build", cwd=lab.root)
    cpu, npu = result["builds"]
    assert (code, npu["status"], npu["placement"]) == (0, "cached", "partial")
    assert npu["layers"] == [layer.model_dump() for layer in read(CURRENT).layers]
    assert (cpu["layers"], cpu["warnings"], (lab.root / cpu["model"]).read_bytes()) == (
        [],
        [],
        samples.tflite(),
    )
