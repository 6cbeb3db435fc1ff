"""Loads and calls a user's `FILE.py:NAME`. Whatever it raises becomes a message with its line."""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from farm.config.preprocess import Function
from farm.errors import CaseFailure
from farm.text import did_you_mean, file_name, shown

# Boards run in threads, and a user's function need not be safe in them.
_ONE_AT_A_TIME = threading.RLock()
_neighbours: dict[Path, dict[str, ModuleType]] = {}


def load_function(function: Function) -> Callable[..., Any]:
    try:
        source = function.file.read_bytes()
    except OSError as error:
        raise CaseFailure(f"{shown(function.file)}: cannot be read: {error.strerror}") from None
    with _beside(function.file):
        names = vars(_module(function.file, source))
    found: Callable[..., Any] | None = names.get(function.name)
    if not callable(found):
        own = [name for name, value in names.items() if callable(value) and name != "print"]
        raise CaseFailure(
            f"{shown(function.file)} has no function '{function.name}'; {did_you_mean(function.name, own)}"
        )
    return found


def call_function(function: Function, subject: str, *arguments: Any) -> Any:
    loaded = load_function(function)
    try:
        with _beside(function.file):
            return loaded(*arguments)
    except (Exception, SystemExit) as error:
        raise _failure(function.file, f"{function.name}, given {subject},", error) from None


@contextmanager
def _beside(file: Path) -> Iterator[None]:
    """The modules beside a file are its own: another suite, or the gate's base, may use their names too."""
    folder = file.parent
    with _ONE_AT_A_TIME:
        if str(folder) in sys.path:  # the rest of the program may rely on them
            yield
            return
        own, before = _neighbours.setdefault(folder, {}), set(sys.modules)
        sys.modules.update({name: module for name, module in own.items() if name not in before})
        sys.path.append(str(folder))
        try:
            yield
        finally:
            with suppress(ValueError):
                sys.path.remove(str(folder))
            for name in set(sys.modules) - before:
                if _is_in(folder, name):
                    own[name] = sys.modules.pop(name)


def _is_in(folder: Path, name: str) -> bool:
    """Whether the module came from this folder itself, and not from a virtual environment within it."""
    path, top = Path(getattr(sys.modules.get(name), "__file__", None) or ""), name.partition(".")[0]
    return path == folder / f"{top}.py" or path.is_relative_to(folder / top)


@lru_cache(maxsize=32)
def _module(file: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"farm_function_{file_name(str(file))}".replace("-", "_"))
    # Standard output may be carrying `--json -`.
    vars(module).update(__file__=str(file), print=_print_to_stderr)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise _failure(file, "loading it", error) from None
    return module


def _print_to_stderr(*values: object, **options: Any) -> None:
    print(*values, **{"file": sys.stderr, **options})


def _failure(file: Path, doing: str, error: BaseException) -> CaseFailure:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)
    ]
    line = lines[-1] if lines else getattr(error, "lineno", None)
    place = f"{shown(file)}:{line}" if line else shown(file)
    fix = "install that module" if isinstance(error, ModuleNotFoundError) else "mend the function"
    return CaseFailure(f"{place}: {doing} raised {type(error).__name__}: {str(error)[:300]}; {fix}")
