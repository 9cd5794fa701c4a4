"""Some images, with or without labels, as a frozen backbone sees them."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from libml.core.console import headed, muted, warn
from libml.data.dataset import Dataset
from libml.data.loading import read_data
from libml.data.source import UNLABELED
from libml.model import load_method, trainer_of
from libml.run.features import features_of
from libml.run.pool import Pool

NEIGHBORS = 10


def open_pile(flags: Mapping[str, Any]) -> Dataset:
    """Read and introduce the images as `--preset=frozen` would. There need be no labels."""
    settings = trainer_of(_spreading(flags)).settings
    data = read_data(settings.data, settings.data.sizing(settings.sides), labels_needed=False)
    headed("Data", data.describe(semi_supervised=True))
    for text in data.source.warnings:
        warn(text)
    return data


class Pile:
    """Positions here are those in `rows`, which count on through the data's test images."""

    def __init__(
        self, data: Dataset, rows: np.ndarray, known: np.ndarray, flags: Mapping[str, Any]
    ) -> None:
        """Only the rows in `known` keep their labels."""
        self._method, source = _spreading(flags), data.source
        self.rows, self.classes = source.by_pixels(rows), source.all_classes
        trainer = trainer_of(self._method)
        settings = trainer.settings
        features = features_of(source, self.rows, settings.network, settings.data.cache_dir)
        flat = data.embedded(self.rows, features, known)
        self.data = replace(flat, source=replace(flat.source, classes=self.classes or ["", ""]))
        self.labels = flat.source.train_labels
        descriptions = trainer.build(self.data).classifier.description.descriptions
        self.pool = Pool(flat.unlabeled, self.labels, descriptions, lambda: features)
        self.description = list(descriptions)[min(1, len(descriptions) - 1)]

    @functools.cached_property
    def points(self) -> np.ndarray:
        """Unit vectors, near each other for similar images."""
        return self.pool._points(self.description)

    def can_guess(self) -> bool:
        """Whether there are labels of two classes."""
        return len(np.unique(self.labels[self.labels != UNLABELED])) > 1

    def guesses(self, hidden: np.ndarray) -> np.ndarray:
        """Class probabilities by label spreading, without the labels at those positions."""
        labels = self.labels.copy()
        labels[hidden] = UNLABELED
        with muted():
            guesses = self._method.guess_pool(replace(self.pool, labels=labels))
        assert guesses is not None
        return guesses


def sample(data: Dataset, rows: np.ndarray, most: int) -> np.ndarray:
    """As good as random, and the same images in every round."""
    return data.source.by_pixels(rows)[:most]


def _spreading(flags: Mapping[str, Any]) -> Any:
    return load_method("label_spreading")(**{"preset": "frozen", **flags})
