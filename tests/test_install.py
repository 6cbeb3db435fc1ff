"""A wheel and a git URL, each in a clean environment and outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, need, write
from tests.support.workspace import CAT, TINY, Workspace

# Every dependency is downloaded and unpacked, while the other tests take most of the CPU.
pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(environment, *requirements):
    if not environment.exists():
        run(sys.executable, "-m", "venv", "--without-pip", environment)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        environment / "bin/python",
        "install",
        "--no-compile",
        *requirements,
    )
    return environment / "bin/farm"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a commit of its own, so that uncommitted changes are tested too."""
    need(shutil.which("git"), "git")
    copy = tmp_path_factory.mktemp("repository")
    for name in ("farm", "devices", "suites"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    for words in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m test"):
        run("git", *words.split(), cwd=copy)
    return copy


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "build", "--outdir", folder, repository)
    (wheel,) = folder.glob("*.whl")
    return install(folder / "venv", f"{wheel}[demo]")


@pytest.fixture(scope="module")
def from_git(repository, from_wheel, tmp_path_factory):
    """The same metadata asks for the same dependencies, so those of the wheel's environment are lent."""
    environment = tmp_path_factory.mktemp("git") / "venv"
    farm = install(environment, "--no-deps", f"npu-farm[demo] @ git+file://localhost{repository}")
    own, lent = (next(path.glob("lib/*/site-packages")) for path in (environment, from_wheel.parents[1]))
    write(own / "lent.pth", f"{lent}\n")
    return farm


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_demo_bench_and_init_work_outside_the_checkout(source, request, tmp_path):
    farm = request.getfixturevalue(source)
    assert list(farm.parent.parent.glob("lib/*/site-packages/farm/py.typed"))
    demo = json.loads(
        run(farm, "demo", "--json", "-", cwd=tmp_path, env=fresh_cache(tmp_path.parent / "installed"))
    )
    assert {case["status"] for case in demo["cases"]} == {"passed"} and (tmp_path / demo["report"]).exists()
    assert "slowest layers" in run(farm, "bench", TINY["model"], cwd=tmp_path)
    mine = write(tmp_path / "lab/devices/r329.yaml", "boards: {}\n")
    run(farm, "init", "lab", cwd=tmp_path)
    assert mine.read_text() == "boards: {}\n"
    for original in ROOT.glob("suites/**/*.*"):
        assert (tmp_path / "lab" / original.relative_to(ROOT)).read_bytes() == original.read_bytes()
    assert run(farm, "check", cwd=tmp_path / "lab") == "blocks[here-cpu]\ncolour[here-cpu]\n"
    assert "2 of 2 measured" in run(farm, "run", cwd=tmp_path / "lab")
    assert "2 passed" in run(farm.with_name("python"), "-m", "pytest", "suites", cwd=tmp_path / "lab")


def fresh_cache(folder):
    return os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}


def test_the_manuals_runtime_installs_through_its_entry_point_and_runs(from_wheel, tmp_path):
    entry_point, code = re.findall(
        r"```(?:toml|python)\n(.*?)```", (ROOT / "docs/reference/extending.md").read_text(), re.DOTALL
    )
    project = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    project += '[project]\nname = "farm-acme"\nversion = "1"\n'
    write(tmp_path / "acme/pyproject.toml", project + entry_point)
    write(tmp_path / "acme/farm_acme/__init__.py", code)
    install(from_wheel.parent.parent, tmp_path / "acme")
    ws = Workspace(tmp_path / "workspace")
    ws.write(
        "suites/acme-run", '#!/bin/sh\ncp "$2" "$3"; echo core: npu0; yes "took 1.5 ms" | head -n "$5"\n'
    )
    ws.write("suites/m.acme", "weights")
    target = {"board": "b", "runtime": "acme", "backend": "npu", "model": "m.acme", "files": "acme-run"}
    pixel = {"size": 1, "dtype": "uint8", "order": "bgr"}
    ws.suite(m={"inputs": CAT, "preprocess": pixel, "repeat": 4, "expect": {"top1": 2}, "targets": target})
    (case,) = json.loads(run(from_wheel, "run", "--json", "-", cwd=ws.root))["cases"]
    assert (case["status"], case["placement"], case["samples_ms"]) == ("passed", "npu", [1.5] * 4)
