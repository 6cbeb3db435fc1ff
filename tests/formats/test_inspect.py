import io
import subprocess
import sys
import tracemalloc

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given, settings
from hypothesis import strategies as st

from farm import digests
from farm.config.board import Board
from farm.config.board_types import with_chip_rules
from farm.errors import CaseFailure
from farm.formats import thinker
from farm.formats.binary.window import OpenFile, Span
from farm.formats.info import TensorInfo
from farm.formats.inspect import UnknownFormat, inspect_model
from farm.formats.vet import vet_model
from tests.support import farm_json, run_farm, samples, shared_file
from tests.support.samples import EVERY_FORMAT

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def vet(path, chip=None, formats=(), max_size=None):
    board = Board(type="linux", chip=chip, limits={"model_size": max_size})
    return vet_model(path, with_chip_rules(board), formats)


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_format_is_told_by_content(saved, name):
    assert inspect_model(saved(EVERY_FORMAT[name])).format == name


def test_onnx_inputs_leave_out_weights(saved):
    info = inspect_model(saved(samples.float_onnx()))
    assert info.inputs == (TensorInfo("x", (None, 4), "float32"),)
    assert info.outputs == (TensorInfo("y", (None, 3), "float32"),)
    assert (info.compiler, info.precision, info.facts["opset"]) == ("exporter 1.2", "fp32", 17)
    assert inspect_model(saved(samples.float_onnx(np.float16))).precision == "fp16"


def test_onnx_quantisation(saved):
    info = inspect_model(saved(samples.quantised_onnx()))
    assert info.precision == "int8"
    assert info.inputs == (TensorInfo("x", (1, 4), "uint8", 0.5, 128),)
    assert info.outputs == (TensorInfo("y", (1, 4), "int8", 0.25, -3),)


names = st.text(st.characters(min_codepoint=32, codec="utf-8"), min_size=1, max_size=200)


@given(names, st.lists(st.integers(1, 2**40) | st.none(), max_size=6), st.text(max_size=300), names)
def test_onnx_is_read_as_its_library_wrote_it(saved, name, shape, doc, producer):
    ends = [samples.value(name, onnx.TensorProto.INT64, shape)]
    node = onnx.helper.make_node("Identity", [name], [name])
    info = inspect_model(
        saved(samples.onnx_model([node], ends, ends, doc_string=doc, producer_name=producer))
    )
    assert info.inputs == info.outputs == (TensorInfo(name, tuple(shape), "int64"),)


def test_onnx_weights_kept_beside_the_model(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(samples.float_onnx(), path, save_as_external_data=True, location="m.data", size_threshold=0)
    assert vet(path).external_files == ("m.data",)
    (tmp_path / "m.data").unlink()
    with pytest.raises(CaseFailure, match=r"m\.data, which is not beside it"):
        vet(path)


def test_pulsar2s_intermediate_onnx_is_no_axmodel(saved):
    model = samples.float_onnx()
    model.producer_name = "Pulsar2"
    assert inspect_model(saved(model)).format == "onnx"


def test_tflite_agrees_with_litert(saved):
    path = saved(samples.tflite())
    info, interpreter = inspect_model(path), Interpreter(str(path))
    told = interpreter.get_input_details() + interpreter.get_output_details()
    assert list(info.inputs + info.outputs) == [
        TensorInfo(end["name"], tuple(end["shape"]), end["dtype"].__name__, *end["quantization"])
        for end in told
    ]
    assert (info.precision, info.compiler) == ("int8", "a converter")


def test_headers_of_compiled_models(saved):
    axmodel = inspect_model(saved(samples.axmodel()))
    assert (axmodel.compiler, axmodel.inputs[0].shape) == ("Pulsar2 3.4", (1, 2, 2, 3))
    assert (axmodel.target, axmodel.facts["npu_mode"]) == ("AX650", "NPU3")
    assert inspect_model(saved(samples.aipu())).target == "Z1_0701"
    packed = inspect_model(saved(samples.thinker()))
    assert packed.inputs == (TensorInfo("input", (1, 3, 2, 2), "int8", 1 / 64, 0),)
    assert (packed.facts["psram_bytes"], packed.facts["share_mem_bytes"]) == (4096, 1024)
    assert inspect_model(saved(samples.paddle())).facts["subgraph"] is False
    assert inspect_model(saved(samples.paddle("subgraph", 18))).facts["subgraph"] is True


@settings(max_examples=25)
@given(st.integers(0, 9000) | st.sampled_from([6144, 6400, 6401, 20_000]), st.randoms(use_true_random=True))
def test_word_wise_crc_equals_the_bit_wise_one(size, random):
    data = random.randbytes(size)
    assert thinker.crc24(Span(OpenFile(io.BytesIO(data), size), 0, size)) == samples.crc24(data)


def test_thinker_checksum(saved):
    whole = samples.thinker()
    changed = whole[:-1] + b"\1"
    with pytest.raises(CaseFailure, match="bad checksum"):
        vet(saved(changed))
    assert vet(saved(changed[:16] + bytes(4) + changed[20:])).facts["checksum"] == "off"
    with pytest.raises(CaseFailure, match="padded"):
        vet(saved(whole.ljust(4096, b"\xff")))


@pytest.mark.parametrize("name", EVERY_FORMAT)
def test_every_cut_is_refused(saved, name):
    whole = EVERY_FORMAT[name]
    for size in range(len(whole)):
        with pytest.raises(CaseFailure) as refusal:
            inspect_model(saved(whole[:size]))
        assert size < 16 or "truncated" in str(refusal.value), size


@settings(max_examples=300)
@given(st.binary(max_size=300))
def test_random_bytes_get_a_clear_error(saved, data):
    with pytest.raises(CaseFailure, match=r"model\.dat is (in no known format|empty|truncated|a Git LFS)"):
        inspect_model(saved(data))


@settings(max_examples=600)
@given(st.sampled_from(sorted(EVERY_FORMAT)), st.randoms(use_true_random=True))
def test_damage_anywhere_never_crashes(saved, name, random):
    data = bytearray(EVERY_FORMAT[name])
    for _ in range(random.randint(1, 6)):
        data[random.randrange(len(data))] = random.choice([0, 1, 0x7F, 0xFF, random.randrange(256)])
    try:
        vet(saved(bytes(data)), "csk6")
    except CaseFailure as refusal:
        assert "model.dat " in str(refusal)


@settings(max_examples=300)
@given(
    st.sampled_from([b"", b"\x08\x07", b"\x08\x07\x3a", b"\x08\x07\x12"]), st.randoms(use_true_random=True)
)
def test_an_encrypted_model_is_not_taken_for_a_cut_protobuf(saved, start, random):
    assert vet(saved(start + random.randbytes(400)), "ax650", ["axmodel"]) is None


@pytest.mark.parametrize(
    "content", [b"dummy", b"CYPTRKNN" + bytes(99), bytes(4096), b"\x08\x04\x12\x04name\x50\1"]
)
def test_unknown_formats_go_through(saved, content):
    assert vet(saved(content), "imx8mp", ["tflite"]) is None
    with pytest.raises(UnknownFormat):
        inspect_model(saved(content))


def test_a_folder_goes_through(tmp_path):
    assert vet(tmp_path, "sh506", ["paddle"], max_size=1) is None


REFUSALS = {
    "is empty": (b"", {}),
    "git lfs pull": (LFS_POINTER, {}),
    "an ONNX model, but this runtime loads a TensorFlow": (EVERY_FORMAT["onnx"], {"formats": ["tflite"]}),
    "another chip: it is an AXera": (samples.axmodel(), {"chip": "r329"}),
    "for the AX620E; build it for the ax650": (samples.axmodel(chip=1), {"chip": "ax650"}),
    "for the chip 9; build it for the ax650": (samples.axmodel(chip=9), {"chip": "ax650"}),
    "another chip: .* for the Z2_1104": (samples.aipu(2, 1104), {"chip": "r329"}),
    "another chip: .* for the arcs": (samples.thinker(platform=2), {"chip": "csk6"}),
    "another chip: .* compiled for the Ethos-U": (samples.tflite("ethos-u"), {"chip": "imx8mp"}),
    "another chip: .* for the x86": (samples.paddle(target=2), {"chip": "sh506"}),
    "655361 bytes of shared memory": (samples.thinker(shared=655_361), {"chip": "csk6"}),
    "8388609 bytes of PSRAM": (samples.thinker(psram=8_388_609), {"chip": "csk6"}),
    "too big: 11 bytes": (b"eleven byte", {"max_size": 10}),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(saved, message):
    content, limits = REFUSALS[message]
    with pytest.raises(CaseFailure, match=message):
        vet(saved(content), **limits)


def test_what_suits_the_chip_is_let_through(saved):
    chips = {"axmodel": "ax650", "aipu": "r329", "tflite": "imx8mp", "paddle": "sh506", "onnx": "r329"}
    for name, chip in chips.items():
        assert vet(saved(EVERY_FORMAT[name]), chip, [name]).format == name
    assert vet(saved(samples.thinker(shared=655_360, psram=8 << 20)), "csk6")
    assert vet(saved(samples.thinker(platform=2)), chip=None)
    assert vet(saved(samples.axmodel(chip=1)), "ax620e").target == "AX620E"


@pytest.mark.parametrize("extra_data", ["not base64", "AAAA"])
def test_an_axmodel_whose_metadata_cannot_be_read_names_no_chip_and_is_let_through(saved, extra_data):
    info = vet(saved(samples.axmodel(extra_data=extra_data)), "ax650")
    assert info.target is None and "npu_mode" not in info.facts


def test_weights_are_not_loaded(saved):
    path = saved(samples.float_onnx(width=1 << 20))
    tracemalloc.start()
    inspect_model(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 20


def test_a_file_is_remembered_until_it_changes(saved, monkeypatch):
    monkeypatch.setattr(digests, "_SETTLE_SECONDS", -1)
    path = saved(samples.aipu())
    assert inspect_model(path) is inspect_model(path)
    assert inspect_model(saved(samples.thinker())).format == "thinker"


def test_no_heavy_library_is_needed():
    code = "import sys, farm.formats.inspect; sys.exit('numpy' in sys.modules or 'onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


VENDOR_FILES = {
    "add.tflite": ("tflite", None, (1, 8, 8, 3)),
    "matmul.axmodel": ("axmodel", "Pulsar2 1.9-beta1-dirty", (96, 256)),
    "linger_resnet18.onnx": ("onnx", "linger_0.9.0_pytorch 1.9", (1, 3, 32, 32)),
    "paddle_npu.nb": ("paddle", "opt v2.12", (1, 10)),
    "paddle_cpu.nb": ("paddle", "opt v2.12", (1, 10)),
}


@pytest.mark.parametrize("name", VENDOR_FILES)
def test_vendors_own_files(saved, name):
    path = shared_file(f"models/{name}")
    info, whole = inspect_model(path), path.read_bytes()
    assert (info.format, info.compiler, info.inputs[0].shape) == VENDOR_FILES[name]
    assert info.facts.get("subgraph", False) == (name == "paddle_npu.nb")
    last_cuts = range(len(whole) - 150, len(whole)) if len(whole) < 1 << 20 else [len(whole) - 1]
    for size in (64, len(whole) // 2, *last_cuts):
        with pytest.raises(CaseFailure, match="truncated"):
            vet(saved(whole[:size]))


def test_vendors_own_headers(saved):
    matmul = inspect_model(shared_file("models/matmul.axmodel"))
    assert (matmul.target, matmul.facts["npu_mode"]) == ("AX650", "NPU3")
    with pytest.raises(CaseFailure, match="80 of the 2932416 bytes"):
        inspect_model(shared_file("models/thinker_header_only.bin"))
    header = shared_file("models/aipu_header_only.bin").read_bytes()
    info = inspect_model(saved(header.ljust(3_943_540, b"\0")))
    assert (info.target, info.compiler) == ("Z1_0701", "aipubuild build 175")


def test_the_command(saved):
    path = saved(samples.tflite())
    assert "x  int8  [1, 4]  scale 0.5, zero point -128" in run_farm("inspect", path).stdout
    code, result = farm_json("inspect", path)
    assert (code, result["format"], result["outputs"][0]["scale"]) == (0, "tflite", 0.25)


def test_the_command_refuses_a_cut_file(saved):
    done = run_farm("inspect", saved(samples.tflite()[:-9]))
    assert done.returncode == 2
    assert "truncated" in done.stderr and "Traceback" not in done.stderr
