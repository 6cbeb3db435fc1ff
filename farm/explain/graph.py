"""A model's graph in terms that ONNX and TensorFlow Lite share, and its division into layers."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from farm.errors import FarmError
from farm.tensors.raw import Tensor
from farm.text import shown

_FULL_BIAS = 2**31 - 2**8

Array = NDArray[Any]
Values = dict[str, Array]  # by tensor
# Runs a model file's bytes on each feed, and gives each one's outputs. Both are in the model's order.
Runner = Callable[[bytes, Sequence[Values]], Sequence[Sequence[Array]]]


class CannotLook(FarmError):
    """There is no way to see this model's layers. The message says why, and what to do instead."""


class Mismatch(CannotLook):
    """The two files are not the same network."""

    @classmethod
    def of(cls, model: "Graph", reference: "Graph", why: str) -> "Mismatch":
        what = f"{model.path.name} and {reference.path.name} do not match: {why}"
        return cls(what, advice="give the very file that was quantised as the reference")


@dataclass(frozen=True)
class Grid:
    """The real values that a quantised tensor can hold."""

    scale: float
    zero_point: int
    dtype: np.dtype[Any]

    @property
    def holds(self) -> tuple[float, float]:
        ends = np.iinfo(self.dtype)
        return (ends.min - self.zero_point) * self.scale, (ends.max - self.zero_point) * self.scale

    def real(self, raw: Array) -> Array:
        return (raw.astype(np.float32) - self.zero_point) * np.float32(self.scale)

    def raw(self, real: Array) -> Array:
        ends = np.iinfo(self.dtype)
        stepped: Array = np.rint(np.nan_to_num(real) / self.scale) + self.zero_point
        return stepped.clip(ends.min, ends.max).astype(self.dtype)


@dataclass(frozen=True)
class Weight:
    values: Array  # dequantised
    step: Array | None = None  # broadcasts over `values`; None for floats

    @classmethod
    def quantised(cls, raw: Array, scale: Array, zero_point: Array, axis: int) -> "Weight":
        def spread(each: Array) -> Array:
            sides = [1] * raw.ndim
            sides[axis if raw.ndim > 1 else 0] = -1
            return each.astype(np.float32).reshape(sides if each.size > 1 else ())

        step = spread(scale)
        values = (raw.astype(np.float32) - spread(zero_point)) * step
        if raw.dtype == np.int32:
            # The bias of a dead channel overflows its tiny scale. Its layer's error shows if that matters.
            step = np.where(np.abs(raw.astype(np.int64)) >= _FULL_BIAS, np.inf, step)
        return cls(values, step)


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Layer:
    """The nodes that compute one compared tensor from earlier compared tensors."""

    tensor: str
    sources: tuple[str, ...]
    nodes: tuple[Node, ...]
    main: Node | None  # the one that it is named after; None for an input that is only converted

    @property
    def name(self) -> str:
        return self.main.name if self.main else next(iter(self.sources), self.tensor)

    @property
    def op(self) -> str:
        return self.main.op if self.main else "Input"


class Graph(ABC):
    """Tensors go by unique names. `nodes` are those that depend on an input, in an order that can run."""

    format: ClassVar[str]
    CONVERSIONS: ClassVar[Collection[str]]  # change only how a value is stored
    CLAMPS: ClassVar[Collection[str]]  # quantisers fold these into the range of the layer before
    ACTIVATIONS: ClassVar[Collection[str]]
    PROBABILITIES: ClassVar[Collection[str]]  # give 0 to 1, whatever the calibration data

    def __init__(self, path: Path, nodes: Sequence[Node], inputs: list[str], outputs: list[str]) -> None:
        self.path, self.inputs, self.outputs = path, inputs, outputs
        self.writers = {tensor: node for node in nodes for tensor in node.outputs}
        self.live = set(inputs)
        self.nodes: list[Node] = []
        self.readers: dict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if self.live.intersection(node.inputs):
                self.nodes.append(node)
                self.live.update(node.outputs)
                for tensor in dict.fromkeys(node.inputs):
                    self.readers[tensor].append(node)

    @abstractmethod
    def grid(self, tensor: str) -> Grid | None:
        """The quantisation of a tensor that is stored as integers."""

    @abstractmethod
    def weights(self, node: Node) -> list[Weight]: ...

    @abstractmethod
    def names(self) -> dict[str, str]:
        """Each tensor that may have a twin in another file, by the name that it would have there."""

    @abstractmethod
    def exposable(self) -> list[str]:
        """The tensors that can be made outputs without changing which kernels a board picks."""

    @abstractmethod
    def sizes(self, feed: Values) -> dict[str, int]:
        """The bytes of each tensor that holds real numbers. Shapes and indices are left out."""

    @abstractmethod
    def exposing(self, tensors: Sequence[str]) -> bytes:
        """The whole model, with these outputs."""

    @abstractmethod
    def isolating(self, layers: Sequence[Layer], feed: Values) -> bytes:
        """A model of these layers side by side, with an output for each. Its inputs are those of `feed`."""

    def real(self, tensor: str, array: Array) -> Array:
        grid = self.grid(tensor)
        return grid.real(array) if grid else array

    def tensors(self, values: Values) -> list[Tensor]:
        """As runtimes and tasks pass them around. Real values need no scale."""
        return [
            replace(Tensor.from_array(array, name), scale=grid.scale, zero_point=grid.zero_point)
            if array.dtype.kind in "iu" and (grid := self.grid(name))
            else Tensor.from_array(array, name)
            for name, array in values.items()
        ]

    def feed(self, tensors: Sequence[Tensor]) -> Values:
        return dict(zip(self.inputs, (tensor.raw() for tensor in tensors), strict=True))

    def stored(self, tensor: str, real: Array, like: Array) -> Array:
        """Real values as this tensor stores them."""
        grid = self.grid(tensor)
        return (grid.raw(real) if grid else real.astype(like.dtype, copy=False)).reshape(like.shape)

    def rounded_to(self, tensor: str) -> Grid | None:
        """The grid that a tensor's values lie on, even if it has been dequantised since."""
        while not (grid := self.grid(tensor)):
            writer = self.writers.get(tensor)
            if not writer or writer.op not in self.CONVERSIONS:
                return None
            tensor = writer.inputs[0]
        return grid

    def is_read_only_by(self, tensor: str, ops: Collection[str]) -> bool:
        readers = self.readers.get(tensor, [])
        return bool(readers) and tensor not in self.outputs and all(node.op in ops for node in readers)

    def settled(self, tensor: str) -> str:
        """The tensor as later layers read it: after any quantising and dequantising."""
        while self.is_read_only_by(tensor, self.CONVERSIONS):
            tensor = self.readers[tensor][0].outputs[0]
        return tensor

    @cached_property
    def _order(self) -> dict[Node | None, int]:
        return {None: -1} | {node: position for position, node in enumerate(self.nodes)}

    def layers(self, tensors: Collection[str]) -> list[Layer]:
        """A layer for each of these tensors, in the graph's order."""
        ordered = sorted(tensors, key=lambda tensor: self._order[self.writers.get(tensor)])
        borders = {*tensors, *self.inputs}
        return [self.layer(tensor, borders) for tensor in ordered]

    def layer(self, tensor: str, borders: Collection[str]) -> Layer:
        if tensor in self.inputs:
            return Layer(tensor, (tensor,), (), None)
        nodes = {self.writers[tensor]}
        sources: dict[str, None] = {}
        pending = list(nodes)
        while pending:
            for source in pending.pop().inputs:
                if source in borders:
                    sources[source] = None
                elif source in self.live and (writer := self.writers[source]) not in nodes:
                    nodes.add(writer)
                    pending.append(writer)
        ordered = tuple(sorted(nodes, key=self._order.__getitem__))
        computing = [node for node in ordered if node.op not in self.CONVERSIONS]
        chief = [node for node in computing if node.op not in self.ACTIVATIONS] or computing
        is_input = not chief and all(source in self.inputs for source in sources)
        return Layer(tensor, tuple(sources), ordered, None if is_input else (chief or ordered)[-1])

    def read(self, run: Runner, feeds: Sequence[Values], tensors: Sequence[str]) -> list[Values]:
        """For each feed: these tensors, and the model's own inputs and outputs, from a whole run."""
        wanted = list(dict.fromkeys([*self.outputs, *(name for name in tensors if name not in self.inputs)]))
        results = run(self.exposing(wanted), feeds)
        return [feed | self._named(wanted, given) for feed, given in zip(feeds, results, strict=True)]

    def alone(self, run: Runner, layers: Sequence[Layer], known: Sequence[Values]) -> list[Values]:
        """What each layer makes of the `known` values of its sources."""
        if not (layers := [layer for layer in layers if layer.nodes]):
            return [{} for _ in known]
        feeds = [{name: values[name] for layer in layers for name in layer.sources} for values in known]
        results = run(self.isolating(layers, feeds[0]), feeds)
        return [self._named([layer.tensor for layer in layers], given) for given in results]

    def _named(self, tensors: Sequence[str], arrays: Sequence[Array]) -> Values:
        if len(arrays) != len(tensors):
            raise CannotLook(
                f"{self.path.name} gave {len(arrays)} of the {len(tensors)} tensors that were asked for"
            )
        return dict(zip(tensors, arrays, strict=True))


def load_graph(path: Path) -> Graph:
    """An ONNX or TensorFlow Lite file."""
    with path.open("rb") as file:
        is_lite = file.read(8)[4:] == b"TFL3"
    module, name, extra = ("lite", "LiteGraph", "litert") if is_lite else ("onnx", "OnnxGraph", "demo")
    try:
        graph: Graph = getattr(import_module(f"farm.explain.{module}_graph"), name)(path)
    except ImportError as error:
        raise CannotLook(
            f"the host lacks {error.name}", advice=f"install npu-farm with its `{extra}` extra"
        ) from None
    except CannotLook:
        raise
    except Exception as error:  # the libraries' errors share no narrower class
        raise CannotLook(f"{shown(path)} cannot be read as a graph: {str(error)[:200]}") from None
    return graph


def in_parts(layers: Sequence[Layer], sizes: Mapping[str, int], room: float) -> Iterator[list[Layer]]:
    """Runs of layers whose tensors fit in `room` bytes. A layer that is larger is a part of its own."""
    part: list[Layer] = []
    held: set[str] = set()
    used = 0
    for layer in layers:
        needs = {layer.tensor, *layer.sources}
        if part and used + sum(sizes.get(name, 0) for name in needs - held) > room:
            yield part
            part, held, used = [], set(), 0
        part.append(layer)
        used += sum(sizes.get(name, 0) for name in needs - held)
        held |= needs
    if part:
        yield part


def tensors_of(layers: Sequence[Layer]) -> list[str]:
    return list(dict.fromkeys(name for layer in layers for name in (*layer.sources, layer.tensor)))
