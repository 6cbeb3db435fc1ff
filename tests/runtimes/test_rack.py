"""All five boards on their usual links, in one `farm run`."""

from contextlib import ExitStack

from tests.support import rack, write
from tests.support.csk6 import Csk6
from tests.support.scene import ALL_PHOTOS, Results, counts, lay_out

LINUX_BOARDS = {
    "imx": (rack.imx8mp, rack.TFLITE, "npu"),
    "ax": (rack.ax650, rack.AXMODEL, "npu"),
    "sh": (rack.sh506, rack.PADDLE, "partial"),
    "r329-serial": (rack.r329_on_serial, {}, "npu"),
    "r329-ssh": (rack.r329_on_ssh, {}, "npu"),
}


def test_one_run_over_the_rack_passes(tmp_path):
    write(lay_out(tmp_path) / "firmware.bin", "mlperf plain\n")
    targets = {name: {"board": name, **settings} for name, (_, settings, _) in LINUX_BOARDS.items()}
    targets["csk"] = {"board": "csk", "runtime": "mlperf_tiny", "options": {"firmware": "firmware.bin"}}
    with ExitStack() as stack:
        boards = {name: stack.enter_context(start(tmp_path)) for name, (start, _, _) in LINUX_BOARDS.items()}
        boards["csk"] = stack.enter_context(Csk6(tmp_path / "csk6")).inventory
        results = Results(tmp_path, boards, targets, **ALL_PHOTOS)

    placements = {name: placement for name, (_, _, placement) in LINUX_BOARDS.items()} | {"csk": "unknown"}
    assert {name: results.passed(name)["placement"] for name in boards} == placements
    for name in boards:
        assert [entry["topk"][0]["label"] for entry in results[name]["inputs"]] == ["red", "green", "blue"]
        assert counts(results[name]) == (2, 4)
    assert results.exit_code == 0
    assert (results.folder / "index.html").exists()
