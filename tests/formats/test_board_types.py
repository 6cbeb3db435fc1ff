"""What a board takes from its type and its chip, and which models it is then refused."""

import subprocess

import pytest

from farm.config.inventory import load_inventory
from farm.errors import CaseFailure, ConfigError
from farm.formats.vet import vet_model
from tests.support import samples, write, write_yaml

LATER_TYPES = ["rk3588", "rk3576", "rk3568", "rk3566", "imx93", "imx95"]
ETHOS_U, NEUTRON = samples.tflite("ethos-u"), samples.tflite("NeutronGraph")


@pytest.fixture
def board(tmp_path):
    def load(kind, types=None, **keys):
        keys = {"type": kind, "serial": "/dev/unused"} | keys
        file = write_yaml(tmp_path / "lab.yaml", {"types": types, "boards": {"b": keys}})
        return load_inventory(file).boards["b"]

    return load


@pytest.fixture
def takes(saved):
    def vet(board, content):
        try:
            vet_model(saved(content), board)
        except CaseFailure as refusal:
            assert "another chip" in str(refusal) or "too big" in str(refusal)
            return False
        return True

    return vet


def test_each_later_type_takes_the_models_of_its_own_chip(board, takes):
    models = {chip: samples.rknn(chip) for chip in LATER_TYPES[:4]} | {"imx93": ETHOS_U, "imx95": NEUTRON}
    taken = {kind: [chip for chip in models if takes(board(kind), models[chip])] for kind in LATER_TYPES[:4]}
    assert taken == {
        "rk3588": ["rk3588"],
        "rk3576": ["rk3576"],
        "rk3568": ["rk3568", "rk3566"],
        "rk3566": ["rk3568", "rk3566"],
    }
    compiled = (samples.tflite(), ETHOS_U, NEUTRON, samples.axmodel())
    assert [takes(board("imx93"), model) for model in compiled] == [True, True, False, False]
    assert [takes(board("i.MX 95"), model) for model in compiled] == [True, False, True, False]


def test_compiled_for_extends_what_a_board_takes(board, takes):
    assert not takes(board("imx8mp"), NEUTRON)
    assert takes(board("mine", {"mine": {"extends": "imx8mp", "compiled_for": "neutron"}}), NEUTRON)
    assert not takes(board("linux", compiled_for=["Edge TPU"]), NEUTRON)


def test_a_chip_of_which_nothing_is_known_may_have_any_delegate(board, takes):
    assert takes(board("linux", chip="acme1"), ETHOS_U)
    assert not takes(board("linux", chip="acme1"), samples.aipu())


def test_rules_follow_the_chip_and_not_the_type(board, takes):
    hungry = samples.thinker(shared=655_361)
    assert not takes(board("linux", chip="CSK6"), hungry)
    assert not takes(board("linux", chip="csk6"), bytes((8 << 20) + 1))
    assert not takes(board("linux", chip="r329"), samples.aipu(2, 1104))
    assert not takes(board("linux", chip="imx8mp"), ETHOS_U)
    assert takes(board("imx8mp", chip="imx93"), ETHOS_U)
    assert takes(board("csk6", chip="venus"), hungry)
    assert [takes(board("ax650", chip="ax620e"), samples.axmodel(chip=chip)) for chip in (0, 1)] == [
        False,
        True,
    ]


def test_one_memory_can_be_changed_alone(board, takes):
    roomy = board("csk6", limits={"memories": {"psram": "16MB"}})
    assert takes(roomy, samples.thinker(psram=9 << 20))
    assert not takes(roomy, samples.thinker(shared=655_361))


@pytest.mark.parametrize("content", [samples.rknn(), samples.gguf()])
def test_a_command_gets_no_tensors_from_a_format_that_it_does_not_name(board, saved, content):
    assert vet_model(saved(content), board("rk3588")) is None
    assert vet_model(saved(content), board("rk3588"), ["rknn", "gguf"]).precision


def test_a_type_that_extends_host_runs_locally(board):
    types = {"pc": {"extends": "Host"}, "fast-pc": {"extends": "pc", "env": {"A": "1"}}}
    assert [board(kind, types, serial=None).link for kind in types] == ["local", "local"]
    assert board("pc", types).link == "serial"
    with pytest.raises(ConfigError, match="no way in"):
        board("pc", {"pc": {"extends": "linux"}}, serial=None)


def spelt(name):
    return [name, name.upper(), f"{name[:2]}-{name[2:]}", f"{name[0]}.{name[1:]}"]


@pytest.mark.parametrize("name", [*LATER_TYPES, "imx8mp", "ax650"])
def test_a_users_type_extends_the_built_in_one_of_its_name(board, name):
    for written in spelt(name):
        assert board(name, {written: {"runtime": "command"}}) == board(name, runtime="command")


def test_a_users_alias_or_parent_wins_over_a_built_in_name(board):
    for kind, types in (
        ("mine", {"mine": {"runtime": "command", "aliases": "RK-3588"}}),
        ("rk3588", {"rk3588": {"extends": "linux", "runtime": "command"}}),
    ):
        found = board("rk3588", types)
        assert (found.type, found.runtime, found.chip, found.npu_device) == (kind, "command", None, None)


def test_two_names_of_one_built_in_type_are_not_merged_in_silence(board):
    with pytest.raises(ConfigError, match="rk3588s: is another name of rk3588"):
        board("rk3588", {"rk3588": {"workdir": "/a"}, "rk3588s": {"workdir": "/b"}})
    types = {"rk3588": {"workdir": "/a"}, "rk3588s": {"extends": "rk3588", "workdir": "/b"}}
    assert [board(kind, types).workdir for kind in types] == ["/a", "/b"]


def test_the_example_of_the_first_manual(board, takes):
    types = {
        "rk3588": {
            "title": "Rockchip RK3588",
            "aliases": ["rk3588s"],
            "runtime": "command",
            "backend": "npu",
            "workdir": "/userdata/npu-farm",
            "probes": {"driver": "cat /sys/kernel/debug/rknpu/version"},
        },
        "imx95": {"extends": "imx8mp", "npu_device": "/dev/neutron0"},
    }
    rock = board("rk3588s", types)
    assert (rock.type, rock.runtime, rock.workdir) == ("rk3588", "command", "/userdata/npu-farm")
    assert takes(rock, samples.rknn("rk3588")) and not takes(rock, samples.rknn("rk3566"))
    assert board("imx95", types) == board("imx8mp", npu_device="/dev/neutron0").model_copy(
        update={"type": "imx95"}
    )


def test_a_users_type_may_name_the_built_in_one_by_an_alias_or_as_its_parent(board):
    changed = board("imx8mp", {"i.MX8M-Plus": {"workdir": "/data"}})
    assert (changed.type, changed.workdir, changed.npu_device) == ("imx8mp", "/data", "/dev/galcore")
    moved = board("rk3588", {"rk3588": {"extends": "rk3588", "workdir": "/data"}})
    assert (moved.runtime, moved.workdir, moved.compiled_for) == ("rknn_benchmark", "/data", ("rk3588",))


@pytest.mark.parametrize(
    ("kind", "file", "content", "version"),
    [
        ("rk3588", "sys/kernel/debug/rknpu/version", "RKNPU driver: v0.9.8\n", "0.9.8"),
        ("rk3566", "sys/module/rknpu/version", "0.8.2\n", "0.8.2"),
        ("imx93", "lib/firmware/ethosu_firmware", "", "firmware e3b0c44298fc"),
        ("imx95", "lib/firmware/NeutronFirmware.elf", "", "firmware e3b0c44298fc"),
    ],
)
def test_driver_probes(board, tmp_path, kind, file, content, version):
    def probe():
        line = board(kind).probes.driver.replace(" /", " ./")
        return subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True, text=True).stdout.strip()

    assert probe() == ""
    write(tmp_path / file, content)
    assert probe() == version
