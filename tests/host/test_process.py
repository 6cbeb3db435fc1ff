"""Lab tools on the host: none can hang a run, fill a disk or outlive its deadline."""

import psutil
import pytest

from farm.errors import Cancelled, LabError
from farm.host.process import OUTPUT_LIMIT, HostTimeout, run_on_host
from tests.support import wait_until
from tests.transports.conftest import Local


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


def test_a_deadline_kills_the_tool_and_its_children(tmp_path, nap):
    with pytest.raises(HostTimeout, match=r"did not finish in 0\.3 s"):
        run(f"sleep {nap} & sleep {nap}", timeout=0.3)
    wait_until(lambda: not Local(tmp_path).running(nap))


def test_what_a_cancelled_tool_had_printed_is_logged(tmp_path, nap):
    here, logged = Local(tmp_path), []

    def cancel_once_asleep():
        if here.running(nap):
            raise Cancelled

    with pytest.raises(Cancelled):
        run(f"echo began; sleep {nap}", log=logged.append, raise_if_cancelled=cancel_once_asleep)
    assert logged == ["began\n"]
    wait_until(lambda: not here.running(nap))


def test_a_daemon_that_the_tool_starts_is_neither_awaited_nor_killed(nap):
    daemon = psutil.Process(int(run(f"sleep {nap} & echo $!").stdout))
    try:
        assert daemon.status() != psutil.STATUS_ZOMBIE
    finally:
        daemon.kill()
