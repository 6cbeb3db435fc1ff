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
from farm.digests import file_digest, tree_digest
from farm.errors import CaseFailure, Problem, UsageError
from farm.formats.inspect import inspect_model
from farm.history.comparison import CaseTraits, match_cases
from farm.jobs.gate.checkout import Checkout, lfs_pointers
from farm.runner.files import named_option_paths
from farm.runner.workspace import Workspace, suite_files
from farm.text import shown

# What these keys name is the thing under test. Other files, such as photos, may be lent by the working tree.
_UNDER_TEST = ("model", "build", "files", "options")
_FIX = "commit it, or give `farm gate` a folder that holds the old workspace"


class Base:
    """`name` is a folder with another copy of the workspace, or else a git revision."""

    def __init__(self, name: str, workspace: Workspace, reports: Path, scratch: Path) -> None:
        self._workspace, self._reports = workspace, reports
        self._checkout: Checkout | None = None
        self._unreadable: dict[str, Problem] = {}  # by suite file
        copies = [Path(name, os.path.relpath(path)).absolute() for path in workspace.paths]
        if Path(name).is_dir() and (Path(name, "suites").is_dir() or any(path.exists() for path in copies)):
            if any(
                copy.resolve() == own.resolve() for copy, own in zip(copies, workspace.paths, strict=True)
            ):
                raise UsageError(f"{name} leads to these very suites; name another copy, or a git revision")
            self.title, self._paths, self._roots = name, copies, (Path.cwd().resolve(), Path(name))
        else:
            first = workspace.paths[0]
            self._checkout = Checkout.of(name, first if first.is_dir() else first.parent, scratch)
            self.title = f"{name} ({self._checkout.commit[:12]})"
            self._paths = list(map(self._checkout.place_of, workspace.paths))
            self._roots = (self._checkout.repository, self._checkout.place_of(self._checkout.repository))
            self._complete(self._checkout)
        self.cases = {case.id: case for case in self._read()}
        self._olds = self._matched()

    def _matched(self) -> dict[str, Case]:
        """The base's case for each of the change's, by the new id. Both must be of one board."""
        olds, news = (
            {c.id: c for c in side if c.settings.skip is None}
            for side in (self.cases.values(), self._workspace.cases)
        )
        removed, added = (
            [_traits(c) for c in own.values() if c.id not in other]
            for own, other in ((olds, news), (news, olds))
        )
        ids = match_cases(removed, added) | {case_id: case_id for case_id in olds.keys() & news.keys()}
        return {new: olds[old] for new, old in ids.items() if olds[old].board.name == news[new].board.name}

    def dropped(self) -> list[Case]:
        """The cases that the change removes or skips."""
        kept = {case.id for case in self._olds.values()}
        return [case for case in self.cases.values() if case.id not in kept and case.settings.skip is None]

    def _read(self) -> list[Case]:
        problems: list[Problem] = []
        reader = SuiteReader(self._workspace.inventory, problems, lambda *_: None, lambda *_: [])
        files = suite_files([path for path in self._paths if path.exists()])
        cases = [case for file in files for case in reader.read(file).cases]
        # A missing file costs only the cases that need it.
        self._unreadable = {
            p.file: p for p in problems if "does not exist" not in p.message and ".inputs" not in p.key
        }
        return cases

    def _complete(self, checkout: Checkout) -> None:
        """Fetch large files, and lend what git does not hold wherever the change cannot have altered it."""
        in_use = {path.resolve() for case in self._workspace.cases for _, path in _files(case)}
        for case in self._read():
            for key, path in _files(case):
                checkout.fetch_large_files(path, [self._reports / "objects"])
                working = checkout.working_path(path)
                if os.path.lexists(path) or not (working and working.exists()):
                    continue
                may_differ = working.is_relative_to(checkout.repository) and working.resolve() in in_use
                # A link in the old tree must not lead this write into the user's own.
                if (key not in _UNDER_TEST or not may_differ) and path.resolve().is_relative_to(
                    checkout.mirror
                ):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.symlink_to(working)

    def obstacle(self, new: Case) -> str | None:
        """Why the base of this case cannot be had, or may exist unseen."""
        old = self._olds.get(new.id)
        if (
            problem := self._unreadable.get(shown(old.suite))
            if old
            else next(iter(self._unreadable.values()), None)
        ):
            return f"the base's {Path(problem.file).name}:{problem.line} cannot be read: {problem.message}"
        for key, path in _files(old) if old else ():
            if key not in _UNDER_TEST:
                continue
            missing = self._checkout.missing_submodules if self._checkout else ()
            if not path.exists() and (
                submodule := next(filter(path.resolve().is_relative_to, missing), None)
            ):
                return f"the submodule {submodule.name} lacks the base's commit; run `git fetch` in it"
            if not path.exists():
                return f"the base has no {path.name}; {_FIX}"
            if lfs_pointers(path):
                return f"the base's {path.name} is in Git LFS, and cannot be had; run `git lfs fetch`"
            if self._is_the_working_copy(path, new):
                return f"the base's {path.name} leads to the working tree's own; {_FIX}"
        return None

    def _is_the_working_copy(self, path: Path, new: Case) -> bool:
        """As when a suite names it by an absolute path."""
        real = path.resolve()
        return real.is_relative_to(self._roots[0]) and any(
            real == other.resolve() for _, other in _files(new)
        )

    def shared_code(self, old: Case) -> str | None:
        """Why the base may have run the change's code: a process imports a package only once."""
        own, theirs = self._roots
        for name, module in list(sys.modules.items()) if runs_python(old) else ():
            file = Path(getattr(module, "__file__", None) or "")
            if file.is_relative_to(own) and name.partition(".")[0] not in ("farm", "conftest"):
                with suppress(OSError):
                    if file_digest(theirs / file.relative_to(own)) != file_digest(file):
                        return f"{shown(file)} changed, and both sides import it; move it beside the function"
        return None

    def counterpart(self, new: Case) -> Case | None:
        """The old case, with nothing expected of it, and with the new one's inputs where it lacks its own."""
        old = self._olds.get(new.id)
        if old is None:
            return None
        accuracy = new.settings.expect.accuracy
        expect = type(new.settings.expect)()
        if accuracy:
            expect = expect.model_copy(
                update={"accuracy": accuracy.model_copy(update=dict.fromkeys(accuracy.limits))}
            )
        labels = (
            old.settings.labels
            if not old.settings.labels or old.settings.labels.exists()
            else new.settings.labels
        )
        changes = {
            "expect": expect,
            "labels": labels,
            "name": f"{old.settings.name} at base",
            "profile": new.settings.profile or "cpu_share" in new.settings.expect.metrics,
        }
        has_inputs = all(path.exists() and not lfs_pointers(path) for path in old.inputs)
        return replace(
            old,
            id=f"{old.id} at base",
            settings=old.settings.model_copy(update=changes),
            samples=old.samples if has_inputs and (old.samples or not old.settings.inputs) else new.samples,
            unmeasurable=(),
        )


def runs_python(case: Case) -> bool:
    """Whether a function of the user's prepares its inputs or reads its outputs."""
    return any(path.suffix == ".py" and key not in ("files", "build") for key, path in _files(case))


def _traits(case: Case) -> CaseTraits:
    settings = case.settings
    model = settings.model or (settings.build and settings.build.source)
    digest = tree_digest(model) if model and model.exists() else None
    names = (case.id, case.benchmark, settings.name, case.board.name, case.backend, repr(case.parameters))
    return CaseTraits(*names, digest, model.name if model else None, settings.command)


def _files(case: Case) -> Iterator[tuple[str, Path]]:
    """Every file that a case names, with the key that it stands under."""
    for keys, path in named_paths(case.settings):
        if keys[0] != "expect":
            yield str(keys[0]), path
    with suppress(UsageError, ValidationError):
        yield from (("options", path) for _, path in named_option_paths(case))
    with suppress(CaseFailure):
        if model := case.settings.model:
            yield from (("model", model.parent / name) for name in inspect_model(model).external_files)
