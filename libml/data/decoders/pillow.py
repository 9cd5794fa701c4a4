"""The formats that Pillow opens."""

import math
import re
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from libml.data.decoders.opened import Header, Opened, as_orientation, upright, upright_size
from libml.data.images import Picture, size_of
from libml.data.window import IntensityWindow

_TURNS = dict(enumerate(map(Image.Transpose, (0, 3, 1, 5, 4, 6, 2)), 2))  # By EXIF orientation.
_DEEP_PNG = "RGB;16B", "RGBA;16B", "LA;16B"


def given(picture: Picture) -> Opened:
    """A Pillow image, or an array of (height, width, bands)."""
    if isinstance(picture, np.ndarray):
        bands, deep = picture.shape[-1], picture.dtype != np.uint8
        return Opened(Header(size_of(picture), bands, deep, bands == 4), lambda: picture)

    def load() -> Image.Image:
        picture.load()  # `exif_transpose` would write all tags anew, and fail on an odd one.
        turn = _TURNS.get(as_orientation(picture.getexif().get(ExifTags.Base.Orientation)))
        return picture if turn is None else picture.transpose(turn)

    # Pillow gives a TIFF's upright size already.
    size = upright_size(size_of(picture), 1 if picture.format == "TIFF" else _orientation(picture))
    alpha = picture.has_transparency_data
    bands = alpha + (1 if Image.getmodebase(picture.mode) == "L" else 3)
    # A phone's JPEG may hold a depth map or a preview as a second frame.
    frames = picture.format != "MPO" and getattr(picture, "is_animated", False)
    header = Header(size, bands, picture.mode[0] in "IF", alpha, frames)
    return Opened(header, load, picture.info.get("icc_profile") or b"")


def in_all_its_bits(path: str, picture: Image.Image, window: IntensityWindow) -> Opened:
    """Pillow keeps only 8 bits of deep colour, and rescales a deep PGM."""
    usual, tiles = given(picture), getattr(picture, "tile", [])
    if picture.format == "PNG" and tiles[0].args in _DEEP_PNG:
        from imagecodecs import png_decode

        bands, turn = 2 if tiles[0].args == "LA;16B" else usual.header.bands, _orientation(picture)
        return usual._replace(
            header=usual.header._replace(bands=bands, deep=True),
            load=lambda: upright(png_decode(Path(path).read_bytes()), turn),
        )
    scaled = picture.format == "PPM" and tiles[0].codec_name in ("ppm", "ppm_plain")
    if scaled and picture.mode != "1" and tiles[0].args[-1] > 255 and not window.is_early:
        shape = *usual.header.size, usual.header.bands

        def load() -> np.ndarray:
            body = Path(path).read_bytes()[tiles[0].offset :]
            if tiles[0].codec_name == "ppm":
                return np.frombuffer(body, ">u2", math.prod(shape)).astype("u2").reshape(shape)
            return np.array(re.sub(b"#.*", b"", body).split(), "u2").reshape(shape)

        return Opened(usual.header._replace(deep=True), load)
    return usual


def _orientation(picture: Image.Image) -> int:
    # The base class reads the header alone; a PNG's own method would decode it.
    return as_orientation(Image.Image.getexif(picture).get(ExifTags.Base.Orientation))
