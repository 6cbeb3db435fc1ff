"""Loads and calls a user's `FILE.py:NAME`. Whatever it raises becomes a message with its line."""

import sys
import threading
import traceback
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from farm.config.preprocess import Function
from farm.errors import CaseFailure
from farm.text import did_you_mean, file_name, shown

# Boards run in threads, and a user's function need not be safe in them.
_ONE_AT_A_TIME = threading.RLock()


def load_function(function: Function) -> Callable[..., Any]:
    try:
        source = function.file.read_bytes()
    except OSError as error:
        raise CaseFailure(f"{shown(function.file)}: cannot be read: {error.strerror}") from None
    with _ONE_AT_A_TIME:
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
        with _ONE_AT_A_TIME:
            return loaded(*arguments)
    except (Exception, SystemExit) as error:
        raise _failure(function.file, f"{function.name}, given {subject},", error) from None


@lru_cache(maxsize=32)
def _module(file: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"farm_function_{file_name(str(file))}".replace("-", "_"))
    # Standard output may be carrying `--json -`.
    vars(module).update(__file__=str(file), print=_print_to_stderr)
    sys.modules[module.__name__] = module  # dataclasses look their module up there
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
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
