"""Brings pictures of any size and mode to a data set's one shape."""

import functools
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from libml.data.window import IntensityWindow

Shape = tuple[int, int, int]  # Height, width, channels.
Picture = Image.Image | np.ndarray
Fit = Literal["crop", "inset", "pad", "stretch"]

INSET = 1 / 16  # Of each edge. ImageNet is scored on the middle 224 of 256 pixels.
MOST_PIXELS = 400_000_000  # Twice those of the largest phone cameras.
LARGEST_KEPT_SIDE = 256
FALLBACK_SIDE = 64
_NEAR = 0.1  # A size that most pictures come this close to is kept.


class Sizing(NamedTuple):
    """How a data set's pictures come to have one shape."""

    side: int = 0  # 0 leaves it to the pictures.
    fit: Fit = "stretch"
    choices: tuple[int, ...] = ()  # The sides to pick from then, if the network has favourites.
    window: IntensityWindow = IntensityWindow()
    shape: Shape | None = None  # A trained run's, which decides.

    def shape_for(self, sizes: Sequence[tuple[int, int]], grey: bool) -> Shape:
        """The shape to train at, for pictures of these (height, width); none means unknown."""
        if self.shape:
            return self.shape
        channels, side = 1 if grey else 3, self.side
        if not side and self.choices:
            usual = statistics.median_low(map(min, sizes)) if sizes else max(self.choices)
            side = min(self.choices, key=lambda choice: abs(choice - usual))
        if not side and sizes:
            height, width = map(statistics.median_low, zip(*sizes, strict=True))
            near = sum(max(abs(h / height - 1), abs(w / width - 1)) <= _NEAR for h, w in sizes)
            if 2 * near > len(sizes) and max(height, width) <= LARGEST_KEPT_SIDE:
                return height, width, channels
        return side or FALLBACK_SIDE, side or FALLBACK_SIDE, channels


def size_of(picture: Picture) -> tuple[int, int]:
    """(height, width)."""
    return picture.shape[:2] if isinstance(picture, np.ndarray) else picture.size[::-1]


def as_picture(pixels: np.ndarray) -> Image.Image:
    """From uint8, (height, width, channels)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def conform(picture: Picture, shape: Shape, fit: Fit = "stretch") -> np.ndarray:
    """uint8 pixels of that shape. `fit` says what happens to a picture of other proportions."""
    if isinstance(picture, np.ndarray):
        if picture.shape == shape:
            return picture
        picture = as_picture(picture)
    if picture.mode[0] in "IF":  # As in format 1. `convert` would clip it.
        values = np.asarray(picture)
        if picture.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixels are not of 8 or 16 bits, so their scale is unknown")
        picture = Image.fromarray(np.rint(values / np.float32(257)).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    height, width, channels = shape
    if picture.mode != (mode := "L" if channels == 1 else "RGB"):
        picture = picture.convert(mode)
    if picture.size != (width, height):  # One of that size is taken to be fitted already.
        picture = _RESIZE[fit](picture, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(picture).reshape(shape)


def _padded(picture: Image.Image, size: tuple[int, int], method: Image.Resampling) -> Image.Image:
    """Pillow refuses a picture that would come out less than a pixel thick."""
    least = math.ceil(max(picture.width / size[0], picture.height / size[1]))
    if least > min(picture.size):
        picture = picture.resize((max(picture.width, least), max(picture.height, least)))
    return ImageOps.pad(picture, size, method)


_RESIZE: dict[Fit, Callable[..., Image.Image]] = {
    "crop": ImageOps.fit,
    "inset": functools.partial(ImageOps.fit, bleed=INSET),
    "pad": _padded,
    "stretch": Image.Image.resize,
}
