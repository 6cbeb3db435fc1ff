"""What the pushed script prints, as a case's log or a bundle holds it. A run reads its report instead."""

import re

from farm.runtimes.base import Reading
from farm.runtimes.common.accelerators import placement_of, runs_on, unknown_note
from farm.runtimes.common.logs import clean_log
from farm.runtimes.generic.onboard.lite_engine import CPU

_MS = r"(\d{1,12}\.\d{1,9}) ms"
_LAUNCH = re.compile(
    rf"^(?:litert|onnxruntime|openvino) ?(\S*)\nload {_MS}, first inference {_MS}\nnodes (null|\{{.*\}})\n"
    r"((?:iteration \d+ \S+ ms\n)*)",
    re.MULTILINE,
)


def read_launch(log: str) -> Reading | None:
    """The first launch, which is the timed one. None if the log holds none."""
    text = clean_log(log)
    if not (launch := _LAUNCH.search(text)):
        return None
    version, load, first, nodes, iterations = launch.groups()
    reading = Reading(
        samples_ms=[float(ms) for ms in re.findall(_MS, iterations)],
        load_ms=float(load),
        first_inference_ms=float(first),
        versions={"tool": version} if version else {},
    )
    if nodes != "null":
        names = re.findall(r'"([^"]+)": \d', nodes)
        units = {name: "cpu" if name == CPU else runs_on(name, log=text) for name in names}
        reading.placement = placement_of(units.values()) if units else "cpu"
        reading.notes = [unknown_note(name) for name, unit in units.items() if unit == "unknown"]
    return reading
