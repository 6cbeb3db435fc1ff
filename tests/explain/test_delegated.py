"""A model under a faulty delegate or provider against the same file on the CPU, with no board between."""

import math

import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter, load_delegate

from farm.errors import CaseFailure
from farm.explain.cpu import run_here
from farm.explain.delegated import explain_on_board
from farm.explain.findings import decibels
from farm.explain.graph import CannotLook, load_graph
from tests.explain import lite, planting


@pytest.fixture(scope="module")
def delegated(tmp_path_factory):
    library = str(lite.build_delegate(tmp_path_factory.mktemp("delegate")))

    def with_options(**options):
        def run(model, feeds):
            delegate = load_delegate(library, {key: str(value) for key, value in options.items()})
            interpreter = Interpreter(model_content=model, experimental_delegates=[delegate])
            interpreter.allocate_tensors()
            interpreter.set_tensor(interpreter.get_input_details()[0]["index"], *feeds[0].values())
            interpreter.invoke()
            return [[interpreter.get_tensor(item["index"]) for item in interpreter.get_output_details()]]

        return run

    return with_options


@pytest.fixture(scope="module", params=["int8", "float"])
def model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("lite") / "net.tflite"
    path.write_bytes(lite.quantised(lite.silu_network()) if request.param == "int8" else lite.silu_network())
    return path


def explain(path, board, image=None, room=math.inf):
    """The explanation, and how many launches it took."""
    graph, launches = load_graph(path), []
    image = lite.noise(1, seed=5)[0] if image is None else image
    grid = graph.grid(graph.inputs[0])
    feed = {graph.inputs[0]: grid.raw(image) if grid else image}

    def counted(*arguments):
        launches.append(None)
        return board(*arguments)

    def differs(ours, theirs):
        return (
            min(decibels(graph.real(name, theirs[name]), graph.real(name, ours[name])) for name in ours) < 20
        )

    (answer,) = graph.read(counted, [feed], [])
    return explain_on_board(graph, feed, answer, counted, run_here, differs=differs, room=room), len(launches)


def test_a_healthy_delegate_is_cleared_in_two_launches(model, delegated):
    found, launches = explain(model, delegated())
    assert (found.cause, launches, len(found.layers)) == (None, 2, 14)


@pytest.mark.parametrize("gain", [0.9, "nan"])
def test_every_plain_fault_is_named_in_two_launches(model, delegated, gain):
    for name, index in lite.tensor_indices(model.read_bytes()).items():
        if name.endswith(("sigmoid", "silu", "sum")):
            found, launches = explain(model, delegated(tensor=index, gain=gain))
            assert (found.suspect, found.cause, launches) == (name, "layer", 2)


@pytest.mark.parametrize("room", [math.inf, 6000])
def test_every_fused_fault_is_named_whole_or_in_parts(model, delegated, room):
    for name, index in lite.tensor_indices(model.read_bytes()).items():
        if name.endswith(("sigmoid", "silu")):
            found, launches = explain(model, delegated(tensor=index, fused=1), room=room)
            assert (found.suspect, found.cause) == (name, "fusion")
            assert "is right alone, and wrong when fused with" in found.summary
            assert launches <= 7 or room < math.inf


def test_rounding_otherwise_when_fused_is_no_fault(model, delegated):
    index = lite.tensor_indices(model.read_bytes())["block0/sigmoid"]
    found, launches = explain(model, delegated(tensor=index, fused=1, gain=0.99))
    assert (found.cause, launches > 2) == (None, True)


def test_a_board_that_runs_out_of_memory_is_given_smaller_parts(model, delegated):
    faulty = delegated(tensor=lite.tensor_indices(model.read_bytes())["block2/sum"])

    def holding(most):
        def run(model, feeds):
            if len((outputs := faulty(model, feeds))[0]) > most:
                raise CaseFailure("it crashed with SIGKILL")
            return outputs

        return run

    found, _ = explain(model, holding(6))
    assert (found.suspect, len(found.layers)) == ("block2/sum", 14)
    with pytest.raises(CannotLook, match="with its tensors as outputs: it crashed"):
        explain(model, holding(1))


def test_an_onnx_provider_is_judged_by_its_integer_kernels(tmp_path):
    onnx.save(planting.residual_network(), tmp_path / "float.onnx")
    path = planting.quantise(tmp_path / "float.onnx", tmp_path / "int8.onnx", planting.noise(8))

    def provider(model, feeds):
        """It ignores the bias of one convolution."""
        model = onnx.load_from_string(model)
        assert all("QuantizeLinear_Output" in item.name for item in model.graph.output[1:])
        del next(node for node in model.graph.node if node.name == "Conv_5").input[2]
        return run_here(model.SerializeToString(), feeds)

    (image,) = planting.noise(1)
    assert explain(path, run_here, image)[0].cause is None
    found, launches = explain(path, provider, image)
    assert (found.suspect, found.cause, launches) == ("Conv_5", "layer", 2)
