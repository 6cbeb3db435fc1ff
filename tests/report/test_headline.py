import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.errors import BoardBusy
from farm.report.job_page import headline, page_of
from farm.report.pages import write_report
from farm.report.views.status import placement
from farm.results import Difference, Reason, Trend
from tests.report.runs import (
    acceptance,
    at_most,
    bare,
    bench,
    changed,
    chat,
    compared,
    comparison,
    measured,
    metrics,
    run_of,
)

KNOWN = Trend(known=True)
BUSY = Reason.of(BoardBusy("b1 is busy"))


def run_tone(run):
    return page_of(run).tone


def gate(*verdicts, **more):
    found = [
        Difference(id="net", metric="latency", old=1, new=1, change=0, verdict=one, **more)
        for one in verdicts
    ]
    return run_of(measured(), kind="gate", differences=found)


def test_a_bad_night():
    run = run_of(
        measured("new", status="failed"),
        *(measured(f"old{n}", status="failed", trend=KNOWN) for n in range(2)),
        *(bare(f"net{n}", "dead", "error") for n in range(4)),
        *(measured(f"net{n}") for n in range(43)),
    )
    assert headline(run) == "1 new failure, 2 known, 1 board down, 46 of 50 measured"


@pytest.mark.parametrize(
    ("run", "line"),
    [
        (run_of(measured(), bare("test_x", backend=None)), "All passed, 1 of 1 measured"),
        (run_of(measured(warnings=["slow"])), "Passed, 1 warning, 1 of 1 measured"),
        (run_of(measured(), warnings=["a case is gone"]), "Passed, 1 warning, 1 of 1 measured"),
        (run_of(measured(status="failed"), gaps=["no NPU"]), "1 new failure, 1 gap, 1 of 1 measured"),
        (run_of(measured(answer="unchecked")), "All passed, 1 of 1 measured, 1 unchecked answer"),
        (run_of(bare(status="error", answer="unchecked")), "1 board down, 0 of 1 measured"),
        (run_of(measured(), scope="-k net"), "Selected cases passed, 1 of 1 measured"),
        (run_of(bare(status="failed"), scope="-k net"), "1 new failure, 0 of 1 measured, in a selection"),
        (run_of(changed(chat(1, 4.0), status="failed", answer="right")), "1 new failure, 1 of 1 measured"),
        (run_of(finished=None, planned=["x"]), "Unfinished: 0 of 1 measured"),
        (run_of(finished=None), "Unfinished: nothing ran"),
        (bench(), "10 ms (partial NPU), 84 ms (CPU), 2 unchecked answers"),
        (run_of(measured(placement="gpu", status="failed"), kind="bench"), "1 failure, no valid timing"),
        (gate("same", "better", "same"), "Ready to merge: nothing is worse, 1 better, 2 same"),
        (gate("same", "undecided", "worse"), "Do not merge: 1 worse, 1 undecided, 1 same"),
        (gate("undecided"), "Not ready to merge: 1 undecided"),
        (gate("removed"), "Ready to merge: nothing is worse, nothing compared, dropped net"),
        (gate("same", old_id="cnn"), "Ready to merge: nothing is worse, 1 same, renamed cnn to net"),
        (
            comparison(compared("n", "b", 1.0, 2.0)),
            "NPU slower than the CPU: 0.5x (95% interval 0.48x to 0.52x)",
        ),
        (
            comparison(compared("n", "b", 2.0, 1.0, "unknown")),
            "Ratio 2x (95% interval 1.92x to 2.08x), 1 unproven on the NPU",
        ),
        (
            comparison(compared("n", "b", 1.02, 1.0)),
            "No proven gain from the NPU: 1.02x (95% interval 0.979x to 1.06x)",
        ),
        (
            comparison(compared("n", "b", 2.0, 1.0, "partial")),
            "NPU speed-up 2x (95% interval 1.92x to 2.08x), partly on the CPU",
        ),
        (run_of(measured(placement="unknown")), "Passed, 1 of 1 measured, 1 unproven on the NPU"),
        (run_of(measured(), kind="from a later release"), "1 case"),
        (run_of(bare(status="error", reasons=[BUSY])), "1 board busy, 0 of 1 measured"),
        (
            run_of(measured(answer="unchecked", metrics=metrics(map=0.3))),
            "All passed, 1 of 1 measured, 1 scored with no limit",
        ),
        (run_of(), "Nothing ran"),
        (run_of(bare(status="skipped")), "Nothing ran, 1 skipped, 0 of 1 measured"),
        (run_of(bare("test_x", "", backend=None)), "Nothing measured, 1 Python test and no benchmark"),
        (run_of(measured(), bare("test_x", "", "error", None)), "1 error, 1 of 1 measured"),
        (run_of(bare(status="failed")), "1 new failure, 0 of 1 measured"),
        (run_of(measured(status="failed", trend=KNOWN)), "1 known failure, 1 of 1 measured"),
        (
            run_of(measured("a", status="invalid"), bare(status="error")),
            "1 error, 1 invalid, 1 of 2 measured",
        ),
        (run_of(measured(), planned=["x"], interrupted=True), "Interrupted: 1 of 2 measured"),
        (run_of(measured(), finished=None), "Unfinished: 1 of 1 measured"),
        (comparison(), "1 failure, NPU speed-up 4.36x to 17.8x, 1 partly on the CPU, 3 of 4 compared"),
        (run_of(kind="compare"), "No speed-up measured"),
        (acceptance(), "ACCEPT: unit SN-0042, 20 of 20 checks passed"),
        (acceptance(at_most("t", 2, 1)), "REJECT: unit SN-0042, 1 of 21 checks failed"),
        (
            acceptance(at_most("t", None, 1)),
            "INCOMPLETE: unit SN-0042, 20 of 21 checks passed, 1 not measured",
        ),
        (run_of(kind="accept"), "INCOMPLETE: no case ran, the unit was not checked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wording(run, line):
    assert headline(run).replace("\N{MULTIPLICATION SIGN}", "x") == line


def test_a_comparison_with_no_speedup_is_not_green():
    assert run_tone(run_of(measured(backend="cpu"), kind="compare")) == "lab"


@pytest.mark.parametrize("pair", [compared("n", "b", 1.02, 1.0), compared("n", "b", 2.0, 1.0, "partial")])
def test_a_doubtful_gain_is_not_green(pair):
    assert run_tone(comparison(pair)) == "warn"


@pytest.mark.parametrize("kind", ["later", "../cli", "", "x" * 300])
def test_a_run_of_an_unknown_job_is_drawn_and_is_not_green(kind, tmp_path):
    assert 'class="verdict lab"' in write_report(run_of(measured(), kind=kind), tmp_path).read_text()


def test_a_runs_own_warning_is_not_green():
    assert run_tone(run_of(measured(), warnings=["a case is gone"])) == "warn"


def test_a_gpu_is_named_and_is_no_npu():
    assert [placement(bare(backend=asked, placement="gpu")) for asked in ("cpu", "npu")] == [
        "GPU",
        "fell back to GPU",
    ]


def test_a_single_comparison_gives_its_interval():
    run = comparison(compared("net", "b1", 38.0, 3.8))
    assert (
        headline(run).replace("\N{MULTIPLICATION SIGN}", "") == "NPU speed-up 10 (95% interval 9.6 to 10.4)"
    )


@given(
    st.lists(
        st.tuples(
            st.sampled_from([("a", "npu"), ("b", "cpu"), ("a", None), ("", None)]),
            st.sampled_from(["passed", "passed", "failed", "invalid", "error", "skipped"]),
        ),
        max_size=4,
    ),
    st.booleans(),
)
def test_it_reads_as_a_pass_exactly_when_the_exit_code_is_0(outcomes, interrupted):
    cases = [
        bare(f"n{n}", board, status, backend, placement=backend)
        for n, ((board, backend), status) in enumerate(outcomes)
    ]
    run = run_of(*cases, interrupted=interrupted)
    assert ("passed" in headline(run).lower()) == (run_tone(run) == "good") == (run.exit_code == 0)


def test_imports_stay_light():
    code = """if True:
        import sys, farm.report.job_page
        assert "jinja2" not in sys.modules
        import farm.report.pages
        assert not {"numpy", "pandas", "PIL", "rich"} & set(sys.modules)
    """
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
