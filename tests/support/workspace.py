"""A workspace in a temporary folder, driven through the `farm` command as a user would."""

import json
import shutil
import subprocess
from dataclasses import dataclass

from farm.history.record import read_run, run_folders
from tests.support import FARM, ROOT, by_id, run_farm, write, write_yaml

CAT = ROOT / "suites/images/cat.png"
TINY = {
    "model": ROOT / "suites/models/colour.onnx",
    "labels": ROOT / "suites/models/colours.txt",
    "inputs": [CAT],
    "preprocess": {"std": 255},
}
PATTERNS = {"mean": r"took (\S+) ms", "npu": "on NPU"}
CLASSES = r"class (?P<index>\d+) (?P<score>\S+)"


def scripted(command="echo took 2 ms", board="linux", parse=None, **target):
    """A benchmark whose tool is a line of shell."""
    target = {"board": board, "runtime": "command", "command": command, **target}
    return {"targets": [target | {"parse": PATTERNS if parse is None else parse}]}


@dataclass
class Outcome:
    code: int
    result: dict
    stderr: str

    @property
    def cases(self):
        return by_id(self.result)

    @property
    def only(self):
        (case,) = self.result["cases"]
        return case

    @property
    def statuses(self):
        return {case["id"]: case["status"] for case in self.result["cases"]}

    def named(self, benchmark):
        (case,) = [case for case in self.result["cases"] if case["benchmark"] == benchmark]
        return case


class Workspace:
    def __init__(self, root):
        self.root = root
        self.reports = root / "reports"
        self.boards(b=self.local("b"))

    def local(self, name, **keys):
        """This computer as an ordinary Linux board, with sensors that are plain files under `sys/`."""
        sys = self.root / "sys"
        sensors = {"temperature": f"{sys}/zone*", "cpufreq": f"{sys}/policy*", "cooling": f"{sys}/cooler*"}
        workdir = self.root / f"board-{name}"
        return {"type": "linux", "transport": "local", "workdir": workdir, "sensors": sensors, **keys}

    def boards(self, **boards):
        write_yaml(self.root / "devices/lab.yaml", {"boards": boards})

    def suite(self, acceptance=None, **benchmarks):
        top = {"acceptance": acceptance} if acceptance else {}
        write_yaml(self.root / "suites/suite.yaml", {"benchmarks": benchmarks, **top})

    def write(self, name, text):
        return write(self.root / name, text)

    def copy(self, source, name):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(source, self.root / name)

    def farm(self, *args, env=None):
        done = run_farm(*args, cwd=self.root, env=env)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def job(self, command, *args, env=None):
        done = self.farm(command, "--json", "-", *args, env=env)
        assert done.stdout, done.stderr
        return Outcome(done.returncode, json.loads(done.stdout), done.stderr)

    def run(self, *args, env=None):
        return self.job("run", *args, env=env)

    def start(self, *args, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([*FARM, *map(str, args)], cwd=self.root, **pipes | options)

    def runs(self):
        return sorted(map(read_run, run_folders(self.reports)), key=lambda run: run.started)

    def stored(self, outcome, path):
        """The text of a file in a run's folder."""
        return (self.reports / outcome.result["run"] / path).read_text(errors="replace")
