"""The vendors' tables of per-layer similarity."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.explain.graph import CannotLook
from farm.explain.tables import explain_table
from tests.support import shared_file

RKNN = """
# simulator_error: calculate the output error of each layer of the simulator

layer_name                    simulator_error                         runtime_error
                          entire              single             entire           single_sim
                       cos      euc        cos      euc        cos      euc      cos      euc
----------------------------------------------------------------------------------------------
[Input] x            1.00000 | 0.0       1.00000 | 0.0
[exDataConvert] x_int8   0.99998 | 0.4    {input} | 0.4
[Conv] 474
[Relu] 475           0.99990 | 1.25      0.99990 | 1.25      0.99990 | 1.25    1.00000 | 0.0
[Conv] neck
[Relu] neck_relu     0.93000 | 1.2e+02   {neck} | 110.5
[Reshape] dead       nan | 0.0           nan | 0.0
[Conv] head          {head} | 20.75     0.99970 | 2.5
"""
OLDER_RKNN = """
layer_name          quant_error         runtime_error
                  entire  per_layer   simu_err  golden_err
-----------------------------------------------------------
images            1.000000  1.000000
neck              0.960000  0.961000
neck_relu         0.960000  0.961000  0.999300  0.960100
head              0.970000  0.999900  0.999900  0.970000
"""
PULSAR2 = """
                        Quant Precision Table【{method} Reference】
┏━━━━━━━━━━┳━━━━━━━━━━━━━━━━━┳━━━━━━━━━━━━━━━┳━━━━━━━━━━━━━┳━━━━━━━┳━━━━━━━━┳━━━━━━━━━┳━━━━━━━━━┓
┃ Operator ┃      Type       ┃ Output Tensor ┃    Shape    ┃ DType ┃ QDType ┃ Cosin   ┃ MSE     ┃
┡━━━━━━━━━━╇━━━━━━━━━━━━━━━━━╇━━━━━━━━━━━━━━━╇━━━━━━━━━━━━━╇━━━━━━━╇━━━━━━━━╇━━━━━━━━━╇━━━━━━━━━┩
│ stem     │ AxQuantizedConv │ 11            │ (1, 8, 4, 4)│ FP32  │   U8   │ 0.99990 │ 0.00004 │
├──────────┼─────────────────┼───────────────┼─────────────┼───────┼────────┼─────────┼─────────┤
│ /neck/ac │ AxQuantizedSilu │ 12            │ (1, 8, 4, 4)│ FP32  │   U8   │ 0.90000 │ 0.41000 │
│ t/Mul    │                 │               │             │       │        │         │         │
└──────────┴─────────────────┴───────────────┴─────────────┴───────┴────────┴─────────┴─────────┘
"""


def rknn(input="0.99998", neck="0.99980", head="0.99900"):
    return RKNN.format(input=input, neck=neck, head=head)


@pytest.mark.parametrize(
    ("text", "suspect", "cause"),
    [
        (rknn(), None, None),
        (rknn(neck="0.94000"), "neck", "layer"),
        (rknn(input="0.91000"), "x", "input"),
        (rknn(head="0.95000"), None, "spread"),
        (OLDER_RKNN, "neck", "layer"),
        (PULSAR2.format(method="PerLayer"), "/neck/act/Mul", "layer"),
        (PULSAR2.format(method="PerLayer").replace("Cosin  ", "Cosin Distance"), "/neck/act/Mul", "layer"),
        (PULSAR2.format(method="EndToEnd"), None, "spread"),
    ],
)
def test_the_layer_that_is_worst_alone_is_named(text, suspect, cause):
    found = explain_table(text)
    assert (found.suspect, found.cause) == (suspect, cause)
    assert explain_table(text.replace("\n", "\r\n")) == found


def test_fused_rows_are_one_layer_and_cosines_become_decibels():
    assert [
        (layer.name, layer.op, layer.local_db, layer.whole_db) for layer in explain_table(rknn()).layers
    ] == [
        ("x", "Input", 43.98, 43.98),
        ("474", "Conv", 36.99, 36.99),
        ("neck", "Conv", 33.98, 8.69),
        ("dead", "Reshape", None, None),
        ("head", "Conv", 32.22, 26.99),
    ]


def test_the_real_toolkits_log():
    found = explain_table(shared_file("logs/rknn_toolkit/int8_build_and_simulate.txt").read_text())
    assert [layer.name for layer in found.layers] == ["x", "c1", "c2", "g_2conv0", "g", "y_int8", "y"]
    assert found.cause is None


@pytest.mark.parametrize("text", ["nothing here", "layer_name\n---\n[Conv] a nan | 0 nan | 0\n"])
def test_a_text_with_no_figures_is_refused(text):
    with pytest.raises(CannotLook, match="no table of layers"):
        explain_table(text)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from([rknn(), OLDER_RKNN, PULSAR2]),
    st.integers(0, 900),
    st.integers(0, 60),
    st.text("│|[ -.9\n", max_size=3),
)
def test_a_damaged_table_is_read_or_refused(text, start, length, noise):
    with suppress(CannotLook):
        assert explain_table(text[:start] + noise + text[start + length :]).layers
