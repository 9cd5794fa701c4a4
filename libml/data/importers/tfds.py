"""Image classification sets of tensorflow-datasets, downloaded on first use."""

import collections
import hashlib
import itertools
import logging
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from libml.backend.tensorflow import load_tensorflow, tf
from libml.config.fields import suggestion
from libml.data.encoded import Files, Shards
from libml.data.importers.folds import FOLD_FILE, stl10_fold
from libml.data.pictures import broken_link
from libml.data.source import Importer, Manifest
from libml.data.store import Store
from libml.data.streaming.records import index_of
from libml.utils.errors import UserError, explained

# Our name: the builder, and the splits that make the training set.
_KNOWN = {
    "svhn": ("svhn_cropped", ("train", "extra")),
    "svhn_noextra": ("svhn_cropped", ("train",)),
    "stl10": ("stl10", ("train", "unlabelled")),
}
BUILT_IN = ("digits", "cifar10", "cifar100", "mnist", "fashion_mnist", *_KNOWN)


class TfdsImporter(Importer):
    """Gives the images in the order of the data set's own files, which the splits rely on."""

    def __init__(self, name: str, data_dir: Path | None) -> None:
        self.name = name.replace("/", "_")
        self._builder_name, self._train_splits = _KNOWN.get(name, (name, ("train",)))
        self._data_dir = data_dir
        # Also keeps out the names that tensorflow-datasets would look up on the network.
        if not re.fullmatch(r"[a-z0-9_]+(/[\w.-]+)?", name, re.ASCII):
            raise self._unknown([])

    def identity(self) -> Any:
        return ["tensorflow-datasets", self._builder_name, self._train_splits]

    def read(self, store: Store) -> Manifest:
        builder = self._prepared_builder()
        features, counts = builder.info.features, builder.info.splits
        splits, remark = self._splits(builder)
        orders = [_original_order(split, counts[split].num_examples) for split in splits]
        labels = []
        for split, order in zip(splits, orders, strict=True):
            shuffled = np.fromiter(self._column(builder, split, "label"), np.int64)
            labels.append(shuffled[np.argsort(order)])
        classes = list(features["label"].names)
        if self.name in ("svhn", "svhn_noextra"):  # The original's class 0 is the digit 1.
            labels, classes = [(part - 1) % 10 for part in labels], classes[1:] + classes[:1]

        height, width, channels = features["image"].shape
        border = 2 if self.name == "fashion_mnist" else 0  # The original pads it to 32x32.
        sizes = [(height + 2 * border, width + 2 * border)] if height and width else []
        starts = itertools.accumulate(map(len, orders), initial=0)
        pictures = (
            (start + row, np.pad(image, [(border, border), (border, border), (0, 0)]))
            for split, order, start in zip(splits, orders, starts, strict=False)
            for row, image in zip(order, self._column(builder, split, "image"), strict=True)
        )
        store.write(store.sizing.shape_for(sizes, channels == 1), sum(map(len, labels)), pictures)
        train = np.concatenate(labels[:-1])
        return Manifest(classes=classes, train_labels=train, test_labels=labels[-1], remark=remark)

    def to_stream(self, cache_dir: str) -> tuple[Manifest, Files]:
        if self.name in _KNOWN:
            raise UserError(f"{self.name} has small images, which need no --stream.")
        builder, shards, rows = self._prepared_builder(), list[str](), dict[str, Any]()
        for split in filter(builder.info.splits.__contains__, ("train", "validation", "test")):
            own = list(map(str, builder.info.splits[split].filepaths))
            index = index_of(own, cache_dir)
            if split == "train" or index["labels"].min() >= 0:
                index["places"][:, 0] += len(shards)
                shards, rows[split] = shards + own, index
        if "train" not in rows:
            raise UserError(f"{self.name} has no training images.")
        places, labels, names = (
            np.concatenate([index[key] for index in rows.values()])
            for key in ("places", "labels", "names")
        )
        sizes = collections.Counter({split: len(index["labels"]) for split, index in rows.items()})
        train, test = np.split(labels.astype(np.int32), [len(labels) - sizes["test"]])
        files = [os.fsdecode(name) or f"image {row}" for row, name in enumerate(names.tolist())]
        manifest = Manifest(
            classes=list(builder.info.features["label"].names),
            train_labels=train,
            test_labels=test,
            own_valid=sizes["validation"],
            files=files,
        )
        return manifest, Shards("", files, shards, places)

    def stored_split(self, seed: int, size: int) -> np.ndarray | None:
        return stl10_fold(self.name, seed, size, self._fold_files())

    def _fold_files(self) -> Iterator[Path]:
        if self._data_dir:
            yield self._data_dir / FOLD_FILE
        downloads = Path(_tfds().builder("stl10").data_dir_root) / "downloads"
        yield from downloads.glob("extracted/*/stl10_binary/fold_indices.txt")

    def _prepared_builder(self) -> Any:
        tfds = _tfds()
        available = tfds.list_builders(with_community_datasets=False)
        if self._builder_name.partition("/")[0] not in available:
            raise self._unknown(available)
        with explained(f"tensorflow-datasets cannot open {self.name}", Exception):
            builder = tfds.builder(self._builder_name)
        features = builder.info.features
        kinds = {"image": tfds.features.Image, "label": tfds.features.ClassLabel}
        if not (
            isinstance(features, tfds.features.FeaturesDict)
            and all(key in features and isinstance(features[key], kinds[key]) for key in kinds)
            and features["image"].np_dtype == np.uint8
        ):
            raise UserError(f"{self.name} is not a set of 8-bit images with one class label each.")
        # Its builders fail in every way: network, checksum, archive and missing-package errors.
        with explained(f"Cannot download {self.name} through tensorflow-datasets", Exception):
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config)
        return builder

    def _splits(self, builder: Any) -> tuple[list[str], str]:
        """The training splits, then the test split, and what to say of an unusual choice."""
        if "train" not in builder.info.splits:
            raise UserError(f"{self.name} has no training images.")
        for split in "test", "validation":
            if split in builder.info.splits and min(self._column(builder, split, "label")) >= 0:
                remark = "" if split == "test" else "Its validation split is the test set here."
                return [*self._train_splits, split], remark
        return ["train[:80%]", "train[80%:]"], "It has no test set, so a fixed fifth serves as one."

    def _column(self, builder: Any, split: str, key: str) -> Iterator[Any]:
        tfds = _tfds()
        with explained(f"The files in {builder.data_dir} are damaged", tf.errors.OpError):
            dataset = builder.as_dataset(
                split=split,
                decoders=tfds.decode.PartialDecoding({key: True}),
                read_config=tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False),
            )
            fixed = None not in builder.info.features[key].shape
            for batch in dataset.batch(256 if fixed else 1).as_numpy_iterator():
                yield from batch[key]

    def _unknown(self, available: list[str]) -> UserError:
        places = f"under {self._data_dir}" if self._data_dir else "under --data_dir (not set)"
        known, path = {*BUILT_IN, *available}, Path(self._builder_name).expanduser()
        if path.is_file():
            return UserError(
                f"{path} is a file with no suffix. Name a table .csv, and arrays .npz."
            )
        if path.is_symlink():
            return UserError(f"Cannot read {path}: {broken_link(str(path))}.")
        return UserError(
            f"There is no data set {self._builder_name!r}: not as a folder, table or .npz file, "
            f"{places}, or in tensorflow-datasets. Built in are {', '.join(BUILT_IN)}."
            + suggestion(self._builder_name.lower(), sorted(known))
        )


def _tfds() -> Any:
    load_tensorflow()
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core.download import downloader

    # Otherwise a new builder asks Google for metadata.
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # noqa: SLF001
    downloader.MAX_RETRIES = 4  # Its own 10 keep an offline user for minutes.
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # It would warn of each retry.
    if not sys.stderr.isatty():
        tfds.disable_progress_bar()
    return tfds


def _original_order(split: str, count: int) -> list[int]:
    """The original position of each stored record.

    tensorflow-datasets sorts records by the MD5 of the split's name and their key, which in the
    built-in sets is that position. For sets with other keys this is just some fixed order.
    """
    return sorted(
        range(count),
        key=lambda i: hashlib.md5(f"{split}{i}".encode(), usedforsecurity=False).digest(),
    )
