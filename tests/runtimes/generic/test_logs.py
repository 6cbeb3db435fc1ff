"""What every runtime shares: cleaning a log, and laying a failure to its cause."""

from subprocess import CompletedProcess
from unittest.mock import Mock

import pytest

from farm.errors import CaseFailure, LabError
from farm.runtimes.base import Reading, Runtime, no_result, run_job
from farm.runtimes.common.failures import first_cause, require_success
from farm.runtimes.common.launches import require_result
from farm.runtimes.common.logs import clean_log

LOG = "Loaded model\n\n   engine ver: 1.2 Apr 26 2023 16:48:53\naverage time: 3 ms\n0.75: 653 suit\n"
MARGINS = [
    "    ",
    "\t",
    "\u00a0\u00a0",
    "> ",
    "[2025-03-04 09:10:11] ",
    "[2025-03-04 09:10:11.123]",
    "[Tue Mar 04 09:10:11.123 2025] ",
    "  [09:10:11.123]   ",
    "2025-03-04T09:10:11.1234567Z ",
    "Mar  4 09:10:11 ",
    "Mar 04 09:10:11 evk bench[412]: ",
    "09:10:11.123 -> ",
    "03-04 09:10:11.123  412  412 I tflite  : ",
    "[1.250000 0.000310] ",
]


@pytest.mark.parametrize("margin", MARGINS)
def test_a_margin_or_a_time_stamp_changes_nothing(margin):
    interrupted = LOG.replace("time: 3", "ti[  12.000345] usb 1-1: reset\nme: 3")
    for log in (LOG, interrupted):
        dressed = "".join(f"{margin}{line}\r\n" for line in log.splitlines())
        assert clean_log(dressed) == LOG.replace("   ", "")


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("loading\nE [pool.cc:Grow:31]No room!\nE [pool.cc:Grow:31]No room!\nERROR: gave up\n", "No room!"),
        ("W [Layout:2]cannot infer\nError in cpuinfo: prctl failed\n[ERROR] bad header\n", "bad header"),
        ("Vx delegate: error_during_init set to 0.\n0 errors\nerror: 0\nopen failed\n", "open failed"),
        ("ERROR: Int64 is not supported\nApplied EXTERNAL delegate.\nERROR: no memory\n", "no memory"),
        ("Traceback (most recent call last):\n  fail(x)\nValueError: too wide\n", "ValueError: too wide"),
    ],
)
def test_the_first_real_error_is_the_cause(log, cause):
    assert first_cause(log).endswith(cause)


def test_a_crash_quotes_the_cause_and_not_the_signal_twice():
    done = CompletedProcess("", 139, "ready\nE [pool.cc:Grow:31]No room!\n", "Segmentation fault\n")
    with pytest.raises(CaseFailure, match=r"^tool crashed with SIGSEGV: E \[pool.cc:Grow:31\]No room!$"):
        require_result(no_result("no summary"), done, "tool")
    with pytest.raises(CaseFailure, match=r"SIGSEGV: it broke \(first error: .*No room!\)"):
        require_result(Reading(failure="it broke"), done, "tool")


@pytest.mark.parametrize(
    ("status", "said", "fix"),
    [
        (127, "sh: 1: bench: not found", "install it"),
        (127, "bench: error while loading shared libraries: libx.so: cannot open", "LD_LIBRARY_PATH"),
        (1, 'CANNOT LINK EXECUTABLE "./bench": library "libx.so" not found', "LD_LIBRARY_PATH"),
        (1, "bench: /lib/libc.so.6: version `GLIBC_2.38' not found", "a build for this board"),
        (126, "sh: 1: ./bench: Exec format error", "a build for this board"),
        (126, "sh: ./bench: Permission denied", "noexec"),
    ],
)
def test_a_tool_that_cannot_start_is_the_labs_fault(status, said, fix):
    with pytest.raises(LabError) as raised:
        require_success(CompletedProcess("", status, "", said), "bench")
    assert said in str(raised.value) and fix in str(raised.value)


def test_a_library_that_the_tool_does_without_is_not_blamed():
    log = "WARNING: libcuda.so: cannot open shared object file\nERROR: bad model\n"
    with pytest.raises(CaseFailure, match="bad model"):
        require_success(CompletedProcess("", 1, log, ""), "bench")


class PlugIn(Runtime):
    """Reports a failure as the manual's example does, with no word of its cause."""

    def run(self, job):
        return Reading(failure=f"it exited with status {job.commands[-1].returncode}")


@pytest.mark.parametrize(
    ("status", "said", "blamed"),
    [(127, "sh: acme-run: not found", LabError), (1, "ERROR: bad header", CaseFailure)],
)
def test_a_plug_ins_failure_is_laid_to_its_cause_too(status, said, blamed):
    with pytest.raises(blamed, match=said):
        run_job(
            PlugIn(), Mock(commands=[CompletedProcess("", status, "", said)], **{"case.settings.parse": None})
        )
