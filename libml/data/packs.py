"""The cache's pixels. A picture is kept once, in a pack, however many data sets have it.

A pack is a file of images of one shape, which never changes, and beside it a file of their keys.
"""

from __future__ import annotations

import contextlib
import hashlib
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.images import Shape

PIXELS = "pixels"
_MOST_OPEN = 64  # Each takes a file descriptor. Pictures in further packs are stored again.


def pixel_key(pixels: bytes) -> int:
    """A 64-bit hash of an image."""
    return int.from_bytes(hashlib.sha256(pixels).digest()[:8])


def mapped(pack: Path, shape: Sequence[int]) -> np.ndarray:
    """A pack's images."""
    return np.asarray(np.memmap(pack, np.uint8, "r")).reshape(-1, *shape)


class Packs:
    """Those of one shape, as they are when this is made."""

    def __init__(self, root: Path, shape: Shape) -> None:
        self._folder, self._shape = root / PIXELS / "x".join(map(str, shape)), shape
        self.paths: list[Path] = []
        self._open: dict[int, np.ndarray] = {}
        keys = [np.empty(0, "<u8")]
        for path in sorted(self._folder.glob("*.bin")):
            with contextlib.suppress(OSError, ValueError, EOFError):  # Damaged, or just gone.
                keys.append(np.load(path.with_suffix(".npy")).astype("<u8").ravel())
                self.paths.append(path)
        self._starts = np.cumsum(list(map(len, keys)))
        self._order = np.argsort(every := np.concatenate(keys), kind="stable")
        self._keys = every[self._order]

    def find(self, key: int) -> tuple[int, int, np.ndarray] | None:
        """The number of a pack that has the picture undamaged, its row there, and its pixels."""
        first, last = (self._keys.searchsorted(np.uint64(key), side) for side in ("left", "right"))
        for place in self._order[first:last]:
            pack = int(self._starts.searchsorted(place, "right")) - 1
            with contextlib.suppress(OSError, ValueError, LookupError):
                if pack not in self._open and len(self._open) < _MOST_OPEN:
                    self._open[pack] = mapped(self.paths[pack], self._shape)
                pixels = self._open[pack][row := int(place - self._starts[pack])]
                if pixel_key(pixels.tobytes()) == key:
                    return pack, row, pixels
        return None

    def add(self, file: Path, keys: np.ndarray) -> None:
        """Make a pack of a whole file. It gets the next number."""
        self._folder.mkdir(parents=True, exist_ok=True)
        self.paths.append(pack := self._folder / f"{uuid.uuid4().hex}.bin")
        np.save(pack.with_suffix(".npy"), keys)
        file.rename(pack)


class PackedImages:
    """Rows of several packs, which are indexed like one array of (images, height, width, bands)."""

    dtype = np.dtype(np.uint8)

    def __init__(self, packs: Sequence[np.ndarray], places: np.ndarray, shape: Shape) -> None:
        """`places` has the pack and the row of each image."""
        self._packs, self._places = packs, places
        self.shape = len(places), *shape

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> np.ndarray:
        if isinstance(index, tuple):
            return (images := self[index[0]])[(*[slice(None)] * (images.ndim - 3), *index[1:])]
        packs, rows = np.moveaxis(self._places[index], -1, 0)
        if len(self._packs) == 1 or not packs.ndim:
            return self._packs[packs.max(initial=0)][rows]
        images = np.empty((*rows.shape, *self.shape[1:]), np.uint8)
        for pack in np.unique(packs):
            images[packs == pack] = self._packs[pack][rows[packs == pack]]
        return images

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)
