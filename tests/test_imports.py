"""Imports run one way. `lint-imports` holds the folders in order; this holds the files."""

from graphlib import TopologicalSorter

import grimp

from tests.support import ROOT


def test_no_files_import_each_other_even_by_way_of_others():
    graph = grimp.build_graph("farm", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # The package's two public functions are fronts, which nothing they import calls.
    del imports["farm"]
    assert len(list(TopologicalSorter(imports).static_order())) > 200


def test_the_tests_do_not_import_the_benchmarks():
    lines = (
        line.split() for file in (ROOT / "tests").rglob("*.py") for line in file.read_text().splitlines()
    )
    imported = {words[1].partition(".")[0] for words in lines if words[1:] and words[0] in ("from", "import")}
    assert "farm" in imported and "benchmarks" not in imported
