"""What a `Predictor` need not compute: the features in the cache, and those of its latest images.

It reads the cache and never adds to it, since a service may see any number of images.
"""

import collections
import contextlib
import functools
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.given import Pictures
from libml.data.packs import pixel_key
from libml.data.pictures import listed
from libml.data.reuse import FILES, stamps_of
from libml.inference.saved_run import SavedRun
from libml.utils.errors import UserError
from libml.utils.files import cache_root, read_npz

_LATEST = 8192  # Images. With DINOv2 that is 63 MB.


class KnownFeatures:
    """Those of a frozen run's backbone."""

    def __init__(self, run: SavedRun) -> None:
        self._run, self._cache = run, run.cache(run.cache_dir)
        self._by_key = _Remembered(self._cache.folder)
        self._by_stamp = _Remembered(cache_root(run.cache_dir) / FILES)

    def of(self, pictures: Pictures) -> np.ndarray:
        """A row for each. Only new files are decoded, and only new pixels meet the backbone."""
        files = {n: item for n, item in enumerate(pictures.items) if isinstance(item, str)}
        stamps = dict(
            zip(files, stamps_of([*files.values()], self._run.shape, pictures.sizing), strict=True)
        )
        rows: dict[int, Any] = dict.fromkeys(pictures.headers)
        for number, stamp in stamps.items():
            if (seen := self._by_stamp.get(stamp)) is not None:
                rows[number] = self._by_key.get(int(seen[1]))
        waiting = collections.deque[tuple[int, int]]()

        def new() -> Iterator[np.ndarray]:
            for number, pixels in pictures.pixels(self._run.shape, unknown):
                if pictures.unreadable:
                    return
                rows[number] = self._by_key.get(key := pixel_key(pixels.tobytes()))
                if number in stamps:
                    self._by_stamp.keep(stamps[number], np.array([stamps[number], key], np.uint64))
                if rows[number] is None:
                    waiting.append((number, key))
                    yield pixels

        unknown = [number for number, row in rows.items() if row is None]
        for row in self._cache.backbone.embedded(new()) if unknown else ():
            number, key = waiting.popleft()
            self._by_key.keep(key, row)
            rows[number] = row
        if pictures.unreadable:
            raise UserError(listed(pictures.unreadable))
        return np.stack([*rows.values()])


class _Remembered:
    """Those in a folder of the cache, as it is at the first use, and the latest that were kept."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._latest = folder, collections.OrderedDict[int, np.ndarray]()
        self._mapped = functools.lru_cache(64)(_mapped)  # Each takes a file descriptor.

    def get(self, key: int) -> np.ndarray | None:
        """The row of that key, if there is one."""
        if (row := self._latest.get(key)) is not None:
            return row
        paths, keys, files, rows = self._index
        place = keys.searchsorted(np.uint64(key))
        if place < len(keys) and keys[place] == key:
            with contextlib.suppress(UserError, OSError):  # It may be damaged, or just gone.
                return np.array(self._mapped(paths[files[place]])[rows[place]])
        return None

    def keep(self, key: int, row: np.ndarray) -> None:
        """Remember it for a while."""
        self._latest[key] = row
        if len(self._latest) > _LATEST:
            self._latest.popitem(last=False)

    @functools.cached_property
    def _index(self) -> tuple[list[Path], np.ndarray, np.ndarray, np.ndarray]:
        """The files, and all keys in order, each with the number of its file and of its row."""
        paths, table = sorted(self._folder.glob("*.npz")), [np.empty((3, 0), np.uint64)]
        for number, path in enumerate(paths):
            with contextlib.suppress(Exception), np.load(path) as file:  # Damage raises anything.
                keys = file["keys"] if "keys" in file else file["rows"][:, 0]
                rows = np.arange(len(keys), dtype=np.uint64)
                table.append(np.stack([keys, np.full_like(rows, number), rows]))
        keys, files, rows = (whole := np.hstack(table))[:, whole[0].argsort()].copy("C")
        return paths, keys, files, rows


def _mapped(path: Path) -> np.ndarray:
    """The `rows` of an .npz file, which is read once for the sake of its checksum."""
    rows = read_npz(path)["rows"]
    with path.open("rb") as file, zipfile.ZipFile(file) as packed, packed.open("rows.npy"):
        # Opening a member leaves the file at its start, and the array is at its end.
        offset = file.tell() + packed.getinfo("rows.npy").file_size - rows.nbytes
    return np.memmap(path, rows.dtype, "r", offset, rows.shape)
