"""A folder of pictures in train/<class>/ and test/<class>/."""

import contextlib
import functools
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from libml.data.images import common_shape, size_of
from libml.data.source import Contents, Reader, file_identity, number_classes
from libml.errors import UserError, explained

_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_LITTER = ("__macosx", "desktop.ini", "thumbs.db")
_ROLES = ("train", "test")


class FolderReader(Reader):
    """Classes are in the order of their names, and so are the files of each."""

    def __init__(self, path: Path) -> None:
        self.name = path.resolve().name
        self._path = path

    def identity(self) -> Any:
        files = [path for part in self._parts for path, _ in part]
        return file_identity(files), [path.name for path in _listing(self._path)]

    def read(self, image_size: int) -> Contents:
        parts = [[file for file in part if _is_picture(file[0])] for part in self._parts]
        paths = [path for part in parts for path, _ in part]
        sizes, grey = set(), True
        for path in paths:
            with _opened(path) as picture:
                # The base class reads the header alone; a PNG's own method would decode it.
                turned = Image.Image.getexif(picture).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
                sizes.add(size_of(picture)[::-1] if turned else size_of(picture))
                grey &= Image.getmodebase(picture.mode) == "L"
        labels = number_classes(*(np.array([label for _, label in part], str) for part in parts))
        shape = common_shape(sizes, grey, image_size)
        return Contents(shape, *labels, enumerate(map(_decode, paths)), self._unread())

    @functools.cached_property
    def _parts(self) -> list[list[tuple[Path, str]]]:
        """Each file with its class, for train and for test."""
        return [list(self._files(role)) for role in _ROLES]

    def _files(self, role: str) -> Iterator[tuple[Path, str]]:
        folders = [path for path in _listing(self._path) if path.name.lower() == role]
        if len(folders) != 1 or not folders[0].is_dir():
            raise UserError(f"{self._path} must have one folder {role}/, with a folder per class.")
        for entry in _listing(folders[0]):
            found = list(_files_under(entry))
            if entry.is_dir():
                if role == "train" and not any(map(_is_picture, found)):
                    raise UserError(f"{entry} has no pictures ({', '.join(_SUFFIXES)}).")
            elif _is_picture(entry):
                raise UserError(f"{entry} has no class. Move it into {role}/<class>/.")
            yield from ((path, _normal_name(entry)) for path in found)

    def _unread(self) -> str:
        """A remark on the folders and files that may hold images and are passed over."""
        unread = [p for p in _listing(self._path) if p.is_dir() and p.name.lower() not in _ROLES]
        unread += [path for part in self._parts for path, _ in part if not _is_picture(path)]
        names = ", ".join(str(path.relative_to(self._path)) for path in unread[:3])
        more = f" and {len(unread) - 3:,} more" if len(unread) > 3 else ""
        return f"Not read: {names}{more}." if unread else ""


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def _normal_name(path: Path) -> str:
    """macOS spells accented letters in its own way."""
    return unicodedata.normalize("NFC", path.name)


def _listing(folder: Path) -> list[Path]:
    paths = (p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in _LITTER)
    return sorted(paths, key=_normal_name)


def _files_under(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for child in _listing(path):
            yield from _files_under(child)
    else:
        yield path


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    """Pillow's decoders meet damage with many kinds of exception."""
    with explained(f"Cannot read the picture {path}", Exception), Image.open(path) as picture:
        yield picture


def _decode(path: Path) -> Image.Image:
    with _opened(path) as picture:
        return ImageOps.exif_transpose(picture)
