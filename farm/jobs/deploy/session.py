"""`farm deploy`: boards take their turns, and each runs its cases before it gets their files."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from farm.config.case import Case
from farm.config.deploy import Deploy
from farm.errors import Cancelled, CaseFailure, ConfigError, LabError, LinkError, Problem, UsageError
from farm.jobs.deploy import actions
from farm.jobs.deploy.actions import Done
from farm.jobs.deploy.destination import Destination
from farm.jobs.deploy.release import Release, tree_of
from farm.lab.station import Station
from farm.results import CaseResult, Reason, Run
from farm.results.deployment import Action, Deployment
from farm.runner.logs import CaseLog
from farm.runner.measurement import Gathered, Measurement
from farm.runner.plan import Fault, Plan
from farm.runner.request import Request
from farm.runner.rig import Rig
from farm.runner.scheduler import Scheduler
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.signals import awaited
from farm.text import shown
from farm.transports.shell import checksums
from farm.transports.shell.sources import Tree

Folder = list[Case]  # the cases of one board that share a `deploy.to`, and so a release


class Rollout:
    """The order of the boards: one, then `batch` at a time. Each board's own thread waits here."""

    def __init__(self, boards: Sequence[str], batch: int) -> None:
        self._waves = {board: (number + batch - 1) // batch for number, board in enumerate(boards)}
        self._changed = threading.Condition()
        self._failed_wave: int | None = None
        self._is_over = False
        self.failed_board: str | None = None

    def wait_for_turn(self, board: str) -> bool:
        """False if the board is held, since one before it failed."""
        with self._changed:
            wave = self._waves[board]
            self._changed.wait_for(lambda: self._is_over or wave == min(self._waves.values()))
            if self._is_over:
                raise Cancelled("stopped before its turn")
            return self._failed_wave in (None, wave)

    def leave(self, board: str, *, failed: bool) -> None:
        with self._changed:
            wave = self._waves.pop(board)
            if failed and self.failed_board is None:
                self._failed_wave, self.failed_board = wave, board
            self._changed.notify_all()

    def stop(self) -> None:
        with self._changed:
            self._is_over = True
            self._changed.notify_all()


class DeploySession(Session):
    kind = "deploy"
    command = ("run", "--no-history")  # reproducing a failure must not deploy
    leaves_pytest_cache = runs_tests = False

    def __init__(self, workspace: Workspace, request: Request, action: Action = "deploy", batch: int = 1):
        super().__init__(workspace, request)
        self._action = action
        self._folders = _folders_by_board(workspace.cases, self.cases)
        self._rollout = Rollout(list(self._folders), batch)
        self._plans: dict[str, Plan] = {}
        self._results: dict[str, CaseResult] = {}
        self._visits: list[Future[None]] = []
        taken = {case.id for folders in self._folders.values() for folder in folders for case in folder}
        self.cases = [case for case in workspace.cases if case.id in taken and action == "deploy"]
        if action != "deploy":  # a setup may flash the board
            self.lease_options = replace(self.lease_options, setup=False)
            self.scheduler = Scheduler(self.lease_options)

    def on_start(self, run: Run) -> None:
        for folders in self._folders.values() if self._action != "deploy" else ():
            self._visits.append(self.scheduler.submit(folders[0][0].board, self._visit))

    def on_finish(self, *, complete: bool) -> None:
        try:
            for visit in self._visits if complete else ():
                awaited(visit)
        finally:
            self._rollout.stop()

    def _run_group(self, planned: Future[list[Plan]], station: Station) -> dict[str, CaseResult]:
        """Run one case in its board's turn. The board's last case is followed by the deployment."""
        (plan,), board = planned.result(), station.board.name
        self._plans[plan.case.id] = plan
        if station.fault or self._rollout.wait_for_turn(board):
            results = super()._run_group(planned, station)
        else:
            held = replace(plan, files=None, fault=Fault("skipped", self._why_held()))
            results = {plan.case.id: self.record(Measurement.of(Gathered(held)).finished())}
        self._results |= results
        if all(case.id in self._results for folder in self._folders[board] for case in folder):
            self._deploy_to(station)
        return results

    def _why_held(self) -> Reason:
        return Reason(what=f"held, since {self._rollout.failed_board} failed before it")

    def _deploy_to(self, station: Station) -> None:
        board, failed = station.board.name, True
        try:
            has_turn = station.fault or self._rollout.wait_for_turn(board)
            stop = self._refusal(station) if has_turn else Done("held", reason=self._why_held())
            for folder in self._folders[board]:
                done = stop or self._attempt(station, folder, self._ship, retry=True)
                if not self._record(folder, done) and not stop:
                    what = f"held, since {_keys(folder[0]).to} failed before it"
                    stop = Done("held", reason=Reason(what=what))
            failed = stop is not None
        finally:
            self._rollout.leave(board, failed=failed)

    def _refusal(self, station: Station) -> Done | None:
        results = [self._results[case.id] for folder in self._folders[station.board.name] for case in folder]
        if not (bad := [result for result in results if result.status != "passed"]):
            return None
        reason = Reason(
            what=f"{', '.join(result.id for result in bad)} did not pass, so nothing was deployed"
        )
        is_the_labs = all(result.status in ("error", "invalid") for result in bad)
        return Done("error" if is_the_labs else "refused", reason=reason)

    def _ship(self, station: Station, folder: Folder) -> Done:
        assert self.writer
        if gaps := self.writer.run.gaps:
            raise LabError("nothing was deployed, since it would not be on record", evidence=gaps)
        plans = [self._plans[case.id] for case in folder]
        station.status(f"deploying to {_keys(folder[0]).to}")
        tree = tree_of(plans)
        wanted = self._release(station, folder, tree)
        for plan in plans:
            assert plan.files
            ran = self._results[plan.case.id].conditions
            hashed = (next(iter(plan.files.hashes.model.values()), None), plan.files.hashes.runtime)
            if plan.files.changed(plan.case) or hashed != (ran.model_hash, ran.runtime_hashes):
                what = f"the files of {plan.case.id} changed on this computer during the deployment"
                raise LabError(what, advice="run it again")
        return actions.deploy(_destination(station, folder), tree, wanted)

    def _release(self, station: Station, folder: Folder, tree: Tree) -> Release:
        assert self.writer
        algorithm = checksums.strongest(station.shell)
        return Release.of(tree, algorithm, self.writer.folder.name, (case.id for case in folder))

    def _visit(self, station: Station) -> None:
        """The forms that run no case. No failure holds a rollback: it is what ends a bad release."""
        board, is_rollback = station.board.name, self._action == "rollback"
        try:
            if is_rollback and not station.fault:
                self._rollout.wait_for_turn(board)
            for folder in self._folders[board]:
                self._record(
                    folder, self._attempt(station, folder, _roll_back if is_rollback else self._look)
                )
        finally:
            self._rollout.leave(board, failed=False)

    def _look(self, station: Station, folder: Folder) -> Done:
        assert self.context
        plans = [Plan.of(case, self.context) for case in folder]
        if fault := next((plan.fault for plan in plans if plan.fault), None):
            return Done("error", reason=fault.reason)
        return actions.inspect(_destination(station, folder), self._release(station, folder, tree_of(plans)))

    def _attempt(
        self,
        station: Station,
        folder: Folder,
        work: Callable[[Station, Folder], Done],
        *,
        retry: bool = False,
    ) -> Done:
        """With `retry`, a lost link is recovered once. Every step can be done twice."""
        assert self.context
        try:
            try:
                station.acquire()
                return work(station, folder)
            except LinkError as error:
                station.disconnect()
                if not retry:
                    raise
                Rig(station).recover(str(error), [])
            done = work(station, folder)
            # The first try may have done it all, and lost only the board's answer.
            is_ours = done.state and done.state.release and done.state.release.run == self.context.folder.name
            return replace(done, status="deployed") if done.status == "unchanged" and is_ours else done
        except Cancelled:
            raise
        except CaseFailure as failure:
            return Done("refused", reason=Reason.of(failure))
        except Exception as error:
            return Done("error", reason=Fault.of(error, CaseLog(self.context.folder, folder[0].id)).reason)

    def _record(self, folder: Folder, done: Done) -> bool:
        """Returns whether it went well."""
        assert self.writer
        state = done.state
        release = state.release if state else None
        for case in folder:
            deployment = Deployment(
                id=case.id,
                board=case.board.name,
                status=done.status,
                release=state.current if state else None,
                previous=state.previous if state else None,
                action=self._action,
                to=_keys(case).to,
                passed_in=release.run if release else None,
                files=release.digests if release else {},
                changes=list(done.changes),
                reason=done.reason,
            )
            self.writer.add(deployment)
        return bool(deployment.outcome)


def _keys(case: Case) -> Deploy:
    assert case.settings.deploy
    return case.settings.deploy


def _destination(station: Station, folder: Folder) -> Destination:
    case = folder[0]
    return Destination(station, _keys(case), {**case.board.env, **case.settings.env})


def _roll_back(station: Station, folder: Folder) -> Done:
    return actions.roll_back(_destination(station, folder))


def _folders_by_board(every: Sequence[Case], chosen: Sequence[Case]) -> dict[str, list[Folder]]:
    """Choosing a case brings those that share its folder, whose files the release would otherwise lack."""
    folders: dict[tuple[str, str], Folder] = {}
    for case in every:
        if case.settings.deploy:
            folders.setdefault((case.board.name, _keys(case).to), []).append(case)
    ids = {case.id for case in chosen}
    taken = [folder for folder in folders.values() if any(case.id in ids for case in folder)]
    if not taken:
        raise UsageError("no case here has `deploy`", advice="add `deploy: {to: /opt/app}` to a benchmark")
    problems = [
        Problem(shown(case.suite), case.line, "deploy", mistake)
        for folder in taken
        for case in folder
        if (mistake := _mistake(case, folder[0]))
    ]
    if problems:
        raise ConfigError(problems)
    by_board: dict[str, list[Folder]] = {}
    for folder in taken:
        by_board.setdefault(folder[0].board.name, []).append(folder)
    return by_board


def _mistake(case: Case, first: Case) -> str | None:
    settings = case.settings
    if not case.board.shell:
        return (
            f"{case.board.name} has no shell or files, so it is refused; its model is part of its firmware, "
            f"which the runtime {case.runtime} flashes in `farm run`. Move `deploy` to the other targets"
        )
    if not (settings.model or settings.build or settings.files):
        return f"{case.id} has nothing to deploy; give it a model or files"
    if _keys(case) != _keys(first):
        return (
            f"{case.id} and {first.id} share {_keys(case).to}; give both the same restart, check and timeout"
        )
    return None
