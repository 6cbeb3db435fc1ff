import json

from farm.history.record import read_run
from farm.results import Check
from tests.support.stored_runs import case, store


def as_released(reports, result, *newer, check_keys=()):
    """Store a case without the fields that came later, and read it."""
    record = store(reports, result) / "record.jsonl"
    start, line, end = record.read_text().splitlines()
    fields = {
        key: value for key, value in json.loads(line).items() if key not in ("spoiled", "throttled", *newer)
    }
    fields["checks"] = [{k: v for k, v in check.items() if k not in check_keys} for check in fields["checks"]]
    record.write_text("\n".join([start, json.dumps(fields), end, ""]))
    return read_run(record.parent).cases[0]


def test_checks_of_the_first_release_get_their_kind_metric_and_input(tmp_path):
    checks = [Check(name="max_ms", passed=False), Check(name="top1 cat.jpg", passed=True)]
    stored = case(9, status="failed", checks=checks, inputs=[{"name": "cat.jpg"}])
    read = as_released(tmp_path, stored, "metrics", check_keys=("kind", "metric", "input"))
    assert [(check.kind, check.metric, check.input) for check in read.checks] == [
        ("timing", "latency", None),
        (None, None, "cat.jpg"),
    ]
    assert read.has_fair_figures


def test_throttling_is_read_from_what_a_release_did_record(tmp_path):
    checks = [
        Check(name="max_ms", kind="timing", passed=None),
        Check(name="m", kind="resource", passed=False),
    ]
    assert not as_released(tmp_path, case(9, status="failed", checks=checks)).has_fair_figures
    assert as_released(tmp_path, case(9, warnings=["a", "throttled: it is hot"])).throttled == "it is hot"
    assert as_released(tmp_path, case(9, warnings=["a"])).throttled is None
