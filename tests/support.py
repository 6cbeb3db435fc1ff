"""Small helpers that every test folder shares."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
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


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value
