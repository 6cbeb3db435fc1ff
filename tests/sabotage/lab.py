"""A workspace whose boards need no process, and the `farm` command in this one.

The inventory, suites, model files, tasks, jobs, record and pages are real. Only the tool, the login and
the sensors are stood in for. The tool misbehaves once one of the case's files says that it should.
"""

import io
import json
import re
import shutil
import subprocess
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from itertools import count
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import onnx
from PIL import Image

from farm.cli import application
from farm.lab.sampling.monitor import Sampled
from farm.report.ci_files import complete_junit
from farm.results import BUILT_IN_METRICS, Metric
from farm.runtimes import Reading
from farm.runtimes.registry import find_runtime
from farm.tasks.base import Answer
from farm.tensors.raw import Tensor
from tests.sabotage.table import FAILS, OPEN, PASSES
from tests.support import write

PHOTOS = ["suites/0.png", "suites/1.png"]
MODEL = "suites/net.onnx"
_SOUND, _BROKEN = "sound   ", "harmful "
_HOOK = "import numpy, marker\ndef feed(path):\n    return numpy.full((1, 3, 32, 32), marker.VALUE, 'f4')\n"
_MARKS = {"✕": FAILS, "!": OPEN, "▲": PASSES, "✓": PASSES}
_TONES = {"bad": FAILS, "lab": OPEN, "warn": PASSES, "good": PASSES, "none": PASSES}
VERDICTS = {
    "worse": FAILS,
    "undecided": OPEN,
    "same": PASSES,
    "REJECT": FAILS,
    "INCOMPLETE": OPEN,
    "ACCEPT": PASSES,
}


@dataclass
class Launch:
    """What the tool is about to give. `number` counts the launches that were harmed before this one."""

    lab: "Lab"
    number: int
    photos: list[int]
    outputs: list[dict]
    figures: dict
    placement: str
    slowdown: list  # of each inference, beside the latency

    def healthy(self, photo):
        return self.lab.specimen.outputs(photo)


class Lab:
    def __init__(self, root, patch, task, specimen, damage, is_twin):
        self.root, self.patch, self.task, self.specimen = root, patch, task, specimen
        self.damage, self.is_twin = damage, is_twin
        self.spared = 0  # launches that stay healthy, even with broken files
        self.throttled = self.result = None
        self._harmed, self._launches = count(), count()
        self.figures = dict([("latency", 10), *filter(None, [damage.metric])])
        runtime = find_runtime("onnxruntime")
        patch.setattr(runtime, "run", lambda _, job: self._launch(job))
        patch.setattr(runtime, "check", lambda *_: iter(()))
        patch.setattr("farm.runner.rig.make_ready", lambda station: None)
        patch.setattr("farm.runner.rig.Monitor", lambda station: _Monitor(self, station.board.name == "b"))
        patch.setattr("farm.cli.front.unwind_when_stopped", lambda: None)
        patch.setattr("farm.jobs.accept.soak.time", SimpleNamespace(monotonic=count().__next__))
        patch.setattr("farm.report.pages.write_index", lambda reports: None)
        patch.setenv("PYTEST_ADDOPTS", f"--confcutdir={root}")
        board = {"type": "linux", "transport": "local", "runtime": "onnxruntime", "backend": "npu"}
        boards = {name: board | {"workdir": str(root / name)} for name in ("b", "good")}
        write(root / "devices/lab.yaml", json.dumps({"boards": boards}))
        for name, text in getattr(specimen, "FILES", {}).items():
            write(root / "suites" / name, text)
        self._write_files(_SOUND)
        for number, name in enumerate(PHOTOS):
            (root / name).write_bytes(_photo(number))

    def leave_out_pytest(self):
        """The session is driven directly, and every JUnit entry then comes from the record."""

        def drive(session, options, _):
            _drive(session, pages=True)
            junit = write(self.root / "junit.xml", "<testsuites><testsuite/></testsuites>")
            complete_junit(junit, session.writer.run, ())

        self.patch.setattr("farm.plugin.launch.run_pytest", drive)

    def suite(self, *, reference=False, limits=False, **keys):
        """`reference` holds the answers against the healthy ones. `limits` allow twice the healthy cost."""
        expect = keys.pop("expect", {}) | self.damage.keys.get("expect", {})
        if reference:
            for photo in (0, 1):
                np.savez(self.root / f"suites/{photo}.npz", **_as_floats(self.specimen.outputs(photo)))
            expect["reference"] = {"golden": ["0.npz", "1.npz"]}
        if limits:
            expect["metrics"] = expect.get("metrics", {}) | {
                name: {"max": value * 2} if BUILT_IN_METRICS[name].better == "lower" else {"min": value / 2}
                for name, value in self.figures.items()
                if name != "latency"
            }
            expect["max_ms"] = {"npu": 2 * self.figures["latency"]}
        if self.damage.carrier == "module":
            write(self.root / "suites/feed.py", _HOOK)
            keys["preprocess"] = {"function": "feed.py:feed"}
        target = {"board": "b", "model": "net.onnx", "task": self.task, "inputs": ["0.png", "1.png"]}
        target |= getattr(self.specimen, "KEYS", {}) | self.damage.keys | keys | {"expect": expect}
        write(self.root / "suites/suite.yaml", json.dumps({"benchmarks": {"net": {"targets": [target]}}}))

    def sabotage(self):
        """The healthy twin gets a new file too, which does no harm."""
        self._write_files("retuned " if self.is_twin else _BROKEN)

    def _write_files(self, mark):
        carrier = self.damage.carrier
        own = mark if carrier in ("model", "ignored") else _SOUND
        (self.root / "suites").mkdir(exist_ok=True)
        (self.root / MODEL).write_bytes(_model(self.specimen, own, carrier == "weights"))
        if carrier == "weights":
            write(self.root / "suites/weights.bin", mark)
        if carrier == "module":
            write(self.root / "suites/marker.py", f"VALUE = {-1 if mark == _BROKEN else len(mark.strip())}")

    def base(self):
        """Keep the workspace as it is now, and return its name for `farm gate`."""
        if self.damage.carrier != "ignored":
            shutil.copytree(self.root / "suites", self.root / "old/suites")
            return "old"
        write(self.root / ".gitignore", "*.png" if self.is_twin else "*.onnx")
        commit = "git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm base"
        subprocess.run(commit, shell=True, cwd=self.root, check=True)
        return "HEAD"

    def earlier_runs(self, times):
        """Healthy runs of the suite. Cells with the same suite share them."""
        key = (
            times,
            self.specimen,
            self.damage.carrier,
            self.damage.metric,
            self.damage.samples,
            (self.root / "suites/suite.yaml").read_text(),
        )
        if key not in _stored:
            for _ in range(times):
                assert self.store("run", "--label", "old") == PASSES
            _stored[key] = shutil.copytree(
                self.root / "reports", self.root.with_name(f"{self.root.name}-runs")
            )
        else:
            shutil.copytree(_stored[key], self.root / "reports")
        self._forget_modules()

    def _forget_modules(self):
        """Each real command is a process of its own."""
        from farm.tensors import hooks

        hooks._module.cache_clear()
        hooks._neighbours.clear()

    def _launch(self, job):
        marks = [file.read_bytes() for file in job.model_files.values()]
        is_broken = any(_BROKEN.encode() in mark for mark in marks)
        if self.damage.carrier == "module":
            is_broken = all(job.feeds(sample)[0].raw().max() < 0 for sample in job.samples)
        photos = [int(sample.name[0]) for sample in job.samples]
        jitter = 1 + next(self._launches) % 3 / 1000
        figures = {name: value * jitter for name, value in self.figures.items()}
        figures["latency"] *= 4 if job.backend == "cpu" else 1
        launch = Launch(
            self,
            0,
            photos,
            list(map(self.specimen.outputs, photos)),
            figures,
            job.backend,
            [1] * self.damage.samples,
        )
        if is_broken and (job.case.board.name, job.backend) == ("b", "npu") and not job.profile:
            launch.number = next(self._harmed) - self.spared
            if launch.number >= 0:
                self.damage.harm(launch)
        ms = launch.figures.pop("latency")
        return Reading(
            samples_ms=[] if ms is None else [ms * share for share in launch.slowdown],
            answers=[
                Answer(outputs=[Tensor.from_array(array, name) for name, array in _as_floats(one).items()])
                for one in launch.outputs
            ],
            placement=launch.placement,
            metrics=[
                Metric.built_in(name, value) for name, value in launch.figures.items() if value is not None
            ],
        )

    def command(self, *words):
        """Runs `farm`, and returns its exit code. Its JSON is then in `result`."""
        self.said = io.StringIO()
        with chdir(self.root), redirect_stdout(self.said), redirect_stderr(self.said):
            code = application(words[0])([*words, "--json", "result.json"], standalone_mode=False, obj=[])
        self.result = json.loads((self.root / "result.json").read_text())
        return code or 0

    def store(self, *words):
        """Runs a job only for its record, with no pytest and no pages, which take most of the time."""
        with self.patch.context() as plain:
            plain.setattr("farm.plugin.launch.run_pytest", lambda session, *_: _drive(session, pages=False))
            return self.command(*words)

    def job(self, *words):
        """Runs a job that measures, and returns the outcome that each form of its verdict tells."""
        forms = {"exit code": self.command(*words, "--junitxml", "junit.xml")}
        result, junit = self.result, ElementTree.parse(self.root / "junit.xml")
        page = self.root / result["report"]
        forms["JSON"] = VERDICTS[result["verdict"]] if "verdict" in result else result["exit_code"]
        if any(case["status"] == "failed" for case in result["cases"]):
            forms["JSON's cases"] = FAILS
        has = {tag: junit.find(f".//testcase/{tag}") is not None for tag in ("failure", "error")}
        forms["JUnit"] = FAILS if has["failure"] else OPEN if has["error"] else PASSES
        forms["summary.md"] = _MARKS[page.with_name("summary.md").read_text().split()[1]]
        assert result["headline"] in self.said.getvalue()
        return forms | {"page": self.page()}

    def page(self):
        text = (self.root / self.result["report"]).read_text()
        self.tone = re.search(r'<h1 class="verdict (\w+)"', text)[1]
        return _TONES[self.tone]


_stored = {}


def _drive(session, pages):
    session.draw = lambda: None
    session.start(session.cases, [])
    for case in session.cases:
        session.result(case)
    if pages:
        del session.draw
    session.finish(interrupted=False, complete=True)


class _Monitor:
    """Only the unit under test can throttle. A good unit runs beside it, on a thread of its own."""

    def __init__(self, lab, is_tested):
        self._lab = lab if is_tested else SimpleNamespace()

    def __enter__(self):
        return self

    def __exit__(self, *_): ...

    def start(self, *_, **__):
        self._lab.throttled = None

    def finish(self):
        return Sampled(throttled=self._lab.throttled)


def _as_floats(outputs):
    return {name: array.astype("f4") if array.dtype.kind == "f" else array for name, array in outputs.items()}


@cache
def _photo(number):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(number).integers(0, 256, (32, 32, 3), "u1")).save(file, "PNG")
    return file.getvalue()


@cache
def _model(specimen, mark, has_weights):
    """Only its header is ever read."""

    def described(name, array):
        return onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )

    outputs = [described(*output) for output in _as_floats(specimen.outputs(0)).items()]
    weights = onnx.TensorProto(name="w", data_type=onnx.TensorProto.FLOAT, dims=[2], data_location="EXTERNAL")
    weights.external_data.add(key="location", value="weights.bin")
    nodes = [onnx.helper.make_node("Identity", ["photo"], [output.name]) for output in outputs]
    photo = described("photo", np.zeros((1, 3, 32, 32), "f4"))
    graph = onnx.helper.make_graph(nodes, "net", [photo], outputs, [weights] * has_weights)
    return onnx.helper.make_model(graph, doc_string=mark).SerializeToString()
