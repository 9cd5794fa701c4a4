"""What a reader of one data format provides, and the decoded data that the cache makes of it."""

import abc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from libml.data.images import Shape
from libml.errors import UserError

UNLABELED = -1


@dataclass(frozen=True)
class Contents:
    """A data set on its way into the cache. Rows are the training images, then the test images."""

    shape: Shape
    classes: list[str]
    train_labels: np.ndarray
    test_labels: np.ndarray
    pictures: Iterator[tuple[int, Image.Image | np.ndarray]]  # (row, picture), in any order.
    remark: str = ""  # Shown at the start of every run.


@dataclass(frozen=True)
class Source:
    """A decoded data set. Images are memory-mapped uint8, (images, height, width, channels)."""

    classes: list[str]
    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    remark: str
    digest: str  # Of the pixels, labels and class names, wherever they were read from.


class Reader(abc.ABC):
    """One data set in one format."""

    name: str

    @abc.abstractmethod
    def identity(self) -> Any:
        """JSON that is quick to compute and changes whenever the data does."""

    @abc.abstractmethod
    def read(self, image_size: int) -> Contents:
        """Open the data. An `image_size` of 0 leaves the size to `common_shape`."""

    def stored_split(self, seed: int, size: int) -> np.ndarray | None:
        """The positions of a labelled split that comes with the data, if there is one."""
        return None


def file_identity(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """The name, size and time of change of each file."""
    stats = ((path.absolute(), path.stat()) for path in paths)
    return [(str(path), stat.st_size, stat.st_mtime_ns) for path, stat in stats]


def number_classes(train: np.ndarray, test: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Class names in sorted order, and both sets of labels as class numbers. -1 stays -1."""
    known = train.astype(str) != str(UNLABELED)
    classes = np.unique(train[known])
    if len(strangers := np.setdiff1d(test, classes)):
        listed = ", ".join(map(str, strangers[:5]))
        hint = " A label of -1 marks an unlabelled image." * ("-1" in strangers.astype(str))
        raise UserError(f"The test set has labels that no training image has: {listed}.{hint}")
    numbers = np.where(known, np.searchsorted(classes, train), UNLABELED)
    return [str(name) for name in classes], numbers, np.searchsorted(classes, test)
