"""A quantised file against its float reference."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType

from farm.demo.graph import Graph
from farm.explain.cpu import HostCpu, run_here
from farm.explain.findings import decibels
from farm.explain.graph import CannotLook, Mismatch, load_graph
from farm.explain.quantised import explain_quantised
from tests.explain import lite
from tests.explain.planting import SIDE, Planter, noise, quantise, residual_network

(IMAGE,) = noise(1, seed=5)


def explain(model, reference, images=(IMAGE,), spoil=lambda image: image, **options):
    ours, theirs = load_graph(model), load_graph(reference)
    grid = ours.grid("image")
    feeds = [({"image": grid.raw(spoil(x)) if grid else spoil(x)}, {"image": x}) for x in images]
    return explain_quantised(ours, theirs, feeds, run_here, **{"differs": lambda *_: False} | options)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnx")
    onnx.save(residual_network(), folder / "float.onnx")
    return quantise(folder / "float.onnx", folder / "int8.onnx", noise(16)), folder / "float.onnx"


@pytest.mark.parametrize("fault", Planter.FAULTS)
def test_each_kind_of_fault_is_named_at_every_layer(files, tmp_path, fault):
    places = Planter(files[0]).places(fault)
    assert len(places) > 3
    for layer in places:
        found = explain(Planter(files[0]).plant(fault, layer, tmp_path / "bad.onnx"), files[1])
        assert (found.suspect, found.cause) == (layer, "weights" if "channel" in fault else "layer")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": False},
        {"extra_options": {"ActivationSymmetric": True}},
        {"nodes_to_exclude": ["Conv_3"]},
        {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8, "reduce_range": True},
    ],
)
def test_a_healthy_copy_is_cleared_however_it_was_quantised(files, tmp_path, options):
    found = explain(quantise(files[1], tmp_path / "int8.onnx", noise(16), **options), files[1])
    assert (found.suspect, found.cause) == (None, None)
    assert [layer.name for layer in found.layers if layer.op.endswith("Conv")] == [
        f"Conv_{number}" for number in (0, 3, 5, 8, 10)
    ]
    assert min(layer.local_db for layer in found.layers) > 30


def test_clipping_is_measured_and_the_error_is_local_to_its_layer(files, tmp_path):
    found = explain(Planter(files[0]).plant("narrow_range", "Conv_3", tmp_path / "bad.onnx"), files[1])
    true = load_graph(files[1]).read(run_here, [{"image": IMAGE}], ["Relu_4"])[0]["Relu_4"]
    assert (found.range.low, found.range.high) == (0, pytest.approx(true.max()))
    assert found.range.clipped == pytest.approx((true > found.range.holds[1]).mean(), abs=0.01)
    assert found.range.holds[1] == pytest.approx(255 * found.range.scale)
    assert "clipped" in found.summary and "Calibrate" in found.advice[0]
    after = next(layer for layer in found.layers if layer.name == "Conv_5")
    assert after.whole_db < 10 < 30 < after.local_db


def test_a_pool_that_inherits_a_bad_range_is_not_blamed(files, tmp_path):
    model = onnx.load(files[0])
    scale = next(item for item in model.graph.initializer if item.name == "Relu_1_scale")
    scale.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(scale) / np.float32(8), scale.name))
    onnx.save(model, tmp_path / "bad.onnx")
    found = explain(tmp_path / "bad.onnx", files[1])
    assert min(found.layers, key=lambda layer: layer.local_db).name == "MaxPool_2"
    assert found.suspect == "Conv_0"


def test_other_preprocessing_is_laid_to_the_input(files):
    found = explain(*files, spoil=lambda image: image[:, ::-1].copy())
    assert (found.suspect, found.cause) == ("image", "input")


def test_wrong_weights_that_do_little_harm_do_not_hide_a_worse_fault(files, tmp_path):
    bad = Planter(files[0]).plant("dead_channel", "Conv_8", tmp_path / "bad.onnx")
    found = explain(bad, files[1], spoil=lambda image: -image)
    assert (found.cause, "Conv_8" in found.notes[0]) == ("input", True)


def test_the_overflowing_bias_of_a_dead_channel_is_no_fault(tmp_path):
    network = residual_network()
    for constant, value in zip(network.graph.initializer[:2], (1e-12, -1), strict=True):
        values = numpy_helper.to_array(constant).copy()
        values[0] = value
        constant.CopyFrom(numpy_helper.from_array(values, constant.name))
    onnx.save(network, tmp_path / "float.onnx")
    unsigned = {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8}
    model = quantise(tmp_path / "float.onnx", tmp_path / "int8.onnx", noise(16), **unsigned)
    assert load_graph(model)._constant("c1_quantized")[0] == -(2**31)
    assert explain(model, tmp_path / "float.onnx").cause is None


def test_a_fault_that_only_one_input_of_three_shows_is_found(files):
    assert explain(*files, images=[IMAGE, IMAGE * 8, IMAGE / 2]).cause is not None


def test_outputs_that_differ_with_no_faulty_layer_are_spread(files):
    found = explain(*files, differs=lambda *_: True)
    assert (found.suspect, found.cause) == (None, "spread")
    assert "no single layer is at fault; the error grows most at" in found.summary


def test_parts_give_the_same_figures_and_tell_their_progress(files):
    said = []
    assert explain(*files, room=4000, say=said.append) == explain(*files)
    assert len(said) > 3 and said[-1].endswith(f"part {len(said)} of {len(said)}")


@pytest.mark.parametrize(
    ("other", "why"), [({"width": 4}, r"'Relu_1' is \[1, 8, 16, 16\]"), ({"seed": 1}, "unrelated values")]
)
def test_another_network_is_refused(files, tmp_path, other, why):
    onnx.save(residual_network(**other), tmp_path / "other.onnx")
    with pytest.raises(Mismatch, match=f"do not match.*{why}"):
        explain(files[0], tmp_path / "other.onnx")


def test_scores_near_zero_are_no_fault_of_their_sigmoid(tmp_path):
    graph = Graph()
    shifted = graph.add("Add", "image", graph.constant(np.full((3, 1, 1), -8, "float32")))
    graph.add("Sigmoid", shifted, output="scores")
    onnx.save(graph.model("gate", SIDE, "scores", [1, 3, SIDE, SIDE]), tmp_path / "float.onnx")
    images = [image * 2 + shift for image, shift in zip(noise(2), (0, 11), strict=True)]
    found = explain(
        quantise(tmp_path / "float.onnx", tmp_path / "int8.onnx", images), tmp_path / "float.onnx"
    )
    assert (found.layers[-1].local_db < 1, found.cause) == (True, None)


def test_a_branch_that_reads_an_outer_tensor_is_run_alone_too(tmp_path):
    def network(op):
        result = [helper.make_tensor_value_info("inner", 1, None)]
        branch = helper.make_graph([helper.make_node(op, ["Tanh_0"], ["inner"])], "branch", [], result)
        graph = Graph()
        graph.add("Tanh", "image")
        chosen = graph.add("If", graph.constant(np.array(True)), then_branch=branch, else_branch=branch)
        graph.add("Neg", graph.add("Exp", chosen), output="y")
        onnx.save(graph.model("branching", SIDE, "y", [1, 3, SIDE, SIDE]), tmp_path / f"{op}.onnx")
        return tmp_path / f"{op}.onnx"

    assert explain(network("Abs"), network("Neg")).suspect == "If_1"


@pytest.fixture
def lite_files(tmp_path):
    def write(change=lambda model, tensors: None, ends="int8"):
        (tmp_path / "float.tflite").write_bytes(lite.silu_network())
        model = lite.unpacked(lite.quantised(lite.silu_network(), ends))
        change(model, {tensor.name.decode(): tensor for tensor in model.subgraphs[0].tensors})
        (tmp_path / "int8.tflite").write_bytes(lite.packed(model))
        return tmp_path / "int8.tflite", tmp_path / "float.tflite", lite.noise(1, seed=5)

    return write


@pytest.mark.parametrize("ends", ["int8", "float32"])
def test_a_healthy_tflite_is_cleared(lite_files, ends):
    found = explain(*lite_files(ends=ends))
    assert (found.cause, len(found.layers)) == (None, 15)


@pytest.mark.parametrize("name", ["block1/conv", "block1/silu"])
@pytest.mark.parametrize("factor", [1 / 8, 30])
def test_a_tflite_range_is_laid_to_its_writer_and_not_to_its_readers(lite_files, name, factor):
    def rescale(model, tensors):
        tensors[name].quantization.scale = [tensors[name].quantization.scale[0] * factor]

    found = explain(*lite_files(rescale))
    assert (found.suspect, found.cause, found.notes) == (name, "layer", [])


def test_a_dead_tflite_channel_is_named(lite_files):
    def kill(model, tensors):
        buffer = model.buffers[tensors["block2/conv/kernel"].buffer]
        buffer.data = np.array(buffer.data, "uint8").reshape(lite.WIDTH, -1)
        buffer.data[5] = 0
        buffer.data = buffer.data.ravel()

    found = explain(*lite_files(kill))
    assert (found.suspect, found.cause) == ("block2/conv", "weights") and "channel 5" in found.summary


def test_a_model_stripped_of_its_names_is_refused(lite_files):
    def strip(model, tensors):
        for name in tensors.keys() - {"image"}:
            tensors[name].name = None

    with pytest.raises(CannotLook, match="share no tensor names"):
        explain(*lite_files(strip))


def test_the_hosts_runtime_may_refuse_or_die_without_harm(files):
    model, feeds = files[1].read_bytes(), [{"image": IMAGE}]
    with HostCpu() as cpu:
        with pytest.raises(CannotLook, match=r"cannot run the model: .*protobuf"):
            cpu(b"no model at all", feeds)
        assert np.array_equal(cpu(model, feeds), run_here(model, feeds))
        cpu._process.kill()
        with pytest.raises(CannotLook, match="crashed with SIGKILL"):
            cpu(model, feeds)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(*[arrays("float32", 4)] * 2)
def test_decibels_are_always_a_figure_and_only_equal_tensors_are_sure_of_the_best(one, other):
    assert decibels(one, one.copy()) == 100 and -100 <= decibels(one, other) <= 100
    if np.isfinite(one).all() and not np.isfinite(other).all():
        assert decibels(one, other) == -100
