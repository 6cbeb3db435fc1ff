"""Which files a command's SUITE arguments mean."""

from pathlib import Path

from farm.runner.workspace import suite_paths
from tests.support import write


def test_a_name_means_its_suite_file_though_a_folder_has_that_name_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("suites/x.yaml", "suites/y/a.yaml"):
        write(Path(name), "benchmarks: {}")
    for name in ("suites/x/model.onnx", "suites/x/features.py", "x/cat.png"):
        write(Path(name), "")
    assert suite_paths([Path("x"), Path("y")]) == [Path("suites/x.yaml"), Path("suites/y")]
    write(Path("suites/x/more.yaml"), "benchmarks: {}")
    assert suite_paths([Path("x")]) == [Path("suites/x.yaml"), Path("suites/x")]
