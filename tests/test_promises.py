"""A program written against a release keeps working. Add to `promised/`; never edit it."""

import json
import os

import pytest

from tests.support import ROOT, write
from tests.support.surface import surface
from tests.support.workspace import CAT

PROMISED = ROOT / "tests/promised"


@pytest.fixture(scope="module")
def offered():
    return surface()


@pytest.mark.parametrize("release", sorted(PROMISED.glob("*.json")), ids=lambda path: path.stem)
def test_every_released_name_is_still_offered(release, offered):
    pinned = json.loads(release.read_text())
    lost = {owner: sorted(set(names) - set(offered.get(owner, ()))) for owner, names in pinned.items()}
    assert {owner: names for owner, names in lost.items() if names} == {}
    assert all(pinned.values())


def test_the_plug_in_from_the_first_manual_runs_unchanged(ws, tmp_path):
    write(tmp_path / "site/farm_acme.py", (PROMISED / "acme.py.txt").read_text())
    write(tmp_path / "site/acme-1.dist-info/METADATA", "Name: acme\nVersion: 1\n")
    write(tmp_path / "site/acme-1.dist-info/entry_points.txt", "[farm.runtimes]\nacme = farm_acme:Acme\n")
    ws.write("suites/acme-run", '#!/bin/sh\nprintf azbc >"$3"; echo core: npu0; echo took 1.5 ms\n')
    ws.write("suites/net.acme", "weights")
    target = {"board": "b", "backend": "npu", "runtime": "acme", "model": "net.acme", "files": "acme-run"}
    ws.suite(m={"inputs": CAT, "preprocess": {"size": 8}, "expect": {"top1": 1}, "targets": [target]})
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    case = ws.run(env={"PYTHONPATH": path}).only
    assert (case["status"], case["placement"], case["samples_ms"]) == ("passed", "npu", [1.5])
