"""Loads an inventory and its suites, and finds every mistake that needs no board to find."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from farm.config.case import Case
from farm.config.document import files_under, yaml_files
from farm.config.expand import Suite, SuiteReader, named_paths
from farm.config.inventory import Inventory, read_inventory
from farm.config.suite import Target
from farm.config.validate import Entry, Keys
from farm.errors import ConfigError, Problem, UsageError
from farm.runtimes.registry import find_runtime
from farm.tasks.labels import class_of, read_labels
from farm.text import decode, did_you_mean, shown

SUITES = Path("suites")


@dataclass(frozen=True)
class Workspace:
    inventory: Inventory
    suites: list[Suite]
    paths: list[Path]  # the files and folders that were asked for; they may hold Python tests too

    @property
    def cases(self) -> list[Case]:
        return [case for suite in self.suites for case in suite.cases]

    @cached_property
    def python_files(self) -> list[Path]:
        found = (file for path in self.paths for file in files_under(path, (".py",)) or [path])
        return [file for file in found if file.suffix == ".py"]


def suite_paths(given: Sequence[Path] | None) -> list[Path]:
    """The files and folders meant by a command's SUITE arguments; `smoke` means `suites/smoke.yaml`."""
    if not given and not SUITES.is_dir():
        raise UsageError("there is no suites/ folder here; run `farm init`, or name a suite file")
    paths = []
    for path in given or [SUITES]:
        spellings = [path, *(SUITES / f"{path}{suffix}" for suffix in ("", ".yaml", ".yml"))]
        found = next((spelling for spelling in spellings if spelling.exists()), None)
        if found is None:
            known = map(str, yaml_files(SUITES)) if SUITES.is_dir() else ()
            raise UsageError(f"{path}: no such suite; {did_you_mean(str(path), known)}")
        paths.append(found)
    return paths


def is_suite(path: Path) -> bool:
    """Whether a YAML file found in a folder is meant as a suite, not a tool's configuration beside one."""
    try:
        with path.open("rb") as file:
            text = decode(file.read(1 << 20))
    except OSError:
        return True
    return bool(re.search(r"""(?i)\b(bench\w*|targets?|acceptance)["']?\s*[:\uff1a]""", text))


def load_workspace(devices: Path, suites: Sequence[Path] | None) -> Workspace:
    problems: list[Problem] = []
    reader = SuiteReader(read_inventory(devices, problems), problems, _check_target, _check_case)
    paths = suite_paths(suites)
    files = {
        file.resolve(): file
        for path in paths
        for file in yaml_files(path)
        if file.suffix != ".py" and (file == path or is_suite(file))
    }
    workspace = Workspace(reader.inventory, [reader.read(file) for file in files.values()], paths)
    problems += _duplicate_ids(workspace.cases)
    if problems:
        raise ConfigError(problems)
    return workspace


def runtime_options(runtime: str, options: dict[str, Any], suite: Path) -> Any:
    return find_runtime(runtime).Options.model_validate(options, context={"folder": suite.parent})


def named_option_paths(case: Case) -> list[tuple[Keys, Path]]:
    """The files that a case's `options` name, such as firmware."""
    options = case.settings.options
    return list(named_paths(runtime_options(case.runtime, options, case.suite))) if options else []


def _duplicate_ids(cases: list[Case]) -> list[Problem]:
    first: dict[str, Case] = {}
    return [
        Problem(
            shown(case.suite),
            case.line,
            case.id,
            f"has the same id as the case at {shown(other.suite)}:{other.line}; give one target a `name`",
        )
        for case in cases
        if (other := first.setdefault(case.id, case)) is not case
    ]


def _check_target(target: Target, entry: Entry) -> None:
    reference = target.expect.reference
    named = {
        ("runtime",): target.runtime,
        ("expect", "reference", "runtime"): reference and reference.runtime,
    }
    for keys, name in named.items():
        try:
            if name:
                find_runtime(name)
        except UsageError as error:
            entry.report(keys, str(error))
    if target.name and re.search(r"[\n\r\0]", target.name):
        entry.report(["name"], "a name cannot hold a line break; rename it")


def _check_case(case: Case, entry: Entry) -> None:
    settings, board = case.settings, case.board
    try:
        runtime = find_runtime(case.runtime)
    except UsageError as error:
        entry.report(["runtime"], f"board {board.name} gives no usable default: {error}")
        return
    if case.backend not in runtime.backends:
        entry.report(
            ["backend"],
            f"{case.runtime} cannot run on the {case.backend}; give the {case.backend} a target of its own, "
            "with a model and runtime that can",
        )
    if runtime.needs_shell and not board.shell:
        entry.report(["runtime"], f"{board.name} has no shell for {case.runtime}; use console or mlperf_tiny")
    if not runtime.needs_shell and not (board.serial or board.labgrid):
        entry.report(["runtime"], f"{case.runtime} needs a serial port; give {board.name} a `serial:` key")
    if runtime.needs_model and not (settings.model or settings.build):
        entry.report(["model"], "is required; name the compiled model, or give build:")
    sound = _check_options(case.runtime, entry)
    reference = settings.expect.reference
    if reference and reference.runtime and (expect := entry.child("expect")):
        _check_options(reference.runtime, expect.child("reference") or expect)
    for key, message in runtime().check(case) if sound else ():
        entry.report(key.split("."), message)
    if settings.build:
        from farm.toolchains.registry import check_build

        for key, message in check_build(settings.build, board.chip):
            entry.report(key.split("."), message)
    _check_expectations(settings, entry)


def _check_options(runtime: str, entry: Entry) -> bool:
    known = len(entry.problems)
    if options := entry.child("options"):
        options = replace(options, place=options.place if options.data else entry.place)
        for keys, path in named_paths(options.validate(find_runtime(runtime).Options)):
            if not path.exists():
                options.report(keys, f"{shown(path)} does not exist; paths are relative to this file")
    return len(entry.problems) == known


def _check_expectations(settings: Target, entry: Entry) -> None:
    expect = settings.expect
    try:
        labels = read_labels(settings.labels) if settings.labels else None
    except UsageError as error:
        entry.report(["labels"], str(error))
        return
    wanted = [("top1", name, word) for name, word in (expect.top1 or {}).items()]
    wanted += [("in_top5", name, word) for name, words in (expect.in_top5 or {}).items() for word in words]
    for key, name, word in wanted:
        try:
            if labels:
                class_of(word, labels)
        except UsageError as error:
            entry.report(["expect", key, name], str(error))
    if expect.reference and not settings.inputs:
        entry.report(["expect", "reference"], "needs `inputs` to compare outputs on; add them")
    if expect.accuracy and expect.accuracy.max_drop is not None and not expect.reference:
        entry.report(["expect", "accuracy", "max_drop"], "needs expect.reference, the model to drop from")
    if expect.accuracy:
        from farm.tasks.classification.dataset import read_dataset

        try:
            read_dataset(expect.accuracy.dataset, labels)
        except UsageError as error:
            entry.report(["expect", "accuracy"], str(error))
