"""A picture whose header is read, and what every decoder needs to turn one upright."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from libml.data.images import Picture

_FLIPPED = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}  # Axes, by EXIF orientation.


class Header(NamedTuple):
    """What a picture will be like once it is decoded and upright."""

    size: tuple[int, int]  # Height, width.
    bands: int  # A stack's pages count as bands.
    deep: bool = False  # Its values are not 8-bit ones.
    alpha: bool = False  # The last band claims to be transparency.
    frames: bool = False  # It has further frames or pages, which are not read.


class Opened(NamedTuple):
    """A picture that is not decoded yet."""

    header: Header
    load: Callable[[], Picture]  # Upright.
    profile: bytes = b""  # Of its colours.
    inverted: bool = False  # Its deep values run from white to black, once their range is known.


def as_orientation(tag: Any) -> int:
    """From the tag's value, which some programs write as text or as a list."""
    text = str(tag[0] if isinstance(tag, tuple | bytes) and tag else tag).strip("\0 ")
    return int(text) if text in tuple("12345678") else 1


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """(height, width) as it is shown."""
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """The pixels as they are shown."""
    turned = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return np.flip(turned, _FLIPPED.get(orientation, ()))
