"""A WAV file as PCM at a model's type."""

from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from farm.errors import CaseFailure
from farm.tensors.arrays import refuse_oversize
from farm.text import shown


def _opened(path: Path) -> Any:
    try:
        return soundfile.SoundFile(bytes(path))
    except soundfile.LibsndfileError as error:
        raise CaseFailure(
            f"{shown(path)}: cannot be read as audio ({error.error_string.rstrip('.')}); save it as a PCM WAV"
        ) from None


def require_rate(path: Path, sample_rate: int) -> None:
    """Nothing is resampled here: the filter would change the answer, so it is the user's to choose."""
    with _opened(path) as sound:
        if sound.samplerate != sample_rate:
            raise CaseFailure(
                f"{shown(path)}: is sampled at {sound.samplerate} Hz, and preprocess.sample_rate is "
                f"{sample_rate}; resample the file"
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
    limits = np.iinfo(dtype)
    steps = np.floor((values + 1) / 2 * (limits.max - limits.min + 1)) + limits.min
    return np.asarray(np.clip(steps, limits.min, limits.max), dtype)
