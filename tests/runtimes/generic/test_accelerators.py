import pytest

from farm.runtimes.common.accelerators import runs_on

OPENVINO, QNN = "OpenVINOExecutionProvider", "QNNExecutionProvider"


@pytest.mark.parametrize(
    ("name", "settings", "devices", "plain", "vouched"),
    [
        ("/usr/lib/libvx_delegate.so", {}, [], "npu", "npu"),
        ("/usr/lib/teflon/libteflon.so", {}, [], "npu", "npu"),
        ("libethosu_op_delegate.so.1", {}, [], "npu", "npu"),
        ("NeutronDelegate delegate", {}, [], "npu", "npu"),
        ("/opt/libacme.so", {}, [], "unknown", "npu"),
        ("AcmeExecutionProvider", {}, ["npu"], "npu", "npu"),
        ("XNNPACK", {}, [], "cpu", "cpu"),
        ("NNAPI", {"accelerator": "nnapi-reference"}, [], "cpu", "cpu"),
        ("libarmnnDelegate.so", {"backends": "CpuAcc,GpuAcc"}, [], "cpu", "cpu"),
        ("libarmnnDelegate.so", {"backends": "GpuAcc"}, [], "gpu", "gpu"),
        ("libarmnnDelegate.so", {"backends": "VsiNpu,CpuAcc"}, [], "npu", "npu"),
        ("CUDAExecutionProvider", {}, [], "gpu", "npu"),
        (OPENVINO, {}, ["cpu", "npu"], "cpu", "cpu"),
        (OPENVINO, {"device_type": "NPU"}, ["cpu", "npu"], "npu", "npu"),
        (OPENVINO, {"device_type": "GPU.1"}, ["cpu", "gpu"], "gpu", "gpu"),
        (OPENVINO, {"device_type": "AUTO:NPU,CPU"}, ["cpu"], "cpu", "cpu"),
        (OPENVINO, {"device_type": "HETERO:NPU,CPU"}, ["cpu", "npu"], "unknown", "npu"),
        (QNN, {}, ["cpu"], "cpu", "npu"),
        (QNN, {"backend_path": "/opt/libQnnCpu.so"}, ["npu"], "cpu", "cpu"),
    ],
)
def test_only_evidence_or_the_boards_word_makes_an_npu(name, settings, devices, plain, vouched):
    assert runs_on(name, settings, devices=devices) == plain
    assert runs_on(name, settings, devices=devices, vouched=[name.rpartition("/")[2].upper()]) == vouched


def test_a_provider_that_says_it_fell_back_ran_on_the_cpu():
    log = "[W:onnxruntime] Model compilation failed at OV NPU.Falling back to OV CPU for execution"
    assert runs_on(OPENVINO, {"device_type": "NPU"}, devices=["cpu", "npu"], log=log) == "cpu"
