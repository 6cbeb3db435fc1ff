"""The two real networks of the explain benchmark, and photos for them."""

from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageEnhance
from safetensors.numpy import load_file

from farm.demo import resnet
from farm.demo.graph import Graph
from farm.demo.workspace import WEIGHTS
from tests.support.workspace import CAT

_MOBILENET = ("timm/mobilenetv2_100.ra_in1k", "model.safetensors", "5afa12513b048c79b9147a5d210e9bdc50035481")
_STRIDES = (1, 2, 2, 2, 1, 2, 1)  # of each stage's first block


def _weights(repository, name, revision):
    return load_file(hf_hub_download(repository, name, revision=revision))


def resnet18(side):
    model = resnet.float_model(_weights(*WEIGHTS))
    for dimension in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        dimension.dim_value = side
    return model


def mobilenet_v2(side):
    weights, graph = _weights(*_MOBILENET), Graph()
    limits = [graph.constant(np.array(limit, "float32")) for limit in (0, 6)]

    def conv(x, name, norm, stride=1, clip=True):
        gain = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + 1e-5) ** -0.5
        kernel = (weights[f"{name}.weight"].T * gain).T
        offset = graph.constant(weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"])
        shape = {"strides": [stride] * 2, "pads": [kernel.shape[2] // 2] * 4}
        x = graph.add(
            "Conv", x, graph.constant(kernel), offset, group=len(kernel) if "dw" in name else 1, **shape
        )
        return graph.add("Clip", x, *limits) if clip else x

    x = conv(conv("image", "conv_stem", "bn1", 2), "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    x = conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2", clip=False)
    for block in sorted(name.removesuffix(".conv_pwl.weight") for name in weights if "conv_pwl" in name):
        stage, number = map(int, block.split(".")[1:])
        y = conv(x, f"{block}.conv_pw", f"{block}.bn1")
        y = conv(y, f"{block}.conv_dw", f"{block}.bn2", 1 if number else _STRIDES[stage])
        y = conv(y, f"{block}.conv_pwl", f"{block}.bn3", clip=False)
        x = graph.add("Add", x, y) if number else y
    x = graph.add("Flatten", graph.add("GlobalAveragePool", conv(x, "conv_head", "bn2")))
    head = (graph.constant(weights[f"classifier.{part}"]) for part in ("weight", "bias"))
    graph.add("Gemm", x, *head, transB=1, output="scores")
    return graph.model("mobilenet_v2", side, "scores", [1, 1000])


def photos(folder: Path | None, side, count):
    """The folder's photos as the networks take them. Without one, varied views of the example photo."""
    random = np.random.default_rng(0)

    def view(image):
        left, top, right, bottom = random.uniform(0, 0.3, 4)
        box = tuple(np.multiply([left, top, 1 - right, 1 - bottom], image.size * 2))
        return ImageEnhance.Contrast(image.crop(box).rotate(90 * random.integers(4))).enhance(
            random.uniform(0.8, 2)
        )

    files = sorted(folder.rglob("*.jpg"))[:count] if folder else []
    images = [Image.open(file) for file in files] or [
        view(Image.open(CAT).convert("RGB")) for _ in range(count)
    ]
    pixels = np.array([image.convert("RGB").resize((side, side)) for image in images], "float32")
    scaled = (pixels - resnet.PREPROCESS["mean"]) / resnet.PREPROCESS["std"]
    return list(np.ascontiguousarray(scaled.transpose(0, 3, 1, 2)[:, None], "float32"))
