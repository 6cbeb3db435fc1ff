"""Reads `.npy` and `.npz` files. Nothing is unpickled, and no header is trusted with memory."""

import io
import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from farm.errors import CaseFailure
from farm.text import shown, size_text

MAX_TENSOR_BYTES = 1024**3
MAX_ARRAYS = 1000

_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, TypeError, tokenize.TokenError)
_ZIP_DAMAGE = (*_DAMAGE, zipfile.BadZipFile, zlib.error, RuntimeError)


def refuse_oversize(what: str, size: int) -> None:
    if size > MAX_TENSOR_BYTES:
        raise CaseFailure(f"{what}: over the limit of {size_text(MAX_TENSOR_BYTES)} for an input; shorten it")


def load_array(path: Path) -> NDArray[Any]:
    try:
        with path.open("rb") as file:
            return _read(file, path.stat().st_size, shown(path))
    except _DAMAGE as error:
        raise CaseFailure(f"{shown(path)}: not a readable .npy file ({error}); use numpy.save") from None


def written_array(data: bytes, what: str) -> NDArray[Any]:
    """From the bytes of a .npy file that a tool wrote."""
    try:
        return _read(io.BytesIO(data), len(data), what)
    except _DAMAGE as error:
        raise CaseFailure(f"{what} is a damaged .npy file: {error}") from None


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if not 0 < len(members) <= MAX_ARRAYS:
                raise CaseFailure(f"{shown(path)}: holds {len(members)} arrays; save 1 to {MAX_ARRAYS}")
            refuse_oversize(f"{shown(path)}, unpacked", sum(member.file_size for member in members))
            arrays = {}
            for member in members:
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as file:
                    arrays[name] = _read(file, member.file_size, f"{shown(path)}: '{name}'")
            return arrays
    except _ZIP_DAMAGE as error:
        raise CaseFailure(f"{shown(path)}: not a readable .npz file ({error}); use numpy.savez") from None


def _read(file: IO[bytes], size: int, what: str) -> NDArray[Any]:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.kind == "O":
        raise CaseFailure(
            f"{what}: holds Python objects, not numbers; save a dict with numpy.savez(file, **arrays)"
        )
    if dtype.kind not in "biuf":
        raise CaseFailure(f"{what}: holds {dtype}, not numbers; save a numeric array")
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError("it is cut short")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)
