"""What `farm bench` says: each side's figures and slowest layers."""

from farm.history.profiles import read_layers
from farm.report.job_page import JobPage, PlainTable, trouble
from farm.report.views.formatting import ms
from farm.report.views.metrics import Profile, main_figure
from farm.report.views.status import placement
from farm.results.run import JobRules

RULES = JobRules(ranks_boards=True)
_LAYERS_SHOWN = 5


class Page(JobPage):
    title = "One model"
    shows_costs = True

    def phrases(self) -> list[str]:
        timed = [case for case in self.run.cases if case.status == "passed" and main_figure(case)]
        figures = [f"{main_figure(case)} ({placement(case)})" for case in timed]
        return trouble(self.run.cases, self.run) + (figures or ["no valid timing"]) + self.doubts()

    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for case in self.run.cases for note in case.notes))

    def tables(self) -> list[PlainTable]:
        tables = []
        for case in self.run.cases:
            profile = Profile(read_layers(self.folder, case) if self.folder else [])
            title = f"{'Estimated' if profile.is_estimate else 'Slowest'} layers of {case.id}"
            rows = [
                (one.name[-60:], one.op or "", ms(one.ms), one.on) for one in profile.timed[:_LAYERS_SHOWN]
            ]
            tables.append(PlainTable(title, ("Layer", "Operator", "Time", "Ran on"), rows))
        return tables
