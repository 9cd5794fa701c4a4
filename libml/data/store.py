"""Brings a data set's pictures to one shape, and adds those that the cache lacks to it."""

import math
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from libml.data.images import Picture, Shape, Sizing, conform, size_of
from libml.data.packs import Packs, pixel_key
from libml.data.survey import is_blank
from libml.utils.console import counted, in_bytes
from libml.utils.errors import UserError

DECODING = 6  # Raise it when the same files would decode differently; old entries are then unused.


class Store:
    """A cache entry in the making. A reader may keep temporary files in its `folder`."""

    def __init__(self, folder: Path, sizing: Sizing) -> None:
        self.folder, self.sizing = folder, sizing
        self._new = folder / "new.bin"

    def reserve(self, size: int) -> None:
        """Refuse now what would fill the disk later."""
        if size > (free := shutil.disk_usage(self.folder).free):
            raise UserError(
                f"The decoded images need {in_bytes(size)}, and {self.folder.parent} has "
                f"{in_bytes(free)} free. Give another --cache_dir or a smaller --image_size, "
                "make room with `fewlabels cache`, or train with --stream."
            )

    def write(
        self, shape: Shape, most: int, pictures: Iterable[tuple[int, Picture]], known: int = 0
    ) -> None:
        """Take up to `most` pictures, each with its row, in place of any earlier ones.

        The cache is `known` to have some number of them.
        """
        self.reserve((most - known) * math.prod(shape))
        self.shape, self.resized, self.blank = shape, 0, list[int]()
        self._packs, count, new = Packs(self.folder.parent, shape), 0, 0
        keys, places = np.zeros(most, "<u8"), np.zeros((most, 2), "<i4")
        # Plain writes, since a full disk kills a process that writes through a memory map.
        with self._new.open("wb") as file:
            for row, picture in counted(pictures, most, "decoding"):
                self.resized += size_of(picture) != shape[:2]
                image = conform(picture, shape, self.sizing.fit)
                self.blank += [int(row)] * is_blank(image)
                keys[row], count = (key := pixel_key(pixels := image.tobytes())), count + 1
                if found := self._packs.find(key):
                    places[row] = found[:2]
                else:
                    file.write(pixels)
                    places[row], new = (len(self._packs.paths), new), new + 1
            file.flush()
            os.fsync(file.fileno())
        self.keys, self._places = keys[:count], places[:count]

    def commit(self) -> tuple[list[Path], np.ndarray]:
        """The packs that hold the pictures, and each one's number among those and row there."""
        packs, rows = self._places.T
        if (new := packs == len(self._packs.paths)).any():
            self._packs.add(self._new, self.keys[new][np.argsort(rows[new])])
        self._new.unlink(missing_ok=True)
        used, numbers = np.unique(packs, return_inverse=True)
        places = np.column_stack([numbers, rows]).astype("<i4")
        return [self._packs.paths[number] for number in used], places
