"""The images of a pile: their files, what identifies them, and their features."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libml.data.dataset import Dataset
from libml.data.reuse import content_hash, content_hashes
from libml.data.settings import DataSettings
from libml.embeddings.space import EmbeddingSpace
from libml.labelling.opening import saved_as_pictures, space_of
from libml.labelling.record.identities import File
from libml.networks.siglip import Siglip
from libml.utils.errors import UserError


def files_of(data: Dataset, flags: Mapping[str, Any], for_arrays: Path) -> list[File]:
    """One for each row. Arrays have no files, so they are saved as pictures in that folder."""
    source, settings = data.source, DataSettings.of(flags)
    paths = list(map(source.place_of, source.files)) or saved_as_pictures(settings, for_arrays)
    rows = zip(paths, content_hashes(paths, settings.cache_dir), source.keys.tolist(), strict=True)
    blank = set(source.blank)
    return [File(path, own, f"{key:016x}", n in blank) for n, (path, own, key) in enumerate(rows)]


class PileImages:
    """An image is a picture, so copies of a file are one image with several paths."""

    def __init__(
        self,
        data: Dataset,
        files: Sequence[File],
        firsts: Mapping[str, str],
        flags: Mapping[str, Any],
    ) -> None:
        """`firsts` has the id that each known file's image goes by."""
        self._data, self._flags, self.source, self.files = data, flags, data.source, files
        self.stretched = DataSettings.of(flags).fit == "stretch"  # Its pixels show all of it.
        ids = [firsts.get(file.id, file.id) for file in files]
        listed = sorted({file.path: row for row, file in enumerate(files)}.items())
        first_rows = {ids[row]: row for _, row in reversed(listed)}
        # For each image: its row in the source, its id, and its first path.
        self.rows = sorted(first_rows.values(), key=lambda row: (files[row].key, ids[row]))
        self.ids = [ids[row] for row in self.rows]
        self.first = [files[row].path for row in self.rows]
        numbers = {own: number for number, own in enumerate(self.ids)}
        # The image that each id stands for, also that of an earlier version of its file.
        self.numbers = numbers | {k: numbers[v] for k, v in firsts.items() if v in numbers}
        self._known = firsts.keys()
        self.at_path = {path: numbers[ids[row]] for path, row in listed}  # Whole paths, sorted.
        self.copies = np.bincount(list(self.at_path.values()))  # Each image's number of paths.

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def space(self) -> EmbeddingSpace:
        """Their features."""
        return space_of(self._data, np.array(self.rows), self._flags)

    @functools.cached_property
    def siglip(self) -> Siglip:
        """The network that compares them with words."""
        settings, quantize = DataSettings.of(self._flags), self._flags.get("quantize")
        return Siglip(self.source, np.array(self.rows), settings, quantize)

    def paths(self, drops_copies: bool) -> dict[str, int]:
        """The image at each path, or at only the first of its paths."""
        if not drops_copies:
            return self.at_path
        return {path: image for path, image in self.at_path.items() if self.first[image] == path}

    def is_another(self, own: str, image: int) -> bool:
        """Whether that id is of a picture that the pile has had, but not of this one."""
        return own in self._known and self.numbers.get(own) != image

    def pixels(self, image: int) -> np.ndarray:
        """As the model sees it."""
        return self.source.image(self.rows[image])

    def described(self, image: int) -> list[str]:
        """As an answer in the record names it."""
        return [self.ids[image], *self.files[self.rows[image]].listed()[1:]]

    def find(self, path: str | os.PathLike[str]) -> int:
        """The image at a path, which may be spelt in any way, or be that of a copy."""
        whole = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111 (as text)
        if whole in self.at_path:
            return self.at_path[whole]
        if Path(whole).is_file() and (own := content_hash(whole)) in self.numbers:
            return self.numbers[own]
        raise UserError(f"{os.fspath(path)} is not an image of this pile.")
