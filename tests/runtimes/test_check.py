"""What `farm check` refuses on the five boards, and the examples that `farm init` writes."""

import re
import shutil

import pytest

from farm.config.inventory import load_inventory
from farm.errors import ConfigError
from farm.runner.workspace import load_workspace
from tests.support import ROOT, write, write_yaml
from tests.support.samples import paddle
from tests.support.scene import lay_out, write_workspace

TYPES = ("r329", "imx8mp", "sh506", "ax650", "csk6")
FLASHED = {"model_address": "0x1000"}


@pytest.mark.parametrize(
    ("board_type", "target", "message"),
    [
        ("r329", {"backend": "cpu"}, "zhouyi cannot run on the cpu"),
        ("r329", {"output": {"dtype": "float32"}}, "int8 or uint8"),
        ("ax650", {"backend": ["cpu", "npu"]}, "ax_run_model cannot run on the cpu"),
        ("ax650", {"runtime": "ax_sample", "backend": "cpu"}, "ax_sample cannot run on the cpu"),
        ("ax650", {"runtime": "ax_sample", "inputs": ["raw.bin"]}, "photos only"),
        ("ax650", {"options": {"affinity": "0b1000"}}, "affinity"),
        ("ax650", {"options": {"vnpu": "biglitle"}}, "did you mean 'biglittle'"),
        ("ax650", {"runtime": "ax_sample", "task": "detect", "expect": {}}, "a sample of its own"),
        ("sh506", {"task": "detect", "expect": {}}, "set type to 1 (image)"),
        ("r329", {"task": "detect", "expect": {}}, "zhouyi"),
        ("sh506", {"runtime": "paddle_benchmark"}, "cannot run on the npu"),
        ("sh506", {"model": "npu.nb", "backend": ["npu", "cpu"]}, "npu.nb was optimised for the NPU"),
        ("sh506", {"model": "npu.nb", "backend": "cpu", "runtime": "paddle_benchmark"}, "for arm alone"),
        ("imx8mp", {"env": {"USE_GPU_INFERENCE": 1}}, "GPU, not the NPU"),
        ("csk6", {}, "needs options.model_address"),
        ("csk6", {"runtime": "zhouyi"}, "has no shell"),
        ("csk6", {"options": {"model_address": "0x1001"}}, "multiple of 0x1000"),
        ("csk6", {"options": FLASHED | {"firmware": "raw.bin"}}, "raw.bin ends at 0x1388, over model.dat"),
        ("csk6", {"options": FLASHED | {"firmware": "app.hex"}}, "not a raw image"),
        ("csk6", {"options": FLASHED | {"images": {"0x8000": "gone.bin"}}}, "gone.bin does not exist"),
        ("csk6", {"options": FLASHED, "inputs": ["red.png", "blue.png"]}, "one input built in"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, board_type, target, message):
    write(lay_out(tmp_path) / "raw.bin", "x" * 5000)
    write(tmp_path / "app.hex", ":00000001FF")
    (tmp_path / "npu.nb").write_bytes(paddle("subgraph", target=18))
    suite = write_workspace(tmp_path, {"one": {"type": board_type, "serial": "unplugged"}}, {"net": target})
    with pytest.raises(ConfigError, match=rf"suite.yaml:\d+: .*{re.escape(message)}"):
        load_workspace(tmp_path / "devices", [suite])


def test_boards_go_by_the_names_on_their_boxes(tmp_path):
    names = {"Allwinner R329": "r329", "i.MX 8M Plus": "imx8mp", "AX650N": "ax650", "CSK6011A": "csk6"}
    boards = {own: {"type": name, "serial": own} for name, own in names.items()}
    inventory = load_inventory(write_yaml(tmp_path / "devices.yaml", {"boards": boards}))
    assert [(board.type, board.chip) for board in inventory.boards.values()] == [(own, own) for own in boards]


@pytest.mark.parametrize("board_type", TYPES)
def test_an_example_is_disabled_and_sound_once_its_files_are_supplied(tmp_path, board_type):
    shutil.copytree(ROOT / "suites", tmp_path / "suites")
    suite = tmp_path / "suites" / f"{board_type}.yaml"
    devices = ROOT / "devices" / f"{board_type}.yaml"
    assert load_workspace(devices, [suite]).cases == []
    for name in re.findall(r"\.\./([\w./]+)", suite.read_text()):
        write(tmp_path / name, "supplied by the user")
    enabled = write(tmp_path / "devices.yaml", re.sub(r"(?m)^ +enabled: false\n", "", devices.read_text()))
    assert "npu" in {case.backend for case in load_workspace(enabled, [suite]).cases}
