"""Small helpers that every test folder shares."""

import contextlib
import itertools
import json
import os
import random
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from tests.support.forked import run_forked

ROOT = Path(__file__).parents[2]
FARM = [sys.executable, "-m", "farm"]


def need(condition, debian_package):
    """Skip a test whose daemon is missing. In CI nothing may be missing, so it fails."""
    if condition:
        return
    message = f"needs {debian_package}"
    if os.environ.get("CI") == "true":
        pytest.fail(message, pytrace=False)
    pytest.skip(message)


def shared_file(relative):
    """Vendors' own logs and models are not ours to ship. They are used where they lie beside the checkout."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"the vendor sample {relative} is not here")
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    if text.lstrip().startswith("#!"):
        path.chmod(0o755)
    return path


def write_yaml(path, data):
    return write(path, json.dumps(data, indent=1, default=str, ensure_ascii=False))


def run_farm(*args, cwd=None, env=None, timeout=300):
    if env is None:  # Python reads some variables only as it starts
        return run_forked(list(map(str, args)), cwd, timeout)
    return subprocess.run(
        [*FARM, *map(str, args)],
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
    )


def farm_json(*args, cwd=None, env=None):
    """Run a command with `--json -`, and return its exit code and result."""
    done = run_farm(args[0], "--json", "-", *args[1:], cwd=cwd, env=env)
    assert "Traceback" not in done.stderr and done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def by_id(result):
    return {case["id"]: case for case in result["cases"]}


def _ports():
    """Below those the kernel hands out, and dealt among the test workers so that no two get the same."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    own = range(20000 + worker, 32768, workers)
    return itertools.cycle(random.SystemRandom().sample(own, len(own)))


_PORTS = _ports()


def free_port():
    """A port that stays free while a board boots or is powered off."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
