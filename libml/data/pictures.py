"""Decodes picture files on all cores, and says why one cannot be read."""

import contextlib
import errno
import itertools
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, UnidentifiedImageError

from libml.backend.hardware import cores
from libml.data.decoders import FORMATS, Header, Opened, opened
from libml.data.images import MOST_PIXELS, Picture, Shape, Sizing, as_picture, conform, size_of
from libml.data.profiles import to_srgb
from libml.data.window import IntensityWindow
from libml.utils.errors import UserError

_PASSING = (errno.EIO, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ESTALE, errno.ETIMEDOUT)
_AT_ONCE, _MOST_THREADS, _MOST_LISTED = 256, 16, 100
_STRIP, _MOST_GLIMPSED = 1 << 24, 50_000_000  # Pixels.
_SIGNS = {"a video or a broken HEIC": (4, b"ftyp"), "PDF": (0, b"%PDF"), "HTML or SVG": (0, b"<")}

Result = TypeVar("Result")
Opening = tuple[str, contextlib.AbstractContextManager[Opened]]  # With its path or name.


def pixels_in(shape: Shape, sizing: Sizing) -> Callable[[Opened], np.ndarray]:
    """The one way from a picture to a network's input, in training and in prediction."""
    window = sizing.window

    def conformed(picture: Picture, shape: Shape) -> np.ndarray:
        return conform(_in_8_bits(picture, shape[2], window), shape, sizing.fit)

    def pixels(opened: Opened) -> np.ndarray:
        picture = opened.load()
        if opened.inverted:
            picture = sum(window.span or ()) - np.asarray(picture)
        if not opened.profile or opened.header.bands < 3 or window.chosen or window.is_early:
            return conformed(picture, shape)
        if isinstance(picture, Image.Image) and picture.mode == "CMYK":
            transform = to_srgb(opened.profile, "CMYK")
            return conformed(transform.apply(picture) if transform else picture, shape)
        if not (transform := to_srgb(opened.profile, "RGB")):
            return conformed(picture, shape)
        small = as_picture(conformed(picture, (*shape[:2], 3)))  # It has far fewer pixels.
        return conform(transform.apply(small), shape)

    return pixels


def glimpse(opened: Opened) -> Picture:
    """The picture, to find levels from. Of a huge one, only every so many pixels are kept."""
    picture, (height, width) = opened.load(), opened.header.size
    if (stride := math.ceil(math.sqrt(height * width / _MOST_GLIMPSED))) <= 1:
        return picture
    if isinstance(picture, np.ndarray):
        return picture[::stride, ::stride].copy()
    size = math.ceil(width / stride), math.ceil(height / stride)
    return picture.resize(size, Image.Resampling.NEAREST)


def _in_8_bits(picture: Picture, channels: int, window: IntensityWindow) -> Picture:
    """A large one is converted strip by strip, since that makes several copies, some of floats."""
    (height, width), mode = size_of(picture), "L" if channels == 1 else "RGB"
    plain = isinstance(picture, Image.Image) and picture.mode == mode and not window.chosen
    if height * width <= _STRIP or (plain and "transparency" not in getattr(picture, "info", ())):
        return window.applied(picture)
    whole, rows = Image.new(mode, (width, height)), max(_STRIP // width, 1)
    for top in range(0, height, rows):
        end = min(top + rows, height)
        box = 0, top, width, end
        strip = picture[top:end] if isinstance(picture, np.ndarray) else picture.crop(box)
        pixels = conform(window.applied(strip), (end - top, width, channels))
        whole.paste(as_picture(pixels), (0, top))
    return whole


class _Budget:
    """Lets threads decode at once only as much as one colour picture at the limit."""

    def __init__(self) -> None:
        self._left, self._changed = 3 * MOST_PIXELS, threading.Condition()

    @contextlib.contextmanager
    def spent_on(self, header: Header) -> Iterator[None]:
        cost = min(math.prod(header.size) * max(header.bands, 3), 3 * MOST_PIXELS)
        with self._changed:
            self._changed.wait_for(lambda: cost <= self._left)
            self._left -= cost
        try:
            yield
        finally:
            with self._changed:
                self._left += cost
                self._changed.notify_all()


def read_each(
    paths: Iterable[str],
    read: Callable[[Opened], Result],
    unreadable: dict[str, str],
    window: IntensityWindow,
    at_once: int = _AT_ONCE,
) -> Iterator[tuple[str, Result]]:
    """Each path with what `read` makes of its picture, in order. Failures go to `unreadable`."""
    tried = try_each(paths, read, unreadable, window, at_once)
    return ((path, result) for path, result in tried if result is not None)


def try_each(
    paths: Iterable[str],
    read: Callable[[Opened], Result],
    unreadable: dict[str, str],
    window: IntensityWindow,
    at_once: int = _AT_ONCE,
) -> Iterator[tuple[str, Result | None]]:
    """The same, with None for each failure."""
    return try_opening(((path, opened(path, window)) for path in paths), read, unreadable, at_once)


def try_opening(
    pictures: Iterable[Opening],
    read: Callable[[Opened], Result],
    unreadable: dict[str, str],
    at_once: int = _AT_ONCE,
) -> Iterator[tuple[str, Result | None]]:
    """The same for pictures that are opened in any way."""
    budget = _Budget()

    def attempt(one: Opening) -> Result | None:
        path, opening = one
        try:
            with opening as picture, budget.spent_on(picture.header):
                return read(picture)
        except Exception as error:  # Decoders meet damage with many kinds of exception.
            unreadable[path] = _cause(path, error)
            return None

    remaining = iter(pictures)
    with ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as threads:
        while chunk := list(itertools.islice(remaining, at_once)):
            # Pillow warns above its limit and of odd metadata, and refuses twice its limit.
            usual, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MOST_PIXELS // 2
            try:
                with warnings.catch_warnings(action="ignore"):
                    results = list((threads.map if len(chunk) > 1 else map)(attempt, chunk))
            finally:
                Image.MAX_IMAGE_PIXELS = usual
            yield from zip((path for path, _ in chunk), results, strict=True)


def _cause(path: str, error: Exception) -> str:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) in _PASSING:
        raise UserError(f"Cannot read {path} just now: {error!r}") from error  # Not to be cached.
    if isinstance(error, Image.DecompressionBombError):
        return f"it has more than {MOST_PIXELS:,} pixels, which is the limit"
    if isinstance(error, UnidentifiedImageError) and Path(path).exists():
        return _unidentified(Path(path))
    if isinstance(error, FileNotFoundError) and Path(path).is_symlink():
        return broken_link(path)
    return str(getattr(error, "strerror", None) or error) or type(error).__name__


def _unidentified(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(256)
    kinds = [kind for kind, (place, sign) in _SIGNS.items() if start[place:].startswith(sign)]
    with contextlib.suppress(Exception), Image.open(path) as other:
        kinds = [str(other.format)]
    if kinds:
        return f"it is {kinds[0]}, which is not read. Convert it to PNG, JPEG or TIFF"
    return f"it does not begin like any of {', '.join(FORMATS)}, DICOM" if start else "it is empty"


def broken_link(path: str) -> str:
    """The cause for a link that leads nowhere."""
    return f"it is a link to {Path(path).readlink()}, which does not exist"


def listed(unreadable: Mapping[str, str]) -> str:
    """A count, and then a line for each file."""
    lines = [f"  {path}: {cause}" for path, cause in sorted(unreadable.items())]
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"  and {len(lines) - _MOST_LISTED:,} more"]
    count = f"{len(unreadable):,} image{'s' * (len(unreadable) > 1)}"
    return "\n".join([f"{count} cannot be read:", *lines])
