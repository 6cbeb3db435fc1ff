"""A case's layers: where they come from, and how they join its record."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from farm.history.profiles import write_layers
from farm.lab.station import Station
from farm.results import Layer
from farm.runner.launcher import Launcher
from farm.runner.measurement import Measurement
from farm.runtimes import Reading


def case_layers(launcher: Launcher, station: Station, timed: Reading) -> tuple[list[Layer], list[str]]:
    """A profile if one is wanted, or else what the timed launch or the compiler told. Also the warnings."""
    settings = launcher.case.settings
    at_hand = timed.layers or list(launcher.built.layers if launcher.built else ())
    if not (settings.profile or "cpu_share" in settings.expect.metrics):
        return at_hand, []
    layers, warnings = launcher.profile(station)
    if layers:
        return layers, warnings
    return at_hand, [] if any(layer.ms for layer in at_hand) else warnings


def with_layers(measured: Measurement, layers: Sequence[Layer], folder: Path) -> Measurement:
    """The measurement with these layers as its profile, if there are any and they can be stored."""
    with suppress(OSError):
        if layers:
            return replace(measured, profile=write_layers(folder, measured.case.id, layers))
    return measured
