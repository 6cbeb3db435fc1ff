"""A target's `options`, as its runtime reads them."""

from pathlib import Path
from typing import Any

from farm.config.case import Case
from farm.config.expand import named_paths
from farm.config.validate import Keys
from farm.runtimes.registry import find_runtime


def runtime_options(runtime: str, options: dict[str, Any], suite: Path) -> Any:
    return find_runtime(runtime).Options.model_validate(options, context={"folder": suite.parent})


def named_option_paths(case: Case) -> list[tuple[Keys, Path]]:
    """The files that a case's `options` name, such as firmware."""
    options = case.settings.options
    return list(named_paths(runtime_options(case.runtime, options, case.suite))) if options else []
