"""The recent runs that a case's line carries for its charts, which are most of the line."""

from typing import Any


def pack_charts(fields: dict[str, Any]) -> dict[str, Any]:
    """A metric's recent runs are mostly the latency's, whose ids would treble the line. Keep the values."""
    runs = _chart_runs(fields)
    for trend in filter(None, (metric["trend"] for metric in fields.get("metrics", {}).values())):
        recent = trend["recent"]
        if recent and [point["run"] for point in recent] == runs[-len(recent) :]:
            trend["recent"], trend["recent_values"] = [], [point["value"] for point in recent]
    return fields


def unpack_charts(fields: dict[str, Any]) -> None:
    for trend in filter(None, (metric.get("trend") for metric in fields.get("metrics", {}).values())):
        if values := trend.get("recent_values"):
            points = zip(_chart_runs(fields)[-len(values) :], values, strict=True)
            trend["recent"] = [{"run": run, "value": value} for run, value in points]


def drop_charts(fields: dict[str, Any]) -> None:
    for holder in (fields, *fields.get("metrics", {}).values()):
        if trend := holder.get("trend"):
            trend["recent"] = []


def _chart_runs(fields: dict[str, Any]) -> list[str]:
    return [point["run"] for point in (fields.get("trend") or {}).get("recent", ())]
