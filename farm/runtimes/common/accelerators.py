"""Tells where a provider or delegate computes, from accelerators.yaml and a board's `accelerators`."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from farm.results import Placement

_PROVIDER = "executionprovider"


@dataclass(frozen=True)
class _Accelerator:
    names: Sequence[str] = ()
    runs_on: Placement = "unknown"
    settings: Mapping[str, Mapping[str, Placement]] = field(default_factory=dict)
    falls_back: str | None = None

    def chosen_by(self, settings: Mapping[str, str]) -> Placement | None:
        for key, choices in self.settings.items():
            for pattern, unit in choices.items() if key in settings else ():
                if re.fullmatch(pattern, settings[key].strip(), re.IGNORECASE):
                    return unit
        return None


@cache
def _entries() -> dict[str, _Accelerator]:
    from ruamel.yaml import YAML

    entries = [_Accelerator(**item) for item in YAML(typ="safe").load(Path(__file__).with_suffix(".yaml"))]
    return {plain_name(name): entry for entry in entries for name in entry.names}


def plain_name(name: str) -> str:
    """One key for a delegate's file and its printed name, such as libvx_delegate.so and Vx Delegate."""
    stem = re.sub(r"^lib|\.(?:so|dylib|dll)\b.*", "", name.rpartition("/")[2].lower())
    return re.sub(r"[^a-z0-9]|delegate|tflite", "", stem)


def runs_on(
    name: str,
    settings: Mapping[str, str] | None = None,
    *,
    vouched: Iterable[str] = (),
    devices: Collection[str] = (),
    log: str = "",
) -> Placement:
    """Where a provider computes. `vouched` are a board's `accelerators`; `devices` are those it lists."""
    entry = _entries().get(plain_name(name), _Accelerator())
    chosen = entry.chosen_by(settings or {})
    if entry.falls_back and entry.falls_back in log:
        return "cpu"
    if chosen in ("cpu", "gpu"):
        return chosen
    if set(devices) == {"npu"}:
        return "npu"
    unit = chosen or entry.runs_on
    if devices and "npu" not in devices and unit != "cpu":
        unit = "gpu" if "gpu" in devices else "cpu"
    # Listing a provider that is known to use the CPU does not make it an NPU.
    known_otherwise = entry.runs_on == "cpu" and unit in ("cpu", "gpu")
    names = {plain_name(own).removesuffix(_PROVIDER) for own in vouched}
    return "npu" if plain_name(name).removesuffix(_PROVIDER) in names and not known_otherwise else unit


def cpu_only() -> list[str]:
    """The providers and delegates that always run on the CPU."""
    entries = _entries().values()
    return sorted(
        {name for item in entries if item.runs_on == "cpu" and not item.settings for name in item.names}
    )


def gpu_providers() -> list[str]:
    """The providers and delegates that run on a GPU unless a setting says otherwise."""
    return sorted({name for item in _entries().values() if item.runs_on == "gpu" for name in item.names})


def placement_of(parts: Iterable[Placement]) -> Placement:
    """A model's placement, from where its parts ran."""
    units = set(parts)
    if units & {"npu", "partial"}:
        return "npu" if units == {"npu"} else "partial"
    if not units or "unknown" in units:
        return "unknown"
    return "gpu" if "gpu" in units else "cpu"


def shared_gpu_warnings(parts: Iterable[Placement]) -> list[str]:
    """`partial` is the NPU's word, so a GPU that ran only a part needs a warning."""
    return ["the GPU ran only a part of the model, and the CPU the rest"] * (set(parts) == {"gpu", "cpu"})


def unknown_note(name: str) -> str:
    return f"nothing shows that {name} runs on an NPU; if it does, name it under the board's `accelerators`"
