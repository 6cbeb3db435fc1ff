"""Where a photo lies in a model's input, so that a box can be mapped back to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from farm.config.preprocess import Preprocess


@dataclass(frozen=True)
class Fit:
    """Sizes are width and height. `corner` is negative for a crop, and positive for a letterbox."""

    photo: tuple[int, int]
    scaled: tuple[int, int]
    corner: tuple[int, int] = (0, 0)

    def to_photo(self, box: Sequence[float]) -> tuple[float, float, float, float]:
        """Corners in the input's pixels, as corners within the photo."""

        def back(value: float, axis: int) -> float:
            side = self.photo[axis]
            return min(max((value - self.corner[axis]) * side / self.scaled[axis], 0.0), side)

        return back(box[0], 0), back(box[1], 1), back(box[2], 0), back(box[3], 1)


def fit_of(photo: tuple[int, int], settings: Preprocess) -> Fit:
    """Letterboxed; or the short side scaled to `resize` and the centre cropped; or else stretched."""
    height, width = settings.size or photo[::-1]
    if letterbox := settings.letterbox:
        ratio = height / photo[1] if letterbox.fit == "height" else min(width / photo[0], height / photo[1])
        # The small terms keep a side whole where the product falls just short of it, or just over.
        nudge = {"nearest": 0.5, "down": 1e-6, "up": 1 - 1e-6}[letterbox.rounding]
        across, down = (max(1, int(side * ratio + nudge)) for side in photo)
        across = min(across, width)
        corner = ((width - across) // 2, (height - down) // 2) if letterbox.centre else (0, 0)
        return Fit(photo, (across, down), corner)
    if settings.resize:
        across, down = (side * settings.resize // min(photo) for side in photo)
        return Fit(photo, (across, down), (-round((across - width) / 2), -round((down - height) / 2)))
    return Fit(photo, (width, height))
