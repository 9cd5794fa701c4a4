"""A pile's images with what a person has said about them."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from libml.core.rows import UNLABELED
from libml.features.guesses import Guessed, guess
from libml.features.kernel import fit
from libml.features.space import NEIGHBORS, Space
from libml.features.spreading import ALPHA, STRAY, reach, spread
from libml.features.tagging import fit_tags

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SURELY_JUNK = 0.7


@dataclass(frozen=True)
class Pool:
    """What `Model.guess_pool` gets: the labelled and the unlabelled images, in one order."""

    index: np.ndarray  # Positions in the training set, as in a batch.
    labels: np.ndarray  # -1 where there is none.
    marked: np.ndarray  # True for the images that are marked as of no class.
    classes: int
    space: Space
    named: np.ndarray | None = None  # With --names, the class probabilities that those give.
    tags: np.ndarray | None = None  # With --tags, (images, tags): 1, 0, or -1 for not known.
    _reaches: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    @functools.cached_property
    def embeddings(self) -> np.ndarray:
        """What the last layer gets, (images, features)."""
        return self.space.embeddings(np.arange(len(self.index)))

    def graphs(self, neighbors: int) -> dict[str, csr_array]:
        """For each of the network's descriptions, the symmetric weights of links between images."""
        return self.space.graphs(neighbors)

    spread = staticmethod(spread)

    def reach(self, neighbors: int = NEIGHBORS) -> np.ndarray:
        """How well links join each image to the labelled ones. The median is 1."""
        if neighbors not in self._reaches:
            self._reaches[neighbors] = reach(self.graphs(neighbors).values(), self.labels)
        return self._reaches[neighbors]

    @functools.cached_property
    def junk(self) -> np.ndarray:
        """True for the marked images, and for those that would surely join them in a class."""
        if not self.marked.any() or (self.labels == UNLABELED).all():
            return self.marked
        labels, none = np.where(self.marked, self.classes, self.labels), np.zeros_like(self.marked)
        guessed = guess(self.space, labels, self.classes + 1, none, NEIGHBORS, ALPHA)
        return guessed.probabilities[:, -1] > _SURELY_JUNK

    def strays(self, neighbors: int = NEIGHBORS) -> np.ndarray:
        """True for junk, and for images far from every label, as a class with none would be."""
        return self.junk | (self.reach(neighbors) < STRAY)

    def can_guess(self) -> bool:
        """Whether there are labels of two classes."""
        return len(np.unique(self.labels[self.labels != UNLABELED])) > 1

    def guess(self, neighbors: int = NEIGHBORS, alpha: float = ALPHA) -> Guessed:
        """Each image's class probabilities. There must be at least one label, or names."""
        if self.named is not None and len(np.setdiff1d(range(self.classes), self.labels)):
            return self._guess_with_classes_that_lack_labels(self.named)
        for name in self.space.descriptions:  # Before the graphs, which then share their points.
            self.space.smoothed(name, neighbors, alpha)
        strays = self.strays(neighbors)
        return guess(self.space, self.labels, self.classes, strays, neighbors, alpha, self.named)

    def guess_tags(self) -> np.ndarray:
        """With --tags, the chance of each for each image."""
        assert self.tags is not None
        return fit_tags(self.space, self.tags).probabilities

    def as_if_labeled(self) -> Pool:
        """With a label for the surest images of each class that has only a name."""
        if self.named is None:
            return self
        guesses, labels = self.guess().probabilities, self.labels.copy()
        for label in np.setdiff1d(range(self.classes), labels):
            own = np.flatnonzero((guesses.argmax(axis=1) == label) & (labels == UNLABELED))
            own = own[~self.marked[own]]
            labels[own[np.argsort(-guesses[own, label])[: (len(own) + 1) // 2]]] = label
        return Pool(self.index, labels, self.marked, self.classes, self.space)

    def _guess_with_classes_that_lack_labels(self, named: np.ndarray) -> Guessed:
        """A linear fit would reach into those classes. A kernel's labels act only nearby."""
        labels, known = np.where(self.marked, self.classes, self.labels), self.labels != UNLABELED
        fitted = fit(self.space, labels, self.classes + 1, np.pad(named, [(0, 0), (0, 1)]))
        found = (every := fitted.with_strays())[:, :-1] + every[:, -1:] / self.classes
        found[known] = self.labels[known, None] == np.arange(self.classes)
        found[self.marked] = 1 / self.classes
        return Guessed(found, fitted.left_out()[known[labels != UNLABELED], :-1], {})
