"""What every part of the record is made of."""

import math
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json

from farm.backends import Placement as Placement

SCHEMA = 1

Status = Literal["passed", "failed", "invalid", "error", "skipped"]
Kind = str  # the job that made a run, such as "run" or "gate"
Fact = str | int | float | bool


class Record(BaseModel):
    # Unknown fields are ignored, so that a record written by a later release still opens.
    model_config = ConfigDict(extra="ignore", frozen=True, defer_build=True, protected_namespaces=())

    def as_json(self, **selection: Any) -> dict[str, Any]:
        """Fields that any JSON reader accepts: NaN is null, and a file name's stray bytes are escaped."""
        try:
            fields: dict[str, Any] = from_json(self.model_dump_json(by_alias=True, **selection))
        except ValueError:  # pydantic refuses stray bytes
            fields = _json_safe(self.model_dump(by_alias=True, **selection))
        return fields


def _json_safe(value: Any) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {_json_safe(key): _json_safe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_json_safe(item) for item in value]
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, datetime) else value
