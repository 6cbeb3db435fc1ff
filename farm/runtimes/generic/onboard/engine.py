"""The interface that the measuring loop needs of a runtime, and the arrays that it is fed."""

import importlib
import sys
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

MISSING_LIBRARY = 97

Json = Dict[str, Any]


class Input(NamedTuple):
    name: str
    shape: List[Optional[int]]  # None for a dynamic dimension
    dtype: Any


def load(*names: str) -> Any:
    problems = []
    for name in names:
        try:
            return importlib.import_module(name)
        except ImportError as error:
            problems.append(str(error))
    print("; ".join(problems), file=sys.stderr)
    sys.exit(MISSING_LIBRARY)


class Engine:
    version = ""

    def __init__(self, request: Json) -> None:
        self.request = request
        self.inputs: List[Input] = []
        self.devices: Dict[str, List[str]] = {}
        self.notes: List[str] = []

    def open(self) -> None:
        """Load the model, and fill `inputs`."""
        raise NotImplementedError

    def fit(self, arrays: List[Any]) -> None:
        """Get ready for inputs of these shapes."""

    def feed(self, arrays: List[Any]) -> None:
        raise NotImplementedError

    def invoke(self) -> None:
        raise NotImplementedError

    def nodes(self, warmup: int) -> Optional[List[Json]]:
        """The `name`, `op` and `ms` of what has run so far, and `by` what. None if that cannot be told."""
        raise NotImplementedError

    def outputs(self) -> List[Tuple[Json, Any]]:
        raise NotImplementedError


def arrays_for(engine: Engine, given: List[Json]) -> List[Any]:
    """An array for each of the model's inputs, in its order. A tensor with no name feeds the first."""
    numpy = load("numpy")
    by_name = {_known_name(engine, spec["name"]): spec for spec in given}
    written = engine.request["shapes"] if len(given) < len(engine.inputs) else {}
    shapes = {_known_name(engine, name): shape for name, shape in written.items()}
    arrays = []
    for item in engine.inputs:
        spec = by_name.get(item.name)
        if spec and spec["file"]:
            values = numpy.fromfile(spec["file"], spec["dtype"])
            shape = spec["shape"] if spec["shape"] is not None else _fixed_shape(engine, item, values.size)
            arrays.append(values.reshape(shape))
        elif spec:
            arrays.append(numpy.zeros(spec["shape"], item.dtype))
        else:
            arrays.append(numpy.zeros(shapes.get(item.name) or _fixed_shape(engine, item, None), item.dtype))
        note = "'{}' was made up of zeros".format(item.name)
        if not (spec and spec["file"]) and any(other["file"] for other in given) and note not in engine.notes:
            engine.notes.append(note)
    return arrays


def _known_name(engine: Engine, name: str) -> str:
    names = [item.name for item in engine.inputs]
    for candidate in (name or names[0], name + ":0", "serving_default_{}:0".format(name)):
        if candidate in names:
            return candidate
    sys.exit("the model has no input '{}'; choose from {}".format(name, ", ".join(names)))


def _fixed_shape(engine: Engine, item: Input, count: Optional[int]) -> List[Optional[int]]:
    """Fix the dynamic dimensions: the batch is 1, and the file's size may give one more. Else exit."""
    sides = list(item.shape)
    batched = any(len(other.shape) > 1 and other.shape[0] is None for other in engine.inputs)
    if batched and sides and sides[0] is None:
        sides[0] = 1
    if count and sides.count(None) == 1:
        return [side or -1 for side in sides]
    if None in sides:
        example = ", ".join(str(side or "N") for side in sides)
        sys.exit("the input '{0}' is dynamic; write `shapes: {{{0}: [{1}]}}`".format(item.name, example))
    return sides
