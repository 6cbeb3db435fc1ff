"""Moved to farm.toolchains.base."""

from farm.toolchains.base import CANNOT_START, with_prefix

__all__ = ["CANNOT_START", "with_prefix"]
