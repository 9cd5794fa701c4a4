"""Finds picture files, and decodes them on all cores."""

import errno
import itertools
import os
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from libml.core.errors import UserError
from libml.data.images import MOST_PIXELS, Fit, Shape, conform, size_of

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
JPEG = ".jpg", ".jpeg", ".jpe", ".jfif"
# Pillow cannot read HEIC. Such a photo is to be listed as unreadable, not passed over.
_SUFFIXES = (
    *JPEG,
    *(".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".pgm", ".ppm", ".avif", ".heic", ".heif"),
)
_LITTER = ("__macosx", "__pycache__", "@eadir", "desktop.ini", "thumbs.db")
_PASSING = (errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ESTALE, errno.ETIMEDOUT)
_AT_ONCE, _MOST_THREADS, _MOST_LISTED = 256, 16, 100

Result = TypeVar("Result")


class Header(NamedTuple):
    """What a picture will be like once it is decoded and upright."""

    size: tuple[int, int]  # Height, width.
    grey: bool


def is_picture(path: str) -> bool:
    """Whether the name is that of a picture."""
    return path.lower().endswith(_SUFFIXES)


def composed(name: str) -> str:
    """macOS spells accented letters in its own way."""
    return unicodedata.normalize("NFC", name)


def listing(folder: Path | str) -> list[os.DirEntry[str]]:
    """What is in a folder, by name, without hidden files and what desktops leave there."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if e.name[0] != "." and e.name.lower() not in _LITTER]
    return sorted(kept, key=lambda entry: composed(entry.name))


def files_under(folder: Path | str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """The files at any depth. Links are followed, but not in circles."""
    if (real := os.path.realpath(folder)) not in above:
        for entry in listing(folder):
            yield from files_under(entry.path, (*above, real)) if entry.is_dir() else [entry.path]


def header(picture: Image.Image) -> Header:
    """Read without decoding."""
    # The base class reads the header alone; a PNG's own method would decode it.
    turned = Image.Image.getexif(picture).get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    # Pillow gives a TIFF's upright size already.
    size = size_of(picture)[:: -1 if turned and picture.format != "TIFF" else 1]
    return Header((size[0], size[1]), Image.getmodebase(picture.mode) == "L")


def pixels_in(shape: Shape, fit: Fit) -> Callable[[Image.Image], np.ndarray]:
    """The one way from a file to a network's input, in training and in prediction."""

    def pixels(picture: Image.Image) -> np.ndarray:
        picture.load()
        return conform(ImageOps.exif_transpose(picture), shape, fit)

    return pixels


def read_each(
    paths: Iterable[str], read: Callable[[Image.Image], Result], unreadable: dict[str, str]
) -> Iterator[tuple[str, Result]]:
    """Each path with what `read` makes of its picture, in order. Failures go to `unreadable`."""

    def attempt(path: str) -> Result | None:
        try:
            with Image.open(path, formats=_FORMATS) as picture:
                return read(picture)
        except Exception as error:  # Pillow's decoders meet damage with many kinds of exception.
            unreadable[path] = _cause(path, error)
            return None

    remaining = iter(paths)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        while chunk := list(itertools.islice(remaining, _AT_ONCE)):
            # Pillow warns above its limit and of odd metadata, and refuses twice its limit.
            usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_PIXELS // 2
            try:
                with warnings.catch_warnings(action="ignore"):
                    results = list(threads.map(attempt, chunk))
            finally:
                Image.MAX_IMAGE_PIXELS = usual
            yield from ((p, r) for p, r in zip(chunk, results, strict=True) if r is not None)


def _cause(path: str, error: Exception) -> str:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) in _PASSING:
        raise UserError(f"Cannot read {path} just now: {error!r}") from error  # Not to be cached.
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than {MOST_PIXELS:,} pixels, which is the limit"
    if isinstance(error, UnidentifiedImageError):
        return f"it is damaged, or is not one of {', '.join(_FORMATS)}"
    return str(getattr(error, "strerror", None) or error) or type(error).__name__


def listed(unreadable: Mapping[str, str]) -> str:
    """A count, and then a line for each file."""
    lines = [f"  {path}: {cause}" for path, cause in sorted(unreadable.items())]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED:,} more"]
    count = f"{len(unreadable):,} image{'s' * (len(unreadable) > 1)}"
    return "\n".join([f"{count} cannot be read:", *lines])
