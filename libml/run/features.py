"""Each image's embedding by a frozen backbone, computed once and cached under its pixels' hash."""

from __future__ import annotations

import contextlib
import time
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np

from libml.core.console import counted, say
from libml.core.errors import UserError, explained
from libml.core.files import cache_root, digest, write_npz
from libml.core.formats import BASE
from libml.core.locks import locked
from libml.data.dataset import Dataset
from libml.data.source import Source
from libml.networks.classifier import ClassifierSettings, build_classifier
from libml.networks.settings import NetworkSettings
from libml.networks.weights import backbone_of
from libml.run.embedding import embedded, embedder

_FORMAT = 1  # Raise it when a network's embedding changes; old entries are then unused.
_SAVE_SECONDS, _MOST_IN_A_FILE = 20.0, 8192


def as_features(data: Dataset, network: NetworkSettings, cache_dir: str) -> Dataset:
    """The data with embeddings in place of its images."""
    source = data.source
    features = features_of(source, np.arange(len(source.keys)), network, cache_dir)
    train, test = np.split(features, [len(source.train_labels)])
    return replace(data, source=replace(source, train_images=train, test_images=test))


def features_of(
    source: Source, rows: np.ndarray, network: NetworkSettings, cache_dir: str
) -> np.ndarray:
    """Of some images. Rows count on through the test images."""
    folder = features_folder(network, source.train_images.shape[1:], cache_dir)
    table = Table(source.keys[rows])
    with explained(f"Cannot write the cache of features {folder} (--cache_dir moves it)"):
        table.read(folder)
        if table.missing.any():
            folder.mkdir(parents=True, exist_ok=True)
            with locked(folder / f".{source.digest[:16]}.lock", "these features", wait=True):
                table.read(folder)  # Another process may have had the lock.
                if table.missing.any():
                    _compute(table, source, rows[table.missing], network, folder)
    return table.rows


def features_folder(network: NetworkSettings, shape: tuple[int, ...], cache_dir: str) -> Path:
    """It has .npz files, each with the `keys` of some images and their `rows` of features."""
    identity = digest([_FORMAT, backbone_of(network)["sha256"], shape])
    return cache_root(cache_dir) / "features" / f"{network.arch}-{identity[:16]}"


class Table:
    """A row for each of a data set's images, filled from any number of files."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys
        self.missing = np.ones(len(keys), bool)
        self.rows = np.empty((len(keys), 0), np.float32)

    def fill(self, keys: np.ndarray, rows: np.ndarray) -> None:
        """Take those of the rows that are missing."""
        if not self.rows.size:
            self.rows = np.empty((len(self._keys), rows.shape[1]), np.float32)
        places, order = np.flatnonzero(self.missing & np.isin(self._keys, keys)), np.argsort(keys)
        self.rows[places] = rows[order[np.searchsorted(keys[order], self._keys[places])]]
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
                if np.isin(file["keys"], self._keys[self.missing]).any():
                    self.fill(file["keys"], file["rows"])


def _compute(
    table: Table, source: Source, places: np.ndarray, network: NetworkSettings, folder: Path
) -> None:
    places = np.sort(places[np.unique(source.keys[places], return_index=True)[1]])
    say(f"Passing {len(places):,} images through {network.arch}; later runs will use the cache.")
    keys, rows, saved_at = list[np.uint64](), list[np.ndarray](), time.monotonic()

    def save() -> None:
        if count := min(len(keys), len(rows)):
            arrays = {"keys": np.array(keys[:count]), "rows": np.array(rows[:count])}
            write_npz(folder / f"{uuid.uuid4().hex}.npz", arrays)
            table.fill(**arrays)
        del keys[:], rows[:]

    try:
        settings = ClassifierSettings.of(vars(network) | {BASE + "precision": "float32"})
        backbone = build_classifier(settings, source.train_images.shape[1:], 2, seed=0)
        embeddings = counted(
            embedded(embedder(backbone), backbone.form.stored, map(source.image, places)),
            len(places),
            "features",
        )
        for row, key in zip(embeddings, source.keys[places], strict=True):
            rows.append(row)
            keys.append(key)
            if len(keys) >= _MOST_IN_A_FILE or time.monotonic() - saved_at >= _SAVE_SECONDS:
                save()
                saved_at = time.monotonic()
    finally:
        save()
