"""All that is known of a case before a board is touched."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from farm.config.case import Case
from farm.config.suite import Cool, Expect
from farm.errors import Cancelled, CaseFailure, LabError, LinkError, UsageError
from farm.host.capacity import shortage
from farm.lab.station import LeaseOptions
from farm.results import Reason
from farm.runner.expectations import Checklist
from farm.runner.files import Files
from farm.runner.logs import CaseLog

if TYPE_CHECKING:
    from farm.runner.reference import ReferenceHost, ReferenceJudge


@dataclass
class RunContext:
    """What the cases of one run share."""

    folder: Path
    lease_options: LeaseOptions
    reproduce: Callable[[Path, str], str]

    def __post_init__(self) -> None:
        self._lock = Lock()
        self._host: ReferenceHost | None = None

    @property
    def host(self) -> "ReferenceHost":
        from farm.runner.reference import ReferenceHost

        with self._lock:
            self._host = self._host or ReferenceHost(self.lease_options)
            return self._host

    def interrupt(self) -> None:
        if self._host:
            self._host.interrupt()

    def close(self) -> None:
        if self._host:
            self._host.close()


class Fault(NamedTuple):
    """Why a case stopped short."""

    status: Literal["failed", "invalid", "error", "skipped"]
    reason: Reason

    @classmethod
    def of(cls, error: Exception, log: CaseLog) -> "Fault":
        """The class of an error says who is to blame."""
        if isinstance(error, CaseFailure | UsageError | LabError):
            return cls("error" if isinstance(error, LabError) else "failed", Reason.of(error))
        what = f"on the host: {error}"
        if not isinstance(error, OSError):
            log.write("".join(traceback.format_exception(error)))
            what = f"internal error, with details in the raw log: {error!r}"
        return cls("error", Reason(what=str(shortage(error) or what)))


@contextmanager
def own_faults(log: CaseLog, faults: list[Fault]) -> Iterator[None]:
    """Collect what ends one case, even a bug in a plug-in. A lost link ends all, so it passes through."""
    try:
        yield
    except (LinkError, Cancelled):
        raise
    except Exception as error:
        faults.append(Fault.of(error, log))


@dataclass(frozen=True, eq=False)
class Plan:
    """What to measure. A case's first plan comes from `Plan.of`, and further ones from its `Measurement`."""

    case: Case
    context: RunContext
    log: CaseLog
    checklist: Checklist
    launches: int
    cool: Cool | None
    files: Files | None = None
    fault: Fault | None = None  # why there are no files
    beside: tuple["Plan", ...] = ()
    # A further plan is never retried, and takes no labelled set and no profile.
    is_further: bool = False
    task_name: str | None = None  # once an answer has settled it
    reference: "ReferenceJudge | None" = None  # once it has been run

    @classmethod
    def of(cls, case: Case, context: RunContext) -> Self:
        """Builds, vets and hashes the model. That needs no board, so it is done before the lease is taken."""
        settings = case.settings
        plan = cls(
            case, context, CaseLog(context.folder, case.id), Checklist.of(case), settings.runs, settings.cool
        )
        if settings.skip is not None:
            return replace(plan, fault=Fault("skipped", Reason(what=settings.skip)))
        return replace(plan._with(plan._build), beside=tuple(map(plan._neighbour, case.beside)))

    def _neighbour(self, case: Case) -> "Plan":
        """Its answers and its placement are judged. Its limits on cost are for its own case."""
        planned = Checklist.of(case).planned
        checklist = Checklist({key: c for key, c in planned.items() if c.kind in ("answer", "placement")})
        log = CaseLog(self.context.folder, f"{case.id} beside {self.case.id}")
        plan = Plan(case, self.context, log, checklist, launches=1, cool=None)
        return plan._with(plan._build)

    def rehashed(self) -> Self:
        """With the files as they are now, since a case may wait hours for its turn."""
        old = self.files
        return self._with(lambda: Files.of(self.case, old.model, old.built)) if old else self

    def with_files(self, model: Path | None, files: tuple[Path, ...]) -> Self:
        """The old side of an A/B test: other files on the timed input, with nothing expected of them."""
        settings = self.case.settings.model_copy(update={"files": files, "expect": Expect.default()})
        case = replace(self.case, settings=settings, samples=self.case.samples[:1], unmeasurable=())
        other = replace(self, case=case, checklist=Checklist.of(case), is_further=True, reference=None)
        return other._with(lambda: Files.of(case, model, self.files.built if self.files else None))

    def _with(self, prepare: Callable[[], Files]) -> Self:
        faults: list[Fault] = []
        with own_faults(self.log, faults):
            return replace(self, files=prepare())
        return replace(self, files=None, fault=faults[0])

    def _build(self) -> Files:
        case, options = self.case, self.context.lease_options
        if not case.settings.build:
            return Files.of(case, case.settings.model)
        from farm.toolchains.build import BuildFailure, build_model

        options.status(case.board.name, f"building {case.benchmark}")
        try:
            built = build_model(case, self.context.folder.parent / "builds", cancel=options.cancel)
        except BuildFailure as failure:
            self.log.attach("build", failure.log.read_bytes())
            raise
        self.log.attach("build", built.log.read_bytes())
        return Files.of(case, built.model, built)
