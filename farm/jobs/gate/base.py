"""The cases of the gate's base, on today's boards, and what keeps any of them from being run."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from farm.config.case import Case
from farm.config.expand import SuiteReader, named_paths
from farm.config.suite import Expect
from farm.digests import file_digest, tree_digest
from farm.errors import CaseFailure, Problem, UsageError
from farm.formats.inspect import inspect_model
from farm.history.changes import setting_texts
from farm.history.comparison import match_cases
from farm.jobs.gate.checkout import Checkout, lfs_pointers
from farm.results import CaseResult, Conditions
from farm.runner.files import named_option_paths
from farm.runner.workspace import Workspace, suite_files
from farm.text import shown

AT_BASE = " at base"
# What these keys name is the thing under test. Other files, such as photos, may be lent by the working tree.
_UNDER_TEST = ("model", "build", "files", "options")
_FIX = "commit it, or give `farm gate` a folder that holds the old workspace"


class Base:
    """`name` is a folder with another copy of the workspace, or else a git revision."""

    def __init__(self, name: str, workspace: Workspace, reports: Path, scratch: Path) -> None:
        self._workspace = workspace
        self._missing_submodules: list[Path] = []
        self._paths = [Path(name, os.path.relpath(path)).absolute() for path in workspace.paths]
        if Path(name, "suites").is_dir() or (Path(name).is_dir() and any(map(Path.exists, self._paths))):
            if set(map(Path.resolve, self._paths)) & set(map(Path.resolve, workspace.paths)):
                raise UsageError(f"{name} leads to these very suites; name another copy, or a git revision")
            self.title, self._own_top, self._top = name, Path.cwd().resolve(), Path(name)
        else:
            first = workspace.paths[0]
            checkout = Checkout(name, first if first.is_dir() else first.parent, scratch)
            self.title, self._missing_submodules = (
                f"{name} ({checkout.commit[:12]})",
                checkout.missing_submodules,
            )
            self._own_top, self._top = checkout.repository, checkout.place_of(checkout.repository)
            self._paths = list(map(checkout.place_of, workspace.paths))
            self._complete(checkout, reports / "objects")
        self.cases = self._read()
        olds = {case.id: case for case in self.cases if case.settings.skip is None}
        news = {case.id: case for case in workspace.cases if case.settings.skip is None}
        ids = match_cases(map(_outline, olds.values()), map(_outline, news.values())).items()
        self._olds = {new: olds.pop(old) for new, old in ids if olds[old].board.name == news[new].board.name}
        self.dropped = list(olds.values())

    def _read(self) -> list[Case]:
        problems: list[Problem] = []
        reader = SuiteReader(self._workspace.inventory, problems, lambda *_: None, lambda *_: [])
        files = suite_files([path for path in self._paths if path.exists()])
        cases = [case for file in files for case in reader.read(file).cases]
        # A missing file costs only the cases that need it.
        self._unreadable = [
            p for p in problems if "does not exist" not in p.message and ".inputs" not in p.key
        ]
        return cases

    def _complete(self, checkout: Checkout, store: Path) -> None:
        """Fetch large files, and lend what git does not hold wherever the change cannot have altered it."""
        in_use = {path.resolve() for case in self._workspace.cases for _, path in _files(case)}
        for key, path in (named for case in self._read() for named in _files(case)):
            for pointer, digest in lfs_pointers(path):
                checkout.fetch_large_file(pointer.resolve(), digest, store)
            working = checkout.working_path(path)
            if os.path.lexists(path) or not (working and working.exists()):
                continue
            may_differ = working.is_relative_to(self._own_top) and working.resolve() in in_use
            # A link in the old tree must not lead this write into the user's own.
            if not (may_differ and key in _UNDER_TEST) and path.resolve().is_relative_to(checkout.mirror):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.symlink_to(working)

    def obstacle(self, new: Case) -> str | None:
        """Why the base of this case cannot be had, or may exist unseen."""
        old = self._olds.get(new.id)
        for problem in self._unreadable:
            if old is None or problem.file == shown(old.suite):
                return (
                    f"the base's {Path(problem.file).name}:{problem.line} cannot be read: {problem.message}"
                )
        in_use = {path.resolve() for _, path in _files(new)}
        for path in (path for key, path in (_files(old) if old else ()) if key in _UNDER_TEST):
            if not path.exists():
                for submodule in filter(path.resolve().is_relative_to, self._missing_submodules):
                    return f"the submodule {submodule.name} lacks the base's commit; run `git fetch` in it"
                return f"the base has no {path.name}; {_FIX}"
            if lfs_pointers(path):
                return f"the base's {path.name} is in Git LFS, and cannot be had; run `git lfs fetch`"
            if path.resolve() in in_use and path.resolve().is_relative_to(self._own_top):
                return f"the base's {path.name} leads to the working tree's own; {_FIX}"
        return None

    def shared_code(self, old: Case) -> str | None:
        """Why the base may have run the change's code: a process imports a package only once."""
        for name, module in list(sys.modules.items()) if runs_python(old) else ():
            file = Path(getattr(module, "__file__", None) or "")
            if file.is_relative_to(self._own_top) and name.partition(".")[0] not in ("farm", "conftest"):
                with suppress(OSError):
                    if file_digest(self._top / file.relative_to(self._own_top)) != file_digest(file):
                        return f"{shown(file)} changed, and both sides import it; move it beside the function"
        return None

    def counterpart(self, new: Case) -> Case | None:
        """The old case, with nothing expected of it, and with the new one's inputs where it lacks its own."""
        if (old := self._olds.get(new.id)) is None:
            return None
        accuracy, labels = new.settings.expect.accuracy, old.settings.labels
        unlimited = accuracy and accuracy.model_copy(update=dict.fromkeys(accuracy.limits))
        # A limit on one side tells which way is better for a metric of the user's own function.
        directions = new.settings.expect.metrics if accuracy and accuracy.function else {}
        changes = {
            "expect": Expect.default().model_copy(update={"accuracy": unlimited, "metrics": directions}),
            "labels": labels if not labels or labels.exists() else new.settings.labels,
            "name": f"{old.settings.name}{AT_BASE}",
            "profile": new.settings.profile or "cpu_share" in new.settings.expect.metrics,
        }
        has_inputs = all(path.exists() and not lfs_pointers(path) for path in old.inputs)
        samples = old.samples if has_inputs and (old.samples or not old.settings.inputs) else new.samples
        settings = old.settings.model_copy(update=changes)
        return replace(old, id=old.id + AT_BASE, settings=settings, samples=samples, unmeasurable=())


def runs_python(case: Case) -> bool:
    """Whether a function of the user's prepares its inputs or reads its outputs."""
    return any(path.suffix == ".py" and key not in ("files", "build") for key, path in _files(case))


def _outline(case: Case) -> CaseResult:
    """As much of its record as tells a renamed case."""
    settings = case.settings
    model = settings.model or (settings.build and settings.build.source)
    digest = tree_digest(model) if model and model.exists() else None
    used = Conditions(model=model.name if model else None, model_hash=digest, settings=setting_texts(case))
    names = {"id": case.id, "benchmark": case.benchmark, "board": case.board.name, "target": settings.name}
    return CaseResult(
        **names, backend=case.backend, parameters=case.parameters, conditions=used, status="skipped"
    )


def _files(case: Case) -> Iterator[tuple[str, Path]]:
    """Every file that a case or a neighbour names, with the key that it stands under."""
    for neighbour in case.beside:
        yield from _files(neighbour)
    for keys, path in named_paths(case.settings):
        if keys[0] != "expect":
            yield str(keys[0]), path
    with suppress(UsageError, ValidationError):
        yield from (("options", path) for _, path in named_option_paths(case))
    with suppress(CaseFailure):
        if model := case.settings.model:
            yield from (("model", model.parent / name) for name in inspect_model(model).external_files)
