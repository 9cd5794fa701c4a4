"""Each image's features by a frozen backbone, computed once and cached under its pixels' hash."""

from __future__ import annotations

import contextlib
import hashlib
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from libml.embeddings.layer_groups import LayerGroups
from libml.utils.console import counted, say
from libml.utils.errors import UserError, explained
from libml.utils.files import add_rows, cache_root
from libml.utils.headway import made_headway
from libml.utils.locks import locked

_SAVE_SECONDS, _MOST_IN_A_FILE = 20.0, 8192  # The most work that a kill loses, and 63 MB.
_SPACES_KEPT = 8  # Each takes about as much room as its embeddings.

ImageLoader = Callable[[np.ndarray], Iterable[np.ndarray]]  # From positions to the pixels at those.


class Embedder(Protocol):
    """What the cache needs of a backbone."""

    arch: str
    identity: str  # A hash of all that its features depend on, but for the image.
    layer_groups: LayerGroups

    def embedded(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]: ...


class FeatureCache:
    """Its `folder` has .npz files, each with the `keys` of some images and their `rows`."""

    def __init__(
        self, backbone: Embedder, cache_dir: str, optional: bool = False, unit: str = "images"
    ) -> None:
        """An `optional` cache that cannot be written is no error, and then keeps nothing."""
        self.backbone, self._optional, self._unit = backbone, optional, unit
        name = f"{backbone.arch}-{backbone.identity[:16]}"
        self.folder = cache_root(cache_dir) / "features" / name

    def features(self, keys: np.ndarray, images: ImageLoader) -> np.ndarray:
        """A row for each key. Only the images that the cache lacks are asked for."""
        (table := _Table(keys)).read(self.folder)
        if table.missing.any():
            with contextlib.ExitStack() as held:
                with self._writing():
                    self.folder.mkdir(parents=True, exist_ok=True)
                    lock = self.folder / f".{_hash(np.unique(keys))}.lock"
                    held.enter_context(locked(lock, "these features", wait=True))
                table.read(self.folder)  # Another process may have had the lock.
                if table.missing.any():
                    self._compute(table, images)
        return table.rows

    def space_folder(self, keys: np.ndarray) -> Path:
        """Where the graphs and axes of these images are kept. The longest unused are deleted."""
        folder = self.folder / "spaces" / _hash(keys)
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            folder.touch()
            by_use = sorted(folder.parent.iterdir(), key=lambda path: path.stat().st_mtime_ns)
            for unused in by_use[:-_SPACES_KEPT]:
                shutil.rmtree(unused)
        return folder

    def _compute(self, table: _Table, images: ImageLoader) -> None:
        places = np.flatnonzero(table.missing)
        places = np.sort(places[np.unique(table.keys[places], return_index=True)[1]])
        count, arch = len(places), self.backbone.arch
        unit = self._unit if count > 1 else self._unit.removesuffix("s")
        say(f"Passing {count:,} {unit} through {arch}; later runs will use the cache.")
        keys, rows, saved_at = list[np.uint64](), list[np.ndarray](), time.monotonic()

        def save() -> None:
            if whole := min(len(keys), len(rows)):
                arrays = {"keys": np.array(keys[:whole]), "rows": np.array(rows[:whole])}
                with self._writing():
                    add_rows(self.folder, arrays)
                    made_headway()
                table.fill(**arrays)
            del keys[:], rows[:]

        try:
            embeddings = counted(
                self.backbone.embedded(images(places)), count, "features", self._unit
            )
            for row, key in zip(embeddings, table.keys[places], strict=True):
                rows.append(row)
                keys.append(key)
                if len(keys) >= _MOST_IN_A_FILE or time.monotonic() - saved_at >= _SAVE_SECONDS:
                    save()
                    saved_at = time.monotonic()
        finally:
            save()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        with (
            contextlib.suppress(*[UserError] * self._optional),
            explained(f"Cannot write the cache of features {self.folder} (--cache_dir moves it)"),
        ):
            yield


class _Table:
    """A row for each of some images, filled from any number of files."""

    def __init__(self, keys: np.ndarray) -> None:
        self.keys = keys
        self.missing = np.ones(len(keys), bool)
        self.rows = np.empty((len(keys), 0), np.float32)

    def fill(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Take those of the rows that are missing."""
        if not self.rows.size:
            self.rows = np.empty((len(self.keys), rows.shape[1]), np.float32)
        places, order = np.flatnonzero(self.missing & np.isin(self.keys, keys)), np.argsort(keys)
        self.rows[places] = rows[order[np.searchsorted(keys[order], self.keys[places])]]
        self.missing[places] = False

    def read(self, folder: Path) -> None:
        """A damaged file fails its checksum, and its images are then computed again."""
        for path in sorted(folder.glob("*.npz")):
            with (
                contextlib.suppress(UserError),
                explained("", Exception),
                path.open("rb") as stream,
                np.load(stream) as file,
            ):
                if np.isin(file["keys"], self.keys[self.missing]).any():
                    self.fill(file["keys"], file["rows"])


def _hash(keys: np.ndarray) -> str:
    return hashlib.sha256(keys.tobytes()).hexdigest()[:16]
