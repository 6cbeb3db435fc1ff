"""One case on its way from plan to verdict."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from farm.config.case import Case
from farm.errors import CaseFailure, LabError, LinkError, UsageError
from farm.lab.station import LeaseOptions, Station
from farm.results import Attempt, CaseResult, Kind, Status
from farm.runner import checks, recording
from farm.runner.launcher import Launcher, Outcome
from farm.runner.logs import CaseLog
from farm.runtimes.base import Reading

if TYPE_CHECKING:
    from farm.runner.reference import ReferenceHost

# These judge speed, so spoiled conditions excuse them. They excuse nothing else.
_SPEED_CHECKS = ("max_ms", "min_speedup")


@dataclass
class RunContext:
    """What the cases of one run share."""

    kind: Kind
    folder: Path
    terms: LeaseOptions
    reproduce: Callable[[Path, str], str]

    def __post_init__(self) -> None:
        self._lock = Lock()
        self._host: ReferenceHost | None = None

    @property
    def host(self) -> "ReferenceHost":
        from farm.runner.reference import ReferenceHost

        with self._lock:
            self._host = self._host or ReferenceHost(self.terms)
            return self._host

    def interrupt(self) -> None:
        if self._host:
            self._host.interrupt()

    def close(self) -> None:
        if self._host:
            self._host.close()


class Trial:
    """Collects launches and faults; `conclude` turns them into the record."""

    def __init__(self, case: Case, context: RunContext) -> None:
        self.case = case
        self.context = context
        self.log = CaseLog(context.folder, case.id)
        self.retries: list[Attempt] = []
        self.evidence: dict[str, str] = {}
        self.launcher: Launcher | None = None
        self._unusable: tuple[Status, str] | None = None
        self.restart()

    def restart(self) -> None:
        """Forget an attempt, all but its log and evidence."""
        self.result = recording.blank_result(self.case, self.context.reproduce(self.case.suite, self.case.id))
        self.readings: list[Reading] = []
        self.outcomes: list[Outcome] = []
        self.stopped = self._unusable
        self.spoiled: str | None = None

    @cached_property
    def _began(self) -> tuple[datetime, float]:
        return datetime.now(UTC), time.monotonic()

    def prepare(self) -> None:
        """Build and vet the model. Needs no board, so it is done before the lease is taken."""
        settings = self.case.settings
        if settings.skip is not None:
            self.stopped = ("skipped", settings.skip)
        else:
            with self.own_faults():
                self.launcher = self._built() if settings.build else self._launcher(settings.model)
        self._unusable = self.stopped

    def _launcher(self, model: Path | None) -> Launcher:
        return Launcher(self.case, model, self.log.write, retries=self.retries)

    def _built(self) -> Launcher:
        from farm.toolchains.build import BuildFailure, build_model

        terms = self.context.terms
        terms.status(self.case.board.name, f"building {self.case.benchmark}")
        try:
            built = build_model(self.case, self.context.folder.parent / "builds", cancel=terms.cancel)
        except BuildFailure as failure:
            self.evidence["build"] = self.log.attach("build", failure.log.read_bytes())
            raise
        self.evidence["build"] = self.log.attach("build", built.log.read_bytes())
        launcher = self._launcher(built.model)
        launcher.built = built
        return launcher

    @contextmanager
    def own_faults(self) -> Iterator[None]:
        """End this trial on a fault of its own. A lost link is the board's, and passes through."""
        try:
            yield
        except LinkError:
            raise
        except (CaseFailure, UsageError) as failure:
            self.stopped = ("failed", str(failure))
        except LabError as error:
            self.stopped = ("error", str(error))
        except OSError as error:
            self.stopped = ("error", f"on the host: {error}")

    def begin(self, station: Station) -> None:
        _ = self._began
        station.status(self.case.id)
        recording.describe_board(self.result.conditions, station)

    def launch(self, station: Station) -> None:
        """Time the case once more, in a fresh process."""
        if self.launcher and not self.stopped:
            with self.own_faults():
                reading = self.launcher.launch(station, self.case.inputs)
                outcomes = self.launcher.outcomes(reading, self.case.inputs)
                self.readings.append(reading)
                # Every process must give the right answer; the first wrong one is the one on record.
                if not self.outcomes or (self._right(self.outcomes) and not self._right(outcomes)):
                    self.outcomes = outcomes

    def launch_all(self, station: Station) -> None:
        for _ in range(self.case.settings.runs):
            self.launch(station)

    def again(self, case: Case) -> "Trial":
        """A further measurement that shares this one's log, and is not recorded as a case."""
        trial = Trial(case, self.context)
        trial.log = self.log
        return trial

    def use_model(self, model: Path | None, like: Launcher) -> None:
        self.launcher = Launcher(self.case, model, self.log.write, like.built)

    def _right(self, outcomes: list[Outcome]) -> bool:
        return all(check.passed for check in checks.answer_checks(self.case, outcomes))

    def examine(self, station: Station) -> None:
        """Record the launches and make every check, those that need more runs included."""
        if self.stopped or not self.launcher:
            return
        case, result, expect = self.case, self.result, self.case.settings.expect
        with self.own_faults():
            recording.describe_readings(result, self.readings)
            recording.describe_outcomes(result, self.outcomes, self.launcher, self.context.folder)
            placement = min((item.placement for item in self.readings), key=checks.PLACEMENT_ORDER.index)
            result.placement = "cpu" if (case.backend, placement) == ("cpu", "unknown") else placement
            if case.backend == "cpu" and result.placement != "cpu":
                result.warnings.append(checks.CPU_CASE_ON_NPU)
            result.checks += checks.placement_checks(case, result.placement, self.context.kind)
            result.checks += checks.answer_checks(case, self.outcomes)
            result.checks += checks.latency_checks(case, result.typical_ms)
            if expect.reference:
                from farm.runner.reference import reference_checks

                host = self.context.host
                result.checks += reference_checks(self.launcher, expect.reference, self.outcomes, host)
            if expect.accuracy:
                self._examine_accuracy(self.launcher, station)

    def _examine_accuracy(self, launcher: Launcher, station: Station) -> None:
        from farm.runner.dataset import accuracy_checks, measure_accuracy

        wanted = self.case.settings.expect.accuracy
        assert wanted
        self.result.accuracy = measure_accuracy(
            launcher, wanted, station, self.context.host, self.context.folder
        )
        self.result.checks += accuracy_checks(wanted, self.result.accuracy)

    def void(self, reason: str) -> None:
        """Set the attempt aside whole: not even its answers can be laid at the model's door."""
        self.stopped = ("invalid", reason)
        for check in self.result.checks:
            check.passed = None

    @property
    def verdict(self) -> tuple[Status, str | None]:
        failed = [check for check in self.result.checks if check.passed is False]
        if self.spoiled:
            failed = [check for check in failed if check.name not in _SPEED_CHECKS]
        if failed:
            reasons = [check.detail or check.name for check in failed]
            more = [f"and {len(reasons) - 3} more"] if reasons[3:] else []
            return "failed", "; ".join(reasons[:3] + more)
        if self.stopped:
            return self.stopped
        return ("invalid", self.spoiled) if self.spoiled else ("passed", None)

    def conclude(self) -> CaseResult:
        result = self.result
        result.status, result.reason = self.verdict
        if result.status == "invalid":
            for check in result.checks:
                check.passed = None if check.name in _SPEED_CHECKS else check.passed
        if self.launcher:
            with self.own_faults():
                recording.describe_files(result.conditions, self.launcher)
        result.retries, result.evidence, result.log = self.retries, self.evidence, self.log.path
        result.attempts = 1 + len(self.retries)
        result.started, result.duration_s = self._began[0], round(time.monotonic() - self._began[1], 3)
        return result
