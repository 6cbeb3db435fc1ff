"""Cuts and random damage of these formats are in test_inspect.py, with the others'."""

import json
import struct
import subprocess
import sys

import pytest

from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.formats.inspect import UnknownFormat, inspect_model
from tests.support import FARM, samples, shared_file

GIB = 1 << 30


def test_rknn_gives_the_source_models_tensors(saved):
    inputs = {"left": [1, 3, 8, 6], "right": [1, 1, 8, 6]}
    info = inspect_model(saved(samples.rknn("rk3576", inputs, {"z": [1, 2], "a": [1, 5]})))
    assert (info.target, info.precision, info.compiler) == ("rk3576", "int8", "rknn-toolkit2 2.3.2")
    assert info.inputs == tuple(TensorInfo(name, tuple(shape), "float32") for name, shape in inputs.items())
    assert [tensor.name for tensor in info.outputs] == ["z", "a"]
    assert info.facts == {"format_version": 6, "layout": "nchw", "normalises": False}
    assert inspect_model(saved(samples.rknn(std=(255, 255, 255)))).facts["normalises"]
    assert inspect_model(saved(samples.rknn(precision="fp16"))).precision == "fp16"


def test_rknn_without_notes_on_its_source_still_has_shapes(saved):
    info = inspect_model(saved(samples.rknn().replace(b"'attrs'", b"'other'")))
    assert (info.inputs, info.facts) == ((TensorInfo("image", (1, 3, 2, 2)),), {"format_version": 6})


def test_a_named_dimension_in_an_output_costs_no_input_its_mean(saved):
    model = samples.rknn(outputs={"y": [777, 4]}, std=(255,)).replace(b"'shape': [777,", b"'shape': ['n',")
    info = inspect_model(saved(model))
    assert (info.facts["normalises"], info.inputs[0].dtype, info.outputs[0].shape) == (
        True,
        "float32",
        (777, 4),
    )


@pytest.mark.parametrize(("version", "header"), [(1, 24), (2, 64), (4100, 64), (7, 64)])
def test_other_versions_of_rknn(saved, version, header):
    whole = samples.rknn("rk3566", std=(255,))
    if version == 4100:  # its graph is no FlatBuffer
        whole = whole[:68] + b"\0\5\0\0" + whole[72:]
    info = inspect_model(saved(whole[:8] + struct.pack("<Q", version) + whole[16:header] + whole[64:]))
    assert (info.format, info.target, info.inputs[0].shape) == ("rknn", "rk3566", (1, 3, 2, 2))
    assert (info.facts["format_version"], info.facts["normalises"]) == (version, True)


def test_rockchips_own_model(saved):
    path = shared_file("models/two_inputs_rk3588.rknn")
    info, whole = inspect_model(path), path.read_bytes()
    assert (info.target, info.precision) == ("rk3588", "int8")
    assert [(tensor.name, tensor.shape[1]) for tensor in info.inputs + info.outputs] == [
        ("input.1", 1),
        ("input", 3),
        ("8", 8),
    ]
    for size in (20, 64, len(whole) // 2, len(whole) - 1):
        with pytest.raises(CaseFailure, match="truncated"):
            inspect_model(saved(whole[:size]))


def test_gguf(saved):
    info = inspect_model(saved(samples.gguf(shape=(64, 10), words=20_000)))
    assert (info.precision, info.inputs) == ("q8_0", ())
    assert info.facts == {
        "gguf_version": 3,
        "architecture": "llama",
        "parameters": 648,
        "tensors": 2,
        "layers": 2,
        "vocabulary": 20_000,
    }


def spoilt(data, after, new):
    at = data.index(after) + len(after)
    return data[:at] + new + data[at + len(new) :]


DAMAGE = {
    "index of its tensors cannot be read": spoilt(samples.rknn(), b'"norm_tensor"', b"\0\0\0"),
    "index lacks an output": samples.rknn().replace(b'"output"', b'"outpux"'),
    "needs at least": spoilt(samples.rknn(), b"RKNN", struct.pack("<4xQQ", 6, 2**62)),
    "limit of 65536 tensors": spoilt(samples.gguf(), b"GGUF\3\0\0\0", struct.pack("<Q", 2**40)),
    "limit of 4194304 strings": spoilt(samples.gguf(), b".tokens", struct.pack("<IIQ", 9, 8, 2**40)),
    "corrupt near byte": spoilt(samples.gguf(), b".block_count", b"\x63"),
    "tensors overlap": spoilt(samples.gguf(), b"output_norm.weight", struct.pack("<IQ", 1, 9)),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(saved, message):
    with pytest.raises(CaseFailure, match=f"{message}.*copy or build it again"):
        inspect_model(saved(DAMAGE[message]))


@pytest.mark.parametrize("start", [b"GGUF\4\0\0\0", b"CYPTRKNN"])
def test_another_version_or_an_encrypted_file_is_not_called_damaged(saved, start):
    with pytest.raises(UnknownFormat):
        inspect_model(saved(start + bytes(200)))
    assert inspect_model(saved(b"RKNN\0\0\0\0\7" + bytes(200))).facts == {"format_version": 7}


# From a small parent, since a child starts with its parent's peak.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


@pytest.mark.parametrize("name", ["rknn", "gguf"])
def test_four_gib_are_inspected_in_little_memory(tmp_path, name):
    with (tmp_path / "big").open("wb") as file:
        if name == "rknn":
            head, tail = samples.rknn(weights=4 * GIB)
            file.write(head)
            file.seek(4 * GIB, 1)
            file.write(tail)
        else:
            head, size = samples.gguf(shape=(1 << 16, 1 << 16), words=150_000, whole=False)
            file.write(head)
            file.truncate(size)
    argv = [sys.executable, "-c", PEAK, *FARM, "inspect", tmp_path / "big", "--json", "-"]
    done = subprocess.run(argv, capture_output=True, check=True)
    (tmp_path / "big").unlink()
    told = json.loads(done.stdout)
    assert (told["format"], told["size"] > 4 * GIB) == (name, True)
    assert int(done.stderr) * 1024 < 100e6
