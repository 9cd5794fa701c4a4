"""Writes a data set's pixels into one file, all in one shape."""

import hashlib
import math
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from libml.core.console import counted, in_bytes
from libml.core.errors import UserError
from libml.data.images import Picture, Shape, Sizing, conform, size_of
from libml.data.survey import is_blank

PIXELS_FILE, KEYS_FILE = "images.bin", "keys.npy"
DECODING = 3  # Raise it when the same files would decode differently; old entries are then unused.


def pixel_key(pixels: bytes) -> int:
    """A 64-bit hash of an image."""
    return int.from_bytes(hashlib.sha256(pixels).digest()[:8])


class Store:
    """A cache entry in the making. A reader may keep temporary files in its `folder`."""

    def __init__(self, folder: Path, sizing: Sizing) -> None:
        self.folder, self.sizing = folder, sizing

    def reserve(self, size: int) -> None:
        """Refuse now what would fill the disk later."""
        if size > (free := shutil.disk_usage(self.folder).free):
            raise UserError(
                f"The decoded images need {in_bytes(size)}, and {self.folder.parent} has "
                f"{in_bytes(free)} free. Give another --cache_dir, or a smaller --image_size."
            )

    def write(self, shape: Shape, most: int, pictures: Iterable[tuple[int, Picture]]) -> None:
        """Write up to `most` pictures, each with its row, in place of any earlier ones."""
        self.reserve(most * math.prod(shape))
        self.shape, self.resized, keys, rows = shape, 0, np.zeros(most, "<u8"), 0
        self.blank: list[int] = []
        # Plain writes, since a full disk kills a process that writes through a memory map.
        with (self.folder / PIXELS_FILE).open("w+b") as file:
            for row, picture in counted(pictures, most, "decoding"):
                self.resized += size_of(picture) != shape[:2]
                image = conform(picture, shape, self.sizing.fit)
                self.blank += [int(row)] * is_blank(image)
                pixels = image.tobytes()
                keys[row], rows = pixel_key(pixels), rows + 1
                file.seek(row * len(pixels))
                file.write(pixels)
            file.seek(0)
            self.hash, self.keys = hashlib.file_digest(file, "sha256"), keys[:rows]
            os.fsync(file.fileno())
