"""Made-up runs in a reports folder, and `farm` in this process. No figure here was measured."""

import json
import random
from datetime import UTC, datetime, timedelta

from farm import results as r
from farm.cli import application
from farm.history.record import RunWriter, new_run_id


def case(ms, name="net", board="b", status="passed", driver="6.4", tick=None, metrics=(), **fields):
    return r.CaseResult(
        id=f"{name}[{board}-npu]",
        benchmark=name,
        board=board,
        backend="npu",
        status=status,
        placement="npu",
        latency_ms=ms and r.Latency(mean=ms),
        metrics={name: r.Metric.built_in(name, value) for name, value in dict(metrics).items()},
        conditions=r.Conditions(versions={"driver": driver, "kernel": "6.1.55"}, resolution_ms=tick),
        **fields,
    )


def store(reports, *parts, days_ago=0, finish=True, **fields):
    """Returns the run's folder."""
    started = datetime.now(UTC) - timedelta(days=days_ago)
    writer = RunWriter(reports, r.Run(run=new_run_id(started) + f"{started:%f}", started=started, **fields))
    for part in parts:
        writer.add(part)
    if finish:
        end = {"event": "end", "finished": started.isoformat(), "interrupted": False}
        with (writer.folder / "record.jsonl").open("a") as record:
            record.write(json.dumps(end, separators=(",", ":")) + "\n")
    return writer.folder


def unit(reports, serial, ms, lot="L", board="b", driver="6.4", limit=14, celsius=55.0, **fields):
    """One acceptance test."""
    fast = r.Check(name="max_ms", value=ms, limit=limit, passed=ms <= limit, bound="max", unit="ms")
    fast = fast.model_copy(update={"detail": None if fast.passed else f"latency is {ms} ms, over {limit} ms"})
    detail = None if driver == "6.4" else f"it is {driver}, not 6.4"
    checks = [
        r.Check(name="driver version", value=driver, limit="6.4", passed=not detail, detail=detail),
        r.Check(name="temperature", value=celsius, limit=85, passed=True, bound="max", unit="°C"),
    ]
    sheet = r.Acceptance(
        board=board,
        board_type="imx8mp",
        serial=serial,
        operator="lab",
        suite_hash="5e" * 32,
        lot=lot,
        unit_id=random.Random(serial).randbytes(8).hex(),
        versions={"driver": driver},
        checks=checks,
    )
    status = "passed" if fast.passed else "failed"
    result = case(
        ms, board=board, status=status, checks=[fast], metrics={"peak_memory": 84.0}, log="logs/a.log"
    )
    return store(reports, result, sheet, kind="accept", **fields)


def farm(reports, *words):
    """A command's JSON."""
    target = reports.parent / "result.json"
    application()([*words, "--out", str(reports), "--json", str(target)], standalone_mode=False)
    return json.loads(target.read_text())
