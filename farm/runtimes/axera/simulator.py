"""AXera's simulator: `pulsar2 run`."""

import re
from pathlib import Path

from farm.errors import CaseFailure
from farm.results import Prediction
from farm.runtimes.base import Reading, clean_log
from farm.runtimes.common.simulator import OUT, Simulator, output_tensor, simulated, single_input
from farm.runtimes.job import Job, require_success
from farm.tasks.base import Answer

_PAIR = re.compile(r"^(?:\[I\] )?(-?\d{1,20}\.\d+), (\d{1,9}) *$", re.MULTILINE)


def _file_for(tensor: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", tensor) + ".bin"


class Pulsar2Sim(Simulator):
    formats = ("axmodel",)
    program = "pulsar2"
    toolchain = "pulsar2"

    def run(self, job: Job) -> Reading:
        model, info = single_input(job)
        names = [_file_for(output.name) for output in info.outputs]
        if len(set(names)) < len(names):
            raise CaseFailure("two of the model's outputs would share one file in the simulator; rename one")
        numbers = range(len(job.inputs))
        files: dict[str, Path | bytes] = {
            "model.axmodel": model,
            "list.txt": "".join(f"{number}\n" for number in numbers).encode(),
        }
        for number, source in enumerate(job.inputs):
            files[f"in/{number}/{_file_for(info.inputs[0].name)}"] = job.tensor(source).data
        arguments = [
            "--model",
            "model.axmodel",
            "--input_dir",
            "in",
            "--output_dir",
            OUT,
            "--list",
            "list.txt",
        ]
        require_success(self.launch(job, files, [["run", *arguments]]), "pulsar2 run")
        written = job.outputs()
        pairs = list(zip(names, info.outputs, strict=True))
        return simulated(
            [
                Answer([output_tensor(written, f"{number}/{name}", output) for name, output in pairs])
                for number in numbers
            ]
        )

    def parse(self, log: str) -> Reading:
        """`pulsar2 run` prints no answer itself; the vendor's script after it prints `score, index` lines."""
        topk = [
            Prediction(index=int(index), score=float(score)) for score, index in _PAIR.findall(clean_log(log))
        ]
        return simulated([Answer(topk=topk)]) if topk else simulated(failure="the log holds no result")
