"""A tensor as bytes, so that code which only moves tensors need not import numpy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from farm.errors import CaseFailure
from farm.text import did_you_mean

if TYPE_CHECKING:
    from numpy.typing import NDArray

_BLOCK = 2**18  # values
# Any other unknown suffix is taken for a raw tensor. These would be fed as noise.
COMPRESSED_SUFFIXES = (".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".heic", ".avif")


@dataclass(frozen=True)
class Tensor:
    """Little-endian values in C order. Quantisation is real = (raw - zero_point) * scale."""

    data: bytes
    dtype: str
    shape: tuple[int, ...] | None = None
    name: str = ""
    scale: float | None = None
    zero_point: int | None = None
    made_up: bool = False  # an input that no file gave

    @classmethod
    def from_array(cls, array: "NDArray[Any]", name: str = "") -> Self:
        little_endian = array.astype(array.dtype.newbyteorder("<"), copy=False)
        return cls(little_endian.tobytes(), array.dtype.name, array.shape, name)

    def raw(self) -> "NDArray[Any]":
        import numpy as np

        try:
            values = np.frombuffer(self.data, np.dtype(self.dtype).newbyteorder("<"))
            return values if self.shape is None else values.reshape(self.shape)
        except (ValueError, TypeError):
            shape = f" of shape {list(self.shape)}" if self.shape else ""
            raise CaseFailure(
                f"{len(self.data)} bytes are not a whole {self.dtype} tensor{shape}; check output.dtype"
            ) from None

    def real(self) -> "NDArray[Any]":
        """The dequantised values."""
        return self.dequantised(self.raw())

    def blocks(self) -> Iterator["NDArray[Any]"]:
        """The same, flat and a little at a time: whole, they take up to eight times the tensor's size."""
        flat = self.raw().ravel()
        for start in range(0, flat.size, _BLOCK):
            yield self.dequantised(flat[start : start + _BLOCK])

    def dequantised(self, raw: "NDArray[Any]") -> "NDArray[Any]":
        values = raw.astype("float64")
        values -= self.zero_point or 0
        values *= self.scale or 1.0
        return values

    def holding(self, raw: "NDArray[Any]") -> Self:
        """This tensor's name and quantisation, with other raw values."""
        return replace(self, data=raw.tobytes(), shape=raw.shape)

    def extremes(self, part: "NDArray[Any] | None" = None) -> tuple[float, float]:
        """The least and the greatest dequantised value, of all or of some raw ones. NaN if any is."""
        raw = self.raw() if part is None else part
        low, high = (
            (float(end) - (self.zero_point or 0)) * (self.scale or 1.0) for end in (raw.min(), raw.max())
        )
        return low, high

    def holds_scores(self) -> bool:
        """Whether every value lies within 0 to 1."""
        low, high = self.extremes()
        return low >= 0 and high <= 1.001

    def zeroed(self) -> Self:
        import numpy as np

        return self.holding(np.full_like(self.raw(), self.zero_point or 0))

    def is_finite(self) -> bool:
        return not self.data or all(map(math.isfinite, self.extremes()))


def output_position(word: str, outputs: Sequence[Tensor], key: str) -> int:
    """The output that a suite's `key` means, by its name or else its position."""
    names = [tensor.name for tensor in outputs]
    if word in names:
        return names.index(word)
    if word.isdecimal() and int(word) < len(outputs):
        return int(word)
    raise CaseFailure(f"{key}: the model has no output '{word}'; {did_you_mean(word, names)}")


def by_name(outputs: Sequence[Tensor]) -> dict[str, "NDArray[Any]"]:
    """Dequantised, for a user's function. Where the tool gives no names, the keys are "0", "1" and so on."""
    names = [tensor.name for tensor in outputs]
    keys = names if all(names) and len(set(names)) == len(names) else map(str, range(len(names)))
    return {key: tensor.real() for key, tensor in zip(keys, outputs, strict=True)}
