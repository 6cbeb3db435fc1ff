"""A runtime's one way to reach the board: files in, commands, files out. Everything is logged."""

import re
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from farm.config.case import Case
from farm.config.inputs import NO_INPUT, Sample
from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure, CommandTimeout, DiskFull, LabError
from farm.formats.info import ModelInfo, TensorInfo
from farm.results import Attempt
from farm.tensors.raw import Tensor

if TYPE_CHECKING:
    from farm.transports.serial.port import Console
    from farm.transports.shell.base import Completed

_LIBRARY = re.compile(r".+\.so(\.\d+)*")
_DSP_LIBRARY = re.compile(r"(?:.*[Ss]kel.*|libggml-htp.*)\.so")
DSP_FOLDERS = "/vendor/lib/rfsa/adsp;/vendor/dsp/cdsp;/system/lib/rfsa/adsp;/usr/lib/rfsa/adsp;/dsp"
# In the shell, so that a value from the board's login environment stands too.
TELEMETRY_OFF = 'export ORT_DISABLE_TELEMETRY="${ORT_DISABLE_TELEMETRY-1}"; '


class BoardAccess(Protocol):
    """All that a runtime may do with the leased board. A test can stand in for it with no process."""

    # What was learnt about the board since it last connected, such as where a tool is.
    learnt: dict[str, Any]

    def deploy(self, slot: str, files: Mapping[str, Path | bytes]) -> str:
        """Make a cache folder hold exactly these files, and return its path."""

    def run(
        self,
        command: str,
        *,
        timeout: float | None = 60,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        on_stdout: Callable[[bytes], None] | None = None,
    ) -> "Completed":
        """Run shell text. With `on_stdout`, that stream is passed on as it comes, and is not kept."""

    def fetch(self, folder: str) -> dict[str, bytes]:
        """Every file in a folder, by its path within it."""

    def scratch(self) -> str:
        """The path of a folder that does not exist yet, and is removed after the case."""

    def console(self) -> "Console":
        """The board's serial port, opened on first use."""

    def release_console(self) -> None:
        """Close the serial port, so that a flashing tool can have it."""

    def raise_if_cancelled(self) -> None:
        """Called in loops that wait on something other than the shell."""


@dataclass(frozen=True)
class Stream:
    """A sustained load: one process runs frames for `seconds`, at `fps` or else back to back.

    `add` takes batches of frames as they arrive, so a lost link loses none of them. It is given each frame's
    own time, and how long after its due moment each began, in ms. The second is None if nothing paced them.
    Frames that went to `add` are left out of the `Reading`.
    """

    fps: float | None
    seconds: float
    add: Callable[[Sequence[float], Sequence[float] | None], None]


class Sieve(Protocol):
    """Reads a command's stdout as it arrives, and keeps only what is worth logging."""

    failure: CaseFailure | None

    def take(self, data: bytes) -> None: ...

    def rest(self) -> str: ...


@dataclass
class Job:
    """One measurement of one case.

    When `timed` is false only the answers are wanted, and `warmup` and `repeat` are 0 and 1.
    When `profile` is true only the layers are wanted. A runtime that ignores `stream` is launched again
    and again until the stream's time is up.
    """

    case: Case
    board: BoardAccess
    model: Path | None
    info: ModelInfo | None
    samples: Sequence[Sample]
    feed: Callable[..., list[Tensor]]
    options: Any
    warmup: int
    repeat: int
    slot: str
    log: Callable[[str], None]
    timed: bool = True
    profile: bool = False
    stream: Stream | None = None
    folder: str = ""
    spans: list[tuple[float, float]] = field(default_factory=list)  # of each command, by `time.monotonic`
    retries: list[Attempt] = field(default_factory=list)
    commands: list[subprocess.CompletedProcess[str]] = field(default_factory=list)  # those that ended
    _output_folder: str = ""
    _folder_made: bool = False

    @property
    def inputs(self) -> list[Path]:
        """Each sample's first file."""
        return [sample.path for sample in self.samples if sample.path]

    def feeds(self, sample: Sample = NO_INPUT, **defaults: Any) -> list[Tensor]:
        """A tensor for each of the model's inputs, in its order. Without a sample they are all synthetic."""
        return self.feed(sample, **defaults)

    @property
    def backend(self) -> str:
        return self.case.backend

    @property
    def accelerated(self) -> bool:
        """Whether the case asks for a unit other than the CPU."""
        return self.case.unit.is_accelerator

    @property
    def threads(self) -> int:
        return self.case.settings.threads

    def tensor(self, source: Path, **defaults: Any) -> Tensor:
        """The input tensor for one file, refused if the model needs another size.

        `defaults` are `preprocess` values that apply where neither the suite nor the model file gives one.
        """
        from farm.tensors.feeds import file_feed

        if len(self.model_inputs) < 2 and len(tensors := self.feeds(Sample.of(source), **defaults)) == 1:
            return tensors[0]
        return file_feed(source, self.case.settings, self.model_inputs, defaults)

    def photo(self, source: Path, kind: str = "BMP", **defaults: Any) -> bytes:
        """A photo resized and cropped to the model's size, as a 24-bit file for tools that load images."""
        from farm.tensors.photo import encoded, fitted_photo

        return encoded(fitted_photo(source, self.preprocess(**defaults)), kind)

    def preprocess(self, **defaults: Any) -> Preprocess:
        """The suite's `preprocess`, completed from the model file and then from `defaults`."""
        from farm.tensors.feeds import recipe

        return recipe(self.case.settings, self.model_inputs, defaults)

    @property
    def model_inputs(self) -> Sequence[TensorInfo]:
        """Empty where the model's header could not be read."""
        return self.info.inputs if self.info else ()

    @property
    def model_files(self) -> dict[str, Path]:
        """The model under its own name, with any weights that it keeps in files beside it."""
        if self.model is None:
            return {}
        beside = self.info.external_files if self.info else ()
        return {self.model.name: self.model} | {name: self.model.parent / name for name in beside}

    def deploy(self, files: Mapping[str, Path | bytes]) -> None:
        """Put these files, and the target's `files`, in the folder where commands then run."""
        extra = {path.name: path for path in self.case.settings.files}
        self.folder = self.board.deploy(self.slot, extra | dict(files))

    @property
    def output_folder(self) -> str:
        """An empty folder for this job's outputs, so that an old result is never read as new."""
        self._output_folder = self._output_folder or self.board.scratch()
        return self._output_folder

    def tool(self, *defaults: str, name: str | None = None) -> str:
        """The program to run, quoted for the shell. Call it after `deploy`: it may be a pushed file.

        It is the target's `tool`, else the board's `tools` entry, else the first of `defaults`
        (names or globs) that exists. `name` asks for a second tool, which `tool` does not override.
        """
        key = name or self.case.runtime
        own = self.case.settings.tool if name is None else None
        candidates = (own,) if own else self.case.board.tools.get(key, defaults)
        in_folder = bool(self.case.settings.files) or bool(own)
        memo = f"tool {self.folder if in_folder else ''} {candidates}"
        return shlex.quote(self.once(memo, lambda: self._find(key, candidates)))

    def once(self, question: str, ask: Callable[[], str]) -> str:
        """The board's answer to a question that is asked once for each connection."""
        if question not in self.board.learnt:
            self.board.learnt[question] = ask()
        return str(self.board.learnt[question])

    def _find(self, key: str, candidates: Sequence[str]) -> str:
        words = " ".join(shell_glob(candidate) for candidate in candidates)
        # A file that may not be executed comes last: starting it gives the real reason.
        search = (
            f'barred=; for t in {words}; do case $t in /*) ;; *) [ -f "./$t" ] && t=./${{t#./}};; esac; '
            'if command -v "$t" >/dev/null 2>&1; then echo "$t"; elif [ -f "$t" ]; then barred=$t; fi; done; '
            '[ -z "$barred" ] || echo "$barred"'
        )
        found = self.board.run(search, cwd=self.folder or None, env=self._environment({}))
        if paths := found.stdout.decode(errors="replace").splitlines():
            return paths[0]
        raise LabError(
            f"{key} is not on {self.case.board.name} (looked for {', '.join(candidates)}); "
            "install it, push it with files:, or give its path with tool:"
        )

    def run(
        self,
        command: str,
        *,
        env: Mapping[str, str] | None = None,
        launches: float = 1,
        sieve: Sieve | None = None,
    ) -> subprocess.CompletedProcess[str]:
        """Run a shell command in the deployed folder. `launches` is how many times it starts the tool."""
        self.log(f"$ {command}\n")
        if self._output_folder and not self._folder_made:
            command = f"mkdir -p {shlex.quote(self._output_folder)} || exit\n{command}"
            self._folder_made = True
        started = time.monotonic()
        try:
            done = self.board.run(
                TELEMETRY_OFF + command,
                timeout=self.case.settings.timeout * launches + (self.stream.seconds if self.stream else 0),
                cwd=self.folder or None,
                env=self._environment(env or {}),
                on_stdout=sieve.take if sieve else None,
            )
        except CommandTimeout as timeout:
            self.log((timeout.stdout + timeout.stderr).decode(errors="replace"))
            raise
        finally:
            sifted = sieve.rest() if sieve else ""
            self.log(sifted)
        self.spans.append((started, time.monotonic()))
        stdout, stderr = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        self.log(stdout + stderr + (f"[exit status {done.exit_code}]\n" if done.exit_code else ""))
        stdout = sifted + stdout
        if done.exit_code and "No space left on device" in stdout + stderr:
            raise DiskFull(f"the disk of {self.case.board.name} is full; free some, or move its workdir")
        self.commands.append(subprocess.CompletedProcess(command, done.exit_code, stdout, stderr))
        if sieve and sieve.failure:
            raise sieve.failure
        return self.commands[-1]

    def prepare(self, command: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
        """Run a command that is no launch of the model. Its time and its errors are not the launch's."""
        done = self.run(command, launches=timeout / self.case.settings.timeout if timeout else 1)
        del self.spans[-1], self.commands[-1]
        return done

    def has_program(self, name: str) -> bool:
        question, env = f"command -v {name}", self.case.board.env
        return bool(self.once(question, lambda: self.board.run(question, env=env).stdout.decode("latin-1")))

    def outputs(self) -> dict[str, bytes]:
        """Every file in the output folder, by its path within it."""
        return self.board.fetch(self.output_folder)

    def _environment(self, defaults: Mapping[str, str]) -> dict[str, str]:
        env = {**defaults, **self.case.board.env, **self.case.settings.env}
        libraries = [f"{self.folder}/{name}".rstrip("/") for name in self._library_folders()]
        if libraries and self.folder:
            inherited = env.get("LD_LIBRARY_PATH", self.board.learnt.get("LD_LIBRARY_PATH", ""))
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, [*libraries, inherited]))
            # Qualcomm's DSP loads its half of a library by a path of its own.
            if any(_DSP_LIBRARY.fullmatch(file.name) for _, file in self._pushed_libraries):
                env["ADSP_LIBRARY_PATH"] = ";".join([*libraries, env.get("ADSP_LIBRARY_PATH", DSP_FOLDERS)])
        return env

    @cached_property
    def _pushed_libraries(self) -> list[tuple[Path, Path]]:
        """Each library among the target's `files`, after the entry that it came with."""
        return [
            (path, file)
            for path in self.case.settings.files
            for file in (sorted(path.rglob("*.so*")) if path.is_dir() else [path])
            if _LIBRARY.fullmatch(file.name)
        ]

    def _library_folders(self) -> list[str]:
        """Pushed folders, those within them that hold libraries, and "" for a library pushed alone."""
        folders = [path.name for path in self.case.settings.files if path.is_dir()]
        for path, file in self._pushed_libraries:
            folders.append(str(file.parent.relative_to(path.parent)) if path.is_dir() else "")
        return list(dict.fromkeys(folders))


def shell_glob(pattern: str) -> str:
    """Quote a path for the shell, leaving `*` and `?` to match."""
    return "".join(part if part in "*?" else shlex.quote(part) for part in re.split(r"([*?])", pattern))
