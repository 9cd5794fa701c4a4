"""Where a streamed data set's encoded pictures are: each in a file, or many in one."""

import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from libml.data.decoders import FORMATS, Opened, given, opened
from libml.data.window import IntensityWindow


@dataclass(frozen=True)
class Files:
    """A file for each row."""

    folder: str
    names: Sequence[str]  # Relative to that.

    def name(self, row: int) -> str:
        """What a message calls it."""
        return os.path.join(self.folder, self.names[row])  # noqa: PTH118 (a Path is slow)

    def sizes(self) -> Iterator[int]:
        """Each row's bytes, or -1 if it is not there."""
        for row in range(len(self.names)):
            try:
                yield os.stat(self.name(row)).st_size  # noqa: PTH116
            except (OSError, ValueError):
                yield -1

    def read(self, row: int) -> bytes:
        """As it is stored."""
        with open(self.name(row), "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()

    @contextlib.contextmanager
    def opened(self, row: int, window: IntensityWindow) -> Iterator[Opened]:
        """For the decoders that read everything."""
        with opened(self.name(row), window) as picture:
            yield picture


@dataclass(frozen=True)
class Shards(Files):
    """Pictures inside larger files, such as TFRecords."""

    shards: Sequence[str]
    places: np.ndarray  # Each row's shard, offset and size.

    def name(self, row: int) -> str:
        return f"{self.names[row]} in {self.shards[self.places[row, 0]]}"

    def sizes(self) -> Iterator[int]:
        return iter(self.places[:, 2].tolist())

    def read(self, row: int) -> bytes:
        shard, offset, size = self.places[row].tolist()
        with open(self.shards[shard], "rb", buffering=0) as file:  # noqa: PTH123
            return os.pread(file.fileno(), size, offset)

    @contextlib.contextmanager
    def opened(self, row: int, window: IntensityWindow) -> Iterator[Opened]:
        with Image.open(io.BytesIO(self.read(row)), formats=FORMATS) as picture:
            yield given(picture)
