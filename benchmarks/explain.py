"""`farm explain` on planted faults, beside "the first layer over a threshold" and qdq_loss_debug.

Options: --photos FOLDER for calibration and trials, and --yolo FILE for a real int8 .tflite in place of ours.
With --every, only the delegate is tried, with each fault that it can plant in turn.
"""

import argparse
import random
import resource
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import GraphOptimizationLevel, SessionOptions
from onnxruntime.quantization import qdq_loss_debug as peer

from benchmarks.explain_networks import mobilenet_v2, photos, resnet18
from benchmarks.figure import Figure, conclude, cost_of
from farm.explain.cpu import run_here
from farm.explain.graph import load_graph
from farm.explain.quantised import explain_quantised
from tests.explain import lite
from tests.explain.lab import DelegateLab
from tests.explain.planting import Planter, quantise, reader
from tests.support import FARM
from tests.support.boards import OpenSsh
from tests.support.workspace import Workspace

SIDE, CALIBRATION, HEALTHY, FAULTS_OF_A_KIND, DELEGATE_FAULTS = 128, 20, 20, 6, 3
THRESHOLDS = {"17 dB (cosine 0.99)": 17, "10 dB": 10}

# What its manual has a user run: both models' activations, their errors, and the weights' errors.
_PEER = """
import sys, numpy, onnxruntime
from onnxruntime.quantization import qdq_loss_debug as debug
quantised, reference, image = sys.argv[1:]
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
def activations(model):
    debug.modify_model_output_intermediate_tensors(model, model + ".all")
    return debug.collect_activations(model + ".all", [{"image": numpy.load(image)}], options)
matched = debug.create_activation_matching(activations(quantised), activations(reference))
debug.compute_activation_error(matched)
debug.compute_weight_error(debug.create_weight_matching(reference, quantised))
"""


def peer_errors(model: Path, reference: Path, image) -> dict[str, dict[str, float]]:
    options = SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads, options.graph_optimization_level = (
        1,
        GraphOptimizationLevel.ORT_DISABLE_ALL,
    )

    def activations(path):
        if not (augmented := path.with_suffix(".all")).exists() or path == model:
            peer.modify_model_output_intermediate_tensors(path, augmented)
        return peer.collect_activations(str(augmented), reader([image]), options)

    return peer.compute_activation_error(
        peer.create_activation_matching(activations(model), activations(reference))
    )


def accused(model: Path, reference: Path, image, fed) -> dict[str, str | None]:
    """The layer that each rule accuses. `fed` is what the quantised model gets in place of `image`."""
    graph = load_graph(model)
    found = explain_quantised(
        graph, load_graph(reference), [({"image": fed}, {"image": image})], run_here, differs=lambda _: False
    )
    named = {"farm explain": found.suspect}
    for title, limit in THRESHOLDS.items():
        named[f"first under {title}"] = next((one.name for one in found.layers if one.whole_db < limit), None)
    # It feeds both models alike, and names tensors, so it is credited with the layer that each belongs to.
    errors = peer_errors(model, reference, fed)
    for key, limit in (("qdq_err", 20), ("xmodel_err", 10)):
        db, tensor = min((each[key], tensor) for tensor, each in errors.items() if key in each)
        borders = {graph.settled(name) for name in errors if name in graph.live} | {"image"}
        layer = graph.layer(graph.settled(tensor), borders).name if tensor in graph.live else tensor
        named[f"qdq_loss_debug's {key}"] = layer if db < limit else None
    return named


def planted_faults(tmp: Path, network, images) -> list[Figure]:
    reference, healthy = tmp / f"{network.__name__}.onnx", tmp / "int8.onnx"
    onnx.save(network(SIDE), reference)
    quantise(reference, healthy, images[:CALIBRATION])
    choose, others = random.Random(0), images[CALIBRATION:]
    right, wronged, trials = Counter(), Counter(), 0
    for fault in (*Planter.FAULTS, "preprocessing") * FAULTS_OF_A_KIND:
        model, layer, image = healthy, "image", choose.choice(others)
        fed = image[:, ::-1].copy() if fault == "preprocessing" else image
        if fault != "preprocessing":
            planter = Planter(healthy)
            model = planter.plant(fault, layer := choose.choice(planter.places(fault)), tmp / "bad.onnx")
        named = accused(model, reference, image, fed)
        right.update({rule: int(name == layer) for rule, name in named.items()})
        trials += 1
        if named["farm explain"] != layer:
            print(f"missed: {fault} at {layer} of {network.__name__}, laid to {named['farm explain']}")
    for image in others[:HEALTHY]:
        wronged.update(
            {rule: int(bool(name)) for rule, name in accused(healthy, reference, image, image).items()}
        )
    return [
        figure
        for rule in right
        for title, ours in [(f"{network.__name__}, {rule}:", rule == "farm explain")]
        for figure in (
            Figure(f"{title} % of {trials} named", 100 * right[rule] / trials, least=95 if ours else None),
            Figure(f"{title} % of healthy accused", 100 * wronged[rule] / HEALTHY, most=5 if ours else None),
        )
    ]


def cost(tmp: Path, images) -> list[Figure]:
    """Whole processes, on ResNet-18 at 224 pixels. The least CPU time of three runs counts."""
    onnx.save(resnet18(224), tmp / "float.onnx")
    quantise(tmp / "float.onnx", tmp / "int8.onnx", images[1:])
    np.save(tmp / "x.npy", images[1])

    def measured(command):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        peak_mb = cost_of(command, tmp).peak_mb
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak_mb

    ours = [*FARM, "explain", "int8.onnx", "--against", "float.onnx", "--input", "x.npy"]
    theirs = [sys.executable, "-c", _PEER, "int8.onnx", "float.onnx", "x.npy"]
    (seconds, peak_mb), (peer_seconds, _) = map(
        min, zip(*((measured(ours), measured(theirs)) for _ in range(3)), strict=True)
    )
    return [
        Figure("resnet18 at 224: CPU seconds", seconds),
        Figure("resnet18 at 224: as a multiple of qdq_loss_debug's", seconds / peer_seconds, most=2),
        Figure("resnet18 at 224: peak MB, as twice the larger of its two processes", 2 * peak_mb, most=1500),
    ]


def delegate_faults(
    tmp: Path, yolo: Path | None, folder: Path | None, *, every: bool = False
) -> list[Figure]:
    path = tmp / "yolo.tflite"
    path.write_bytes(yolo.read_bytes() if yolo else lite.quantised(lite.silu_network(blocks=63)))
    graph, image = load_graph(path), None
    if yolo:
        (photo,) = photos(folder, lite.unpacked(path.read_bytes()).subgraphs[0].tensors[0].shape[1], 1)
        image = np.interp(photo, (photo.min(), photo.max()), (0, 1)).transpose(0, 2, 3, 1).astype("float32")
    gates = [
        node for node in graph.nodes if node.op == "LOGISTIC" and graph.is_read_only_by(node.name, ["MUL"])
    ]
    plain = [*gates, *(graph.readers[node.name][0] for node in gates)]
    choose, figures = random.Random(0), []
    with OpenSsh(tmp / "board") as board:
        lab = DelegateLab(Workspace(tmp / "workspace"), board, path.read_bytes(), image)
        for kind, nodes in (("plain", plain), ("fused", gates)):
            names = [node.name for node in (nodes if every else choose.sample(nodes, DELEGATE_FAULTS))]
            found = [lab.explain(name, fused=kind == "fused")[1] for name in names]
            missed = [(name, one) for one, name in zip(found, names, strict=True) if one["suspect"] != name]
            for name, one in missed:
                print(f"missed the {kind} fault in {name}: it named {one['suspect']}")
            named = len(names) - len(missed)
            title = f"{len(graph.nodes)} operators over ssh, {kind} faults:"
            figures.append(Figure(f"{title} found of {len(names)}", named, least=len(names)))
            figures.append(Figure(f"{title} most launches", max(one["launches"] for one in found), most=12))
        return [*figures, Figure("the healthy delegate: exit code", lab.explain()[0], most=0)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--yolo", type=Path)
    parser.add_argument("--every", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.every:
            conclude(delegate_faults(Path(folder), options.yolo, options.photos, every=True))
        images = photos(options.photos, SIDE, CALIBRATION + HEALTHY)
        figures = [
            figure
            for network in (resnet18, mobilenet_v2)
            for figure in planted_faults(Path(folder), network, images)
        ]
        figures += cost(Path(folder), photos(options.photos, 224, 9))
        conclude(figures + delegate_faults(Path(folder), options.yolo, options.photos))
