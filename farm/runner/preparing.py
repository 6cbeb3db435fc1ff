"""Builds and vets a case's model. That needs no board, so it is done before the lease is taken."""

from farm.config.case import Case
from farm.results import Attempt
from farm.runner.context import RunContext
from farm.runner.launcher import Launcher
from farm.runner.logs import CaseLog


def prepared_launcher(case: Case, context: RunContext, log: CaseLog, retries: list[Attempt]) -> Launcher:
    if not case.settings.build:
        return Launcher(case, case.settings.model, log.write, retries=retries)
    from farm.toolchains.build import BuildFailure, build_model

    context.terms.status(case.board.name, f"building {case.benchmark}")
    try:
        built = build_model(case, context.folder.parent / "builds", cancel=context.terms.cancel)
    except BuildFailure as failure:
        log.attach("build", failure.log.read_bytes())
        raise
    log.attach("build", built.log.read_bytes())
    return Launcher(case, built.model, log.write, built, retries)
