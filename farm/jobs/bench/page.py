"""What `farm bench` says: each side's figures and slowest layers."""

import math
from functools import cached_property

from farm.history.profiles import read_layers
from farm.report.job_page import JobPage, PlainTable, trouble
from farm.report.views.formatting import ms, shortened
from farm.report.views.metrics import Profile, main_figure
from farm.report.views.status import placement
from farm.report.views.tradeoffs import Tradeoff, tradeoffs
from farm.results.run import JobRules

RULES = JobRules(ranks_boards=True)
_LAYERS_SHOWN = 5


class Page(JobPage):
    title = "Benchmark"
    shows_costs = True

    def phrases(self) -> list[str]:
        timed = [case for case in self.run.cases if case.status == "passed" and main_figure(case)]
        figures = [f"{main_figure(case)} ({placement(case)})" for case in timed]
        if timed[2:]:
            best = min(timed, key=lambda case: case.typical_ms or math.inf)
            figures = [
                f"{len(timed)} timed",
                f"fastest {shortened(best.id, 60)} at {main_figure(best)} ({placement(best)})",
            ]
        return trouble(self.run.cases, self.run) + (figures or ["no valid timing"]) + self.doubts()

    @cached_property
    def tradeoffs(self) -> list[Tradeoff]:
        """Two sides of one model stand side by side already."""
        sides = {(case.benchmark, case.board, case.target) for case in self.run.cases}
        return tradeoffs(self.run.cases, by_memory=len(sides) > 1)

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for case in self.run.cases for note in case.notes))

    def tables(self) -> list[PlainTable]:
        tables = []
        for case in self.run.cases:
            profile = Profile(read_layers(self.folder, case) if self.folder else [])
            title = f"{'Estimated' if profile.is_estimate else 'Slowest'} layers of {case.id}"
            rows = [
                (shortened(one.name, 60), one.op or "", ms(one.ms), one.on)
                for one in profile.timed[:_LAYERS_SHOWN]
            ]
            tables.append(PlainTable(title, ("Layer", "Operator", "Time", "Ran on"), rows))
        return tables
