"""Keeps the files that CI reads, JUnit and JSON, in agreement with the exit code."""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

from farm.report.job_page import page_of
from farm.report.render import replace_file
from farm.results import Run
from farm.text import printable

_CLASS = "npu-farm"  # of the test cases that are added here
_TAGS = {"failed": "failure", "error": "error", "invalid": "error", "skipped": "skipped"}


def discard_result(path: Path) -> None:
    """Remove an earlier run's JSON or JUnit file, which would pass for this run's if it were killed.

    A file that does not start as ours do stays, since its name may be a mistake.
    """
    is_stream = path.absolute().parts[1:2] in (("dev",), ("proc",)) and path.is_symlink()
    if is_stream or not os.access(path, os.R_OK) or not path.is_file():
        return  # /dev/stdout may lead to a log
    with contextlib.suppress(OSError):
        with path.open("rb") as file:
            is_ours = file.read(5).startswith((b'{\n "', b"<?xml"))
        if is_ours:
            try:
                path.resolve().unlink()
            except OSError:  # a file that is mounted, or whose folder is read-only
                os.truncate(path, 0)


def complete_junit(path: Path, run: Run, reported: Collection[str]) -> None:
    """Add to pytest's file what it cannot know. `reported` has the ids of the cases that it holds."""
    if run.exit_code == 0 or not path.is_file():
        return
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError:  # it went to a stream that others write to as well
        return
    suite = root[0]
    # pytest leaves a nameless entry for the case that a signal interrupted.
    suite[:] = [item for item in suite if item.tag != "testcase" or item.get("classname", _CLASS) != _CLASS]
    for name, tag, message in _outcomes(run, reported):
        _add(suite, name, tag, message)
    tag = "failure" if run.exit_code == 1 else "error"
    if suite.find(f"testcase/{tag}") is None:
        _add(suite, "verdict", tag, page_of(run).headline)
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    suite.attrib |= {name: str(len(suite.findall(where))) for name, where in counted.items()}
    replace_file(path.resolve(), ElementTree.tostring(root, "unicode", xml_declaration=True))


def _outcomes(run: Run, reported: Collection[str]) -> Iterator[tuple[str, str | None, str]]:
    """A name, a JUnit tag and a message for each."""
    for case in run.cases:
        if case.id not in reported:
            yield case.id, _TAGS.get(case.status), case.reason or ""
    for case_id in run.unfinished:
        yield case_id, "error", "the run ended before this case did"
    for finding in page_of(run).findings():
        yield finding.subject, "failure" if finding.failed else "error", str(finding.reason)
    for number, gap in enumerate(run.gaps, 1):
        yield f"gap {number}", "error", gap


def _add(suite: ElementTree.Element, name: str, tag: str | None, message: str) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname=_CLASS, name=printable(name), time="0")
    if tag:
        ElementTree.SubElement(case, tag, message=printable(message)).text = printable(message)
