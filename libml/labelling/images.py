"""The images of a pile: their files, what identifies them, their features and any given labels."""

from __future__ import annotations

import bisect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from libml.core.console import warn
from libml.core.errors import UserError
from libml.data.dataset import Dataset
from libml.data.loading import DataSettings
from libml.data.reuse import content_hash, content_hashes
from libml.data.source import Source
from libml.features.space import Space
from libml.labelling.opening import saved_as_pictures, space_of
from libml.networks.siglip import Siglip


@dataclass(frozen=True)
class Images:
    """An image is a file's contents, so copies of a file are one image with several paths."""

    paths: list[str]  # Whole ones, sorted.
    of_path: np.ndarray  # The image of each.
    ids: list[str]  # From here on, for each image: the hash of its bytes,
    keys: list[str]  # that of its pixels, which outlasts an edit of the file's tags,
    first: list[str]  # its first path,
    copies: np.ndarray  # and its number of paths.
    given: dict[int, str]  # The labels that came with the data.
    space: Space
    numbers: dict[str, int]  # By id.
    source: Source
    rows: list[int]  # Of each image, in the source.
    siglip: Siglip
    stretched: bool  # Whether the source's pixels show the whole picture and nothing else.

    @classmethod
    def of(cls, data: Dataset, flags: Mapping[str, Any], folder: Path) -> Images:
        """Arrays have no files, so they are saved as pictures in the folder."""
        source, settings = data.source, DataSettings.of(flags)
        paths = list(map(source.place_of, source.files))
        paths = paths or saved_as_pictures(settings, folder / "images")
        hashes, keys = content_hashes(paths, settings.cache_dir), source.keys.tolist()
        listed = sorted({path: row for row, path in enumerate(paths)}.items())
        firsts = {hashes[row]: row for _, row in reversed(listed)}
        rows = sorted(firsts.values(), key=lambda row: (keys[row], hashes[row]))
        numbers = {hashes[row]: number for number, row in enumerate(rows)}
        of_path = np.array([numbers[hashes[row]] for _, row in listed])
        given, disputed = dict[int, str](), dict[int, str]()
        for own, path, label in zip(hashes, paths, data.answers(), strict=True):
            if label and given.setdefault(numbers[own], label) != label:
                disputed[numbers[own]] = path
        if disputed:
            warn(
                f"{len(disputed):,} pictures, such as {min(disputed.values())}, are there twice "
                "with different labels. They count as unlabelled."
            )
        return cls(
            paths=[path for path, _ in listed],
            of_path=of_path,
            ids=list(numbers),
            keys=[f"{keys[row]:016x}" for row in rows],
            first=[paths[row] for row in rows],
            copies=np.bincount(of_path),
            given={image: label for image, label in given.items() if image not in disputed},
            space=space_of(data, np.array(rows), flags),
            numbers=numbers,
            source=source,
            rows=rows,
            siglip=Siglip(source, np.array(rows), settings, flags.get("quantize")),
            stretched=settings.fit == "stretch",
        )

    def __len__(self) -> int:
        return len(self.ids)

    def pixels(self, image: int) -> np.ndarray:
        """As the model sees it."""
        return self.source.image(self.rows[image])

    def described(self, image: int) -> list[str]:
        """As the record names it. The file's name is only for people who read that."""
        return [self.ids[image], self.keys[image], Path(self.first[image]).name]

    def find(self, path: str | os.PathLike[str]) -> int:
        """The image at a path, which may be spelt in any way, or be that of a copy."""
        whole = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111 (as text)
        if (
            self.paths[place := min(bisect.bisect_left(self.paths, whole), len(self.paths) - 1)]
            == whole
        ):
            return int(self.of_path[place])
        if Path(whole).is_file() and (own := content_hash(whole)) in self.numbers:
            return self.numbers[own]
        raise UserError(f"{os.fspath(path)} is not an image of this pile.")
