"""Lab tools on the host: none can hang a run, fill a disk or outlive its deadline."""

import io
import random

import psutil
import pytest

from farm.errors import Cancelled, LabError
from farm.host.process import OUTPUT_LIMIT, HostTimeout, run_contained, run_on_host
from tests.support import wait_until


@pytest.fixture
def nap():
    """A length of sleep by which this test's processes can be told from all others."""
    return f"600.{random.SystemRandom().randrange(10**12)}"


def sleeping(nap):
    return any(process.info["cmdline"] == ["sleep", nap] for process in psutil.process_iter(["cmdline"]))


def run(line, timeout=60, **options):
    return run_on_host(["sh", "-c", line], what="the tool", timeout=timeout, **options)


def test_streams_stay_apart_unless_they_are_logged():
    line, logged = "echo 1; echo 2 >&2; echo 3; exit 4", []
    done = run(line)
    assert (done.returncode, done.stdout, done.stderr) == (4, "1\n3\n", "2\n")
    assert [run(line, log=logged.append).stdout] == logged == ["1\n2\n3\n"]


@pytest.mark.parametrize("line", ["yes", "yes >&2", f"head -c {OUTPUT_LIMIT + 1} /dev/zero"])
def test_a_flood_of_output_is_stopped(line):
    with pytest.raises(LabError, match="the tool printed more than 4"):
        run(line, timeout=10)


def test_a_deadline_kills_the_tool_and_its_children(nap):
    with pytest.raises(HostTimeout, match=r"did not finish in 0\.3 s"):
        run(f"sleep {nap} & sleep {nap}", timeout=0.3)
    wait_until(lambda: not sleeping(nap))


def test_what_a_cancelled_tool_had_printed_is_logged(nap):
    logged = []

    def cancel_once_asleep():
        if sleeping(nap):
            raise Cancelled

    with pytest.raises(Cancelled):
        run(f"echo began; sleep {nap}", log=logged.append, raise_if_cancelled=cancel_once_asleep)
    assert logged == ["began\n"]
    wait_until(lambda: not sleeping(nap))


def test_a_daemon_that_the_tool_starts_is_neither_awaited_nor_killed(nap):
    daemon = psutil.Process(int(run(f"sleep {nap} & echo $!").stdout))
    try:
        assert daemon.status() != psutil.STATUS_ZOMBIE
    finally:
        daemon.kill()


def contained(line, folder, **env):
    log = io.BytesIO()
    run_contained(["sh", "-c", line], what="the compiler", timeout=60, cwd=folder, env=env, log=log)
    return log.getvalue().decode()


def test_nothing_that_a_compiler_starts_outlives_it(tmp_path, nap):
    pid = int(contained(f"sleep {nap} & echo $!", tmp_path))
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


def test_telemetry_is_off_unless_the_user_asks(tmp_path, monkeypatch):
    names = ["ORT_DISABLE_TELEMETRY", "DOTNET_CLI_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY", "CI"]
    line = "echo " + " ".join(f"${name}" for name in names)
    for name in names:
        monkeypatch.delenv(name, raising=False)
    assert run(line).stdout == contained(line, tmp_path) == "1 1 1 true\n"
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    assert run(line, env={"CI": "no"}).stdout == contained(line, tmp_path, CI="no") == "0 1 1 no\n"
