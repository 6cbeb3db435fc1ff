"""Compiles a model with rknn-toolkit2. It runs in the toolkit's own Python, and imports nothing of ours."""

import json
import sys
from pathlib import Path
from typing import Any

SETTINGS = "rknn_settings.json"


def built() -> Any:
    """The toolkit, with the model of the settings file compiled and not yet written."""
    try:
        from rknn.api import RKNN  # type: ignore[import-not-found]
    except ImportError as error:
        print(f"{sys.executable} cannot import rknn-toolkit2 ({error}); name a Python that can as `tool`")
        sys.exit(127)
    settings = json.loads(Path(SETTINGS).read_text(encoding="utf-8"))
    toolkit = RKNN(verbose=True)  # only then does it say where each operator will run
    for step, arguments in settings:
        require(step, getattr(toolkit, step)(**arguments))
    return toolkit


def require(step: str, status: int) -> None:
    if status:
        sys.exit(f"{step} returned {status}")


if __name__ == "__main__":
    require("export_rknn", built().export_rknn(sys.argv[1]))
