"""`farm run --notify`, against a server on loopback: new news goes out once, and old news never."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import free_port
from tests.support.workspace import scripted

TOKEN = "T0-hook-7fa91c3e"


@pytest.fixture
def inbox(monkeypatch):
    messages = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("FARM_NOTIFY", f"json://127.0.0.1:{server.server_port}/{TOKEN}")
        yield messages
        server.shutdown()


def test_each_change_is_told_once_and_the_worst_first(ws, inbox, monkeypatch):
    def night(*, fails, is_up):
        health = {"probes": {"health": str(is_up).lower()}, "reboot": "no", "reconnect_timeout": 0.01}
        ws.boards(b=ws.local("b"), c=ws.local("c", **health))
        ws.suite(a=scripted(board="c"), m=scripted("false" if fails else "echo took 2 ms", "b"))
        ws.write("suites/test_own.py", f"def test_it():\n    assert not {fails}\n")
        ws.run("--notify")
        assert len(inbox) <= 1
        return inbox.pop()["message"].splitlines() if inbox else []

    assert night(fails=False, is_up=True) == []
    *news, report = night(fails=True, is_up=False)
    assert [line.split()[:2] for line in news] == [
        ["Failed:", "m[b-cpu]:"],
        ["Failed:", "test_own.py::test_it:"],
        ["Down:", "c:"],
    ]
    assert report == f"Report: {ws.reports}/{ws.runs()[-1].run}/index.html"
    assert night(fails=True, is_up=False) == []
    monkeypatch.setenv("FARM_REPORTS_URL", "https://lab.example/farm/")
    *news, report = night(fails=False, is_up=True)
    assert news == ["Up again: c", "Recovered: m[b-cpu]", "Recovered: test_own.py::test_it"]
    assert report == f"Report: https://lab.example/farm/{ws.runs()[-1].run}/index.html"
    assert night(fails=False, is_up=True) == []


def test_a_night_that_is_cut_short_or_cannot_start_is_news(ws, inbox):
    ws.suite(
        m=scripted(f"until [ -s {ws.root}/pid ]; do sleep 0.05; done; kill $(cat {ws.root}/pid); sleep 60")
    )
    job = ws.start("run", "--notify")
    ws.write("pid", str(job.pid))
    job.communicate()
    assert inbox.pop()["message"].startswith("Incomplete: the run was interrupted, and 1 case did not run")
    ws.write("suites/suite.yaml", "benchmarks: {m: {target: 1}}")
    assert ws.farm("run", "--notify").returncode == 2
    assert "suite.yaml:1" in inbox.pop()["message"] and not inbox


def test_a_failure_to_send_only_warns_and_shows_no_url(ws, inbox, monkeypatch):
    good = os.environ["FARM_NOTIFY"]
    dead = f"json://user:{TOKEN}@127.0.0.1:{free_port()}"
    monkeypatch.setenv("FARM_NOTIFY", f"{dead}, {good}/broken nosuch://{TOKEN} {good}")
    ws.suite(**{f"m{number}": scripted('echo "$FARM_NOTIFY"; false') for number in range(12)})
    outcome = ws.job("run", "--notify", "-v", "--junitxml", "junit.xml", env={})
    (warning,) = outcome.result["warnings"]
    assert outcome.code == 1 and [f"URL {n} " in warning for n in (1, 2, 3, 4)] == [True, True, True, False]
    assert len(inbox) == 2 and inbox[1]["message"].splitlines()[10] == "And more: 2 failed"
    files = [path.read_text(errors="replace") for path in ws.root.rglob("*") if path.is_file()]
    assert TOKEN not in "".join([outcome.stderr, str(outcome.result), str(inbox), *files])


def test_news_that_could_not_be_sent_follows_once_and_only_where_it_was_missed(ws, inbox, monkeypatch):
    good = os.environ["FARM_NOTIFY"]
    ws.suite(m=scripted("false"))

    def night(second):
        monkeypatch.setenv("FARM_NOTIFY", f"{good} {second}")
        inbox.clear()
        ws.run("--notify")
        return [message["message"].splitlines() for message in inbox]

    down = f"json://127.0.0.1:{free_port()}"
    (told,) = night(down)
    assert told[0].startswith("Failed: m[b-cpu]") and night(down) == []
    assert night(good) == [["Earlier news, which could not be sent:", *told]]
    assert night(good) == []
