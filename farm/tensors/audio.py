"""A WAV file as PCM at a model's type."""

from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from farm.errors import CaseFailure
from farm.tensors.arrays import refuse_oversize
from farm.text import shown

_LOUDEST = 4  # a float WAV may pass 1 a little; far beyond it, integers were saved as floats


def _opened(path: Path) -> Any:
    try:
        return soundfile.SoundFile(bytes(path))
    except soundfile.LibsndfileError as error:
        raise CaseFailure(
            f"{shown(path)}: cannot be read as audio ({error.error_string.rstrip('.')}); save it as a PCM WAV"
        ) from None


def rate_of(path: Path) -> int:
    with _opened(path) as sound:
        return int(sound.samplerate)


def require_rate(path: Path, sample_rate: int) -> None:
    """Nothing is resampled here: the filter would change the answer, so it is the user's to choose."""
    if (rate := rate_of(path)) != sample_rate:
        raise CaseFailure(
            f"{shown(path)}: is sampled at {rate} Hz, and preprocess.sample_rate is {sample_rate}; "
            "resample the file"
        )


def pcm(path: Path, dtype: str) -> NDArray[Any]:
    """One channel, the mean of the file's. Floats run from -1 to 1, and integers over their whole range."""
    with _opened(path) as sound:
        refuse_oversize(shown(path), sound.frames * sound.channels * 8)
        values: NDArray[Any] = sound.read(dtype="float64", always_2d=True).mean(axis=1)
    if not values.size:
        raise CaseFailure(f"{shown(path)}: holds no sound; record it again")
    if not np.issubdtype(dtype, np.integer):
        return values.astype(dtype)
    if (peak := np.abs(values).max()) > _LOUDEST:
        raise CaseFailure(
            f"{shown(path)}: its samples reach {peak:g}, and would be clipped; scale them to -1 to 1"
        )
    limits = np.iinfo(dtype)
    steps = np.floor((values + 1) / 2 * (limits.max - limits.min + 1)) + limits.min
    return np.asarray(np.clip(steps, limits.min, limits.max), dtype)
