"""What the two runtimes look like to the measuring loop."""

import importlib
import sys
from typing import Any, Dict, List, NamedTuple, Optional, Tuple

MISSING_LIBRARY = 97

Json = Dict[str, Any]


class Input(NamedTuple):
    name: str
    shape: List[Optional[int]]  # None for an open side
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
