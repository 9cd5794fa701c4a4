"""Each image's embedding by a frozen backbone, computed once and cached under its pixels' hash."""

from __future__ import annotations

import contextlib
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from libml.core.backend import tf
from libml.core.console import counted, say
from libml.core.errors import UserError, explained
from libml.core.files import cache_root, digest, replacing
from libml.core.formats import BASE
from libml.core.locks import locked
from libml.data.dataset import Dataset
from libml.data.source import Source
from libml.networks.classifier import Classifier, ClassifierSettings, build_classifier
from libml.networks.settings import NetworkSettings
from libml.networks.weights import backbone_of
from libml.run.evaluation import batch_size

_FORMAT = 1  # Raise it when a network's embedding changes; old entries are then unused.
_SAVE_SECONDS, _MOST_IN_A_FILE = 20.0, 8192


def as_features(data: Dataset, network: NetworkSettings, cache_dir: str) -> Dataset:
    """The data with embeddings in place of its images."""
    source, folder = data.source, features_folder(network, data.shape, cache_dir)
    table = _Table(source.keys)
    with explained(f"Cannot write the cache of features {folder} (--cache_dir moves it)"):
        table.read(folder)
        if table.missing.any():
            folder.mkdir(parents=True, exist_ok=True)
            lock = folder / f".{source.digest[:16]}.lock"
            with locked(lock, f"the features of {data.name.name}", wait=True):
                table.read(folder)  # Another process may have had the lock.
                if table.missing.any():
                    _compute(table, source, network, folder)
    train, test = np.split(table.rows, [len(source.train_labels)])
    return replace(data, source=replace(source, train_images=train, test_images=test))


def features_folder(network: NetworkSettings, shape: tuple[int, ...], cache_dir: str) -> Path:
    """It has .npz files, each with the `keys` of some images and their `rows` of features."""
    identity = digest([_FORMAT, backbone_of(network)["sha256"], shape])
    return cache_root(cache_dir) / "features" / f"{network.arch}-{identity[:16]}"


def embedder(classifier: Classifier) -> Callable[[np.ndarray], np.ndarray]:
    """From a batch of stored examples to their embeddings, in float32 so that devices agree."""
    form = classifier.form
    compiled = tf.function(
        lambda examples: classifier(form.plain(examples), ema=False, exact=True).embedding,
        [tf.TensorSpec((None, *form.stored), form.dtype)],
        autograph=False,
    )
    return lambda examples: compiled(examples).numpy()


class _Table:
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


def _compute(table: _Table, source: Source, network: NetworkSettings, folder: Path) -> None:
    places = np.flatnonzero(table.missing)
    places = np.sort(places[np.unique(source.keys[places], return_index=True)[1]])
    say(f"Passing {len(places):,} images through {network.arch}; later runs will use the cache.")
    keys, rows, saved_at = list[np.uint64](), list[np.ndarray](), time.monotonic()

    def save() -> None:
        if count := min(len(keys), len(rows)):
            arrays = np.array(keys[:count]), np.array(rows[:count])
            with replacing(folder / f"{uuid.uuid4().hex}.npz") as file:
                np.savez(file, keys=arrays[0], rows=arrays[1])
            table.fill(*arrays)
        del keys[:], rows[:]

    try:
        embeddings = counted(_embeddings(source, places, network), len(places), "features")
        for row, key in zip(embeddings, source.keys[places], strict=True):
            rows.append(row)
            keys.append(key)
            if len(keys) >= _MOST_IN_A_FILE or time.monotonic() - saved_at >= _SAVE_SECONDS:
                save()
                saved_at = time.monotonic()
    finally:
        save()


def _embeddings(source: Source, rows: np.ndarray, network: NetworkSettings) -> Iterator[np.ndarray]:
    shape, train = source.train_images.shape[1:], len(source.train_labels)
    settings = ClassifierSettings.of(vars(network) | {BASE + "precision": "float32"})
    embed = embedder(build_classifier(settings, shape, len(source.classes), seed=0))
    size = batch_size(shape, xla=bool(tf.config.get_visible_devices("GPU")))
    for start in range(0, len(rows), size):
        images = [
            source.train_images[row] if row < train else source.test_images[row - train]
            for row in rows[start : start + size]
        ]
        yield from embed(np.stack(images))
