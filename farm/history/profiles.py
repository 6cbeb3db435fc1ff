"""A case's layers, in a file beside its record so that the record's lines stay short."""

import json
from collections.abc import Sequence
from pathlib import Path

from farm.host.files import write_whole
from farm.results import CaseResult, Layer
from farm.text import file_name


def write_layers(folder: Path, case_id: str, layers: Sequence[Layer]) -> str:
    """Returns the file's path within the run's folder."""
    name = f"profiles/{file_name(case_id)}.json"
    write_whole(folder / name, json.dumps([layer.as_json() for layer in layers]))
    return name


def read_layers(folder: Path, case: CaseResult) -> list[Layer]:
    """Empty where the case was not profiled, or the file is lost or damaged."""
    if not case.profile:
        return []
    try:
        stored = json.loads((folder / "profiles" / Path(case.profile).name).read_bytes())
        return [Layer.model_validate(fields) for fields in stored]
    except (OSError, ValueError, TypeError, RecursionError):
        return []
