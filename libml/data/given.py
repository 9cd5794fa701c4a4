"""Images as a user hands them over: files, folders, tables, Pillow images and arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from libml.core.console import counted, warn
from libml.core.errors import UserError, explained
from libml.data.arrays import each_as_bytes
from libml.data.images import Fit, Picture, Shape, Sizing, conform, size_of
from libml.data.pictures import (
    Header,
    files_under,
    header,
    is_picture,
    listed,
    pixels_in,
    read_each,
)
from libml.data.readers.spreadsheet import SUFFIXES, CsvReader

Item = str | Picture  # A file's path, a Pillow image, or uint8 (height, width, channels).
_IMAGES = "x", "images"  # How the names of arrays of images begin.
_SINGLE = str, os.PathLike, Image.Image


def picture_files(given: str | os.PathLike[str]) -> list[str]:
    """The file itself, a folder's pictures at any depth by name, or a table's paths by row."""
    path = Path(given := os.path.expanduser(given))  # noqa: PTH111 (a Path drops a leading ./)
    with explained(f"Cannot read {given}"):
        if path.is_dir():
            files = list(files_under(given))
            pictures = list(filter(is_picture, files))
        else:
            path.stat()
            files = pictures = (
                CsvReader(path).paths() if path.suffix.lower() in SUFFIXES else [given]
            )
    if not pictures:
        raise UserError(f"There is no picture in {given}.")
    if len(pictures) < len(files):
        others = [file for file in files if not is_picture(file)]
        warn(f"Not read, as not named like pictures: {others[0]} ({len(others):,} in all).")
    return pictures


def items_of(key: str, images: Any) -> list[Item] | None:
    """The single pictures; None if the images are, or make, one array of numbers."""
    if isinstance(images, _SINGLE):
        images = [images]
    elif hasattr(images, "__array__"):
        if (images := np.asarray(images)).dtype.kind not in "OU" or images.ndim != 1:
            return None
    elif not isinstance(images, Iterable):
        return None
    given = list(images)
    arrays = [np.asarray(one) for one in given if not isinstance(one, _SINGLE)]
    alike = len({(array.shape, array.dtype) for array in arrays}) <= 1
    if alike and len(arrays) == len(given) and isinstance(images, Sequence):
        return None
    scaled, items = iter(each_as_bytes(key, arrays)), list[Item]()
    for one in given:
        if isinstance(one, str | os.PathLike):
            items += picture_files(one)
        else:
            items.append(one if isinstance(one, Image.Image) else next(scaled))
    if not items:
        raise ValueError(f"{key} is empty.")
    return items


def pixels_of(items: list[Item], shape: Shape, fit: Fit) -> Iterator[np.ndarray]:
    """Each as in training. A file that cannot be read is an error, so that no row is missing."""
    read = pixels_in(shape, fit)
    files = _read_all(items, read)
    for item in items:
        if isinstance(item, str):
            yield next(files)
        else:
            yield conform(item, shape, fit) if isinstance(item, np.ndarray) else read(item)


def stacked(given: Mapping[str, Any], sizing: Sizing) -> dict[str, Any]:
    """The arguments of `Model.train`, with lists of pictures brought to one shape."""
    with explained("Cannot use the images", ValueError, OSError):
        parts = {
            key: items_of(key, value) for key, value in given.items() if key.startswith(_IMAGES)
        }
        if not any(parts.values()):
            return dict(given)
        lists = {
            key: items or [*each_as_bytes(key, list(np.asarray(given[key])))]
            for key, items in parts.items()
        }
        kinds = [kind for items in lists.values() for kind in _headers(items)]
        shape = sizing.shape_for([kind.size for kind in kinds], all(kind.grey for kind in kinds))
        row = np.dtype((np.uint8, shape))
        return dict(given) | {
            key: np.fromiter(counted(pixels_of(items, shape, sizing.fit), len(items), key), row)
            for key, items in lists.items()
        }


def _headers(items: list[Item]) -> Iterator[Header]:
    yield from _read_all(items, header)
    for item in items:
        if isinstance(item, np.ndarray):
            yield Header(size_of(item), item.shape[-1] == 1)
        elif isinstance(item, Image.Image):
            yield header(item)


def _read_all(items: list[Item], read: Any) -> Iterator[Any]:
    unreadable: dict[str, str] = {}
    for _, result in read_each((i for i in items if isinstance(i, str)), read, unreadable):
        if unreadable:
            break
        yield result
    if unreadable:
        raise UserError(listed(unreadable))
