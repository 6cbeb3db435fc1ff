"""Arguments and options that several commands share."""

import json
import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from farm.errors import UsageError

DEVICES = Path("devices")
REPORTS = Path("reports")
WAIT = "10m"

Suites = Annotated[
    list[Path] | None,
    typer.Argument(metavar="SUITE", help="Files, folders, or names in suites/. Default: all of them."),
]
Devices = Annotated[Path, typer.Option("--devices", metavar="PATH", help="Inventory file or folder.")]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="Folder of stored runs.")]
Json = Annotated[
    str | None, typer.Option("--json", metavar="FILE", help="Write the result as JSON; - for stdout.")
]
Wait = Annotated[
    str, typer.Option("--wait", metavar="TIME", help="How long to wait for a busy board, such as 30s or 10m.")
]
Mean = Annotated[str, typer.Option("--mean", metavar="R,G,B", help="Taken from a photo's pixels.")]
Std = Annotated[str, typer.Option("--std", metavar="R,G,B", help="Divides a photo's pixels.")]
Verify = Annotated[bool, typer.Option("--verify", help="Hash every file afresh, here and on the board.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show each remote command.")]


def write_json(target: str | None, data: Any) -> None:
    """Write `data` where `--json` asked, if it did."""
    if target is None:
        return
    text = json.dumps(data, indent=1, default=str) + "\n"
    if target == "-":
        sys.stdout.write(text)
        return
    try:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(target).write_text(text, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"--json {target}: cannot be written: {error.strerror}") from None


def require_writable(option: str, target: str | Path | None) -> None:
    """Found out before a night's work, not after it."""
    if target is None or str(target) == "-":
        return
    path = Path(target)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_file() or path.is_dir():
            path.open("a").close()
        elif not path.exists():
            path.touch()
            path.unlink()
    except OSError as error:
        raise UsageError(f"{option} {target}: cannot be written: {error.strerror}") from None


def seconds(option: str, text: str) -> float:
    from farm.config.fields import parse_seconds

    try:
        return parse_seconds(text)
    except ValueError as error:
        raise UsageError(f"{option}: {error}") from None


def channel_figures(option: str, text: str) -> list[float]:
    try:
        figures = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        figures = [math.nan]
    if (
        len(figures) not in (0, 1, 3)
        or not all(map(math.isfinite, figures))
        or (option == "--std" and 0 in figures)
    ):
        raise UsageError(
            f"{option} {text}: cannot be read", advice="give one number or three, such as 58.4,57.1,57.4"
        )
    return figures
