"""llama.cpp's `llama-bench`: tokens a second for reading a prompt and for generating. It gives no text."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from farm.backends import BACKENDS, NPU
from farm.config.case import Case
from farm.config.fields import Many, Section, Text
from farm.errors import CaseFailure
from farm.results import Fact, Metric
from farm.runtimes.base import Reading, Runtime, no_result
from farm.runtimes.common.launches import help_text, model_path, require_result
from farm.runtimes.common.logs import clean_log, first_match
from farm.runtimes.job import DSP_FOLDERS, Job
from farm.runtimes.llama_cpp.bench_log import Rate, device_kind, graph_splits, offload_placement, read_results

_TOOL = "llama-bench"
_PREFILL, _DECODE = "prefill_tokens_per_s", "decode_tokens_per_s"
_ALL_LAYERS = 999
_FAILURE = r"^.*(?:error loading model|: error: |^error: ).*"
_LISTED = re.compile(r"^ +([\w-]+): ", re.MULTILINE)
# The flags that a key of the suite sets. Given again, each would add tests and not replace the value.
_OWN_FLAGS = {
    "model": ("-m", "--model"),
    "threads": ("-t", "--threads"),
    "repeat": ("-r", "--repetitions"),
    "options.prompt": ("-p", "--n-prompt"),
    "options.generate": ("-n", "--n-gen"),
    "options.depth": ("-d", "--n-depth"),
    "options.layers": ("-ngl", "--n-gpu-layers"),
    "options.device": ("-dev", "--device"),
}

Tokens = Annotated[int, Field(ge=0, le=10_000_000)]


class LlamaOptions(Section):
    prompt: Tokens = 512
    generate: Tokens = 128
    depth: Tokens = 0
    layers: Annotated[int, Field(ge=0)] | None = None
    device: Text | None = None
    args: Many[Text] = ()

    @model_validator(mode="after")
    def _measures_something(self) -> Self:
        if not (self.prompt or self.generate):
            raise ValueError("prompt and generate are both 0, so nothing would be measured; raise one")
        return self


class LlamaBench(Runtime):
    backends = tuple(BACKENDS)
    formats = ("gguf",)
    streams = None
    metrics = (_PREFILL, _DECODE)
    Options = LlamaOptions

    def check(self, case: Case) -> Iterator[tuple[str, str]]:
        if case.samples or case.settings.expect.accuracy:
            yield "inputs", f"{_TOOL} makes up its own tokens and gives no answer; remove the inputs"
        if case.settings.expect.max_ms:
            yield "expect.max_ms", f"{_TOOL} gives no latency; limit expect.metrics.{_DECODE} instead"
        args = self.options_of(case).args
        for key, flags in _OWN_FLAGS.items():
            if flag := next((word for word in args if word in flags), None):
                yield "options.args", f"{flag} would add a second test; set {key} instead"

    def run(self, job: Job) -> Reading:
        model = model_path(job)
        job.deploy(_parts(model))
        tool = job.tool(_TOOL, f"*/{_TOOL}", f"*/bin/{_TOOL}")
        tool = _dsp_path(job, tool) + tool
        done = job.run(f"{tool} {shlex.join(['-m', f'./{model.name}', *_flags(job, tool)])}")
        # The streams stay apart: the loader's lines would land in the middle of the JSON.
        log = f"{done.stderr}\n{done.stdout}"
        reading = require_result(_read(log, job.case.board.accelerators), done, _TOOL)
        tests = [rate.name for rate in read_results(clean_log(done.stdout)).rates]
        if not len(tests) == len(reading.metrics) == bool(job.options.prompt) + bool(job.options.generate):
            raise CaseFailure(
                f"{_TOOL} reported the tests {', '.join(tests)}, not one for each of options.prompt and "
                "options.generate; for a list of values, use sweep:"
            )
        offloads = job.accelerated or job.options.layers or job.options.device
        if not offloads and NPU.is_proven(reading.placement):
            raise CaseFailure(
                f"this cpu case ran on the NPU: this build of {_TOOL} uses it whatever -ngl says",
                advice="name a build with no NPU back end as the cpu target's `tool`",
            )
        reading.warmup_done = int("--no-warmup" not in job.options.args)
        return reading

    def parse(self, log: str) -> Reading:
        return _read(log)


def _parts(model: Path) -> dict[str, Path | bytes]:
    """A large model comes as NAME-00001-of-00003.gguf, and the tool finds the other parts by name."""
    split = re.fullmatch(r"(.+)-00001-of-(\d{5})\.gguf", model.name)
    if not split:
        return {model.name: model}
    stem, count = split.groups()
    others = [model.with_name(f"{stem}-{number:05}-of-{count}.gguf") for number in range(2, int(count) + 1)]
    if missing := next((part for part in others if not part.is_file()), None):
        raise CaseFailure(f"{missing.name} is missing; put every part of the model beside {model.name}")
    return {part.name: part for part in (model, *others)}


def _dsp_path(job: Job, tool: str) -> str:
    """A Snapdragon build that is installed on the board keeps its DSP's libraries in lib/, beside bin/."""
    folder = posixpath.dirname(shlex.split(tool)[0])
    if not (job.accelerated and folder.startswith("/")):
        return ""
    default = shlex.quote(f"{posixpath.dirname(folder)}/lib;{folder};{DSP_FOLDERS}")
    return f"ADSP_LIBRARY_PATH=${{ADSP_LIBRARY_PATH:-{default}}} "


def _listed_device(job: Job, tool: str) -> str:
    """The devices of the case's backend. Left alone, the tool shares the layers among all devices."""
    if "--list-devices" not in help_text(job, f"{tool} --help"):
        return ""
    listing = help_text(job, f"{tool} --list-devices").partition("Available devices:")[2]
    kinds = {name: device_kind(name, job.case.board.accelerators) for name in _LISTED.findall(listing)}
    # Rockchip's is an extra back end of the CPU's, which is always on and takes no layers.
    return "/".join(name for name, kind in kinds.items() if kind == job.backend and "RKNPU" not in name)


def _flags(job: Job, tool: str) -> list[str]:
    options: LlamaOptions = job.options
    layers = (_ALL_LAYERS if job.accelerated else 0) if options.layers is None else options.layers
    values = {"-p": options.prompt, "-n": options.generate, "-r": job.repeat, "-t": job.threads}
    flags = [str(word) for pair in values.items() for word in pair] + ["-ngl", str(layers)]
    # Older builds know neither of these.
    if options.depth:
        flags += ["-d", str(options.depth)]
    if device := options.device or (job.accelerated and _listed_device(job, tool)):
        flags += ["-dev", device]
    elif not (job.accelerated or layers) and "--device" in help_text(job, f"{tool} --help"):
        flags += ["-dev", "none"]  # or a GPU would still take the prompt's large products
    # Only the verbose log says where the weights went.
    return [*flags, *options.args, "-v", "-o", "json"]


def _read(log: str, accelerators: Sequence[str] = ()) -> Reading:
    text = clean_log(log)
    results, error = read_results(text), first_match(_FAILURE, text)
    prefill = next((rate for rate in results.rates if rate.n_prompt and not rate.n_gen), None)
    decode = next((rate for rate in results.rates if rate.n_gen and not rate.n_prompt), None)
    chosen = {name: rate for name, rate in {_PREFILL: prefill, _DECODE: decode}.items() if rate}
    if not chosen:
        missing = "there is no whole `pp` or `tg` test, in the tool's own JSON, CSV or Markdown"
        return Reading(failure=error) if error else no_result(missing)
    if idle := next((rate for rate in chosen.values() if rate.avg_ts <= 0), None):
        return Reading(failure=f"{idle.name} gave {idle.avg_ts:g} tokens a second, which is no measurement")
    first = next(iter(chosen.values()))
    reading = Reading(
        metrics=[
            Metric.built_in(name, rate.avg_ts, resolution=rate.resolution) for name, rate in chosen.items()
        ],
        placement=offload_placement(text, first.backends, accelerators),
        versions={"tool": first.build_commit} if first.build_commit else {},
        facts=_facts(first)
        | {name.replace("tokens_per_s", "test"): rate.name for name, rate in chosen.items()},
    )
    if splits := graph_splits(text):
        reading.facts["graph_splits"] = splits
    if others := [rate for rate in results.rates if rate is not prefill and rate is not decode]:
        listed = ", ".join(f"{rate.name} {rate.avg_ts:g} tok/s" for rate in others[:20])
        reading.warnings.append(f"only the first test of each kind is a metric; the others are {listed}")
    if results.unreadable:
        reading.warnings.append(
            f"{results.unreadable} of the tests are cut short or damaged, and were left out"
        )
    return reading


def _facts(rate: Rate) -> dict[str, Fact]:
    facts: dict[str, Fact | None] = {
        "backends": rate.backends,
        "layers_requested": rate.n_gpu_layers,
        "model_type": rate.model_type,
    }
    return {name: value for name, value in facts.items() if value is not None and value != ""}
