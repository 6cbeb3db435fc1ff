"""A tensor as bytes, so that code which only moves tensors need not import numpy."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from farm.errors import CaseFailure

if TYPE_CHECKING:
    from numpy.typing import NDArray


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
        values = self.raw().astype("float64")
        values -= self.zero_point or 0
        values *= self.scale or 1.0
        return values
