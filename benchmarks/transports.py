"""Deploy and command speed beside the tools people use now: python -m benchmarks.transports [ROW...]

Each row alternates the product and its peer on one virtual board, with connections already open, and compares
medians. The product's time includes verification. Needs root, as the virtual boards do.
"""

import contextlib
import itertools
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from farm.transports.connect import connect
from farm.transports.files.transfer import push
from tests.support import ROOT
from tests.support.boards import Adb, OpenSsh, SerialBoard

MIB = 1 << 20
BAUD = 115200
# OPENSSL_ia32cap=":~0x20000000" hides the instructions from Python and OpenSSL, as on an older CPU.
HAS_SHA = bool({"sha_ni", "sha2"} & set(Path("/proc/cpuinfo").read_text().split()))
HAS_SHA &= "OPENSSL_ia32cap" not in os.environ
GOALS = {"large": 1.25, "small": 0.6, "adb": 0.8} if HAS_SHA else {"large": 1.5, "small": 0.8, "adb": 1.1}
PUSH_AND_REPORT_MEMORY = """
import pathlib, sys
from farm.config.board import Board
from farm.transports.connect import connect
from farm.transports.files.transfer import push
with connect(Board.model_validate_json(sys.argv[1])) as shell:
    push(shell, pathlib.Path(sys.argv[2]), "/tmp/huge")
print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
"""


@dataclass
class Row:
    work: str
    measured: str
    figure: str
    goal: str
    is_met: bool


def race(
    work: str,
    ours: Callable[[], object],
    peer: list[str],
    goal: float,
    rounds: int,
    reset: Callable[[], object] = lambda: None,
) -> Row:
    sides = [ours, lambda: subprocess.run(peer, check=True, stdout=subprocess.DEVNULL)]
    times: list[list[float]] = [[], []]
    for number in range(rounds + 1):
        for side in (number % 2, 1 - number % 2):
            reset()
            start = time.perf_counter()
            sides[side]()
            times[side].append(1000 * (time.perf_counter() - start))
    mine, theirs = (statistics.median(series[1:]) for series in times)
    measured = f"{mine:.1f} ms against {theirs:.1f} ms"
    return Row(work, measured, f"{mine / theirs:.2f}x", f"at most {goal}x", mine / theirs <= goal)


def make_files(tmp: Path) -> Path:
    files = tmp / "files"
    (files / "small").mkdir(parents=True)
    (files / "big").write_bytes(os.urandom(64 * MIB))
    for number in range(200):
        (files / "small" / f"{number}.bin").write_bytes(os.urandom(4096))
    return files


def start_afresh(files: Path, destination: Path) -> None:
    """Empty the destination, and touch the sources so that no hash is remembered from the last round."""
    shutil.rmtree(destination, ignore_errors=True)
    for path in files.rglob("*"):
        os.utime(path)


@contextlib.contextmanager
def control_master(virtual: OpenSsh) -> Iterator[list[str]]:
    options = ["-F", "/dev/null", "-i", str(virtual.key), f"-oPort={virtual.port}", f"-oUser={virtual.user}"]
    options += [f"-oControlPath={virtual.tmp}/master", "-oUserKnownHostsFile=/dev/null"]
    options += ["-oStrictHostKeyChecking=no", "-oLogLevel=ERROR"]
    argv = ["ssh", *options, "-M", "127.0.0.1", "echo; cat"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as master:
        assert master.stdout and master.stdout.readline()
        yield options


def over_ssh(tmp: Path) -> Iterator[Row]:
    files = make_files(tmp)
    with OpenSsh(tmp / "b") as virtual, connect(virtual.board()) as shell, control_master(virtual) as options:
        rsync = ["rsync", "-a", "-e", shlex.join(["ssh", *options])]

        def empty() -> None:
            start_afresh(files, virtual.host_path("/tmp/to"))
            virtual.host_path("/tmp/to").mkdir()

        big, small, to = files / "big", files / "small", "127.0.0.1:/tmp/to"
        scp = ["scp", "-q", *options, str(big), f"{to}/big"]
        yield race(
            "64 MiB over ssh, against scp",
            lambda: push(shell, big, "/tmp/to/big"),
            scp,
            GOALS["large"],
            7,
            empty,
        )
        peer = [*rsync, f"{small}/", to]
        yield race(
            "200 small files, against rsync",
            lambda: push(shell, small, "/tmp/to"),
            peer,
            GOALS["small"],
            15,
            empty,
        )
        # A file's hash is remembered only once it has been left alone for a moment.
        time.sleep(2.5)
        for work, path, slash in (("64 MiB", big, ""), ("200 files", small, "/")):
            yield race(
                f"{work} unchanged, against rsync",
                lambda path=path: push(shell, path, f"/tmp/ours-{path.name}"),
                [*rsync, f"{path}{slash}", f"127.0.0.1:/tmp/theirs-{path.name}"],
                0.5,
                15,
            )
        peer = ["ssh", *options, "127.0.0.1", "true"]
        yield race("One command, against ControlMaster", lambda: shell.run("true"), peer, 0.25, 101)


def over_adb(tmp: Path) -> Iterator[Row]:
    files = make_files(tmp)
    with Adb(tmp / "b") as virtual, connect(virtual.board()) as shell:
        adb = f"adb -H 127.0.0.1 -P {virtual.port} -s {virtual.serial}"
        peer = f"{adb} push {files} /tmp/to && {adb} shell 'md5sum /tmp/to/big /tmp/to/small/*'"
        yield race(
            "64 MiB and 200 files, against adb push and md5sum",
            lambda: push(shell, files, "/tmp/to"),
            ["sh", "-c", peer],
            GOALS["adb"],
            7,
            lambda: start_afresh(files, virtual.host_path("/tmp/to")),
        )


def over_serial(tmp: Path) -> Iterator[Row]:
    size = MIB // 4
    (tmp / "random").write_bytes(os.urandom(size))
    with SerialBoard(tmp / "b", BAUD) as virtual, connect(virtual.board()) as shell:
        start = time.perf_counter()
        push(shell, tmp / "random", "/tmp/random")
        rate = size / (time.perf_counter() - start)
    share = rate / (BAUD / 10)
    work = f"256 KiB of random bytes at {BAUD} baud"
    yield Row(work, f"{rate:.0f} B/s against {BAUD // 10} B/s", f"{share:.1%}", "at least 90%", share >= 0.9)


def memory(tmp: Path) -> Iterator[Row]:
    with (tmp / "huge").open("wb") as file:
        file.writelines(itertools.repeat(os.urandom(MIB), 1024))
    with OpenSsh(tmp / "b") as virtual:
        board = virtual.board().model_dump_json(exclude_unset=True)
        argv = [sys.executable, "-c", PUSH_AND_REPORT_MEMORY, board, str(tmp / "huge")]
        peak = int(subprocess.run(argv, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout) * 1024 / 1e6
    yield Row("1 GiB over ssh", "peak memory of the process", f"{peak:.0f} MB", "under 150 MB", peak < 150)


ROWS = {"ssh": over_ssh, "adb": over_adb, "serial": over_serial, "memory": memory}


def main(names: list[str]) -> int:
    if unknown := set(names) - ROWS.keys():
        print(f"no row {', '.join(sorted(unknown))}; choose from {', '.join(ROWS)}", file=sys.stderr)
        return 2
    print("| Work | Measured | Figure | Goal |\n|---|---|---|---|")
    missed = False
    for name in names or ROWS:
        with tempfile.TemporaryDirectory() as tmp:
            for row in ROWS[name](Path(tmp)):
                verdict = "" if row.is_met else ": MISSED"
                print(f"| {row.work} | {row.measured} | {row.figure} | {row.goal}{verdict} |", flush=True)
                missed |= not row.is_met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
