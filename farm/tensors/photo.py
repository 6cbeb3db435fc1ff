"""Opens a photo as upright 8-bit RGB, whatever it was saved as."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from farm.config.preprocess import Preprocess
from farm.errors import CaseFailure
from farm.text import shown

MAX_PIXELS = 80_000_000
THUMBNAIL_SIDE = 192


def open_photo(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            upright = ImageOps.exif_transpose(image)
    except Image.DecompressionBombError:
        raise CaseFailure(f"{shown(path)}: over the limit of {MAX_PIXELS:,} pixels; scale it down") from None
    except (OSError, ValueError, SyntaxError) as error:
        cause = "its format is not known" if isinstance(error, UnidentifiedImageError) else error
        raise CaseFailure(f"{shown(path)}: cannot be read as a photo ({cause}); save it again") from None
    if upright.mode.startswith("I"):
        # Pillow would clip 16-bit grey to white rather than scale it.
        upright = Image.fromarray(np.clip(np.rint(np.asarray(upright) / 257), 0, 255).astype(np.uint8))
    return (upright.convert("RGBA") if upright.mode == "P" else upright).convert("RGB")


def fitted_photo(path: Path, settings: Preprocess) -> Image.Image:
    """The short side scaled to `resize` and the centre cropped to `size`; without `resize`, stretched."""
    image = open_photo(path)
    if settings.size is None:
        raise CaseFailure(f"the model file does not say what size {path.name} must be; set preprocess.size")
    height, width = settings.size
    resample = Image.Resampling[settings.interpolation.upper()]
    if settings.resize is None:
        return image.resize((width, height), resample)
    short = min(image.size)
    scaled_width, scaled_height = (side * settings.resize // short for side in image.size)
    if scaled_width < width or scaled_height < height:
        raise CaseFailure(f"{path.name}, once resized, is too small to crop; raise preprocess.resize")
    if scaled_width * scaled_height > MAX_PIXELS:
        raise CaseFailure(f"{path.name}, once resized, is over the limit of {MAX_PIXELS:,} pixels; crop it")
    left, top = round((scaled_width - width) / 2), round((scaled_height - height) / 2)
    return image.resize((scaled_width, scaled_height), resample).crop((left, top, left + width, top + height))


def encoded(image: Image.Image, kind: str, quality: int = 100) -> bytes:
    buffer = io.BytesIO()
    image.info.clear()
    image.save(buffer, kind, quality=quality)
    return buffer.getvalue()


def thumbnail(path: Path) -> bytes:
    image = open_photo(path)
    image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return encoded(image, "JPEG", quality=80)
