import pytest

from tests.support import free_port
from tests.support.browser import open_page
from tests.support.session import run_job
from tests.support.workspace import CLASSES, PATTERNS, scripted

TOOL = "echo took ${MS:-4.00} ms on NPU; echo class 285 ${SCORE:-0.9}"
LIMITS = {"min_memory": "100MB", "versions": {"driver": "6.4.*"}, "max_temperature": 80}


@pytest.fixture
def bench(ws):
    def arrange(tool=TOOL, limits=LIMITS, parse=PATTERNS, good=None, **unit):
        def board(name, **keys):
            probes = {"unit_id": f"echo chip-{name}", "driver": "echo 6.4.3"} | keys.pop("probes", {})
            return ws.local(name, **{"npu_device": "/dev/null", "probes": probes} | keys)

        ws.write("sys/zone0", "45000\n")
        ws.boards(new=board("new", **unit), good=good or board("good"))
        expect = {"top1": 285, "max_ms": 9}
        ws.suite(limits, m=scripted(tool, "new", parse | {"topk": CLASSES}, backend="npu", expect=expect))
        return lambda *more, serial="SN-1": ws.job("accept", "new", "--serial", serial, *more)

    return arrange


def not_passed(outcome):
    return {c["name"]: c["passed"] for c in outcome.result["acceptance"]["checks"] if not c["passed"]}


def test_a_good_unit_is_accepted_and_filed_under_its_serial_number(ws, bench):
    accept = bench()
    ws.write(
        "suites/test_unit.py", "def test_shell(board):\n    assert board.run('echo hi').stdout == 'hi\\n'\n"
    )
    outcome = accept("--like", "good", "--soak", "1s", "--operator", "Line 3")
    record = outcome.result["acceptance"]
    assert (outcome.code, outcome.result["verdict"], not_passed(outcome)) == (0, "ACCEPT", {})
    assert list(outcome.cases) == ["m[new-npu]", "test_unit.py::test_shell[new]"]
    assert (record["unit_id"], record["soak"][0]["temperature_c"]) == ("chip-new", 45)
    with open_page(ws.root / outcome.result["report"]) as page:
        text = page.inner_text("body")
    assert all(part in text for part in ("ACCEPT", "SN-1", "Line 3", record["suite_hash"][:12]))
    assert outcome.result["run"] in ws.farm("history", "--serial", "SN-1").stdout
    # The same chip under a second label is a slip at the bench, not a second good unit.
    again = accept(serial="SN-2")
    assert (again.result["verdict"], not_passed(again)) == ("INCOMPLETE", {"identity": None})
    assert again.result["acceptance"]["suite_hash"] == record["suite_hash"]


@pytest.mark.parametrize(
    ("change", "verdict", "checks"),
    [
        ({"probes": {"driver": "echo 6.2.0"}}, "REJECT", {"driver version": False}),
        ({"limits": {"min_memory": "9TB"}}, "REJECT", {"memory": False}),
        ({"limits": {"unit_id": "chip-{serial}"}}, "REJECT", {"unit id": False}),
        ({"env": {"MS": 10}}, "REJECT", {}),
        ({"npu_device": "/dev/no-npu", "tool": TOOL.replace("on NPU", "")}, "REJECT", {"npu present": False}),
        ({"probes": {"driver": "true"}}, "INCOMPLETE", {"driver version": None}),
        ({"sensors": {"temperature": "/none"}}, "INCOMPLETE", {"temperature": None}),
        ({"parse": {"mean": PATTERNS["mean"]}}, "INCOMPLETE", {}),
    ],
)
def test_a_shortfall_rejects_and_a_missing_measurement_never_accepts(bench, change, verdict, checks):
    outcome = bench(**change)()
    assert (outcome.result["verdict"], not_passed(outcome)) == (verdict, checks)
    assert outcome.code == {"REJECT": 1, "INCOMPLETE": 3}[verdict]


def test_an_unreachable_unit_or_reference_is_incomplete(bench):
    gone = {"type": "linux", "transport": "ssh", "ssh": f"127.0.0.1:{free_port()}"}
    assert bench(**gone)().result["verdict"] == "INCOMPLETE"
    assert not_passed(bench(good=gone)("--like", "good")) == {"like good": None}


def test_a_unit_within_its_limits_can_still_be_unlike_good_ones(bench):
    outcome = bench(env={"MS": "4.60", "SCORE": 0.8})("--like", "good")
    assert outcome.only["status"] == "passed" and outcome.result["verdict"] == "REJECT"
    assert set(not_passed(outcome)) == {"m[new-npu] latency like good", "m[new-npu] outputs like good"}


@pytest.mark.parametrize(
    ("later", "check"),
    [
        ("SCORE=0.8", "soak outputs"),
        ("MS=5", "soak latency of m[new-npu]"),
        ("echo 90000 >$SYS/zone0", "soak temperature"),
        ("mkdir -p $SYS/cooler0; echo 2 >$SYS/cooler0/cur_state", "soak throttling"),
        ("exit 1", "soak failures"),
    ],
)
def test_what_shows_only_under_load_rejects(ws, bench, later, check):
    tool = f"SYS={ws.root}/sys; if [ -e $SYS/warm ]; then {later}; fi; touch $SYS/warm; {TOOL}"
    outcome = bench(tool)("--soak", "0.5s")
    assert outcome.only["status"] == "passed" and outcome.result["verdict"] == "REJECT"
    assert [name for name, passed in not_passed(outcome).items() if passed is False] == [check]


@pytest.mark.parametrize(("late", "check"), [(2, "soak rate of m[b-cpu]"), (0, "soak failures"), (19, None)])
def test_a_soak_watches_every_metric(ws, late, check):
    rate = {"metrics": {"rate": {"pattern": r"rate (\S+)", "better": "higher"}}}
    tool = f"R=20; [ -e {ws.root}/warm ] && R={late}; touch {ws.root}/warm; echo took 4 ms, rate $R"
    ws.suite(m=scripted(tool, parse=PATTERNS | rate))
    checks = run_job(ws, "accept", soak=0.1).acceptance.checks
    assert [one.name for one in checks if one.passed is False][:1] == [check] * bool(check)


def test_a_unit_that_runs_less_on_the_npu_than_a_good_one_is_rejected(bench):
    outcome = bench(f"{TOOL}; echo $LEFT", parse=PATTERNS | {"partial": "left"}, env={"LEFT": "left"})(
        "--like", "good"
    )
    assert not_passed(outcome) == {"m[new-npu] placement like good": False}


def test_limits_in_a_file_of_their_own_apply_when_a_suite_is_named(ws, bench):
    accept = bench(limits={"max_temperature": 80})
    ws.write("suites/units/limits.yaml", "# targets: none\nacceptance: {min_memory: 9TB}\nbenchmarks:\n")
    assert not_passed(accept("suite")) == not_passed(accept()) == {"memory": False}
    for text, said in (
        ("{max_temperature: 70}", "both set max_temperature"),
        ("{min_memry: 9TB}", "limits.yaml:1"),
    ):
        ws.write("suites/units/limits.yaml", f"acceptance: {text}\n")
        done = ws.farm("accept", "new", "suite", "--serial", "SN-1")
        assert done.returncode == 2 and said in done.stderr


def test_a_test_that_was_left_out_is_a_missing_measurement(ws, bench):
    ws.write("suites/test_unit.py", "def test_awkward(board):\n    assert False\n")
    assert not_passed(bench()("--", "-k", "not awkward")) == {"all cases": None}


def test_a_serial_number_that_every_unit_shares_is_refused(ws, bench):
    bench()
    done = ws.farm("accept", "new", "--serial", "0123456789ABCDEF")
    assert done.returncode == 2 and "not one unit's own" in done.stderr
