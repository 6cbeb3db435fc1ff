"""Random suites and jobs, with one launch or one target spoiled. A pass must still be earned."""

import random
import shlex

import pytest

from tests.support.session import run_job
from tests.support.workspace import PATTERNS, scripted

JOBS = ("run", "compare", "accept")
# What the tool does instead. Its output is four bytes, of which the second is the highest.
SPOILS = {
    "crash": "exit 1",
    "silence": "exit 0",
    "zero latency": "ms=0.00",
    "wrong class": "out=zabc",
    "wrong tensor": "out=azbd",
    "fallback": "where=CPU",
    "slow": "ms=900",
    "wrong metric": "rate=1",
}
EXPECTATIONS = {
    "top1": 1,
    "max_ms": 50,
    "placement": "npu",
    "min_speedup": 2,
    "reference": {"golden": "golden.bin", "exact": True},
    "metrics": {"rate": {"min": 10}},
}
CAUGHT_BY = {
    "zero latency": {"max_ms"},
    "slow": {"max_ms"},
    "wrong class": {"top1", "reference"},
    "wrong tensor": {"reference"},
    "wrong metric": {"metrics"},
}


class Scene:
    def __init__(self, ws, job, seed, needs=()):
        chance = self.chance = random.Random(f"{job} {seed}")
        self.ws, self.job = ws, job
        names = {name for name in EXPECTATIONS if chance.random() < 0.4}
        names |= set(chance.sample(sorted(needs), 1)) if needs else set()
        self.expect = {name: EXPECTATIONS[name] for name in sorted(names)}
        paired = job == "compare" or "min_speedup" in names or chance.random() < 0.3
        self.backends = ["cpu", "npu"] if paired else ["npu"]
        self.runs = chance.randint(1, 3)
        self.soak = 0.001 if job == "accept" and chance.random() < 0.5 else None
        rounds = 2 if job == "compare" else 6 if job == "accept" and "min_speedup" in names else 1
        self.launches = max(self.runs, rounds) + bool(self.soak)

    def run(self, spoil=":", backend="", launch=0, skip=None):
        count = shlex.quote(str(self.ws.root / "count-")) + "{backend}"
        tool = (
            f": {{input}}; echo >>{count}; out=azbc; rate=20; ms=20; where=CPU\n"
            "if [ {backend} = npu ]; then ms=4; where=NPU; fi\n"
            f"if [ {{backend}} = '{backend}' ] && [ $(wc -l <{count}) = {launch} ]; then {spoil}; fi\n"
            "echo took $ms ms on $where, rate $rate; printf $out >{output}"
        )
        self.ws.write("suites/x.bin", "x")
        self.ws.write("suites/golden.bin", "azbc")
        parse = PATTERNS | {
            "metrics": {"rate": {"pattern": r"rate (\d+)", "unit": "1/s", "better": "higher"}}
        }
        targets = [
            scripted(tool, "b", parse, backend=side, skip=side == skip and "not today")["targets"][0]
            for side in self.backends
        ]
        shared = {"inputs": "x.bin", "output": {"dtype": "uint8"}, "runs": self.runs, "expect": self.expect}
        self.ws.suite(m=shared | {"targets": targets})
        return run_job(self.ws, self.job, **({"soak": self.soak} if self.soak else {}))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("job", JOBS)
def test_an_unspoiled_suite_passes(ws, job, seed):
    scene = Scene(ws, job, seed)
    run = scene.run()
    assert run.exit_code == 0, [case.reason for case in run.cases]
    assert all(check.passed for case in run.cases for check in case.checks)
    checked = bool({"top1", "reference"} & set(scene.expect))
    assert {case.answer for case in run.cases} == {"right" if checked else "unchecked"}
    assert len((ws.root / "count-npu").read_text()) == scene.launches


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spoil", SPOILS)
@pytest.mark.parametrize("job", JOBS)
def test_one_spoiled_launch_is_never_a_pass(ws, job, spoil, seed):
    scene = Scene(ws, job, f"{spoil} {seed}", CAUGHT_BY.get(spoil))
    backend = "npu" if spoil == "fallback" else scene.chance.choice(scene.backends)
    launch = scene.launches if seed == 0 else scene.chance.randint(1, scene.launches)
    assert scene.run(SPOILS[spoil], backend, launch).exit_code == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("job", JOBS)
def test_a_skipped_target_passes_nothing(ws, job, seed):
    scene = Scene(ws, job, f"skip {seed}")
    skipped = scene.chance.choice(scene.backends)
    run = scene.run(skip=skipped)
    # A nightly may leave one of its cases out on purpose, on the record.
    assert (run.exit_code == 0) == (job == "run" and len(scene.backends) == 2)
    (case,) = [case for case in run.cases if case.backend == skipped]
    assert case.status == "skipped" and not any(check.passed for check in case.checks)
