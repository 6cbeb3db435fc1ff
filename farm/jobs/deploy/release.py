"""A release: some files, named after their content, with a note that lists them."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel

from farm.errors import CaseFailure
from farm.runner.plan import Plan
from farm.transports.shell.sources import Tree

NOTE = ".farm-release.json"
# A number follows the hash if a damaged folder already has that name.
NAME = re.compile(r"[0-9a-f]{12}(-\d+)?")


def _within(name: str) -> str:
    if {"", ".", ".."} & set(name.split("/")):
        raise ValueError("leads out of the release")
    return name


_Name = Annotated[str, AfterValidator(_within)]


class Release(BaseModel):
    """The content of a release's note."""

    files: dict[_Name, dict[str, str]]  # each file's hashes, by algorithm
    programs: list[_Name] = []
    links: dict[_Name, str] = {}
    folders: list[_Name] = []
    run: str = ""
    cases: list[str] = []

    @classmethod
    def of(cls, tree: Tree, algorithm: str, run: str, cases: Iterable[str]) -> Self:
        """`algorithm` is one that the board can compute."""
        return cls(
            files={
                name: {kind: file.hash(kind) for kind in sorted({"sha256", algorithm})}
                for name, file in tree.files.items()
            },
            programs=sorted(name for name, file in tree.files.items() if file.mode & 0o100),
            links=tree.links,
            folders=sorted(tree.folders),
            run=run,
            cases=list(cases),
        )

    @classmethod
    def read(cls, name: str, note: str) -> Self | None:
        """None unless this is the note that the release called `name` was given."""
        with suppress(ValueError, KeyError, RecursionError):
            release = cls.model_validate(json.loads(note))
            if NAME.fullmatch(name) and name.startswith(release.id):
                return release
        return None

    @property
    def id(self) -> str:
        content = json.dumps([self.digests, self.programs, self.links, self.folders], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    @property
    def digests(self) -> dict[str, str]:
        return {name: hashes["sha256"] for name, hashes in self.files.items()}

    @property
    def note(self) -> bytes:
        return json.dumps(self.model_dump(), indent=1).encode() + b"\n"

    def changes_from(self, old: "Release | None") -> Iterator[str]:
        before, after = old._entries() if old else {}, self._entries()
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                yield f"{'add' if name not in before else 'replace' if name in after else 'remove'} {name}"

    def _entries(self) -> dict[str, object]:
        programs = set(self.programs)
        return {**self.links, **{name: (sha, name in programs) for name, sha in self.digests.items()}}


def tree_of(plans: Iterable[Plan]) -> Tree:
    """The models and `files` of some cases, each under its own name."""
    paths: dict[str, Path] = {}
    tree = Tree()
    for plan in plans:
        assert plan.files
        model, info = plan.files.model, plan.files.info
        named = [(path.name, path) for path in filter(None, [model, *plan.case.settings.files])]
        named += [(name, model.parent / name) for name in info.external_files] if model and info else []
        for name, path in named:
            if name == NOTE or not paths.setdefault(name, path).samefile(path):
                raise CaseFailure(
                    f"two different files would both be deployed as {name}",
                    advice="rename one, or give its case another deploy.to",
                )
    for name, path in paths.items():
        tree.add(name, path)
    return tree
