"""Maps and lists from a file, whose entries remember their lines."""

from collections.abc import Sequence
from typing import Any

SourceLine = tuple[str, int]


class Map(dict[str, Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: dict[str, SourceLine] = {}
        self.cleared: set[str] = set()  # keys left blank to take back a value that they would inherit

    @classmethod
    def nested(cls, keys: Sequence[str], value: Any, place: SourceLine) -> "Map":
        """Maps within maps that hold one value."""
        outer = cls()
        outer.put(keys[0], cls.nested(keys[1:], value, place) if keys[1:] else value, place)
        return outer

    def put(self, key: str, value: Any, place: SourceLine) -> None:
        self[key] = value
        self.places[key] = place

    def without(self, *keys: str) -> "Map":
        rest = Map()
        rest.cleared = set(self.cleared)
        for key in self:
            if key not in keys:
                rest.put(key, self[key], self.places[key])
        return rest

    def merged(self, override: "Map") -> "Map":
        """`override` wins, and maps within both merge."""
        result = self.without()
        result.cleared |= override.cleared
        for key, value in override.items():
            if value is None and result.get(key) is not None:
                result.cleared.add(key)
            if isinstance(value, Map) and isinstance(result.get(key), Map):
                value = result[key].merged(value)
            result.put(key, value, override.places[key])
        return result


class List(list[Any]):
    def __init__(self) -> None:
        super().__init__()
        self.places: list[SourceLine] = []
