"""Names, labels and tool output that look like code, through a whole run."""

import csv
import io
from xml.etree import ElementTree

from tests.support.boards import OpenSsh
from tests.support.browser import open_page
from tests.support.workspace import CAT, CLASSES, scripted

NASTY = """=cmd '"$(touch pwned)`touch pwned`<script>alert(1)</script>/../../x"""
PASSWORD = "pass word $(x) 1234"


def test_nothing_is_obeyed_and_no_password_is_kept(ws, tmp_path):
    name = NASTY.replace("/", "")
    ws.copy(CAT, f"suites/{name}.png")
    ws.write("suites/labels.txt", f"{NASTY}\nother\n")
    ws.write(f"suites/-{name}", "weights")
    noisy = r"printf 'class 0 0.9\n\033[2J\000\001\377</pre><script>alert(2)</script>]]>' >&2"
    noisy += "; cat {model} {input} >/dev/null"
    keys = {
        "name": NASTY,
        "model": f"-{name}",
        "inputs": f"{name}.png",
        "labels": "labels.txt",
        "env": {"X": NASTY},
    }
    with OpenSsh(tmp_path / "sshd", password=PASSWORD) as sshd:
        ssh = {"host": "127.0.0.1", "port": sshd.port, "user": "root", "password_env": "BOARD_PASSWORD"}
        ws.boards(**{NASTY: {"type": "linux", "ssh": ssh, "workdir": f"/tmp/{name}"}})
        bystander = sshd.install(f"/tmp/{name}/mine.txt", "not the farm's")
        ws.suite(
            **{NASTY: scripted(noisy, parse={"topk": CLASSES}, expect={"top1": 1}, **keys)},
            crash=scripted(noisy + "; exit 1", **keys),
        )
        outcome = ws.run("-v", "--junitxml", "junit.xml", env={"BOARD_PASSWORD": PASSWORD})
        assert bystander.exists()
    assert outcome.named(NASTY)["topk"][0]["label"] == NASTY and set(outcome.statuses.values()) == {"failed"}
    assert not list(tmp_path.rglob("pwned")) and "\x1b" not in outcome.stderr
    assert {path.name for path in ws.root.iterdir()} <= {
        "devices",
        "suites",
        "reports",
        "junit.xml",
        ".pytest_cache",
    }
    assert len(ElementTree.parse(ws.root / "junit.xml").findall(".//failure")) == 2
    with open_page(ws.root / outcome.result["report"]) as page:
        assert NASTY in page.inner_text("body") and "alert(2)" in page.text_content("body")
        assert not any("alert" in script for script in page.locator("script").all_text_contents())
    cells = [cell for row in csv.reader(io.StringIO(ws.farm("export").stdout)) for cell in row]
    assert any(NASTY in cell for cell in cells) and not any(cell.startswith("=") for cell in cells)
    stored = b"".join(file.read_bytes() for file in ws.root.rglob("*") if file.is_file())
    assert PASSWORD not in outcome.stderr and PASSWORD.encode() not in stored


def test_a_tool_that_prints_without_end_is_stopped(ws):
    ws.suite(endless=scripted("yes"), next=scripted())
    outcome = ws.run()
    assert (
        "printed more than" in outcome.named("endless")["reason"]
        and outcome.named("next")["status"] == "passed"
    )
    assert sum(file.stat().st_size for file in ws.root.rglob("*") if file.is_file()) < 20 << 20
