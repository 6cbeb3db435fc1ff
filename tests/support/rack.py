"""The Linux boards of the virtual rack, with stand-ins where the vendors' tools would be.

Each function starts a board and gives its line of the inventory.
"""

from contextlib import contextmanager
from pathlib import Path

from tests.support import boards, need, write
from tests.support.boards.rootfs import program
from tests.support.scene import SIDE, stand_in

# What a suite has to say of a model file that has no header.
TFLITE = {"preprocess": {"size": SIDE, "dtype": "uint8"}, "output": {"dtype": "int8"}}
AXMODEL = {"preprocess": {"size": SIDE, "order": "bgr"}}
PADDLE = {"files": ["demo", "lib"]}

# Reaches every command line that names an output.
ODD_WORKDIR = {"workdir": "/tmp/it's a $(farm)"}

_TFLITE_EXAMPLES = "/usr/bin/tensorflow-lite-2.15.0/examples"


@contextmanager
def _running(virtual, board_type, *tools):
    need(program("busybox"), "busybox-static")
    for path in tools:
        virtual.install(path, stand_in(Path(path).name))
    if not virtual.host_path("/usr/bin/hexdump").is_symlink():
        virtual.install("/usr/bin/hexdump", '#!/bin/sh\nexec busybox hexdump "$@"\n')
    with virtual:
        yield {"type": board_type, **virtual.link}


def imx8mp(folder):
    tools = (f"{_TFLITE_EXAMPLES}/{name}" for name in ("benchmark_model", "label_image"))
    return _running(boards.Dropbear(folder / "imx8mp"), "imx8mp", *tools)


def ax650(folder):
    virtual = boards.OpenSsh(folder / "ax650")
    virtual.install("/opt/bin/ax_yolov8", stand_in("sample_npu_classification"))
    return _running(virtual, "ax650", "/opt/bin/ax_run_model", "/opt/bin/sample_npu_classification")


def sh506(folder):
    """Nothing is installed on this board: the suite pushes these files."""
    for name in ("demo", "detection_demo", "image_classification_demo"):
        write(folder / name, stand_in("demo"))
    write(folder / "benchmark_bin", stand_in("benchmark_bin"))
    write(folder / "lib" / "libpaddle_light_api_shared.so", "a library")
    write(folder / "lib" / "eeasytech_npu" / "libeeasytech_npu.so", "a library")
    return _running(boards.Adb(folder / "sh506"), "sh506")


def rk3588(folder):
    return _running(boards.Dropbear(folder / "rk3588"), "rk3588", "/usr/bin/rknn_benchmark")


def rk3566_on_adb(folder):
    """The suite pushes the tool, in the folder that the vendor's build makes."""
    write(folder / "rknn_benchmark_Linux" / "rknn_benchmark", stand_in("rknn_benchmark"))
    return _running(boards.Adb(folder / "rk3566"), "rk3566")


def r329_on_ssh(folder):
    return _r329(boards.LegacySsh(folder / "r329-ssh", poor=True))


def r329_on_serial(folder):
    return _r329(boards.SerialBoard(folder / "r329-serial", poor=True))


def _r329(virtual):
    """As on Tina, there is no modprobe. The driver's state is a file in the case's folder."""
    virtual.install(
        "/usr/bin/rmmod", '#!/bin/sh\n[ -z "$BUILT_IN" ] || { echo "$1 is builtin" >&2; exit 1; }\n'
    )
    virtual.install("/usr/bin/insmod", '#!/bin/sh\n[ "$1" = /root/maix_sense/aipu.ko ] && : >.reloaded\n')
    return _running(virtual, "r329", "/root/maix_sense/zhouyi")
