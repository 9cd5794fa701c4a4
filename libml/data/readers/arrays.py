"""Data held in arrays: an .npz file, and scikit-learn's digits."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from libml.data.images import common_shape
from libml.data.source import Contents, Reader, file_identity, number_classes
from libml.errors import explained
from libml.files import read_npz

_KEYS = ("x_train", "y_train", "x_test", "y_test")


class NpzReader(Reader):
    """A file of x_train, y_train, x_test and y_test."""

    def __init__(self, path: Path) -> None:
        self.name = path.stem
        self._path = path

    def identity(self) -> Any:
        return file_identity([self._path])

    def read(self, image_size: int) -> Contents:
        with explained(f"Cannot use {self._path}", ValueError):
            return _contents(read_npz(self._path, _KEYS), image_size)


class DigitsReader(Reader):
    """The 1797 digits of Alpaydin and Kaynak, enlarged to 16x16; 500 are the test set."""

    name = "digits"

    def identity(self) -> Any:
        return self.name

    def read(self, image_size: int) -> Contents:
        # Imported here because it takes seconds, which a run on cached data need not wait.
        from sklearn.datasets import load_digits
        from sklearn.model_selection import train_test_split

        digits = load_digits()
        small = map(Image.fromarray, np.rint(digits.images * (255 / 16)).astype(np.uint8))
        x = np.stack([np.asarray(one.resize((16, 16), Image.Resampling.BILINEAR)) for one in small])
        y = digits.target
        parts = train_test_split(np.arange(len(y)), test_size=500, stratify=y, random_state=0)
        train, test = map(np.sort, parts)
        arrays = x[train], y[train], x[test], y[test]
        return _contents(dict(zip(_KEYS, arrays, strict=True)), image_size)


def _contents(arrays: dict[str, np.ndarray], image_size: int) -> Contents:
    images, labels = [], []
    for part in "train", "test":
        images.append(_images(f"x_{part}", arrays[f"x_{part}"]))
        labels.append(_labels(f"y_{part}", arrays[f"y_{part}"], len(images[-1])))
    if images[0].shape[1:] != images[1].shape[1:]:
        raise ValueError(f"x_train is {images[0].shape} but x_test is {images[1].shape}.")
    if labels[0].dtype.kind != labels[1].dtype.kind:
        raise ValueError("one of y_train and y_test holds numbers and the other text.")
    _, height, width, channels = images[0].shape
    shape = common_shape([(height, width)], channels == 1, image_size)
    pictures = enumerate(itertools.chain(*_to_bytes(images)))
    return Contents(shape, *number_classes(*labels), pictures)


def _images(key: str, array: np.ndarray) -> np.ndarray:
    images = array[..., None] if array.ndim == 3 else array
    if images.ndim != 4 or images.shape[-1] not in (1, 3, 4) or not images.size:
        raise ValueError(
            f"{key} has shape {array.shape}, not (images, height, width) or "
            "(images, height, width, channels) with 1, 3 or 4 channels."
        )
    if images.dtype.kind not in "buif":
        raise ValueError(f"{key} holds {images.dtype}, not numbers.")
    return images


def _to_bytes(parts: list[np.ndarray]) -> list[np.ndarray]:
    """Pixels may run from 0 to 255 or, as is usual for floats, from 0 to 1."""
    if all(part.dtype == np.uint8 for part in parts):
        return parts
    in_unit_range = set()
    for key, part in zip(("x_train", "x_test"), parts, strict=True):
        low, high = part.min(), part.max()
        # Floats that end a little above 1 are on neither scale, and would come out black.
        if not (low >= 0 and high <= 255) or (part.dtype.kind == "f" and 1 < high < 16):
            raise ValueError(f"{key} has values from {low} to {high}, not 0 to 255 or 0 to 1.")
        in_unit_range.add(bool(high <= 1))
    if len(in_unit_range) > 1:
        raise ValueError("one of x_train and x_test runs from 0 to 1 and the other goes above 1.")
    scale = np.float32(255 if in_unit_range.pop() else 1)
    return [np.rint(part * scale).astype(np.uint8) for part in parts]


def _labels(key: str, array: np.ndarray, count: int) -> np.ndarray:
    if array.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"{key} has shape {array.shape}, not one label for each of {count} images."
        )
    if array.dtype.kind in "SU":
        return array.ravel().astype(str)
    if array.dtype.kind not in "buif" or not (np.isfinite(array) & (array == array.round())).all():
        raise ValueError(f"{key} must hold whole numbers or names.")
    return array.ravel().astype(np.int64)
