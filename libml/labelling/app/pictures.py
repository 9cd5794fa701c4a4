"""A pile's images as the browser gets them. They are encoded anew, and never sent as found."""

import contextlib
import io
import math

from PIL import Image

from libml.data.decoders import opened
from libml.data.images import as_picture
from libml.labelling.images import PileImages
from libml.labelling.thumbnails import fitted, thumbnail

_SMALL, _LARGE = 288, 2048
_QUICK = 1_000_000  # Pixels. The small picture of a larger one is made from what the model saw.


def picture(images: PileImages, image: int, large: bool) -> bytes:
    """As JPEG. If the file has gone or cannot be read, it is what the model saw."""
    shown, window = as_picture(images.pixels(image)), images.source.window
    with contextlib.suppress(Exception), opened(images.first[image], window) as original:
        if large or math.prod(original.header.size) <= _QUICK or not images.stretched:
            shown = thumbnail(original, _LARGE if large else _SMALL, window)
        else:
            shown = shown.resize(
                fitted(original.header.size, _SMALL)[::-1], Image.Resampling.BICUBIC
            )
    shown.save(file := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return file.getvalue()
