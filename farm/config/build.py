"""The `build:` key of a target."""

from farm.config.fields import LocalPath, Section


class Build(Section):
    toolchain: str
    source: LocalPath
