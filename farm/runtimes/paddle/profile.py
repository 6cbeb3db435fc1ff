"""The table of operators that Paddle Lite prints after each run, if built with `--with_profile=ON`."""

import re
from collections import Counter

from farm.results import Layer, Placement
from farm.runtimes.base import Reading
from farm.runtimes.job import Job

PROFILED_RUNS = 10

_TITLE = re.compile(r"^.*===== Detailed Dispatch Profiler Summary.*", re.MULTILINE)
_FIGURE = r"\d{1,9}\.\d{1,9}"
# A remark may be blank or hold spaces, so the shapes are counted back from the figures.
_ROW = re.compile(
    rf"(?P<op>\S+) +(?P<target>\w+)/\S+ .* (?P<input>\S+) +\S+ +(?P<output>\S+)"
    rf" +(?P<ms>{_FIGURE})(?: +{_FIGURE}){{3}} +(?P<percent>{_FIGURE})% "
)
_TARGETS: dict[str, Placement] = {
    **dict.fromkeys(("arm", "x86", "host"), "cpu"),
    **dict.fromkeys(("opencl", "metal", "cuda"), "gpu"),
}


def read_layers(text: str, device: Placement = "unknown") -> tuple[list[Layer], list[str]]:
    """The layers and any warning. Each table averages all runs so far, so the last whole one counts.

    `device` is where a subgraph ran.
    """
    warnings: list[str] = []
    for table in reversed(_TITLE.split(text)[1:]):
        lines = table.partition("=====")[0].split("\n")
        rows = [row for line in lines if len(line) < 1000 and (row := _ROW.match(line))]
        # Each share is rounded to a hundredth of a percent.
        if rows and abs(sum(float(row["percent"]) for row in rows) - 100) <= 0.01 * (len(rows) + 1):
            return _layers(rows, device), warnings
        warnings = ["a table of layers is cut short or damaged, and was left out"]
    return [], warnings


def _layers(rows: list[re.Match[str]], device: Placement) -> list[Layer]:
    """The table has no names. One made of the type and shapes survives a layer added before it."""
    seen: Counter[str] = Counter()
    layers = []
    for row in rows:
        name = row["op"] if row["input"] == "N/A" else f"{row['op']} {row['input']} to {row['output']}"
        seen[name] += 1
        layers.append(
            Layer(
                name=name if seen[name] == 1 else f"{name} #{seen[name]}",
                op=row["op"],
                ms=float(row["ms"]),
                on=_TARGETS.get(row["target"], device),
            )
        )
    return layers


def profile_warnings(job: Job, reading: Reading) -> list[str]:
    if job.profile and not reading.layers:
        return ["no profile: Paddle Lite times layers only when it is built with --with_profile=ON"]
    if job.timed and not job.profile and reading.layers:
        return ["this Paddle Lite was built with --with_profile=ON, which slows the timed runs"]
    return []
