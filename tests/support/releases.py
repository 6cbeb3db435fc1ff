"""A board that gets releases, and faults that strike each step of a deployment in turn."""

import contextlib
import itertools
import json
import multiprocessing
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from farm.config.deploy import Deploy
from farm.errors import LabError
from farm.jobs.deploy import actions
from farm.jobs.deploy.destination import Destination
from farm.jobs.deploy.release import Release
from farm.lab.station import LeaseOptions, Station
from farm.transports.shell.sources import Tree
from tests.support import wait_until
from tests.support.boards.base import SMALL_DISK

FAULTS = ("link cut", "killed harness", "killed harness, with the step under way", "full disk")


def files_of(version):
    return {"model.bin": f"model {version}\n".encode() * 1000, "etc/app.conf": f"{version}\n".encode()}


def release_of(version):
    tree = Tree()
    for name, content in files_of(version).items():
        tree.add(name, content)
    return tree, Release.of(tree, "sha256", "run", ["case"])


@contextlib.contextmanager
def destination(board, to, **keys):
    with Station(board, LeaseOptions("test")) as station:
        station.connect()
        yield Destination(station, Deploy(to=to, **keys), {})


def held_version(virtual, to):
    """The version that `current` holds. It must be whole."""
    folder = virtual.host_path(to) / "current"
    version = (folder / "etc/app.conf").read_text().strip()
    assert (folder / "model.bin").read_bytes() == files_of(version)["model.bin"]
    assert len(json.loads((folder / ".farm-release.json").read_text())["files"]) == 2
    return version


def strike_each_step(virtual, fault, *, is_bad=False, every=1):
    """Deploy again and again, with the fault one command later each time. Returns how many struck.

    With `is_bad`, the new release fails its check, so the way back is struck too.
    """
    board, to = virtual.board(), f"{SMALL_DISK}/app"
    running, filler = virtual.host_path("/tmp/running"), virtual.host_path(f"{SMALL_DISK}/filler")
    keys = {"restart": "cat etc/app.conf >/tmp/running", "check": "! grep -q bad etc/app.conf"}
    old = f"before {fault} {is_bad}"
    with destination(board, to, **keys) as place:
        assert actions.deploy(place, *release_of(old)).status == "deployed"
    for step in range(0, 100, every):
        new = f"{'bad' if is_bad else 'good'} {fault} {step}"
        work = (board, to, keys, new, step)
        if fault.startswith("killed"):
            harness = multiprocessing.get_context("spawn").Process(
                target=_deploy_struck, args=(*work, _kill_self, "under way" in fault)
            )
            harness.start()
            harness.join()
            assert harness.exitcode in (0, -signal.SIGKILL)
            hit = bool(harness.exitcode)
        else:
            hit = _deploy_struck(*work, virtual.cut_link if fault == "link cut" else partial(_fill, filler))
        if fault != "full disk":
            wait_until(lambda: not virtual.sessions())
        held = held_version(virtual, to)
        assert held in (old, new)
        with destination(board, to, **keys) as place:
            seen = actions.inspect(place, release_of(new)[1])
            assert seen.status == ("current" if held == new else "outdated")
            assert seen.reason or running.read_text().strip() == held, "an unfinished restart is told"
            filler.unlink(missing_ok=True)
            done = actions.deploy(place, *release_of(new))
        assert done.status in (("rolled_back",) if is_bad else ("deployed", "unchanged"))
        assert done.state.is_settled
        if not is_bad:
            assert (
                done.state.previous == release_of(old)[1].id
                and len(list(virtual.host_path(to).glob("releases/*"))) <= 3
            )
            old = new
        assert held_version(virtual, to) == running.read_text().strip() == old
        if not hit:
            return step // every
    raise AssertionError("a deployment never ended")


def _deploy_struck(board, to, keys, version, step, strike, once_sent=False):
    """Strike at the shell's command or upload of that number. Returns whether there was such a one."""
    numbers = itertools.count()

    def struck(send):
        def wrapper(*arguments, **options):
            is_due = next(numbers) == step
            if is_due and not once_sent:
                strike()
            sent = send(*arguments, **options)
            if is_due and once_sent:
                strike()
            return sent

        return wrapper

    with destination(board, to, **keys) as place, contextlib.suppress(LabError):
        shell = place._shell
        shell._start, shell.upload = struck(shell._start), struck(shell.upload)
        actions.deploy(place, *release_of(version))
    return next(numbers) > step


def _kill_self():
    os.kill(os.getpid(), signal.SIGKILL)


def _fill(filler):
    with contextlib.suppress(OSError):
        filler.write_bytes(bytes(8 << 20))


def race_a_reader(virtual, deployments):
    """Deploy while a reader on the board opens `current` in a loop. Returns its good and its bad reads."""
    board, to = virtual.board(), "/opt/raced"
    reader = (
        "good=0; bad=0; until [ -e /tmp/enough ]; do\n"
        f'if cd -P {to}/current && read -r v <etc/app.conf && read -r m <model.bin && [ "$m" = "model $v" ]\n'
        'then good=$((good + 1)); else bad=$((bad + 1)); fi; done; echo "$good $bad"'
    )
    with destination(board, to) as place, ThreadPoolExecutor(1) as pool:
        actions.deploy(place, *release_of("first"))
        with place._station.neighbour() as other:
            reads = pool.submit(other.run, reader, timeout=None)
            other.is_running.wait()
            for version in range(deployments):
                assert actions.deploy(place, *release_of(version)).status == "deployed"
            virtual.install("/tmp/enough", "")
            return tuple(map(int, reads.result().stdout.split()))
