"""`farm inspect`: what a model file says of itself."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from farm.cli.options import Json, write_json
from farm.errors import CaseFailure, UsageError
from farm.text import printable

if TYPE_CHECKING:
    from farm.formats.info import ModelInfo, TensorInfo


class InspectCommand(TyperCommand):
    """Typer has no option with an optional value, so a bare `--json` is spelt out as `--json -` first."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[-1:] == ["--json"]:
            args = [*args, "-"]
        elif len(args) == 2 and args[0] == "--json":
            args = ["--json", "-", args[1]]
        return super().parse_args(ctx, args)


def inspect(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, whatever its name.")],
    json: Json = None,
) -> None:
    """Show a model's format, chip, inputs and outputs."""
    from dataclasses import asdict

    from farm.formats.inspect import inspect_model

    try:
        info = inspect_model(model)
    except CaseFailure as failure:
        raise UsageError(str(failure)) from None
    if json and Path(json).resolve() == model.resolve():
        raise UsageError(f"--json {json} would overwrite the model; name another file, or - for stdout")
    size = model.stat().st_size
    fields = {name: value for name, value in asdict(info).items() if name != "metadata"}
    write_json(json, {"file": model, "size": size, **fields})
    if json != "-":
        rows = _rows(info, size)
        width = max(len(key) for key, _ in rows)
        typer.echo(printable("\n".join(f"{key:<{width}}  {value}" for key, value in rows)))


def _rows(info: "ModelInfo", size: int) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = [("format", info.format), ("size", f"{size} bytes")]
    rows += [("compiler", info.compiler), ("target", info.target), ("precision", info.precision)]
    rows += [("input", _tensor_text(tensor)) for tensor in info.inputs]
    rows += [("output", _tensor_text(tensor)) for tensor in info.outputs]
    return [(key, value) for key, value in (*rows, *info.facts.items()) if value is not None]


def _tensor_text(tensor: "TensorInfo") -> str:
    parts = [tensor.name, tensor.dtype]
    if tensor.shape is not None:
        parts.append("[" + ", ".join("?" if side is None else str(side) for side in tensor.shape) + "]")
    if tensor.scale is not None:
        parts.append(f"scale {tensor.scale:.8g}, zero point {tensor.zero_point}")
    parts += [tensor.role, tensor.alias and f"signature name {tensor.alias}"]
    return "  ".join(filter(None, parts))
