"""A rack on which seeded faults strike in mid-case, and what must hold after each run on it."""

import contextlib
import random
import threading
import time
from collections import Counter

from farm.lab.lease import describe_holder
from tests.support import wait_until
from tests.support.boards import Dropbear, OpenSsh
from tests.support.boards.base import SMALL_DISK
from tests.support.workspace import Workspace, scripted

STRIKES = ("link cut", "frozen board", "reboot")
FAULTS = (*STRIKES, "full disk", "hung tool")
KILL = "killed harness"
LINGER = "3600"


def strike(board, fault, job):
    if fault == KILL:
        job.kill()
    elif fault == "frozen board":
        board.freeze()
    elif fault == "reboot":
        board.power_off()
        board.power_on()
    else:
        board.cut_link()


class FaultyRack(contextlib.ExitStack):
    """A case asks for its fault by leaving a file, and a thread here deals it out."""

    def __init__(self, tmp, seed, boards=3):
        super().__init__()
        self.random = random.Random(seed)
        self.ws = Workspace(tmp / "workspace")
        self.tmp = tmp
        self.count = boards
        self.dealt = Counter()
        self.rounds = 0

    def __enter__(self):
        names = ["healthy", *(f"b{number}" for number in range(self.count))]
        kinds = (OpenSsh, Dropbear)
        self.boards = {n: self.enter_context(kinds[at % 2](self.tmp / n)) for at, n in enumerate(names)}
        self.ws.write("suites/huge.bin", "x" * (3 << 20))
        self.ws.boards(**{name: self._entry(name, board) for name, board in self.boards.items()})
        return self

    def _entry(self, name, board):
        switch = self.tmp / f"{name}.power"
        return {
            "type": "linux",
            "ssh": board.link["ssh"] | {"connect_timeout": 30 if name == "healthy" else 5},
            "workdir": f"{SMALL_DISK}/farm",
            "power": f"touch {switch}; while [ -e {switch} ]; do sleep 0.05; done",
            "reconnect_timeout": 1,
            "regression": "off",
        }

    def round(self, faults_a_board):
        """One night: the harness is killed once in mid-case, and then the whole suite runs again."""
        self.rounds += 1
        self.marks = self.tmp / f"round{self.rounds}"
        self.marks.mkdir()
        self.plan = {f"healthy-{number}": ("healthy", None) for number in range(4)}
        deck = [fault for _ in range(self.count * faults_a_board) for fault in self.random.sample(FAULTS, 5)]
        for name in list(self.boards)[1:]:
            hand = [deck.pop() for _ in range(faults_a_board)] + [None] + ([KILL] if name == "b0" else [])
            self.random.shuffle(hand)
            self.plan |= {f"{name}-{number}": (name, fault) for number, fault in enumerate(hand)}
        self.ws.suite(**{case: self._benchmark(case, *entry) for case, entry in self.plan.items()})
        self.struck = set()
        self._check(self._run(), killed=True)
        self._check(self._run(), killed=False)
        for name, board in self.boards.items():
            assert not board.running(LINGER), f"a process was left on {name}"
            assert describe_holder(board.board()) is None, f"a lease was left on {name}"

    def _benchmark(self, case, board, fault):
        mark = self.marks / case
        tool = {"hung tool": f"sleep {LINGER}"}.get(fault, "echo took 2 ms")
        if fault in (*STRIKES, KILL):
            tool = f"[ -e {mark}.ask ] || {{ touch {mark}.ask; sleep {LINGER}; }}; {tool}"
        keys = {"full disk": {"model": "huge.bin"}, "hung tool": {"timeout": 0.3}}.get(fault, {})
        return scripted(f"touch {mark}.began; {tool}", board, **keys)

    def _run(self):
        for mark in self.marks.glob("*.began"):
            mark.unlink()
        self.struck_now = set()
        job = self.ws.start("run")
        reader = threading.Thread(target=job.communicate)
        reader.start()
        while reader.is_alive():
            reader.join(0.02)
            self._deal(job)
        self._settle()
        return job.returncode, self.ws.runs()[-1]

    def _settle(self):
        """See to what a killed harness left half done, so that none of it strikes during the next run."""
        for board in self.boards.values():
            board.thaw()
        wait_until(lambda: not any(board.sessions() for board in self.boards.values()))
        time.sleep(0.5)
        self._switch_power()
        self.struck |= {mark.stem for mark in self.marks.glob("*.ask")}

    def _switch_power(self):
        for switch in self.tmp.glob("*.power"):
            strike(self.boards[switch.stem], "reboot", None)
            switch.unlink()

    def _deal(self, job):
        for case in {mark.stem for mark in self.marks.glob("*.ask")} - self.struck:
            name, fault = self.plan[case]
            self.struck.add(case)
            self.struck_now.add(case)
            self.dealt[fault] += 1
            strike(self.boards[name], fault, job)
        # No power until the healthy board is through: if it waited on a faulty one, the run would stall.
        if (self.marks / "healthy-3.began").exists():
            self._switch_power()

    def _check(self, ended, *, killed):
        code, run = ended
        recorded = {case.benchmark: case for case in run.cases}
        assert (code == -9, run.finished is None) == (killed, killed)
        assert killed or set(recorded) == set(self.plan)
        for began in (mark.stem for mark in self.marks.glob("*.began")):
            board, number = began.split("-")
            earlier = {f"{board}-{before}" for before in range(int(number))}
            assert earlier <= set(recorded), f"finished results were lost: {earlier - set(recorded)}"
        for name, case in recorded.items():
            fault = self.plan[name][1]
            status = {"full disk": "error", "hung tool": "failed"}.get(fault, "passed")
            attempts = 2 if fault in STRIKES and name in self.struck_now else 1
            assert (case.status, case.attempts) == (status, attempts), (
                name,
                fault,
                case.reason,
                case.retries,
            )
            if status != "passed":
                assert {"error": "no room", "failed": "timed out"}[status] in case.reason, case.reason
                self.dealt[fault] += 1
