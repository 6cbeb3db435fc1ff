"""Packs one case of a stored run: its page, record, logs and versions, and a script that repeats it."""

import json
import os
import re
import stat
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ValidationError

from farm.backends import BackendName
from farm.config.board import Board
from farm.config.case import Case
from farm.config.inventory import read_inventory
from farm.config.parse import Parse
from farm.errors import FarmError, UsageError
from farm.history.changes import setting_texts
from farm.history.record import RECORD_NAME, RunWriter, read_run
from farm.host.files import replacing
from farm.jobs.bundle.privacy import Censor
from farm.jobs.bundle.script import Rehearsal
from farm.report.pages import PAGE_NAME, write_report
from farm.results import CaseResult, Reason, Run
from farm.runner.files import Files
from farm.runner.launcher import Launcher
from farm.runner.workspace import load_workspace
from farm.text import decode, did_you_mean, shown, size_text
from farm.toolchains.stage import walk

Contents = dict[str, Path | bytes]

LOG_NAME, PATTERNS_NAME = "case.log", "patterns.json"
_OUR_OWN = (".pyz", ".json")  # of the files that a runtime makes, those that hold nothing of an input
_NO_SCRIPT = b"#!/bin/sh\necho 'This case cannot be repeated from here; see README.txt.' >&2\nexit 2\n"
_README = """\
{id}: {status}
{reason}

index.html      the case's page
record.jsonl    its record
case.log        what the tool printed; `farm parse {runtime} BUNDLE.zip` reads it
versions.json   the board's, the tool's and npu-farm's versions, and the files' hashes
run.sh          repeats one launch: copy this folder to a board, and run `sh run.sh`
files/          what run.sh runs{without}
"""


def _without_neighbours(case: CaseResult) -> CaseResult:
    """They are other cases, so their names and whatever they printed stay out."""
    if not (about := [check for check in case.checks if check.name.startswith("beside ")]):
        return case
    hidden: dict[str, object] = {
        "name": "beside",
        "detail": "a neighbour did not pass",
        "evidence": [],
        "advice": None,
    }
    checks = [check.model_copy(update=hidden) if check in about else check for check in case.checks]
    names = "|".join(re.escape(check.name.removeprefix("beside ")) for check in about)
    names_one = re.compile(rf"(?<![\w-])(?:{names})\[").search  # as a case's id begins
    reasons = [Reason(what=str(hidden["detail"])) if names_one(str(why)) else why for why in case.why]
    settings = {key: text for key, text in (case.conditions.settings or {}).items() if key != "beside"}
    changes = {
        "checks": checks,
        "reasons": reasons,
        "reason": "; ".join(map(str, reasons)) or None,
        "warnings": [warning for warning in case.warnings if not names_one(warning)],
        "beside": [one.model_copy(update={"id": f"neighbour {n}"}) for n, one in enumerate(case.beside, 1)],
        "conditions": case.conditions.model_copy(update={"settings": settings}),
    }
    return case.model_copy(update=changes)


class Bundle:
    def __init__(
        self, folder: Path, case_id: str, devices: Path, suites: Sequence[Path] | None, *, with_files: bool
    ) -> None:
        self._folder, self._devices, self._suites, self._with_files = folder, devices, suites, with_files
        self._run = read_run(folder)
        cases = {case.id: case for case in self._run.cases}
        if case_id not in cases:
            raise UsageError(
                f"run {folder.name} has no case '{case_id}'", advice=did_you_mean(case_id, cases)
            )
        self.case = _without_neighbours(cases[case_id])
        self.warnings: list[str] = []
        if self.case.stream or self.case.beside:
            self.warnings.append("run.sh repeats one plain launch, with no stream and no neighbours")
        boards: list[Board] = []
        with suppress(FarmError):  # reading it also tells which values are secrets
            boards += read_inventory(devices, []).boards.values()
        self._censor = Censor(boards, self.case.conditions.unit_id, self.case.conditions.versions.values())

    def write(self, target: Path) -> list[str]:
        """Returns the names of what the archive holds."""
        contents = self._script_and_files()
        with tempfile.TemporaryDirectory(prefix="farm-bundle-") as scratch:
            contents |= self._page_and_record(Path(scratch))
            contents |= {"versions.json": self._versions(), "README.txt": self._readme()}
            with (
                replacing(target) as draft,
                zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
            ):
                for name, content in sorted(contents.items()):
                    if isinstance(content, Path):
                        archive.write(content, name)
                    else:
                        entry = zipfile.ZipInfo(name, self._run.started.timetuple()[:6])
                        entry.external_attr = (stat.S_IFREG | (0o755 if name == "run.sh" else 0o644)) << 16
                        archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
        return sorted(contents)

    def _stored(self, relative: str | None) -> Path | None:
        """A file of the run. A record cannot lead out of its folder."""
        path = (self._folder / (relative or "")).resolve()
        return path if path.is_relative_to(self._folder.resolve()) and path.is_file() else None

    def _censored(self, data: bytes) -> bytes:
        return self._censor.text(data.decode(errors="replace")).encode()

    @cached_property
    def _log(self) -> bytes:
        if self.case.log and not self._stored(self.case.log):
            raise UsageError(
                f"the log of {self.case.id} is gone, as after `farm prune`", advice="run the case again"
            )
        return path.read_bytes() if (path := self._stored(self.case.log)) else b""

    def _page_and_record(self, scratch: Path) -> Contents:
        """The page is drawn afresh from what is packed, so it can show nothing more."""
        case, run = self.case, self._run
        # The console and the neighbours' logs hold what other cases printed.
        evidence = {k: path for k, path in case.evidence.items() if not k.startswith(("console", "beside "))}
        texts = {LOG_NAME: case.log, "profiles/layers.json": case.profile}
        texts |= {f"logs/{kind}.txt": path for kind, path in evidence.items()}
        contents: Contents = {
            name: self._censored(path.read_bytes())
            for name, old in texts.items()
            if (path := self._stored(old))
        }
        fields = self._censor.fields(case.as_json(exclude={"trend", "reproduce", "suite", "saved_outputs"}))
        fields |= {"log": LOG_NAME if case.log else None, "profile": case.profile and "profiles/layers.json"}
        fields["evidence"] = {kind: f"logs/{kind}.txt" for kind in evidence}
        for metric in fields["metrics"].values():
            metric["trend"] = None
        if self._with_files:
            kept = [
                *(name for name in _texts_in(fields) if name.startswith("thumbnails/")),
                *case.saved_outputs.values(),
            ]
            contents |= {
                name.replace("outputs/", "saved/", 1): path for name in kept if (path := self._stored(name))
            }
        kind = run.kind if run.kind == "explain" else "run"
        alone = Run(kind=kind, run=run.run, started=run.started, farm_version=run.farm_version, history=False)
        writer = RunWriter(scratch, alone)
        writer.add(CaseResult.model_validate(fields | {"reproduce": "sh run.sh"}))
        writer.finish()
        for name, content in contents.items():
            (writer.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (writer.folder / name).write_bytes(content.read_bytes() if isinstance(content, Path) else content)
        write_report(writer.run.model_copy(update={"finished": run.finished or run.started}), writer.folder)
        return contents | {name: (writer.folder / name).read_bytes() for name in (PAGE_NAME, RECORD_NAME)}

    def _versions(self) -> bytes:
        keys = {"runtime", "versions", "model", "model_hash", "input_hashes", "runtime_hashes"}
        known = {"npu-farm": self._run.farm_version, "board_type": self.case.board_type}
        return json.dumps(
            self._censor.fields(known | self.case.conditions.as_json(include=keys)), indent=1
        ).encode()

    def _readme(self) -> bytes:
        case = self.case
        without = "" if self._with_files else ", but for the model, the inputs and the pushed files"
        text = _README.format(
            id=case.id,
            status=case.status,
            reason=case.reason or "",
            runtime=case.conditions.runtime,
            without=without,
        )
        return self._censored("\n".join([text, *(f"Note: {warning}." for warning in self.warnings)]).encode())

    def _script_and_files(self) -> Contents:
        log, censor = self._log, self._censor
        try:
            launcher = self._launcher()
            rehearsal = Rehearsal.of(launcher, log)
            if not rehearsal.steps:
                raise UsageError(f"{self.case.conditions.runtime} runs no command on the board")
        except FarmError as error:
            if self._with_files:
                raise UsageError(
                    f"--with-files: {error.what}", advice=error.advice or "leave it out"
                ) from None
            self.warnings.append(f"run.sh cannot repeat this case: {error}")
            return {"run.sh": _NO_SCRIPT}
        files = dict(_flattened(rehearsal.files))
        programs = [
            name for name, file in files.items() if isinstance(file, Path) and os.access(file, os.X_OK)
        ]
        script = rehearsal.script(list(rehearsal.files), programs, lambda text: censor.text(text) != text)
        texts = {"run.sh": script.encode()}
        if parse := launcher.case.settings.parse:
            texts[PATTERNS_NAME] = (
                Patterns(parse=parse, backend=launcher.case.backend)
                .model_dump_json(indent=1, exclude_defaults=True)
                .encode()
            )
        contents: Contents = {}
        for name, file in files.items():
            if isinstance(file, bytes) and name.endswith(".json"):
                texts[f"files/{name}"] = file
            elif self._with_files or (isinstance(file, bytes) and name.endswith(_OUR_OWN)):
                contents[f"files/{censor.text(name)}"] = file
        censored = {name: self._censored(text) for name, text in texts.items()}
        if changed := [name for name in texts if censored[name] != texts[name]]:
            self.warnings.append(
                f"private names were replaced in {' and '.join(changed)}, so a path there may need mending"
            )
        return contents | censored

    def _launcher(self) -> Launcher:
        """The case as the workspace has it today, which must be as it was then."""
        case, then = self._case_today(), self.case.conditions
        built = None
        if case.settings.build:
            from farm.toolchains.build import build_model

            built = build_model(case, self._folder.parent / "builds")
        files = Files.of(case, built.model if built else case.settings.model, built)
        old = {then.model or "": then.model_hash, **then.input_hashes, **then.runtime_hashes}
        now = files.hashes.model | files.hashes.inputs | files.hashes.runtime
        if changed := [name for name, digest in old.items() if digest and now.get(name) != digest]:
            raise UsageError(f"{', '.join(changed)} changed since that run", advice="run the case again")
        if then.settings is not None and self._run.kind != "explain":
            today = setting_texts(case)
            if keys := sorted(
                key for key in {*today, *then.settings} if today.get(key) != then.settings.get(key)
            ):
                self.warnings.append(
                    f"run.sh follows today's suite, which differs from that run in {', '.join(keys)}"
                )
        return Launcher(case, files, lambda _: None)

    def _case_today(self) -> Case:
        advice = "run this in the case's workspace; `farm bench --save` makes one"
        try:
            cases = load_workspace(self._devices, self._suites).cases
        except UsageError as error:
            raise UsageError(
                f"the workspace cannot be read ({str(error).splitlines()[0]})", advice=advice
            ) from None
        if not (case := next((case for case in cases if case.id == self.case.id), None)):
            raise UsageError(f"the suites have no case {self.case.id}", advice=advice)
        return case


class Patterns(BaseModel):
    """What reads the log of a `command` case, for those who lack its suite."""

    parse: Parse
    backend: BackendName


def bundled_log(path: Path, max_bytes: int) -> tuple[str, Patterns | None]:
    """The case's log in a bundle and its patterns, if it has any, for `farm parse`."""
    try:
        with zipfile.ZipFile(path) as archive:
            with archive.open(LOG_NAME) as file:
                data = file.read(max_bytes + 1)
            patterns = None
            if PATTERNS_NAME in archive.namelist():
                with archive.open(PATTERNS_NAME) as file:
                    patterns = Patterns.model_validate_json(file.read(max_bytes))
    except ValidationError:
        raise UsageError(
            f"{shown(path)}: its {PATTERNS_NAME} is damaged", advice="make it again with `farm bundle`"
        ) from None
    except (OSError, KeyError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UsageError(
            f"{shown(path)}: is no bundle with a {LOG_NAME}", advice="make one with `farm bundle`"
        ) from None
    if len(data) > max_bytes:
        raise UsageError(f"{shown(path)}: its log is larger than the limit of {size_text(max_bytes)}")
    return decode(data), patterns


def _flattened(files: Contents) -> Iterator[tuple[str, Path | bytes]]:
    for name, file in files.items():
        if isinstance(file, Path) and file.is_dir():
            yield from ((f"{name}/{inner}", path) for inner, path in walk(file))
        else:
            yield name, file


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts_in(item)
    elif isinstance(value, str):
        yield value
