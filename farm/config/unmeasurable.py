"""Finds the expectations that would never be judged: those left blank, and those that no case can measure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from farm.backends import BACKENDS, CPU, NPU
from farm.config.case import Unmeasurable
from farm.config.nodes import List, Map
from farm.config.suite import Target
from farm.config.validate import Entry, Keys

# An empty list means something for other keys, such as no objects in a photo.
_NEVER_EMPTY = ("top1", "in_top5", "metrics")


@dataclass(frozen=True)
class Reach:
    """Where a target could run, were all its boards enabled: each board's name with a backend."""

    target: Target
    entry: Entry
    sides: frozenset[tuple[str, str]]

    def boards(self, backend: str) -> set[str]:
        return {board for board, side in self.sides if side == backend}


def blank_keys(entry: Entry, node: Map, keys: Keys = ()) -> Iterator[str]:
    for key, value in node.items():
        is_blank = value is None or (not value and key in _NEVER_EMPTY)
        if is_blank and key not in node.cleared:
            yield str(
                entry.problem([*keys, key], "is blank, so it checks nothing; give it a value, or delete it")
            )
        elif isinstance(value, Map):
            yield from blank_keys(entry, value, [*keys, key])
        elif isinstance(value, List):
            for position, item in enumerate(value):
                yield from blank_keys(entry, item, [*keys, key, position]) if isinstance(item, Map) else ()


def blank_expectations(entry: Entry) -> Iterator[str]:
    """Among a target's keys that make checks."""
    others = [key for key in entry.data if key not in ("expect", "parse")]
    return blank_keys(entry, entry.data.without(*others))


def unmeasurable(own: Reach, benchmark: Sequence[Reach]) -> Iterator[Unmeasurable]:
    expect, entry = own.target.expect, own.entry

    def lost(keys: list[str], limit: float | str, why: str) -> Unmeasurable:
        return Unmeasurable(
            keys[0], limit, str(entry.problem(["expect", *keys], f"was never measured: {why}"))
        )

    def lacks(backend: str, *keys: str) -> str | None:
        able = [other for other in benchmark if other.boards(backend)]
        if not able:
            return f"no target runs on the {backend}; give one `backend: {backend}`, or delete this"
        if not any(_mentions(other.entry.data, ("expect", *keys)) for other in able):
            return f"it stands only on targets that do not run on the {backend}; move it to one that does"
        return None

    # One figure for both backends is measured by whichever runs.
    if isinstance(entry.data.get("expect"), Map) and isinstance(entry.data["expect"].get("max_ms"), Map):
        for backend, limit in (expect.max_ms or {}).items():
            if why := lacks(backend, "max_ms", backend):
                yield lost(["max_ms", backend], limit, why)
    if expect.placement and (why := lacks(NPU.name, "placement")):
        yield lost(["placement"], expect.placement, why)
    if expect.min_speedup:
        boards = {name: {b for other in benchmark for b in other.boards(name)} for name in BACKENDS}
        paired = [
            name for name, unit in BACKENDS.items() if unit.is_accelerator and boards[name] & boards[CPU.name]
        ]
        unpaired = "no board has both a cpu and an npu case; write `backend: [cpu, npu]`, or delete this"
        whys = [lacks(name, "min_speedup") for name in paired] or [unpaired]
        if all(whys) and (why := whys[0]):
            yield lost(["min_speedup"], expect.min_speedup, why)


def _mentions(node: object, keys: Sequence[str]) -> bool:
    """Whether a target has the key, or something above it that overrides it."""
    for key in keys:
        if not isinstance(node, Map):
            return True
        found = [value for written, value in node.items() if written.strip().lower() == key]
        if not found:
            return False
        node = found[0]
    return True
