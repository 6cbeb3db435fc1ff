import struct

import pytest

from farm.errors import CaseFailure
from farm.formats.info import TensorInfo
from farm.formats.inspect import inspect_model

XML = """<?xml version="1.0"?>
<net name="net" version="11"><layers>
<layer id="0" name="in" type="Parameter"><output>
<port id="0" precision="FP32" names="x,alias"><dim>-1</dim><dim>4</dim></port></output></layer>
<layer id="1" name="w" type="Const"><output>
<port id="0" precision="I8"><dim>4</dim><dim>2</dim></port></output></layer>
<layer id="2" name="product" type="MatMul"><output>
<port id="2" precision="FP32"><dim>-1</dim><dim>2</dim></port></output></layer>
<layer id="3" name="out" type="Result"/>
</layers><edges><edge from-layer="2" from-port="2" to-layer="3" to-port="0"/></edges></net>
"""


def test_an_openvino_model_is_its_graph_and_the_weights_beside_it(tmp_path):
    (tmp_path / "net.xml").write_text(XML)
    (tmp_path / "net.bin").write_bytes(bytes(8))
    info = inspect_model(tmp_path / "net.xml")
    assert (info.inputs, info.outputs) == (
        (TensorInfo("x", (None, 4), "float32"),),
        (TensorInfo("product", (None, 2), "float32"),),
    )
    assert (info.external_files, info.precision) == (("net.bin",), "int8 weights, fp32 activations")


def test_a_hef_gives_its_version(saved):
    assert inspect_model(saved(b"\1HEF" + struct.pack(">II", 3, 9) + bytes(60))).facts == {
        "format_version": 3
    }


@pytest.mark.parametrize("content", [XML[:300].encode(), b"\1HEF" + struct.pack(">II", 3, 900) + bytes(60)])
def test_a_cut_file_is_refused(saved, content):
    with pytest.raises(CaseFailure, match="truncated"):
        inspect_model(saved(content))
