"""Which images' labels have reached a run's weights, so that `evaluate` can leave them out."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from libml.data.copies import TINY, resaved, thumbnails
from libml.data.dataset import Dataset
from libml.data.source import DecodedData
from libml.data.streaming.images import StreamedImages
from libml.store.checkpoints import Checkpoint
from libml.store.manifest import data_if_at_hand
from libml.store.records import StoredRun, is_run
from libml.utils.files import read_npz, write_npz

_SEEN_FILE = Path("args/labeled_images.npz")


class LabelledImages(NamedTuple):
    """The images' hashes, and tiny grey copies that show them at any size or compression."""

    keys: np.ndarray
    thumbnails: np.ndarray

    @classmethod
    def of(cls, data: Dataset) -> LabelledImages:
        """The data must hold images, not their features."""
        rows = np.append(data.labeled, data.marked)
        return cls(data.source.keys[rows], thumbnails(map(data.source.image, rows), TINY))

    def among(self, source: DecodedData, rows: np.ndarray) -> np.ndarray:
        """True for each of the rows that is one of them."""
        small = thumbnails(map(source.image, rows), TINY)
        return np.isin(source.keys[rows], self.keys) | resaved(small, self.thumbnails)


def record_labeled_images(folder: Path, data: Dataset, earlier: Sequence[str]) -> None:
    """Those of the data, and of the runs that it starts or learns from.

    Streamed data would have to be decoded for that, so it is left until `labeled_images` is asked.
    """
    is_put_off = isinstance(data.source.train_images, StreamedImages) and not earlier
    if not (is_put_off or (folder / _SEEN_FILE).exists()):
        seen = LabelledImages.of(data)
        for before in filter(None, (labeled_images(Checkpoint.find(run)) for run in earlier)):
            seen = LabelledImages(*map(np.concatenate, zip(seen, before, strict=True)))
        write_npz(folder / _SEEN_FILE, seen._asdict())


def labeled_images(saved: Checkpoint) -> LabelledImages | None:
    """Format 2 kept only the hashes, and format 1 nothing. The rest needs the run's data."""
    folder, none = saved.run, thumbnails([], TINY)
    stored = read_npz(folder / _SEEN_FILE) if (folder / _SEEN_FILE).exists() else {}
    if "thumbnails" in stored:
        return LabelledImages(**stored)
    if is_run(folder) and (data := data_if_at_hand(StoredRun.read(folder), download=True)):
        return LabelledImages.of(data)._replace(**stored)
    return LabelledImages(stored["keys"], none) if stored else None
