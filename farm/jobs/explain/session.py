"""`farm explain CASE`, and the same search in `run` and `gate` when a reference fails."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm.config.suite import Expect
from farm.errors import Cancelled, FarmError, LinkError, UsageError
from farm.results.explanations import Explanation
from farm.runner.expectations import REFERENCE, Checklist
from farm.runner.measurement import Measurement
from farm.runner.plan import Fault
from farm.runner.request import Request
from farm.runner.rig import Rig
from farm.runner.session import Session
from farm.runner.workspace import Workspace
from farm.text import did_you_mean


class ExplainSession(Session):
    kind = "explain"
    has_scope = False
    leaves_pytest_cache = runs_tests = False

    def __init__(self, workspace: Workspace, request: Request, name: str) -> None:
        """`name` is a case's id, or a benchmark's name if that has one case."""
        ids = [case.id for case in workspace.cases]
        meant = [name] if name in ids else [case.id for case in workspace.cases if case.benchmark == name]
        if len(meant) != 1:
            what = f"'{name}' has {len(meant)} cases" if meant else f"there is no case '{name}'"
            raise UsageError(what, advice=did_you_mean("" if meant else name, meant or ids))
        super().__init__(workspace, replace(request, case_ids=meant, history=False))
        # One short launch, held to its reference alone.
        (case,) = self.cases
        expect = Expect(reference=case.settings.expect.reference)
        changes: dict[str, Any] = {"expect": expect, "runs": 1, "warmup": 1, "repeat": 1, "profile": False}
        changes |= {"cool": None, "stream": None, "beside": ()}
        self.cases = [replace(case, settings=case.settings.model_copy(update=changes), unmeasurable=())]

    def reproduce(self, suite: Path, case_id: str) -> str:
        return self.request.rerun or ""

    def conclude(self, rig: Rig, measured: list[Measurement]) -> list[Measurement]:
        """The case's status is the explanation's, so that it agrees with the exit code."""
        from farm.explain.findings import verdict_check

        (one,) = measured
        found = _explanation(rig, one, math.inf, asked=True)
        assert found
        failures = [reason.what for reason in one.result.why] if one.result.status != "passed" else []
        if failures and found.looked_inside and not found.cause:
            doubt = f"no layer is wrong, but the case does not pass: {one.result.reason}"
            found = found.model_copy(update={"looked_inside": False, "summary": doubt})
        told = {"evidence": failures, "input": next(iter(found.inputs), None)} if found.cause else {}
        check = verdict_check(found).model_copy(update=told)
        return [replace(one, checklist=Checklist({})).plus([check]).recording(explanation=found)]


def explained(rig: Rig, measured: Measurement) -> Measurement:
    """With the layer at fault in its reason, if its reference failed. The status stays as it is."""
    if not any(check.passed is False for check in measured.checklist.found.get(REFERENCE, ())):
        return measured
    explanation = _explanation(rig, measured, measured.case.settings.ab_timeout, asked=False)
    return _told(measured, explanation) if explanation else measured


def _explanation(rig: Rig, measured: Measurement, seconds: float, *, asked: bool) -> Explanation | None:
    """Whatever goes wrong here, even a bug, costs the explanation alone."""
    from farm.explain.findings import unseen
    from farm.jobs.explain.case import Inquiry

    try:
        if not measured.plan.files:
            raise FarmError(f"the case did not run: {measured.result.reason}")
        inquiry = Inquiry(rig, measured, seconds, shows_steps=asked)
        if not (asked or inquiry.failing):
            return None  # such as a reference that proves nothing
        found = inquiry.explain()
    except Cancelled:
        raise
    except FarmError as error:
        if isinstance(error, LinkError):
            rig.station.disconnect()
        found = unseen(error)
    except Exception as bug:
        found = unseen(FarmError(Fault.of(bug, measured.plan.log).reason))
    return found.model_copy(update={"id": measured.case.id})


def _told(measured: Measurement, explanation: Explanation) -> Measurement:
    """The first failed check tells it, since a case's reason has room for only a few."""
    said = explanation.summary if explanation.cause else f"no layer is named: {explanation.summary}"
    first = next(check for check in measured.checklist.checks if check.passed is False)
    advice = first.advice or next(
        (text[0].lower() + text[1:].rstrip(".") for text in explanation.advice), None
    )
    told = first.model_copy(update={"evidence": [*first.evidence, said], "advice": advice})
    found = {
        key: [told if one is first else one for one in checks]
        for key, checks in measured.checklist.found.items()
    }
    return replace(measured, checklist=replace(measured.checklist, found=found)).recording(
        explanation=explanation
    )
