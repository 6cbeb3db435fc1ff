"""The `deploy` key of a benchmark or a target: where its files go, and how to put them to use."""

import posixpath
from typing import Annotated, Any

from pydantic import AfterValidator

from farm.config.fields import Seconds, ShortForm, Text


def _folder(path: str) -> str:
    path = posixpath.normpath(path)
    if not path.startswith(("/", "~/")) or not path.strip("/~") or not path.isprintable():
        raise ValueError("must be the full path of a folder on the board, such as /opt/camera")
    return path


class Deploy(ShortForm):
    to: Annotated[Text, AfterValidator(_folder)]
    restart: Text | None = None
    check: Text | None = None
    timeout: Seconds = 60  # for each of those two commands

    @classmethod
    def _expand(cls, text: str) -> dict[str, Any]:
        return {"to": text}
