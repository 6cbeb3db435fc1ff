"""A real log of `rknn_benchmark`."""

import json

import pytest

from tests.support import farm_json, shared_file


def test_a_detectors_log_as_pasted_from_a_console(tmp_path):
    expected = json.loads(shared_file("logs/rknn_benchmark/rk3566_yolov8n.json").read_text())
    lines = shared_file("logs/rknn_benchmark/rk3566_yolov8n.txt").read_text().splitlines()
    (tmp_path / "log").write_text(
        "".join(f"    {line}\r\n" for line in lines) + "    root@board /data # \r\n"
    )
    code, result = farm_json("parse", "rknn_benchmark", tmp_path / "log")
    assert (code, result["samples_ms"], result["versions"]) == (
        0,
        expected["samples_ms"],
        expected["versions"],
    )
    figures = {name: result["latency_ms"][name] for name in expected["latency_ms"]}
    assert figures == pytest.approx(expected["latency_ms"], abs=0.006)
    assert result["first_inference_ms"] == expected["warmup_ms"][0]
    assert result["metrics"]["npu_memory"]["value"] * 2**20 == expected["memory_bytes"]["dma"]
    # Its rankings are of box coordinates, and it has no table of layers.
    assert (result["topk"], result["placement"], result["warnings"]) == ([], "unknown", [])
