"""Images' tags as our tables have them: people's where those are known, and else a model's."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence

import numpy as np

from libml.data.class_folders import Labelled
from libml.data.importers.tag_cells import SAID
from libml.data.source import MODEL, PERSON
from libml.data.tags import NO_TAGS, joined
from libml.utils.rows import UNLABELED


class TagRows:
    """The arrays are (images, tags). Marks are 1, 0, and -1 for not known."""

    def __init__(self, tags: Sequence[str], chances: np.ndarray, marks: np.ndarray) -> None:
        self.tags, self.marks = tags, marks
        self.chances = np.where(marks == UNLABELED, chances, marks)
        self.given = self.chances > 0.5
        self.answered = (marks != UNLABELED).all(axis=1) & bool(tags)

    @functools.cached_property
    def combinations(self) -> tuple[list[str], np.ndarray]:
        """Each label that occurs, and each image's position among those."""
        packed = np.packbits(np.pad(self.given, [(0, 0), (0, 1)]), axis=1)
        whole = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
        _, firsts, places = np.unique(whole, return_index=True, return_inverse=True)
        return [joined(sorted(self.of(row))) for row in firsts], places

    def of(self, row: int) -> list[str]:
        """The tags that an image is given."""
        return [self.tags[column] for column in np.flatnonzero(self.given[row]).tolist()]

    def labelled(self, paths: Sequence[str], rows: Iterable[int]) -> list[Labelled]:
        """For the paths of those rows. A label is a person's if all of its tags are known."""
        labels, places = self.combinations
        return [
            Labelled(path, labels[places[row]], PERSON if self.answered[row] else MODEL)
            for path, row in zip(paths, rows, strict=True)
        ]

    def copies(self, paths: Sequence[str], rows: Iterable[int]) -> list[Labelled]:
        """The same for each of an image's tags by itself."""
        return [
            Labelled(path, tag, PERSON if self.answered[row] else MODEL)
            for path, row in zip(paths, rows, strict=True)
            for tag in self.of(row) or [NO_TAGS]
        ]

    def confidence(self) -> np.ndarray:
        """The chance that all of an image's tags are right."""
        return np.maximum(self.chances, 1 - self.chances).prod(axis=1) * bool(self.tags)

    def annotations(self) -> tuple[list[str], np.ndarray]:
        """The header and the cells of further columns, for what is known in the model's rows."""
        marks = np.where(self.answered[:, None], UNLABELED, self.marks)
        some = np.flatnonzero((marks != UNLABELED).any(axis=0)).tolist()
        return [SAID.format(self.tags[k]) for k in some], np.array(["0", "1", ""])[marks[:, some]]
