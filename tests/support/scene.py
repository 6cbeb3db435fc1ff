"""The photos that the stand-ins' network tells apart, and one `farm run` over many cases."""

from pathlib import Path

from PIL import Image

from tests.support import farm_json, write, write_yaml

SIDE = 6
RED, GREEN, BLUE = 1, 3, 5
COLOURS = {"red": (200, 30, 10), "green": (20, 220, 40), "blue": (10, 40, 180)}
ALL_PHOTOS = {
    "inputs": ["red.png", "green.png", "blue.png"],
    "expect": {"top1": {"red": RED, "green": GREEN, "blue": BLUE}},
}
# The stand-in detectors see the middle half of a photo, as the class of its colour, and nothing in the dark.
DETECTED = {
    "task": "detect",
    "inputs": ["red.png", "blue.png", "dark.png"],
    "expect": {"objects": {"red": [{"label": "red", "box": [4, 3, 12, 9]}], "blue": [{"label": "blue"}]}},
}
_TOOLS = Path(__file__).parent / "tools"


def logits(red, green, blue):
    """The same network as in tools/network.sh."""
    return [-4, red // 2, -2, green // 2, -3, blue // 2, -5, -1]


def stand_in(name):
    return (_TOOLS / "network.sh").read_text() + (_TOOLS / f"{name}.sh").read_text()


def trap(name, **target):
    return {"env": {"TRAP": name}, **target}


def lay_out(folder):
    for name, colour in (COLOURS | {"dark": (0, 0, 0)}).items():
        Image.new("RGB", (16, 12), colour).save(folder / f"{name}.png")
    write(folder / "labels.txt", "black\nred\nbrown\ngreen\ngrey\nblue\npink\nwhite\n")
    write(folder / "model.dat", "model of no known format")
    return folder


def write_workspace(folder, boards, targets, **shared):
    """Each target, or list of them, is a benchmark. By default the red photo must come out red."""
    defaults = {
        "board": list(boards),
        "model": "model.dat",
        "inputs": ["red.png"],
        "labels": "labels.txt",
        "preprocess": {"size": SIDE},
        "warmup": 2,
        "repeat": 4,
        "expect": {"top1": RED},
    }
    listed = {name: target if isinstance(target, list) else [target] for name, target in targets.items()}
    benchmarks = {
        name: {"targets": [defaults | shared | each for each in own]} for name, own in listed.items()
    }
    write_yaml(folder / "devices" / "rack.yaml", {"boards": boards})
    return write_yaml(folder / "suite.yaml", {"benchmarks": benchmarks})


class Results(dict):
    """The cases of one run, by benchmark, or by id where a benchmark has several."""

    def __init__(self, folder, boards, targets, **shared):
        suite = write_workspace(folder, boards, targets, **shared)
        self.exit_code, run = farm_json("run", suite, cwd=folder)
        self.folder = folder / "reports" / run["run"]
        super().__init__({key: case for case in run["cases"] for key in (case["id"], case["benchmark"])})

    def passed(self, name):
        assert self[name]["status"] == "passed", self[name]["reason"]
        return self[name]

    def assert_stopped(self, name, status, reason):
        assert self[name]["status"] == status, self[name]["reason"]
        assert reason in self[name]["reason"]

    def log(self, name):
        return (self.folder / self[name]["log"]).read_text()

    def notes(self, name):
        return " ".join(self.passed(name)["notes"])


def boxes(case):
    return [[(box["index"], box["box"]) for box in entry["boxes"]] for entry in case["inputs"]]


def counts(case):
    return tuple(case["conditions"][phase]["done"] for phase in ("warmup", "repeat"))
