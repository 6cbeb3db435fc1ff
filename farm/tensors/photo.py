"""Opens a photo as upright 8-bit RGB, whatever it was saved as."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.tensors.fit import fit_of
from farm.text import shown

MAX_PIXELS = 80_000_000


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError:
        raise CaseFailure(f"{shown(path)}: over the limit of {MAX_PIXELS:,} pixels; scale it down") from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = "its format is not known" if isinstance(error, UnidentifiedImageError) else error
        raise CaseFailure(f"{shown(path)}: cannot be read as a photo ({cause}); save it again") from None


def photo_size(path: Path) -> tuple[int, int]:
    """The upright photo's width and height."""
    with _opened(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if turned else image.size


def upright_image(path: Path) -> Image.Image:
    """In its own mode, so that a mask keeps its palette."""
    with _opened(path) as image:
        return ImageOps.exif_transpose(image)


def open_photo(path: Path) -> Image.Image:
    upright = upright_image(path)
    if upright.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white rather than scale it.
        upright = Image.fromarray(np.clip(np.rint(np.asarray(upright) / 257), 0, 255).astype(np.uint8))
    return (upright.convert("RGBA") if upright.mode == "P" else upright).convert("RGB")


def fitted_photo(path: Path, settings: Preprocess) -> Image.Image:
    image = open_photo(path)
    if settings.size is None:
        raise CaseFailure(f"the model file does not say what size {path.name} must be; set preprocess.size")
    height, width = settings.size
    fit = fit_of(image.size, settings)
    if settings.resize and (fit.scaled[0] < width or fit.scaled[1] < height):
        raise CaseFailure(f"{path.name}, once resized, is too small to crop; raise preprocess.resize")
    if settings.resize and fit.scaled[0] * fit.scaled[1] > MAX_PIXELS:
        raise CaseFailure(f"{path.name}, once resized, is over the limit of {MAX_PIXELS:,} pixels; crop it")
    grey = settings.letterbox.pad if settings.letterbox else 0
    canvas = Image.new("RGB", (width, height), (grey, grey, grey))
    canvas.paste(image.resize(fit.scaled, Image.Resampling[settings.interpolation.upper()]), fit.corner)
    return canvas


def encoded(image: Image.Image, kind: str, quality: int = 100) -> bytes:
    buffer = io.BytesIO()
    image.info.clear()
    image.save(buffer, kind, quality=quality)
    return buffer.getvalue()


def thumbnail(path: Path, side: int = 192) -> bytes:
    image = open_photo(path)
    image.thumbnail((side, side))
    return encoded(image, "JPEG", quality=80)
