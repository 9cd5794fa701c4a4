"""A folder of pictures in train/<class>/ and test/<class>/."""

import contextlib
import functools
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from libml.data.images import common_shape
from libml.data.source import Contents, Reader, file_identity, number_classes
from libml.errors import UserError, explained

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")


class FolderReader(Reader):
    """Classes are in the order of their names, and so are the files of each."""

    def __init__(self, path: Path) -> None:
        self.name = path.resolve().name
        self._path = path

    def identity(self) -> Any:
        return file_identity(path for part in self._parts for path, _ in part)

    def read(self, image_size: int) -> Contents:
        paths = [path for part in self._parts for path, _ in part]
        sizes, grey = set(), True
        for path in paths:
            with _opened(path) as picture:
                # The base class reads the header alone; a PNG's own method would decode it.
                turned = Image.Image.getexif(picture).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                sizes.add(picture.size if turned else picture.size[::-1])
                grey &= Image.getmodebase(picture.mode) == "L"
        labels = [np.array([label for _, label in part]) for part in self._parts]
        shape = common_shape(sizes, grey, image_size)
        return Contents(shape, *number_classes(*labels), enumerate(map(_decode, paths)))

    @functools.cached_property
    def _parts(self) -> list[list[tuple[Path, str]]]:
        """Each picture with its class, for train and for test."""
        return [list(self._pictures(role)) for role in ("train", "test")]

    def _pictures(self, role: str) -> Iterator[tuple[Path, str]]:
        folders = [path for path in _listing(self._path) if path.name.lower() == role]
        if len(folders) != 1 or not folders[0].is_dir():
            raise UserError(f"{self._path} must have one folder {role}/, with a folder per class.")
        for entry in _listing(folders[0]):
            if entry.is_dir():
                if not (found := list(_pictures_under(entry))) and role == "train":
                    raise UserError(f"{entry} has no pictures ({', '.join(_SUFFIXES)}).")
                yield from ((path, _normal_name(entry)) for path in found)
            elif entry.suffix.lower() in _SUFFIXES:
                raise UserError(f"{entry} has no class. Move it into {role}/<class>/.")


def _normal_name(path: Path) -> str:
    """macOS spells accented letters in its own way."""
    return unicodedata.normalize("NFC", path.name)


def _listing(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(visible, key=_normal_name)


def _pictures_under(folder: Path) -> Iterator[Path]:
    for path in _listing(folder):
        if path.suffix.lower() in _SUFFIXES:
            yield path
        elif path.is_dir():
            yield from _pictures_under(path)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    damage = ValueError, SyntaxError, Image.DecompressionBombError
    with explained(f"Cannot read the picture {path}", *damage), Image.open(path) as picture:
        yield picture


def _decode(path: Path) -> Image.Image:
    with _opened(path) as picture:
        return ImageOps.exif_transpose(picture)
