"""Where a case is asked to run, where it did run, and which of the second satisfies the first."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

BackendName = Literal["cpu", "npu", "gpu"]
Placement = Literal["npu", "partial", "gpu", "cpu", "unknown"]


@dataclass(frozen=True)
class Backend:
    """A row of `BACKENDS`. `ranking` has every placement, from the worst for this backend to the best."""

    name: BackendName
    proven_by: tuple[Placement, ...]
    ranking: tuple[Placement, ...]
    is_accelerator: bool = True

    @property
    def title(self) -> str:
        return self.name.upper()

    def is_proven(self, placement: Placement | None) -> bool:
        return placement in self.proven_by

    def ran_elsewhere(self, placement: Placement | None) -> bool:
        """Whether the tool showed that another unit ran the model. No evidence shows nothing."""
        return placement not in (None, "unknown", *self.proven_by)

    def fell_back(self, placement: Placement | None) -> bool:
        return self.is_accelerator and self.ran_elsewhere(placement)

    def is_worse(self, placement: Placement, than: Placement) -> bool:
        return self.ranking.index(placement) < self.ranking.index(than)

    def worst(self, placements: Iterable[Placement]) -> Placement | None:
        return min(placements, key=self.ranking.index, default=None)


CPU = Backend("cpu", ("cpu",), ("npu", "partial", "gpu", "unknown", "cpu"), is_accelerator=False)
NPU = Backend("npu", ("npu", "partial"), ("cpu", "gpu", "unknown", "partial", "npu"))
GPU = Backend("gpu", ("gpu",), ("cpu", "npu", "partial", "unknown", "gpu"))
BACKENDS: dict[str, Backend] = {backend.name: backend for backend in (CPU, NPU, GPU)}


def unit_of(placement: Placement) -> Backend | None:
    """The unit that did the work, which for `partial` is the NPU."""
    return next((backend for backend in BACKENDS.values() if backend.is_proven(placement)), None)
