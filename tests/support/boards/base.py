"""What every virtual board shares: namespaces of its own, a power switch, and a way to freeze."""

import contextlib
import functools
import os
import shlex
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from farm.config.board import Board
from tests.support import ROOT, need, wait_until
from tests.support.boards import rootfs

# A board shares this machine's kernel, and must not be able to change or restart it.
DROPPED = "-sys_admin,-sys_boot,-syslog,-sys_module,-sys_time,-sys_rawio,-net_admin,-mknod"
# A file system of `disk` bytes, for filling up. It is lost with the power.
SMALL_DISK = "/small"

# The death signal follows the thread that started a process, so one lasting thread starts them all.
_starter = ThreadPoolExecutor(1)


def spawn(argv, **options):
    """Start a process that cannot outlive this one."""
    # Under nohup or `&` the tests ignore SIGINT, and a board that inherited that would not hear Ctrl-C.
    argv = ["env", "--default-signal", "setpriv", "--pdeathsig", "KILL", *map(str, argv)]
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True} | options
    return _starter.submit(subprocess.Popen, argv, **options).result()


@functools.cache
def can_isolate():
    if os.geteuid() or not rootfs.program("unshare"):
        return False
    return subprocess.run(["unshare", "-mpfun", "true"], capture_output=True).returncode == 0


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class VirtualBoard:
    needs_root = True

    def __init__(self, tmp, *, userland="debian", password=None, disk=2 << 20):
        self.tmp = Path(tmp).resolve()
        self.tmp.mkdir(parents=True, exist_ok=True)
        self.root = self.tmp / "root"
        self.log = self.tmp / "daemon.log"
        self.isolated = can_isolate()
        need(self.isolated or not (self.needs_root or password or userland != "debian"), "root, for a chroot")
        self.workdir = "/tmp/npu-farm" if self.isolated else str(self.tmp / "workdir")
        self._shared = self.tmp.parent if len(self.tmp.parents) > 2 else self.tmp
        self._disk = disk
        self._process = None
        self._frozen = []
        if self.isolated:
            rootfs.build(self.root, userland, password)

    def __enter__(self):
        try:
            self.power_on()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.power_off()

    @property
    def inventory(self):
        """This board's keys in an inventory, bar its type."""
        return {**self.link, "workdir": self.workdir}

    def board(self, type="linux", **overrides):
        return Board.model_validate(
            {"type": type, "name": "virtual", "folder": self.tmp, **self.inventory, **overrides}
        )

    def host_path(self, board_path):
        """Where a path on the board is on this machine."""
        path = Path(board_path)
        if path.is_relative_to(self._shared):
            return path
        need(self.isolated, "root, for a chroot")
        if path.is_relative_to(SMALL_DISK):
            return Path(f"/proc/{self.processes()[0].pid}/root{path}")
        return self.root / path.relative_to("/")

    def install(self, board_path, content, mode=0o755):
        """Put text, bytes or a copy of a file on the board, at a vendor's path for example."""
        path = self.host_path(board_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        content = content.read_bytes() if isinstance(content, Path) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(mode)
        return path

    def processes(self):
        """The board's processes, parents first."""
        top = psutil.Process(self._process.pid)
        return ([] if self.isolated else [top]) + top.children(recursive=True)

    def running(self, word):
        """The board's live processes that have `word` as an argument."""
        found = []
        for pid in self._pids():
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                found += [process] if word in process.cmdline() else []
        return found

    def _pids(self):
        """By namespace where there is one: a walk of the tree misses everything below a dying process."""
        if not self.isolated:
            return [process.pid for process in self.processes()]
        own = Path(f"/proc/{self._process.pid}/ns/pid_for_children").readlink()
        pids = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError):
                pids += [pid] if Path(f"/proc/{pid}/ns/pid").readlink() == own else []
        return pids

    def freeze(self):
        while fresh := [process for process in self.processes() if process not in self._frozen]:
            self._frozen += fresh
            _signal(fresh, signal.SIGSTOP)

    def thaw(self):
        _signal(reversed(self._frozen), signal.SIGCONT)
        self._frozen = []

    def power_off(self):
        if not self._process:
            return
        if self.isolated:
            # The end of a namespace's first process ends all the others.
            _signal(self.processes()[:1], signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(10)
        else:
            self.freeze()
            _signal(self._frozen, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._process, self._frozen = None, []

    def power_on(self):
        if not self._process:
            self._boot()

    def _start(self, daemon, *, prefix=(), **options):
        """Run `daemon`, a shell command, as the board's one service."""
        argv = ["sh", "-c", f"exec {daemon}"]
        if self.isolated:
            argv = [*prefix, "unshare", "-mpfu", "--kill-child", "sh", "-ec", self._init(daemon)]
        with self.log.open("ab") as log:
            options = {"stdout": log, "stderr": log, "env": {"PATH": rootfs.PATH, "HOME": "/root"}} | options
            self._process = spawn(argv, **options)

    def _wait_for(self, condition):
        wait_until(lambda: self._process.poll() is not None or condition())
        assert self._process.poll() is None, self.log.read_text()

    def _init(self, daemon):
        def mount(options, path):
            is_file = Path(path).is_char_device()
            place = self.root / path.lstrip("/")
            place.touch() if is_file else place.mkdir(parents=True, exist_ok=True)
            return f"mount -n {options} {shlex.quote(str(place))}"

        python = {Path(sys.prefix), Path(sys.base_prefix), Path("/etc/alternatives")}
        seen = [ROOT, *(path for path in python if path.is_dir() and not path.is_relative_to(ROOT))]
        steps = [
            mount("-o bind,ro /usr", "/.host/usr"),
            mount("-t proc -o ro proc", "/proc"),
            mount("-t devpts -o newinstance,ptmxmode=666 devpts", "/dev/pts"),
            mount(f"-t tmpfs -o size={self._disk} tmpfs", SMALL_DISK),
            *(mount(f"--bind /dev/{name}", f"/dev/{name}") for name in ("null", "zero", "urandom", "tty")),
            *(
                mount(f"-o bind,ro {shlex.quote(str(path))}", str(path))
                for path in seen
                if path != Path("/usr")
            ),
            mount(f"--bind {shlex.quote(str(self._shared))}", str(self._shared)),
        ]
        # As the first process, this shell reaps orphans and starts the daemon again after a `reboot`.
        loop = f"cd /root; while :; do {daemon}; [ $? = 137 ] || exit; sleep 0.2; done"
        enter = ["setpriv", f"--bounding-set={DROPPED}", "chroot", str(self.root), "/.host/usr/bin/dash"]
        return "\n".join([*steps, "exec " + shlex.join([*enter, "-c", loop])])

    def _inside(self, program):
        """The path by which the board runs one of this machine's daemons."""
        return f"/.host{Path(program).resolve()}" if self.isolated else program


def _signal(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
