"""TensorFlow Lite's tensors, held against the interpreter."""

import io

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st

from farm.errors import CaseFailure
from farm.formats.binary.flatbuffer import flex_integers
from farm.formats.binary.window import Span
from farm.formats.inspect import inspect_model
from tests.support import samples, shared_file


def loaded(path):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    return interpreter


def described(tensors):
    return [(tensor.name, tensor.shape, tensor.dtype) for tensor in tensors]


def interpreted(details):
    return [(end["name"], tuple(end["shape"]), end["dtype"].__name__) for end in details]


@pytest.mark.parametrize(("detections", "classes_each"), [(5, 1), (300, 2)])
def test_the_detection_operators_outputs_have_the_shapes_that_it_gives_them(saved, detections, classes_each):
    path = saved(samples.tflite_detector(detections=detections, classes_each=classes_each))
    assert described(inspect_model(path).outputs) == interpreted(loaded(path).get_output_details())


def test_roles_follow_the_operator_where_an_export_reorders_its_outputs(saved):
    path = saved(samples.tflite_detector(order=(2, 0, 3, 1)))
    interpreter, logits = loaded(path), np.zeros((1, 6, 4), "float32")
    logits[0, 0, 3] = 0.75  # the first column is the background
    interpreter.set_tensor(0, np.zeros_like(logits))
    interpreter.set_tensor(1, logits)
    interpreter.invoke()
    outputs = (interpreter.get_tensor(end["index"])[0] for end in interpreter.get_output_details())
    found = {tensor.role: values for tensor, values in zip(inspect_model(path).outputs, outputs, strict=True)}
    assert (found["count"], found["classes"][0], found["scores"][0]) == (1, 2, 0.75)
    assert list(found["boxes"][0]) == [0.25, 0.25, 0.75, 0.75]


def test_a_published_ssd():
    path = shared_file("models/detect/ssd_mobilenet_v1.tflite")
    outputs = inspect_model(path).outputs
    assert described(outputs) == interpreted(loaded(path).get_output_details())
    assert [tensor.role for tensor in outputs] == ["boxes", "classes", "scores", "count"]


def test_open_sides_and_signature_names(saved):
    path = saved(samples.tflite_with_signature())
    info, runner = inspect_model(path), Interpreter(str(path)).get_signature_runner()
    named = runner.get_input_details() | runner.get_output_details()
    assert {end.alias: end.name for end in info.inputs + info.outputs} == {
        alias: end["name"] for alias, end in named.items()
    }
    assert [(end.alias, end.shape) for end in info.inputs] == [("right", (1, None)), ("left", (1, None))]


def test_a_compiled_int8_model_is_int8_though_its_program_is_bytes(saved):
    assert inspect_model(saved(samples.tflite("ethos-u"))).precision == "int8"


def test_a_model_from_vela():
    info = inspect_model(shared_file("models/mixed_vela.tflite"))
    assert (info.target, info.precision) == ("Ethos-U", "int8")


keys = st.text("abc_", min_size=1, max_size=40)


@given(st.dictionaries(keys, st.integers(-(2**63), 2**63 - 1) | st.floats(width=32) | keys, max_size=20))
def test_options_are_read_as_their_library_wrote_them(options):
    data = bytes(flexbuffers.Dumps(options))
    found = flex_integers(Span.whole(io.BytesIO(data), len(data)))
    assert found == {name: value for name, value in options.items() if isinstance(value, int)}


DETECTOR = samples.tflite_detector()


@settings(max_examples=200)
@given(st.integers(0, 220), st.integers(0, 255))
def test_damaged_options_never_crash(saved, at, byte):
    data = bytearray(DETECTOR)
    data[min(DETECTOR.index(b"max_detections") + at, len(data) - 1)] = byte
    try:
        assert len(inspect_model(saved(bytes(data))).outputs) == 4
    except CaseFailure as refusal:
        assert "corrupt" in str(refusal)
