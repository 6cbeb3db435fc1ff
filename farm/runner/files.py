"""The files that a case runs: built, vetted and hashed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from farm.config.case import Case
from farm.config.expand import named_paths
from farm.config.validate import Keys
from farm.digests import tree_digest
from farm.formats.info import ModelInfo
from farm.formats.vet import vet_model
from farm.runtimes.registry import find_runtime

if TYPE_CHECKING:
    from farm.toolchains.build import Built


@dataclass(frozen=True)
class Hashes:
    """Each by the name of its file or input."""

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


@dataclass(frozen=True)
class Files:
    model: Path | None
    info: ModelInfo | None
    built: "Built | None"
    hashes: Hashes

    @classmethod
    def of(cls, case: Case, model: Path | None, built: "Built | None" = None) -> Self:
        """The files as they are now. Refuses a model that cannot work, and touches no board."""
        info = vet_model(model, case.board, find_runtime(case.runtime).formats) if model else None
        return cls(model, info, built, Hashes.of(case, model, info))

    def changed(self, case: Case) -> list[str]:
        """The names of those that were edited after they were hashed."""
        then, now = self.hashes, Hashes.of(case, self.model, self.info)
        pairs = ((then.model, now.model), (then.runtime, now.runtime), (then.inputs, now.inputs))
        return [name for old, new in pairs for name, digest in new.items() if old.get(name, digest) != digest]


def runtime_options(case: Case) -> Any:
    """A target's `options`, as its runtime reads them."""
    model = find_runtime(case.runtime).Options
    return model.model_validate(case.settings.options, context={"folder": case.suite.parent})


def named_option_paths(case: Case) -> list[tuple[Keys, Path]]:
    """The files that a case's `options` name, such as firmware."""
    return list(named_paths(runtime_options(case))) if case.settings.options else []


def _digests(paths: Sequence[Path]) -> dict[str, str]:
    return {path.name: tree_digest(path) for path in paths}
