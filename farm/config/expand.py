"""Reads a suite file and expands its benchmarks into cases."""

import difflib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel

from farm.backends import BACKENDS
from farm.config.board import Board
from farm.config.case import Case
from farm.config.document import read_document
from farm.config.inputs import Sample, check_names, read_samples
from farm.config.inventory import Inventory
from farm.config.nodes import List, Map
from farm.config.preprocess import Preprocess
from farm.config.suite import AcceptanceLimits, Settings, Target
from farm.config.sweep import Parameters, swept
from farm.config.unmeasurable import Reach, blank_expectations, blank_keys, unmeasurable
from farm.config.validate import Entry, Keys
from farm.errors import Problem, UsageError
from farm.text import did_you_mean, shown


@dataclass
class Suite:
    path: Path
    cases: list[Case] = field(default_factory=list)
    has_benchmarks: bool = False
    acceptance: AcceptanceLimits | None = None
    warnings: list[str] = field(default_factory=list)  # each case has its own besides


@dataclass(frozen=True)
class SuiteReader:
    """The two checks belong to later stages: one sees every target, the other every sound case."""

    inventory: Inventory
    problems: list[Problem]
    check_target: Callable[[Target, Entry], None]
    check_case: Callable[[Case, Entry], list[Problem]]  # returns its warnings

    def read(self, path: Path) -> Suite:
        suite = Suite(path.absolute())
        document = read_document(path, self.problems)
        if document is None:
            return suite
        file = Entry(document, (shown(path), 1), "", suite.path.parent, self.problems)
        file.allow_only("benchmarks", "acceptance")
        if "acceptance" in document and (limits := file.child("acceptance")):
            suite.acceptance = limits.validate(AcceptanceLimits)
            suite.warnings += blank_keys(limits, limits.data)
        known = len(self.problems)
        benchmarks = dict(file.children("benchmarks"))
        for name, benchmark in benchmarks.items():
            suite.has_benchmarks = True
            suite.cases += self._benchmark(suite.path, name, benchmark) if benchmark else []
        if len(self.problems) == known:
            suite.cases = [self._with_neighbours(case, suite.cases, benchmarks) for case in suite.cases]
        return suite

    def _with_neighbours(self, case: Case, cases: list[Case], benchmarks: Mapping[str, Entry | None]) -> Case:
        """A neighbour's case on the board is the one on the same backend, or else on the usual one."""
        neighbours, entry = [], benchmarks[case.benchmark]
        assert entry
        for name in dict.fromkeys(case.settings.beside if case.settings.skip is None else ()):
            here = [
                c
                for c in cases
                if (c.benchmark, c.board.name, c.settings.skip) == (name, case.board.name, None)
            ]
            choices = (
                [c for c in here if c.backend == wanted] for wanted in (case.backend, case.board.backend)
            )
            chosen = [case] if name == case.benchmark else next(filter(None, choices), here)
            if len(chosen) == 1:
                neighbours += chosen
                continue
            why = f"{name} has no case on {case.board.name}; give it a target there"
            if name not in benchmarks:
                why = f"this file has no benchmark '{name}'; {did_you_mean(name, benchmarks)}"
            elif chosen:
                why = f"{name} has {len(chosen)} cases on {case.board.name}; keep one of them"
            problem = entry.problem(["beside"], why)
            self.problems.append(problem if "beside" in entry.data else replace(problem, line=case.line))
        return replace(case, beside=tuple(neighbours)) if neighbours else case

    def _benchmark(self, path: Path, name: str, benchmark: Entry) -> list[Case]:
        known = len(self.problems)
        read = []
        for entry, parameters in (pair for written in _targets(benchmark) for pair in swept(written)):
            before = len(self.problems)
            if target := entry.validate(Target):
                own = self._cases(path, name, target, entry, parameters, before)
                read.append((self._reach(target, entry), own))
        reaches = [reach for reach, _ in read]
        cases = []
        for reach, own in read:
            lost = tuple(unmeasurable(reach, reaches)) if len(self.problems) == known else ()
            blank = tuple(blank_expectations(reach.entry))
            cases += [replace(case, unmeasurable=lost, warnings=case.warnings + blank) for case in own]
        return cases

    def _reach(self, target: Target, entry: Entry) -> Reach:
        sides = set()
        for word in target.board:
            type_name = self.inventory.type_named(word)
            usual: dict[str, tuple[str, ...]] = {
                board.name: (board.backend,)
                for board in self.inventory.boards.values()
                if word == board.name or word in board.tags or board.type == type_name
            }
            # A type with no board yet stands for one, which may have any backend.
            for name, backends in (usual or {type_name or word: tuple(BACKENDS)}).items():
                sides |= {(name, backend) for backend in target.backend or backends}
        return Reach(target, entry, frozenset(sides))

    def _cases(
        self, path: Path, benchmark: str, target: Target, entry: Entry, parameters: Parameters, known: int
    ) -> list[Case]:
        """`known` is how many problems there were before this target was read."""
        self.check_target(target, entry)
        boards: dict[str, Board] = {}
        for position, word in enumerate(target.board):
            try:
                boards |= {board.name: board for board in self.inventory.matching(word)}
            except UsageError as error:
                entry.report(["board", position], str(error))
        if not boards:
            return []
        samples = _check_files(target, entry) if target.skip is None else ()
        own_name = [target.name] if target.name else []
        names = [*own_name, *(f"{key}={value}" for key, value in parameters.items())]
        settings = target.model_copy(update={"name": "-".join(names)}) if parameters else target
        cases = [
            Case(
                id=f"{benchmark}[{'-'.join([board.name, backend, *names])}]",
                benchmark=benchmark,
                board=board,
                backend=backend,
                runtime=_runtime(target, board),
                settings=_with_boards_command(settings, board),
                samples=samples,
                suite=path,
                line=entry.place[1],
                parameters=parameters,
                sweep=f"{benchmark}[{'-'.join([board.name, backend, *own_name])}]" if parameters else None,
            )
            for board in boards.values()
            for backend in target.backend or (board.backend,)
        ]
        if len(self.problems) == known and target.skip is None:
            return [replace(case, warnings=tuple(map(str, self.check_case(case, entry)))) for case in cases]
        return cases


def _runtime(target: Target, board: Board) -> str:
    return target.runtime or ("command" if target.command or board.command else board.runtime or "")


def _with_boards_command(target: Target, board: Board) -> Target:
    """A target with no command takes the board's, and lays its own `parse` keys over the board's."""
    if _runtime(target, board) != "command" or not (board.command or board.parse):
        return target
    parse = target.parse or board.parse
    if target.parse and board.parse and not target.command:
        own = {key: getattr(target.parse, key) for key in target.parse.model_fields_set}
        parse = board.parse.model_copy(update=own | {"metrics": board.parse.metrics | target.parse.metrics})
    return target.model_copy(update={"command": target.command or board.command, "parse": parse})


def _targets(benchmark: Entry) -> Iterator[Entry]:
    """Each target, merged over its benchmark's keys."""
    shared = benchmark.data.without("targets")
    written = benchmark.data.get("targets")
    if not written:
        near = difflib.get_close_matches("targets", shared, n=1, cutoff=0.75)
        if near:
            benchmark.report(near, "unknown key; did you mean 'targets'?")
        else:
            benchmark.report(["targets"], "is required; list boards, as in `targets: [{board: host}]`")
        replace(benchmark, data=shared.without(*near)).validate(Settings)
        return
    places = written.places if isinstance(written, List) else [benchmark.data.places["targets"]]
    for position, item in enumerate(written if isinstance(written, List) else [written]):
        if isinstance(item, str):
            word, item = item, Map()
            item.put("board", word, places[position])
        if not isinstance(item, Map):
            benchmark.report(["targets", position], "must be a map, such as `{board: host, model: m.onnx}`")
            continue
        # A target's own model replaces the benchmark's build, and the other way round.
        base = shared.without("build") if "model" in item else shared
        base = base.without("model") if "build" in item else base
        data = _with_reference_preprocess(base.merged(item), shared)
        yield replace(benchmark, data=data, place=places[position])


def _with_reference_preprocess(target: Map, benchmark: Map) -> Map:
    """A float reference starts from the benchmark's recipe, so that a target's mistake is not made twice."""
    expect, recipe = target.get("expect"), benchmark.get("preprocess")
    reference = expect.get("reference") if isinstance(expect, Map) else None
    if not (isinstance(reference, Map) and isinstance(recipe, Map)):
        return target
    if "model" not in reference or {"runtime", "preprocess"} & reference.keys():
        return target
    shared = recipe.without(*Preprocess.OF_ONE_MODEL)
    return Map.nested(("expect", "reference", "preprocess"), shared, target.places["expect"]).merged(target)


def _check_files(target: Target, entry: Entry) -> tuple[Sample, ...]:
    """Report missing files, and return the inputs with folders opened."""
    for keys, path in named_paths(target):
        if not path.exists():
            siblings = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
            hint = did_you_mean(path.name, siblings)
            fix = hint if hint.endswith("?") else "paths are relative to this file"
            if "*" in path.name:
                fix = "a * is not expanded, so name the folder or each file"
            entry.report(keys, f"{shown(path)} does not exist; {fix}")
    if target.model and target.build:
        entry.report(["build"], "give model or build, not both")
    check_names(entry, "files", target.files)
    return read_samples(target.inputs, entry)


def named_paths(value: object, keys: Keys = ()) -> Iterator[tuple[Keys, Path]]:
    """Every local path in some settings, with the keys that lead to it."""
    if isinstance(value, Path):
        yield keys, value
    elif isinstance(value, BaseModel | dict):
        for name, item in dict(value).items():
            yield from named_paths(item, [*keys, name])
    elif isinstance(value, tuple | list):
        for position, item in enumerate(value):
            yield from named_paths(item, [*keys, position])
