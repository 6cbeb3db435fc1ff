"""The `android` type over real adbd, with toybox and mksh. Scripts stand in for the tool and for logcat."""

import re

import pytest

from tests.support import boards, samples
from tests.support.workspace import Workspace

TOOL = """#!/bin/sh
delegate=XNNPACK
for flag; do case $flag in
    --run_frequency=*) sleep 0.2 ;;
    --use_gpu=true) delegate=GPU ;;
    --use_nnapi=true) delegate=NNAPI
        echo "NNAPI accelerators available: [acme-dsp,acme-gpu,nnapi-reference]" ;;
    --nnapi_accelerator_name=*) echo "NNAPI accelerator name: [${flag#*=}]" ;;
    --external_delegate_path=libQnnTFLiteDelegate.so)
        [ -f "${ADSP_LIBRARY_PATH%%;*}/libQnnHtpV73Skel.so" ] && delegate=EXTERNAL ;;
    --external_delegate_options=backend_type:htp | --graph=* | --num_* | --warmup_* | --m??_secs=*) ;;
    *) echo "unknown flag $flag"; exit 1 ;;
esac; done
if [ "$TRAP" = refused ]; then
    echo "E/ActivityManager: slow" >>/data/local/tmp/logcat
    echo "E/acme-nn-hal: PAD has no kernel" >>/data/local/tmp/logcat
    echo "ERROR: NN API returned error ANEURALNETWORKS_BAD_DATA"; echo "Benchmarking failed."; exit 1
fi
[ "$TRAP" = no-gpu ] && delegate=XNNPACK
echo "Explicitly applied $delegate delegate, and the model graph will be ${SHARE:-completely} executed by it."
echo count=1 curr=900; echo count=1 curr=800
"""
LOGCAT = '#!/bin/sh\nif [ "$1" = -c ]; then : >/data/local/tmp/logcat; else cat /data/local/tmp/logcat; fi\n'
GETPROP = "#!/bin/sh\ncase $1 in ro.serialno) echo PHONE1;; *fingerprint) echo acme/phone:14;; esac\n"
NAMED = {"delegate": "nnapi", "delegate_options": {"accelerator_name": "acme-dsp"}}
# The target; its status and placement.
TARGETS = {
    "cpu": ({}, "passed", "cpu"),
    "paced": ({"stream": {"fps": 5, "for": "0.2s"}}, "passed", "cpu"),
    "gpu": ({"backend": "gpu", "options": NAMED}, "passed", "gpu"),
    "some-gpu": ({"backend": "gpu", "env": {"SHARE": "partially"}}, "passed", "gpu"),
    "no-gpu": ({"backend": "gpu", "env": {"TRAP": "no-gpu"}}, "failed", "cpu"),
    "named": ({"backend": "npu", "options": NAMED}, "passed", "npu"),
    "unnamed": ({"backend": "npu"}, "passed", "unknown"),
    "nnapi-gpu": (
        {"backend": "npu", "options": {"delegate_options": {"accelerator_name": "acme-gpu"}}},
        "failed",
        "gpu",
    ),
    "qnn": (
        {"backend": "npu", "options": {"delegate": "qnn"}, "files": ["android_arm_benchmark_model", "qnn"]},
        "passed",
        "npu",
    ),
    "refused": ({"backend": "npu", "env": {"TRAP": "refused"}}, "failed", None),
}


def suite(ws, **targets):
    ws.write("suites/android_arm_benchmark_model", TOOL)
    (ws.root / "suites/net.tflite").write_bytes(samples.tflite())
    shared = {"board": "android", "model": "net.tflite", "files": "android_arm_benchmark_model"}
    ws.suite(**{name: {"targets": [shared | target]} for name, target in targets.items()})


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("android"))
    phone = boards.Adb(ws.root / "phone", userland="android")
    phone.install("/usr/bin/logcat", LOGCAT)
    phone.install("/usr/bin/getprop", GETPROP)
    phone.install("/data/local/tmp/logcat", "E/acme-nn-hal: from last night\n", 0o666)
    ws.write("suites/qnn/libQnnHtpV73Skel.so", "a library")
    suite(ws, **{name: row[0] for name, row in TARGETS.items()})
    with phone:
        ws.boards(phone={"type": "android", **phone.link})
        outcome = ws.run()
        outcome.doctor = ws.farm("doctor", "phone").stdout
    outcome.log = lambda name: ws.stored(outcome, outcome.named(name)["log"])
    return outcome


@pytest.mark.parametrize("name", TARGETS)
def test_each_delegate_proves_its_own_placement(run, name):
    case = run.named(name)
    assert (case["status"], case["placement"]) == TARGETS[name][1:], case["reason"]


def test_the_record_names_the_phone_and_its_image(run):
    conditions = run.named("cpu")["conditions"]
    assert (conditions["unit_id"], conditions["versions"]["driver"]) == ("PHONE1", "acme/phone:14")


def test_the_doctor_reports_the_image(run):
    assert "acme/phone:14" in run.doctor


def test_in_a_stream_the_tool_paces_itself_for_the_time_that_it_is_given(run):
    assert re.search(r"--num_runs=1 --min_secs=([\d.]+) --max_secs=\1 --run_frequency=5\b", run.log("paced"))


def test_a_gpu_that_took_only_a_part_warns(run):
    assert ["only a part" in " ".join(run.named(name)["warnings"]) for name in ("gpu", "some-gpu")] == [
        False,
        True,
    ]


def test_the_drivers_reason_comes_from_this_launchs_logcat(run):
    reason = run.named("refused")["reason"]
    assert "BAD_DATA" in reason and "PAD has no kernel" in reason
    assert "last night" not in reason and "ActivityManager" not in reason


def test_the_gpu_is_no_delegate_of_an_npu_case(ws):
    ws.boards(phone={"type": "android", "adb": "0123"})
    suite(ws, net={"backend": "npu", "options": {"delegate": "gpu"}})
    assert "write `backend: gpu`" in ws.farm("check").stderr
