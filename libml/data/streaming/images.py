"""A streamed data set's images: whole for evaluation, and cropped at random for training."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from libml.backend.hardware import cores
from libml.data.decoders import Opened
from libml.data.encoded import Files
from libml.data.images import MOST_PIXELS, Picture, Shape, Sizing
from libml.data.pictures import listed, pixels_in, try_opening
from libml.data.streaming import crops, jpeg
from libml.utils.console import warn
from libml.utils.errors import UserError
from libml.utils.rows import in_chunks

_GREY = 128  # In place of a picture that is skipped.
# Further threads hide the wait for files. Each takes so few at once that their memory is reused.
_THREADS_A_CORE, _AT_ONCE = 3, 32


@dataclass(frozen=True)
class StreamedImages:
    """`count` of the files from `first` on. Indexing gives the pixels that `predict` sees."""

    files: Files
    first: int
    count: int
    sizing: Sizing
    crop_area: float
    skip_unreadable: bool
    _warned: set[str] = field(default_factory=set, init=False)
    dtype = np.dtype(np.uint8)

    @property
    def shape(self) -> tuple[int, ...]:
        """(images, height, width, bands)."""
        return self.count, *self._form

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: Any) -> np.ndarray:
        rows = np.asarray(range(self.count)[index] if isinstance(index, slice) else index, int)
        distinct, places = np.unique(rows, return_inverse=True)
        whole = self._decoded(distinct, lambda _, picture: picture, self.sizing)
        return whole[places.reshape(rows.shape)]

    def crops(self, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Of those rows, each by its own `crops.DRAWS` random numbers."""
        found = np.empty((len(rows), *self._form), np.uint8)

        def left_over(some: np.ndarray) -> np.ndarray:
            done = self._crop_jpegs(self._read(rows[some]), draws[some], found[some[0] :])
            return np.delete(some, done)

        with ThreadPoolExecutor(_THREADS_A_CORE * cores()) as threads:
            rest = [*threads.map(left_over, in_chunks(len(rows), _AT_ONCE) if len(rows) else ())]
        if len(others := np.concatenate([rows[:0], *rest])):
            found[others] = self._crop_any(rows[others], draws[others])
        return found

    def _read(self, rows: np.ndarray) -> list[bytes]:
        """Nothing for a file that fails. `_crop_any` then names the cause."""
        encoded = [b""] * len(rows)
        for place, row in enumerate(() if self.sizing.window.chosen else rows.tolist()):
            with contextlib.suppress(OSError):
                encoded[place] = self.files.read(self.first + row)
        return encoded

    def _crop_jpegs(self, encoded: list[bytes], draws: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Puts the crops of plain JPEGs into `found`, and returns their positions."""
        sizes = np.array([jpeg.plain_size(one) or (0, 0) for one in encoded])
        plain = np.flatnonzero(sizes.all(axis=1) & (sizes.prod(axis=1) <= MOST_PIXELS))
        if not len(plain):
            return plain
        boxes = self._boxes(sizes[plain], draws[plain])
        whole, pixels = jpeg.cropped([encoded[n] for n in plain], boxes, self._form[0])
        found[plain[whole]] = pixels
        return plain[whole]

    def _crop_any(self, rows: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """The same for any picture that `predict` reads."""

        def cropped(place: int, picture: Opened) -> Opened:
            ((top, left, height, width),) = self._boxes(
                np.array([picture.header.size]), draws[[place]]
            ).tolist()  # Pillow's `crop` refuses NumPy's integers.

            def load() -> Picture:
                if isinstance(whole := picture.load(), np.ndarray):
                    return whole[top : top + height, left : left + width]
                return whole.crop((left, top, left + width, top + height))

            return picture._replace(load=load)

        return self._decoded(rows, cropped, self.sizing._replace(fit="stretch"))

    def _decoded(
        self, rows: np.ndarray, changed: Callable[[int, Opened], Opened], sizing: Sizing
    ) -> np.ndarray:
        pixels, unreadable = pixels_in(self._form, sizing), dict[str, str]()

        @contextlib.contextmanager
        def opened(place: int, row: int) -> Iterator[Opened]:
            with self.files.opened(row, sizing.window) as picture:
                if picture.header.deep and not sizing.window.span:
                    raise ValueError("it has more than 8 bits, unlike most. Pass --pixel_range")
                yield changed(place, picture)

        numbered = enumerate((self.first + rows).tolist())
        named = ((self.files.name(row), opened(place, row)) for place, row in numbered)
        found = np.full((len(rows), *self._form), _GREY, np.uint8)
        for place, (_, one) in enumerate(try_opening(named, pixels, unreadable)):
            if one is not None:
                found[place] = one
        self._report(unreadable)
        return found

    def _report(self, unreadable: dict[str, str]) -> None:
        if unreadable and not self.skip_unreadable:
            raise UserError(
                f"{listed(unreadable)}\nTo go on with a grey picture in place of each such file, "
                "give the same command with --skip_unreadable."
            )
        if new := {name: cause for name, cause in unreadable.items() if name not in self._warned}:
            self._warned.update(new)
            warn(f"{listed(new)}\nA grey picture takes the place of each.")

    def _boxes(self, sizes: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return crops.boxes(sizes, draws, self.crop_area, self.sizing.fit == "stretch")

    @property
    def _form(self) -> Shape:
        assert self.sizing.shape
        return self.sizing.shape
