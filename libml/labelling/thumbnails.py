"""Pictures as a browser shows them: upright, in their own proportions, in 8-bit colour."""

from PIL import Image

from libml.data.decoders import Opened
from libml.data.images import Sizing, as_picture
from libml.data.pictures import pixels_in
from libml.data.window import IntensityWindow


def thumbnail(picture: Opened, side: int, window: IntensityWindow) -> Image.Image:
    """No larger than that on either side."""
    height, width = fitted(picture.header.size, side)
    return as_picture(pixels_in((height, width, 3), Sizing(fit="stretch", window=window))(picture))


def fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    """The size, made smaller if a side is longer than that."""
    scale = min(side / max(size), 1)
    return max(round(scale * size[0]), 1), max(round(scale * size[1]), 1)
