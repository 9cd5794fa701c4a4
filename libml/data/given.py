"""Images as a user hands them over: files, folders, tables, Pillow images and arrays."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from libml.data.arrays import as_images, window_for
from libml.data.decoders import Header, given
from libml.data.images import Picture, Shape, Sizing
from libml.data.importers.flags import ReadingFlags
from libml.data.importers.npz import LEVELS_KEY
from libml.data.importers.roles import HELD_OUT, POOL, role_of
from libml.data.importers.sheets import SUFFIXES
from libml.data.importers.table import TableImporter
from libml.data.pictures import glimpse, listed, pixels_in, try_each
from libml.data.survey import losses, remarks, settled
from libml.data.tags import Label
from libml.data.walk import composed, files_under, is_broken_link, is_picture_file
from libml.data.window import IntensityWindow
from libml.utils.console import counted, warn
from libml.utils.errors import UserError, explained

Item = str | Picture  # A file's path, a Pillow image, or an array of (height, width, bands).
_IMAGES = "x", "images"  # How the names of arrays of images begin.
_SINGLE = str, os.PathLike, Image.Image


def picture_files(place: str | os.PathLike[str], flags: ReadingFlags | None = None) -> list[str]:
    """The file itself, a folder's pictures at any depth by name, or a table's paths by row."""
    path = Path(place := os.path.expanduser(place))  # noqa: PTH111 (a Path drops a leading ./)
    with explained(f"Cannot read {place}"):
        if path.is_dir():
            files = list(files_under(place))
            pictures = [file for file in files if is_picture_file(file) or is_broken_link(file)]
        else:
            path.stat()
            table = path.suffix.lower() in SUFFIXES
            files = pictures = (
                TableImporter(path, flags or ReadingFlags()).paths() if table else [place]
            )
    others = sorted(set(files).difference(pictures))
    if not pictures:
        such = f" Files such as {others[0]} are not read." if others else ""
        raise UserError(f"There is no picture in {place}.{such}")
    if others:
        warn(f"Not read, as not named like pictures: {others[0]} ({len(others):,} in all).")
    return pictures


def answers_in(place: str, flags: ReadingFlags) -> dict[str, Label]:
    """People's labels by file, if the place is a table of our own. Held-out rows give none."""
    if not ((path := Path(place).expanduser()).is_file() and path.suffix.lower() in SUFFIXES):
        return {}
    importer = TableImporter(path, flags)
    importer.labels_needed = False
    if not importer.is_ours():
        return {}
    rows = (pair for pair in importer.rows if role_of(pair[1].split) not in (POOL, *HELD_OUT))
    return {file: row.tags or composed(row.label) for file, row in rows if row.label}


def items_of(key: str, images: Any) -> list[Item] | None:
    """The single pictures; None if the images are, or make, one array of numbers."""
    if isinstance(images, _SINGLE):
        images = [images]
    elif hasattr(images, "__array__"):
        if (images := np.asarray(images)).dtype.kind not in "OU" or images.ndim != 1:
            return None
    elif not isinstance(images, Iterable):
        return None
    each = list(images)
    arrays = [np.asarray(one) for one in each if not isinstance(one, _SINGLE)]
    alike = len({(array.shape, array.dtype) for array in arrays}) <= 1
    if alike and len(arrays) == len(each) and isinstance(images, Sequence):
        return None
    items = list[Item]()
    for one in each:
        if isinstance(one, str | os.PathLike):
            items += picture_files(one)
        else:
            items.append(one if isinstance(one, Image.Image) else _image(key, one))
    if not items:
        raise ValueError(f"{key} is empty.")
    return items


class Pictures:
    """Some items with their headers. Files that cannot be read go to `unreadable`."""

    def __init__(self, items: Sequence[Item], sizing: Sizing) -> None:
        self.unreadable: dict[str, str] = {}
        self.items, self.sizing = items, sizing
        self.headers: dict[int, Header] = dict(self._each(range(len(items)), lambda p: p.header))

    def settle(self, keys: Iterable[int]) -> None:
        """Find from those items what `sizing` leaves open."""
        headers = {key: self.headers[key] for key in keys if key in self.headers}

        def load(keys: list[int]) -> Iterator[Picture]:
            return (picture for _, picture in self._each(keys, glimpse, at_once=4))

        self.sizing = self.sizing._replace(window=settled(self.sizing.window, headers, load))

    def as_for_a_run(self, shape: Shape) -> None:
        """Keep the run's levels, and warn of what those do not cover."""
        run, named = self.sizing.window, self.named()
        files = [key for key in self.headers if not isinstance(self.items[key], np.ndarray)]
        self.settle(files)
        window = self.sizing.window
        if window.pixel_range != run.pixel_range:
            warn(f"The run was trained on 8-bit images. {next(remarks(window, [*named.values()]))}")
        for text in losses(self.sizing, shape, run, named):
            warn(text)

    def named(self) -> dict[str, Header]:
        """By path, or by position."""
        names = (i if isinstance(i := self.items[k], str) else f"image {k}" for k in self.headers)
        return dict(zip(names, self.headers.values(), strict=True))

    def pixels(self, shape: Shape, keys: Sequence[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Those of the items that can be read, as in training, each after its position."""
        arrays = [item for item in self.items if isinstance(item, np.ndarray)]
        by_type = {
            dtype: window_for("images", [a for a in arrays if a.dtype == dtype], self.sizing.window)
            for dtype in {array.dtype for array in arrays}
        }
        own = {t: pixels_in(shape, self.sizing._replace(window=one)) for t, one in by_type.items()}
        return self._each(keys, pixels_in(shape, self.sizing), by_type=own)

    def every(self, shape: Shape) -> Iterator[np.ndarray]:
        """The same pixels, but an unreadable file is an error, so that no row is missing."""
        for _, pixels in self.pixels(shape, list(self.headers)):
            if self.unreadable:
                break
            yield pixels
        if self.unreadable:
            raise UserError(listed(self.unreadable))

    def _each(
        self,
        keys: Sequence[int],
        read: Any,
        by_type: Mapping[Any, Any] | None = None,
        **options: int,
    ) -> Iterator[tuple[int, Any]]:
        paths = [item for key in keys if isinstance(item := self.items[key], str)]
        files = try_each(paths, read, self.unreadable, self.sizing.window, **options)
        for key in keys:
            if not isinstance(item := self.items[key], str):
                yield key, (by_type or {}).get(getattr(item, "dtype", None), read)(given(item))
            elif (result := next(files)[1]) is not None:
                yield key, result


def stacked(arguments: Mapping[str, Any], sizing: Sizing) -> dict[str, Any]:
    """The arguments of `Model.train`, with lists of pictures brought to one shape."""
    with explained("Cannot use the images", ValueError, OSError):
        keys = sorted((key for key in arguments if key.startswith(_IMAGES)), key=_is_held_out)
        parts = {key: items_of(key, arguments[key]) for key in keys}
        if not any(parts.values()):
            return dict(arguments)
        lists = {k: items or [_image(k, one) for one in arguments[k]] for k, items in parts.items()}
        pictures = Pictures([item for items in lists.values() for item in items], sizing)
        trained = sum(len(items) for key, items in lists.items() if not _is_held_out(key))
        pictures.settle(np.random.default_rng(0).permutation(trained).tolist())
        window, named = pictures.sizing.window, pictures.named()
        grey = all(window.is_grey(header.bands) for header in named.values())
        shape = sizing.shape_for([header.size for header in pictures.headers.values()], grey)
        lost = losses(pictures.sizing, shape, sizing.window, named)
        for text in (*remarks(window, [*named.values()]), *lost):
            warn(text)
        total, row = sum(map(len, lists.values())), np.dtype((np.uint8, shape))
        pixels = np.fromiter(counted(pictures.every(shape), total, "decoding"), row)
        arrays = np.split(pixels, np.cumsum([len(items) for items in lists.values()])[:-1])
        found = {LEVELS_KEY: list(window)} if window != IntensityWindow() else {}
        return dict(arguments) | dict(zip(lists, arrays, strict=True)) | found


def _image(key: str, array: Any) -> np.ndarray:
    return as_images(key, np.asarray(array)[None])[0]


def _is_held_out(key: str) -> bool:
    return key.endswith(("_valid", "_test"))
