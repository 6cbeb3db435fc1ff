"""Loads a class that another package offers through an entry point."""

from collections.abc import Iterable

from farm.errors import UsageError
from farm.text import did_you_mean


def load_installed(group: str, kind: str, name: str, built_in: Iterable[str]) -> tuple[object, str]:
    """What the entry point names, and the words for it in a message."""
    from importlib.metadata import entry_points

    installed = {entry.name.lower(): entry for entry in entry_points(group=group)}
    if name not in installed:
        raise UsageError(f"unknown {kind} '{name}'; {did_you_mean(name, [*built_in, *installed])}")
    about = f"{kind} '{name}' ({installed[name].value})"
    try:
        return installed[name].load(), about
    except Exception as error:
        raise UsageError(f"{about} does not load: {error}; reinstall it") from error
