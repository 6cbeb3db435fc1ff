"""The hashes of the files that a case really ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from farm.config.case import Case
from farm.digests import tree_digest
from farm.formats.info import ModelInfo
from farm.runner.options import named_option_paths


@dataclass(frozen=True)
class UsedFiles:
    model: dict[str, str]
    runtime: dict[str, str]
    inputs: dict[str, str]

    @classmethod
    def of(cls, case: Case, model: Path | None, info: ModelInfo | None) -> Self:
        pushed = [*case.settings.files, *(path for _, path in named_option_paths(case))]
        if model and info:
            pushed += [model.parent / name for name in info.external_files]
        inputs = {sample.name: "+".join(map(tree_digest, sample.files.values())) for sample in case.samples}
        return cls(_digests([model] if model else []), _digests(pushed), inputs)

    def changed_in(self, later: Self) -> list[str]:
        pairs = ((self.model, later.model), (self.runtime, later.runtime), (self.inputs, later.inputs))
        return [name for old, new in pairs for name, digest in new.items() if old.get(name, digest) != digest]


def _digests(paths: Sequence[Path]) -> dict[str, str]:
    return {path.name: tree_digest(path) for path in paths}
