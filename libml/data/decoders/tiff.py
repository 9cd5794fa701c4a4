"""TIFF of any depth, with any number of bands or pages."""

import logging
import math
from typing import Any

import numpy as np
from PIL import Image

from libml.data.decoders.opened import Header, Opened, as_orientation, upright, upright_size
from libml.data.images import MOST_PIXELS
from libml.data.window import IntensityWindow

_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE = range(4)
_PREMULTIPLIED, _STRAIGHT = (1,), (2,)
_HUGE = 1e38  # GDAL's usual no-data value for floats lies beyond this, however it was rounded.


def tiff(file: Any, window: IntensityWindow) -> Opened | None:
    """None for small palettes, CMYK, YCbCr and single bits, which Pillow turns into colours."""
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # It logs every odd tag.
    opened: Any = tifffile.TiffFile(file)
    page = opened.pages.first
    least = 9 if page.photometric == _PALETTE else 8
    if page.photometric > _PALETTE or page.bitspersample < least:
        return None
    whole = [one for one in opened.series if not one.keyframe.is_reduced] or opened.series
    alike = [one for one in whole if one.keyframe.shape == page.shape and one.dtype == page.dtype]
    size, values = (page.imagelength, page.imagewidth), sum(one.size for one in alike)
    if math.prod(size) > MOST_PIXELS or values > 4 * MOST_PIXELS:
        raise Image.DecompressionBombError
    if page.dtype.kind not in "uif":
        raise ValueError(f"it holds {page.dtype}, which is not read")
    orientation, bands = as_orientation(page.tags.valueof("Orientation")), values // math.prod(size)
    alpha = bands == page.samplesperpixel in (2, 4)
    alpha &= page.extrasamples in (_PREMULTIPLIED, _STRAIGHT)
    colours = page.colormap if page.photometric == _PALETTE else None
    mapped = colours is not None and colours.shape[-1] == 2**page.bitspersample

    def load() -> np.ndarray:
        planes = [np.moveaxis(s.asarray(), [*map(s.axes.index, "YX")], [0, 1]) for s in alike]
        planes = [plane.reshape(*size, -1) for plane in planes]
        pixels = np.concatenate(planes, axis=-1) if len(planes) > 1 else planes.pop()
        if colours is not None and mapped:
            pixels = (colours.T >> 8 * int(colours.max() > 255)).astype(np.uint8)[pixels[..., 0]]
        if alpha and page.extrasamples == _PREMULTIPLIED and not (window.chosen or window.is_early):
            pixels = _straightened(pixels)
        if pixels.itemsize > 1 and window.is_early and "GDAL_NODATA" in page.tags:
            pixels = np.where(pixels == page.nodata, np.float32("nan"), pixels)
        elif pixels.itemsize > 1 and not window.is_early:
            pixels = _without_no_data(pixels, page.tags.valueof("GDAL_NODATA"))
        if page.photometric == _MIN_IS_WHITE:
            pixels = (2**page.bitspersample - 1) * (page.dtype.kind == "u") - pixels
        return upright(pixels, orientation)

    frames = len(alike) < len(whole) or (mapped and bands > 1)
    shown, deep = (3, False) if mapped else (bands, page.dtype != np.uint8)
    header = Header(upright_size(size, orientation), shown, deep, alpha, frames)
    return Opened(header, load, page.iccprofile or b"")


def _without_no_data(pixels: np.ndarray, tag: str | None) -> np.ndarray:
    """tifffile's own `nodata` is 0 for a value that it cannot cast exactly."""
    holes = np.abs(pixels) > _HUGE if pixels.dtype.kind == "f" else np.False_
    if tag and tag.strip():
        with np.errstate(over="ignore"):
            holes = holes | (pixels == float(tag.replace(",", ".")))
    return np.where(holes, np.float32("nan"), pixels) if holes.any() else pixels


def _straightened(pixels: np.ndarray) -> np.ndarray:
    """Colours that were multiplied by the alpha. If any exceeds it, they were not."""
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    if pixels.dtype.kind == "i" or (pixels.dtype.kind == "u" and (colours > alpha).any()):
        return pixels
    top = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    gain = np.float32(top) / np.where(alpha > 0, alpha, top)
    for band in np.moveaxis(colours, -1, 0):
        band[...] = band * gain[..., 0] + np.float32(0.5 * (top > 1))
    return pixels
