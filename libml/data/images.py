"""Brings pictures of any size and mode to a data set's one shape."""

from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageOps

Shape = tuple[int, int, int]  # Height, width, channels.
Picture = Image.Image | np.ndarray

MOST_PIXELS = 400_000_000  # Twice those of the largest phone cameras.
LARGEST_KEPT_SIDE = 256
FALLBACK_SIDE = 64


def common_shape(sizes: Iterable[tuple[int, int]], grey: bool, image_size: int) -> Shape:
    """The shape to train at, for pictures of these (height, width); none means unknown."""
    channels = 1 if grey else 3
    distinct = set(sizes)
    if not image_size and len(distinct) == 1 and max(size := distinct.pop()) <= LARGEST_KEPT_SIDE:
        return (*size, channels)
    side = image_size or FALLBACK_SIDE
    return side, side, channels


def size_of(picture: Picture) -> tuple[int, int]:
    """(height, width)."""
    return picture.shape[:2] if isinstance(picture, np.ndarray) else picture.size[::-1]


def as_picture(pixels: np.ndarray) -> Image.Image:
    """From uint8, (height, width, channels)."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def conform(picture: Picture, shape: Shape) -> np.ndarray:
    """uint8 pixels of that shape. A picture of other proportions is cropped about its centre."""
    if isinstance(picture, np.ndarray):
        if picture.shape == shape:
            return picture
        picture = as_picture(picture)
    if picture.mode[0] in "IF":  # 16-bit grey, which `convert` would clip.
        values = np.asarray(picture)
        if picture.mode == "F" or values.min() < 0 or values.max() > 65535:
            raise ValueError("its pixels are not of 8 or 16 bits, so their scale is unknown")
        picture = Image.fromarray(np.rint(values / np.float32(257)).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    height, width, channels = shape
    picture = picture.convert("L" if channels == 1 else "RGB")
    if picture.size != (width, height):
        picture = ImageOps.fit(picture, (width, height), Image.Resampling.BICUBIC)
    return np.asarray(picture).reshape(shape)
