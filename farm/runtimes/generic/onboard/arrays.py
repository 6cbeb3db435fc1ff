"""An array for each of the model's inputs. The computer chooses them all, if it could read the model."""

import sys
from typing import Any, List, Optional

from .engine import Engine, Input, Json, load


def arrays_for(engine: Engine, given: List[Json]) -> List[Any]:
    """In the model's order. A tensor without a name is the first input's."""
    numpy = load("numpy")
    by_name = {_known_name(engine, spec["name"]): spec for spec in given}
    written = engine.request["shapes"] if len(given) < len(engine.inputs) else {}
    shapes = {_known_name(engine, name): shape for name, shape in written.items()}
    arrays = []
    for item in engine.inputs:
        spec = by_name.get(item.name)
        if spec and spec["file"]:
            values = numpy.fromfile(spec["file"], spec["dtype"])
            shape = spec["shape"] if spec["shape"] is not None else _closed(engine, item, values.size)
            arrays.append(values.reshape(shape))
        elif spec:
            arrays.append(numpy.zeros(spec["shape"], item.dtype))
        else:
            arrays.append(numpy.zeros(shapes.get(item.name) or _closed(engine, item, None), item.dtype))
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


def _closed(engine: Engine, item: Input, count: Optional[int]) -> List[Optional[int]]:
    """A batch is 1, and a file's size may give one more side. A guess at any other is no timing."""
    sides = list(item.shape)
    batched = any(len(other.shape) > 1 and other.shape[0] is None for other in engine.inputs)
    if batched and sides and sides[0] is None:
        sides[0] = 1
    if count and sides.count(None) == 1:
        return [side or -1 for side in sides]
    if None in sides:
        example = ", ".join(str(side or "N") for side in sides)
        sys.exit("the input '{0}' has open sides; write `shapes: {{{0}: [{1}]}}`".format(item.name, example))
    return sides
