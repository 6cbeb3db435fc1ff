"""Loads a class by name: one that another package offers through an entry point, or else a built-in one."""

from collections.abc import Callable, Collection
from functools import cache
from pkgutil import resolve_name

from farm.errors import UsageError
from farm.text import did_you_mean


def load_by_name(
    group: str, kind: str, name: str, built_in: Collection[str], load_built_in: Callable[[str], object]
) -> tuple[object, str]:
    """The class, and the words for it in a message."""
    installed = _installed(group)
    if name in installed:
        about = f"{kind} '{name}' ({installed[name]})"
        try:
            return resolve_name(installed[name]), about
        except Exception as error:
            raise UsageError(f"{about} does not load: {error}; reinstall it") from error
    if name not in built_in:
        raise UsageError(f"unknown {kind} '{name}'; {did_you_mean(name, [*built_in, *installed])}")
    return load_built_in(name), f"{kind} '{name}'"


@cache
def _installed(group: str) -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name.lower(): f"{entry.module}:{entry.attr or ''}" for entry in entry_points(group=group)}
