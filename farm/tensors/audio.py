"""A WAV file as PCM at a model's type."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from farm.errors import CaseFailure
from farm.tensors.arrays import MAX_TENSOR_BYTES, refuse_oversize
from farm.text import shown

_HEADER_BYTES = 1024  # some writers count the header in the size of the sound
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


def _require_whole(path: Path, header_log: str) -> None:
    """libsndfile reads a cut file as a shorter sound. A recorder that writes to a pipe claims a huge size."""
    if sizes := re.search(r"data : (\d+) \(should be (\d+)\)", header_log):
        claimed, held = map(int, sizes.groups())
        if held + _HEADER_BYTES < claimed < MAX_TENSOR_BYTES:
            raise CaseFailure(
                f"{shown(path)}: is cut short, with {held} of its {claimed} bytes; copy it again"
            )


def pcm(path: Path, dtype: str) -> NDArray[Any]:
    """One channel, the mean of the file's. Floats run from -1 to 1, and integers over their whole range."""
    with _opened(path) as sound:
        refuse_oversize(shown(path), sound.frames * sound.channels * 8)
        _require_whole(path, sound.extra_info)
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
