"""What a run knew of each of its training images, by the hash of its pixels. `predict` needs it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from libml.data.dataset import Dataset
from libml.data.source import CHECK, NO_CLASS
from libml.data.tags import ImageTags, Label
from libml.store.checkpoints import Checkpoint
from libml.store.manifest import IMAGES_FILE, data_if_at_hand
from libml.store.records import BASELINE, StoredRun, is_run
from libml.utils.files import read_npz, write_npz
from libml.utils.rows import UNLABELED


class TrainingImages(NamedTuple):
    """Each array but `names` has a row for each image."""

    keys: np.ndarray
    names: np.ndarray  # The classes, or each `ImageTags.stored` that occurs.
    answers: np.ndarray  # Positions among the names, or -1. Validation images have none.
    pooled: np.ndarray  # Whether the method learnt from the image as an unlabelled one.
    guesses: np.ndarray  # The class that the method gave it in the pool, or -1,
    chances: np.ndarray  # and how likely that was.

    @classmethod
    def of(
        cls, data: Dataset, uses_pool: bool, guessed: tuple[np.ndarray, np.ndarray] | None = None
    ) -> TrainingImages:
        """`guessed` has some of the rows, and their class probabilities."""
        source, rows = data.source, np.arange(len(data.source.train_labels))
        trained = np.isin(rows, np.append(data.labeled, data.marked))
        answered = trained | np.isin(rows, source.marks.get(CHECK, []))
        answers = np.where(answered, source.train_labels, UNLABELED).astype(np.int32)
        answers[data.marked] = len(source.all_classes)
        guesses, chances = np.full(len(rows), UNLABELED, np.int32), np.zeros(len(rows), np.float32)
        if guessed:
            index, probabilities = guessed
            guesses[index], chances[index] = np.argmax(probabilities, 1), np.max(probabilities, 1)
        names, pooled = np.array([*source.all_classes, NO_CLASS]), np.isin(rows, data.unlabeled)
        if source.tagged:
            texts = [one.stored() if one else "" for one in data.tag_answers()[: len(rows)]]
            names, numbers = np.unique(texts, return_inverse=True)
            answers = np.where(answers == UNLABELED, UNLABELED, numbers).astype(np.int32)
        return cls(source.keys[rows], names, answers, pooled & uses_pool, guesses, chances)

    @classmethod
    def read(cls, saved: Checkpoint) -> TrainingImages | None:
        """Formats 1 and 2 did not keep it. It is then made from their data, if that is at hand."""
        if (saved.run / IMAGES_FILE).exists():
            return cls(**read_npz(saved.run / IMAGES_FILE))
        if is_run(saved.run) and (data := data_if_at_hand(run := StoredRun.read(saved.run), False)):
            return cls.of(data, run.method != BASELINE)
        return None

    def write(self, folder: Path) -> None:
        """Keep it in the run's folder."""
        write_npz(folder / IMAGES_FILE, self._asdict())

    def annotations(self, tags: bool) -> list[tuple[int, Label]]:
        """The key and the label of each image that a person has answered for."""
        known = self.answers != UNLABELED
        labels = self.names[self.answers[known]].tolist()
        pairs = zip(self.keys[known].tolist(), labels, strict=True)
        return [(key, ImageTags.of_stored(one) if tags else one) for key, one in pairs if one]

    def support(self, keys: np.ndarray, predicted: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        """How likely the method found each image's predicted class, if it guessed for the image."""
        order = np.argsort(self.keys)
        rows = order[self.keys[order].searchsorted(keys).clip(max=len(order) - 1)]
        guessed = (self.keys[rows] == keys) & (self.guesses[rows] != UNLABELED)
        return np.where(guessed, self.chances[rows] * (self.guesses[rows] == predicted), otherwise)
