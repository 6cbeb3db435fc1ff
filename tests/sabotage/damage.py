"""The rows: what can go wrong with an answer, a figure and a run."""

import errno
import math
from subprocess import CompletedProcess

import numpy as np

from farm.errors import DiskFull
from farm.history.record import RunWriter
from farm.results import BUILT_IN_METRICS
from farm.runtimes.common.failures import require_success
from tests.sabotage.table import FAILS, OPEN, PASSES, WARNS, damage

# `farm bench` has nothing to hold an answer against, so only a plainly dead one fails there.
UNCHECKED = {"bench": PASSES}


def each_output(change):
    def harm(launch):
        launch.outputs = [{name: change(array) for name, array in one.items()} for one in launch.outputs]

    return harm


def shuffled(array):
    return np.random.default_rng(1).permutation(array.ravel()).reshape(array.shape)


def transposed(array):
    """The values in the order of the reversed axes, as when a layout is mistaken. A row is read as a grid."""
    grid = array.squeeze() if array.squeeze().ndim > 1 else array.reshape(2, -1)
    return grid.T.reshape(array.shape)


def empty(launch):
    launch.outputs = [{} for _ in launch.outputs]


def stale(launch):
    """Each input gets the answer to the one before."""
    launch.outputs = [launch.healthy(1 - photo) for photo in launch.photos]


def always_the_same(launch):
    launch.outputs = [launch.healthy(0) for _ in launch.photos]


def wrong_later(launch):
    if launch.number:
        stale(launch)


def halved(array):
    return np.array_split(array, 2, np.argmax(array.shape))[0]


def doubled(array):
    return np.concatenate([array, array], np.argmax(array.shape))


damage("empty", "answer", empty, but=UNCHECKED)
damage("zeros", "answer", each_output(np.zeros_like))
damage("nan", "answer", each_output(lambda array: array * math.nan))
damage("stale", "answer", stale, but=UNCHECKED)
damage("shuffled", "answer", each_output(shuffled), but=UNCHECKED)
damage("transposed", "answer", each_output(transposed), but=UNCHECKED)
damage("cut_short", "answer", each_output(halved), but=UNCHECKED)
damage("scaled", "answer", each_output(lambda array: array * 0.5), but=UNCHECKED)
damage("doubled", "answer", each_output(doubled), but=UNCHECKED)
damage("always_the_same", "answer", always_the_same)
damage("wrong_later", "answer", wrong_later, keys={"runs": 3}, but={"bench": None})


def figure_rows(name, healthy):
    """The rows of a built-in metric. A column with limits allows it to be twice as bad as `healthy`."""
    factor = 3 if BUILT_IN_METRICS[name].better == "lower" else 1 / 3

    def row(kind, value, first=0, **more):
        def harm(launch):
            if launch.number >= first:
                launch.figures[name] = value

        damage(f"{name}_{kind}", "figure", harm, metric=(name, healthy), **more)

    # Only latency is asked of `bench` and `compare`, and a time that is not a number is the tool's own fault.
    is_latency = name == "latency"
    lost = {"bench": OPEN if is_latency else PASSES}
    row("missing", None, but=lost)
    row("zero", 0, but=lost)
    row("nan", math.nan, but={} if is_latency else lost)
    row("tripled", healthy * factor, but=UNCHECKED)
    row("tripled_later", healthy * factor, 1, keys={"runs": 5}, but={"bench": None})


figure_rows("latency", 10)
figure_rows("throughput", 100)
figure_rows("peak_memory", 50)


def slower_late(launch):
    """The median stays as it was."""
    launch.slowdown = [1] * 600 + [3] * 400


# A job with no limit sees it in the tails, where the nightly job only warns.
damage("latency_tripled_late", "figure", slower_late, samples=1000, but=UNCHECKED | {"history": WARNS})


def stalls(launch):
    launch.slowdown = ([1] * 49 + [20]) * 20


def slows_down(launch):
    launch.slowdown = [1] * 850 + [8] * 150


for name, harm, limit in (
    ("p99", stalls, {"max": 45}),
    ("late_frames", stalls, {"max": "1%"}),
    ("sustained_fps", slows_down, {"min": 19}),
):
    stream = {"stream": {"fps": 20, "for": "1ms"}, "expect": {"metrics": {name: limit}}}
    damage(f"{name}_in_a_stream", "figure", harm, keys=stream, samples=1000, but={"bench": None})


def ran_on(placement):
    return lambda launch: setattr(launch, "placement", placement)


def throttled(launch):
    launch.lab.throttled = "the clock fell from 1800 to 600 MHz"


def slower(launch):
    launch.figures["latency"] *= 3


def killed(launch):
    require_success(CompletedProcess("tool", 137, "", "Killed"), "the tool")


def board_is_full(launch):
    raise DiskFull("the disk of b is full")


def host_is_full(launch):
    def refuse(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    launch.lab.patch.setattr(RunWriter, "_write_waiting", refuse)


# With no limit on placement, a job that has nothing to compare with passes these, and says what it saw.
ALONE = dict.fromkeys(("run", "compare", "bench"), PASSES)

damage("fallback", "run", ran_on("cpu"))
damage("fallback_to_gpu", "run", ran_on("gpu"))
damage("partial", "run", ran_on("partial"), but=ALONE | {"history": WARNS, "accept": PASSES, "lot": PASSES})
damage(
    "unproven",
    "run",
    ran_on("unknown"),
    but=ALONE | {"history": WARNS} | dict.fromkeys(("accept", "like", "lot"), OPEN),
)
damage("throttled", "run", throttled, OPEN, but={"soak": FAILS})
damage("ignored_file", "run", slower, carrier="ignored", but=UNCHECKED | {"gate": OPEN})
damage("external_weights", "run", slower, carrier="weights", but=UNCHECKED)
damage("imported_module", "run", slower, carrier="module", but={"bench": None})
damage("killed_tool", "run", killed)
damage("full_board", "run", board_is_full, OPEN)
damage("full_host", "run", host_is_full, OPEN)
