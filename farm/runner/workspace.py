"""Loads an inventory and its suites."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from farm.config.case import Case
from farm.config.document import files_under, yaml_files
from farm.config.expand import Suite, SuiteReader
from farm.config.inventory import Inventory, read_inventory
from farm.errors import ConfigError, Problem, UsageError
from farm.runner.suite_checks import SuiteChecks, check_target, idle_neighbours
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

    @property
    def warnings(self) -> list[str]:
        found = [warning for suite in self.suites for warning in suite.warnings]
        for case in self.cases:
            found += [*(lost.message for lost in case.unmeasurable), *case.warnings]
        return list(dict.fromkeys(found))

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
        spellings = [path, *(SUITES / f"{path}{suffix}" for suffix in (".yaml", ".yml", ""))]
        found = list(dict.fromkeys(spelling for spelling in spellings if spelling.exists()))
        if not found:
            known = map(str, yaml_files(SUITES)) if SUITES.is_dir() else ()
            raise UsageError(f"{path}: no such suite; {did_you_mean(str(path), known)}")
        # A folder of that name may hold only the suite's models and photos.
        meant = (list(filter(_holds_cases, found)) if found[1:] else []) or found
        paths += [path] if path in meant else meant
    return paths


def _holds_cases(path: Path) -> bool:
    tests = (file for file in files_under(path, (".py",)) if re.fullmatch(r"test_.*|.*_test", file.stem))
    return path.is_file() or bool(suite_files([path])) or any(tests)


def is_suite(path: Path) -> bool:
    """Whether a YAML file found in a folder is meant as a suite, not a tool's configuration beside one."""
    try:
        with path.open("rb") as file:
            text = decode(file.read(1 << 20))
    except OSError:
        return True
    return bool(re.search(r"""(?i)\b(bench\w*|targets?|acceptance)["']?\s*[:\uff1a]""", text))


def suite_files(paths: Sequence[Path]) -> list[Path]:
    """Each once, though a link may lead to it too."""
    files = {
        file.resolve(): file
        for path in paths
        for file in yaml_files(path)
        if file.suffix != ".py" and (file == path or is_suite(file))
    }
    return list(files.values())


def load_workspace(devices: Path, suites: Sequence[Path] | None) -> Workspace:
    problems: list[Problem] = []
    reader = SuiteReader(read_inventory(devices, problems), problems, check_target, SuiteChecks().check_case)
    paths = suite_paths(suites)
    workspace = Workspace(reader.inventory, [reader.read(file) for file in suite_files(paths)], paths)
    problems += _duplicate_ids(workspace.cases) + list(idle_neighbours(workspace.cases))
    if problems:
        raise ConfigError(problems)
    return workspace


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
