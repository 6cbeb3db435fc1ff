"""Brings a record's line from an earlier release up to date. No other code knows of earlier releases."""

from typing import Any

from farm.results import Metric

# The first release recorded neither the kind of a check nor its metric.
_TIMING_CHECKS = ("max_ms", "min_speedup", "regression")
_LIMITED_BY = {"max_ms": "latency", "min_top1": "top1"}


def upgrade(fields: dict[str, Any]) -> dict[str, Any]:
    """Add the fields that the line's release did not write. Nothing that it did write is changed."""
    if fields.get("event") == "start":
        fields["scope_is_known"] = "scope" in fields
    elif fields.get("event") == "case" and "spoiled" not in fields:
        checks = fields.get("checks", ())
        if "metrics" not in fields:
            _from_first_release(fields)
        warnings = (one.partition("throttled: ") for one in fields.get("warnings", ()))
        fields["throttled"] = next((why for before, _, why in warnings if not before), None)
        excused = any(check["passed"] is None and check.get("kind") == "timing" for check in checks)
        if excused and fields["status"] == "failed":
            fields["spoiled"] = "its times could not be judged"
    return fields


def _from_first_release(case: dict[str, Any]) -> None:
    inputs = [answer["name"] for answer in case.get("inputs", ())]
    for check in case.get("checks", ()):
        name, detail = check["name"], check.get("detail") or ""
        about = (one for one in inputs if name.endswith(f" {one}") or detail.startswith(f"{one}:"))
        check.setdefault("kind", "timing" if name in _TIMING_CHECKS else None)
        check.setdefault("metric", _LIMITED_BY.get(name))
        check.setdefault("input", next(about, None))
    if accuracy := case.get("accuracy"):
        top1 = Metric.built_in("top1", accuracy["top1"], interval=accuracy["top1_interval"])
        case["metrics"] = {top1.name: top1}
    if ab := (case.get("trend") or {}).get("ab"):
        ab.setdefault("verdict", "worse" if ab["slower"] else "same")
