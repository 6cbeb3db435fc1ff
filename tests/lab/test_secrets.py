"""A secret that any program prints is masked in everything that is stored or shown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from farm.host import secrets
from farm.host.secrets import masked, masked_record, protect, protect_variables
from farm.results import CaseResult, Check
from tests.support.workspace import scripted

TOKEN = "glpat-8Zq3xV1mKp0sWd7Ty2Lr"


@pytest.fixture(autouse=True)
def no_secrets(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.setattr(secrets, "_pattern", None)


def test_no_file_or_terminal_holds_one_whoever_printed_it(ws):
    leak = 'echo "login $BOARD_LOGIN with $CI_JOB_TOKEN $DB_PASSWORD $API_KEY."'
    secret = {"BOARD_LOGIN": "s3cr3t", "CI_JOB_TOKEN": TOKEN}
    console = {"serial": {"port": "loop://", "password_env": "BOARD_LOGIN"}, "reboot": "no"}
    ws.boards(
        b=ws.local("b", env={"DB_PASSWORD": "tr0ub4dor"}),
        flashed=ws.local("flashed", setup=f"{leak} >&2; false", **console),
        imaged=ws.local("imaged", setup=leak),
        ill=ws.local("ill", probes={"health": f"{leak}; false"}, reboot="no", reconnect_timeout=0.1),
        metered=ws.local("metered", meter={"command": f"{leak} >&2; false", "unit": "W"}),
    )
    ws.suite(good=scripted(), bad=scripted(f"{leak}; false", "b", env={"API_KEY": "key-of-a-target"}))
    test = "print(os.environ['CI_JOB_TOKEN']); assert os.environ['BOARD_LOGIN'] == 'x'"
    ws.write("suites/test_own.py", f"import os\ndef test_it():\n    {test}\n")
    done = ws.farm("run", "-v", "--json", "result.json", "--junitxml", "junit.xml", env=secret)
    shown = [done, ws.farm("doctor", "ill", "metered", env=secret), ws.farm("export"), ws.farm("status")]
    texts = {str(one.args): one.stdout + one.stderr for one in shown}
    for path in [*ws.reports.rglob("*"), ws.root / "result.json", ws.root / "junit.xml"]:
        texts[str(path)] = path.read_text(errors="replace") if path.is_file() else ""
    for value in [*secret.values(), "tr0ub4dor", "key-of-a-target"]:
        assert [name for name, text in texts.items() if value in text] == []
    for text in (done.stdout + done.stderr, texts[str(ws.root / "junit.xml")]):
        assert "login *** with *** *** ***." in text


def test_only_names_that_mark_a_secret_count(tmp_path):
    names = ["PGPASSWORD", "GH_TOKEN", "aws_secret_access_key", "SSHPASS", "DB_PWD", "SLACK_WEBHOOK_URL"]
    secret = {name: f"value{number}" for number, name in enumerate(names)}
    plain = {"PWD": "here", "MAX_TOKENS": "4096", "TOKENIZERS_PARALLELISM": "none1", "BYPASS": "cache"}
    plain |= {"USE_AUTH": "true", "SSH_KEY": str(tmp_path), "KEYBOARD": "dvorak", "GIT_AUTHOR_NAME": "Anna"}
    protect_variables(secret | plain)
    assert {masked(value) for value in secret.values()} == {"***"}
    assert list(map(masked, plain.values())) == list(plain.values())


@given(st.integers(12, len(TOKEN)), st.text(" :=\n", min_size=1, max_size=3))
def test_a_message_cut_within_a_secret_holds_none_of_it(kept, around):
    protect(TOKEN)
    for part in (TOKEN[:kept], TOKEN[-kept:]):
        assert masked(f"a{around}{part}{around}b") == f"a{around}***{around}b"


def test_a_secret_is_masked_when_quoted_or_split_into_lines():
    protect("it's a\\b")
    protect("-----BEGIN-----\nb3BlbnNzaC1r\n-----END-----")
    said = "it%27s%20a%5Cb " + repr("it's a\\b") + " b3BlbnNzaC1r"
    assert masked(said) == '*** "***" ***'


def test_a_short_password_spoils_no_other_word_and_no_identifier():
    for word in ("root", "failed"):
        protect(word)
    check = Check(name="launch", passed=False, detail="chroot as root", kind="launch")
    case = CaseResult(id="m[root-cpu]", benchmark="m", board="root", status="failed", checks=[check])
    assert masked_record(case) == case.model_copy(
        update={"checks": [check.model_copy(update={"detail": "chroot as ***"})]}
    )
