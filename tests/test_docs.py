"""The manual's examples are valid, and its links lead somewhere."""

import re
import textwrap

import jsonschema
import pytest
from ruamel.yaml import YAML

from docs.generate import filled
from farm.cli import application, main
from farm.runner.schema import json_schema, key_meanings
from tests.support import ROOT, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCKS = {
    f"{page.stem}-{number}": textwrap.dedent(block)
    for page in PAGES
    # Other tests give these pages real files.
    if "tasks" not in page.parts and page.stem not in ("tutorial", "task-plugins")
    for number, block in enumerate(re.findall(r"```yaml\n(.*?)\n *```", page.read_text(), re.DOTALL), 1)
}
SUITE, INVENTORY = (jsonschema.Draft202012Validator(json_schema(kind)) for kind in ("suite", "inventory"))
SHELL_BOARDS = (
    "linux",
    "r329",
    "imx8mp",
    "sh506",
    "ax650",
    "rk3588",
    "rk3576",
    "rk3568",
    "rk3566",
    "imx93",
    "imx95",
    "android",
    "jetson",
    "hailo",
    "intel",
)
PATH_KEYS = {
    "model",
    "inputs",
    "files",
    "labels",
    "source",
    "config",
    "calibration",
    "firmware",
    "images",
    "dataset",
}
CONTENT = {
    ".json": "{}",
    ".txt": "".join(f"class {number}\n" for number in range(1001)),
    ".cfg": "[Common]\nmode = build\n[GBuilder]\ntarget = Z1_0701\noutputs = aipu.bin\n",
}


def named_files(node, is_path=False):
    if isinstance(node, dict):
        for key, value in node.items():
            yield from named_files(value, key in PATH_KEYS or (is_path and not isinstance(key, str)))
    elif isinstance(node, list):
        for item in node:
            yield from named_files(item, is_path)
    elif is_path and isinstance(node, str):
        yield node


@pytest.mark.parametrize("name", BLOCKS)
def test_a_yaml_example_passes_farm_check(ws, name, monkeypatch, capsys):
    document = YAML(typ="safe").load(BLOCKS[name])
    (SUITE if "benchmarks" in document else INVENTORY).validate(document)
    if "benchmarks" in document:
        boards = {f"my-{kind}": {"type": kind, "ssh": "board.example"} for kind in SHELL_BOARDS}
        ws.boards(here={"type": "host"}, mcu={"type": "csk6", "serial": "/dev/ttyUSB0"}, **boards)
        ws.write("suites/example.yaml", BLOCKS[name])
        for file in named_files(document):
            path = ws.root / "suites" / (file + "0/photo.jpg" if file.endswith("/") else file)
            write(path, CONTENT.get(path.suffix, "made for the test"))
    else:
        ws.write("devices/lab.yaml", BLOCKS[name])
        ws.suite()
    monkeypatch.chdir(ws.root)
    with pytest.raises(SystemExit) as ended:
        main(["check"])
    printed = capsys.readouterr()
    assert ended.value.code == 0, printed.err
    assert bool(printed.out) == ("benchmarks" in document)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_example_report_links_to_no_other_page():
    page = (ROOT / "reports/example/index.html").read_text()
    assert {link[0] for link in re.findall(r'<a [^>]*href="([^"]+)', page)} == {"#"}


def test_the_index_lists_every_page_and_the_how_to_pages_stay_short():
    docs = ROOT / "docs"
    index = (docs / "index.md").read_text()
    assert [page.stem for page in PAGES[1:] if f"({page.relative_to(docs)})" not in index] == ["index"]
    how_to = [*docs.glob("*.md"), *docs.glob("tasks/*.md")]
    assert sum(len(page.read_text().split()) for page in how_to) < 12_000


def test_every_command_is_listed():
    manual = (ROOT / "docs/reference/commands.md").read_text()
    assert [
        command.name for command in application().registered_commands if f"`farm {command.name}" not in manual
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_generated_tables_are_current(page):
    """`make docs` renews them."""
    assert filled(page.read_text()) == page.read_text()


def test_every_key_is_explained_to_editors_and_in_the_manual():
    definitions = SUITE.schema["$defs"] | INVENTORY.schema["$defs"]
    forms = [(name, form) for name, entry in definitions.items() for form in entry.get("anyOf", [entry])]
    keys = [
        (f"{name}.{key}", entry) for name, form in forms for key, entry in form.get("properties", {}).items()
    ]
    assert [key for key, entry in keys if not entry.get("description")] == []
    tables = " ".join(re.findall(r"<!-- keys: (.*) -->", "".join(page.read_text() for page in PAGES)))
    assert set(key_meanings()) - set(re.findall(r"\w+", tables)) == set()
