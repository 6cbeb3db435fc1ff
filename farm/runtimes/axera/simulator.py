"""AXera's simulator: `pulsar2 run`."""

import re
from pathlib import Path

from farm.errors import CaseFailure
from farm.results import Prediction
from farm.runtimes.base import Reading
from farm.runtimes.common.failures import require_success
from farm.runtimes.common.logs import clean_log
from farm.runtimes.common.simulator import OUT, Simulator, described_model, saved_answers, simulated
from farm.runtimes.job import Job
from farm.tasks.base import Answer

_PAIR = re.compile(r"^(?:\[I\] )?(-?\d{1,20}\.\d+), (\d{1,9}) *$", re.MULTILINE)


def _file_for(tensor: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", tensor) + ".bin"


class Pulsar2Sim(Simulator):
    formats = ("axmodel",)
    takes_feeds = True
    program = "pulsar2"
    toolchain = "pulsar2"

    def run(self, job: Job) -> Reading:
        model, info = described_model(job)
        names = [_file_for(output.name) for output in info.outputs]
        for kind, tensors in {"inputs": info.inputs, "outputs": info.outputs}.items():
            if len({_file_for(tensor.name) for tensor in tensors}) < len(tensors):
                raise CaseFailure(f"two of the model's {kind} would share a simulator's file; rename one")
        numbers = range(len(job.samples))
        files: dict[str, Path | bytes] = {
            "model.axmodel": model,
            "list.txt": "".join(f"{number}\n" for number in numbers).encode(),
        }
        for number, sample in enumerate(job.samples):
            files |= {f"in/{number}/{_file_for(tensor.name)}": tensor.data for tensor in job.feeds(sample)}
        arguments = f"run --model model.axmodel --input_dir in --output_dir {OUT} --list list.txt"
        require_success(self.launch(job, files, [arguments.split()]), "pulsar2 run")
        return simulated(saved_answers(job, info.outputs, name=lambda number, at: f"{number}/{names[at]}"))

    def parse(self, log: str) -> Reading:
        """`pulsar2 run` prints no answer itself; the vendor's script after it prints `score, index` lines."""
        topk = [
            Prediction(index=int(index), score=float(score)) for score, index in _PAIR.findall(clean_log(log))
        ]
        return simulated([Answer(topk=topk)]) if topk else simulated(failure="the log holds no result")
