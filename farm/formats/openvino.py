"""OpenVINO's IR: a graph in XML, whose weights lie beside it in a .bin of the same name."""

import re
from xml.etree.ElementTree import Element, ParseError, fromstring

from farm.formats.base import Format, precision_of, precision_text
from farm.formats.binary.window import Damaged, Span
from farm.formats.info import ModelInfo, TensorInfo

_LARGEST = 64 << 20
_KINDS = {"f": "float", "fp": "float", "bf": "bfloat", "i": "int", "u": "uint"}


def matches(file: Span) -> bool:
    return file.size <= _LARGEST and bool(
        re.match(rb"(?:<\?xml[^>]*>)?\s*<net\s[^>]*version=", file.peek(0, 1024))
    )


def read(file: Span) -> ModelInfo:
    try:
        net = fromstring(file.read(0, file.size))
    except ParseError as error:
        raise Damaged(f"is truncated or corrupt: {error}") from None
    layers: dict[str, list[Element]] = {}
    for layer in net.findall("layers/layer"):
        layers.setdefault(layer.get("type", ""), []).append(layer)
    ports = {
        (layer.get("id"), port.get("id")): _tensor(layer, port)
        for layer in net.findall("layers/layer")
        for port in layer.findall("output/port")
    }
    sources = {
        edge.get("to-layer"): (edge.get("from-layer"), edge.get("from-port"))
        for edge in net.findall("edges/edge")
    }

    def given_by(kind: str) -> list[TensorInfo]:
        return [
            _tensor(layer, port) for layer in layers.get(kind, ()) for port in layer.findall("output/port")
        ]

    results = (sources.get(layer.get("id")) for layer in layers.get("Result", ()))
    weights = precision_of((tensor.dtype, tensor.shape) for tensor in given_by("Const"))
    return ModelInfo(
        format="openvino",
        precision="int8" if "FakeQuantize" in layers else precision_text(weights, "fp32"),
        inputs=tuple(given_by("Parameter")),
        outputs=tuple(ports[source] for source in results if source in ports),
        facts={"ir_version": net.get("version", "")},
    )


def _tensor(layer: Element, port: Element) -> TensorInfo:
    shape = tuple(int(text) if (text := dim.text or "").isdecimal() else None for dim in port.findall("dim"))
    kind = re.fullmatch(r"([a-z]+)(\d+)", port.get("precision", "").lower())
    dtype = _KINDS[kind[1]] + kind[2] if kind and kind[1] in _KINDS else None
    return TensorInfo(port.get("names", "").partition(",")[0] or layer.get("name", ""), shape, dtype)


FORMAT = Format("openvino", "an OpenVINO model", matches, read, weights_suffix=".bin", only_where_named=True)
