"""The steps of docs/reference/ci.md, run as written, publish the report or nothing."""

import os
import re
import shutil
import subprocess
import textwrap

import pytest

from tests.support import ROOT, need, write

STEPS = re.findall(r"(?:run:|-) \|\n((?: +[^ \n-][^:\n]*\n)+)", (ROOT / "docs/reference/ci.md").read_text())


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("result", [None, "", '{"report": null}', '{"report": "runs/a b/index.html"}'])
def test_a_step_publishes_the_report_or_nothing(tmp_path, number, result):
    need(shutil.which("jq"), "jq")
    write(tmp_path / "summary.md", "the checkout's own")
    write(tmp_path / "runs/a b/index.html", "page")
    write(tmp_path / "runs/a b/summary.md", "summary")
    write(tmp_path / "bin/gh", '#!/bin/sh\nmkdir report; cp "$5" report\n')
    if result is not None:
        write(tmp_path / "result.json", result)
    env = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "GITHUB_STEP_SUMMARY": "step.md"}
    subprocess.run(["bash", "-ec", textwrap.dedent(STEPS[number])], cwd=tmp_path, env=env, check=True)
    if "index" in (result or ""):
        assert (tmp_path / "report/summary.md").read_text() == "summary"
    else:
        assert not (tmp_path / "report").exists()
