"""An ML_DATA tree made by the original's scripts."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from libml.backend.tensorflow import tf
from libml.data.images import size_of
from libml.data.importers.folds import FOLD_FILE, stl10_fold
from libml.data.source import (
    Importer,
    Manifest,
    file_identity,
    label_names,
    number_classes,
)
from libml.data.store import Store
from libml.utils.errors import UserError, explained
from libml.utils.files import read_json
from libml.utils.rows import UNLABELED

_TRAIN_FILES = {
    "svhn": ("svhn-train", "svhn-extra"),
    "svhn_noextra": ("svhn-train",),
    "stl10": ("stl10-train", "stl10-unlabeled"),
}


class TfRecordImporter(Importer):
    """Reads NAME-train.tfrecord and its kin or, where only SSL2/ was kept, the unlabelled file."""

    def __init__(self, folder: Path, name: str) -> None:
        self.name = name
        self._folder = folder
        stems = _TRAIN_FILES.get(name, (f"{name}-train",))
        self._train = [folder / f"{stem}.tfrecord" for stem in stems]
        self._reordered = folder / "SSL2" / f"{name}-unlabel.tfrecord"
        if self._reordered.exists() and not all(path.exists() for path in self._train):
            self._train = [self._reordered]
        self._test = folder / f"{name}-test.tfrecord"
        if name == "svhn_noextra" and not self._test.exists():
            self._test = folder / "svhn-test.tfrecord"

    def exists(self) -> bool:
        """Whether the tree has this data set."""
        return self._train[0].exists()

    def identity(self) -> Any:
        paths = [*self._train, self._test]
        if missing := [path for path in paths if not path.exists()]:
            raise UserError(f"The data set {self.name} lacks {missing[0]}.")
        return file_identity(path.resolve() for path in paths)

    def read(self, store: Store) -> Manifest:
        paths = [*self._train, self._test]
        labels = [np.array([label for _, label in _records(path)], np.int64) for path in paths]
        if empty := [path for path, part in zip(paths, labels, strict=True) if not len(part)]:
            raise UserError(f"{empty[0]} has no records.")
        rows = np.arange(sum(map(len, labels)))
        train = np.concatenate(labels[:-1])
        if self._train == [self._reordered]:
            rows[: len(train)] = self._source_positions(len(train))
            train = train[np.argsort(rows[: len(train)])]
        if self.name == "stl10":  # The original stores its unlabelled images as class 0.
            train[5000 if len(self._train) == 1 else len(labels[0]) :] = UNLABELED
        first = next(_pictures(paths))
        grey = Image.getmodebase(first.mode) == "L"
        contents = number_classes(label_names(train), [], label_names(labels[-1]))
        pictures = zip(rows.tolist(), _pictures(paths), strict=True)
        store.write(store.sizing.shape_for([size_of(first)], grey), len(rows), pictures)
        return contents

    def stored_split(self, seed: int, size: int) -> np.ndarray | None:
        records = self._folder / "SSL2" / f"{self.name}.{seed}@{size}-label.tfrecord"
        if records.exists() or records.with_suffix(".json").exists():
            return _positions(records.with_suffix(".json"), "label")
        return stl10_fold(self.name, seed, size, [self._folder / FOLD_FILE])

    def _source_positions(self, count: int) -> np.ndarray:
        path = self._reordered.with_suffix(".json")
        positions = _positions(path, "indexes")
        if not np.array_equal(np.sort(positions), np.arange(count)):
            raise UserError(f"{path} does not list the {count:,} records of {self._reordered}.")
        return positions


def _positions(path: Path, key: str) -> np.ndarray:
    with explained(f"{path} has no list of positions", KeyError, TypeError, ValueError):
        return np.array(read_json(path)[key], np.int64).ravel()


def _records(path: Path) -> Iterator[tuple[bytes, int]]:
    features = {
        "image": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
    }
    try:
        for serialized in tf.data.TFRecordDataset(str(path)).batch(1024):
            batch = tf.io.parse_example(serialized, features)
            yield from zip(batch["image"].numpy(), batch["label"].numpy(), strict=True)
    except tf.errors.OpError as error:
        cause = error.message.split("}} ")[-1].split(" [Op:")[0].splitlines()[0]
        raise UserError(f"Cannot read {path}: {cause}") from error


def _pictures(paths: list[Path]) -> Iterator[Image.Image]:
    for path in paths:
        for number, (encoded, _) in enumerate(_records(path)):
            with explained(f"Cannot read picture {number} of {path}", Exception):
                picture = Image.open(io.BytesIO(encoded))
                picture.load()
            yield picture
