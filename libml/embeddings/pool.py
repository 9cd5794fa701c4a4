"""A pile's images with what a person has said about them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from libml.embeddings.class_prior import shifted
from libml.embeddings.classifier import PileFit, fit_classes, fit_tags
from libml.embeddings.space import NEIGHBORS, EmbeddingSpace
from libml.embeddings.spreading import ALPHA, LEAST_REACH, reach, spread
from libml.utils.rows import UNLABELED

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_SURELY_JUNK = 0.7  # Tuned: the probability from which an image goes with the marked ones.


@dataclass(frozen=True)
class Pool:
    """What `Model.guess_pool` gets: the labelled and the unlabelled images, in one order.

    Its fields are described below. `embeddings` has what the last layer gets for each image.

    Example:
        >>> from fewlabels import LabelSpreading
        >>> class Sparse(LabelSpreading):
        ...     def guess_pool(self, pool):
        ...         return pool.guess(neighbors=5).probabilities
        >>> scores = Sparse(preset="frozen", dataset="my_photos").train()
    """

    index: np.ndarray  # Positions in the training set, as in a batch.
    labels: np.ndarray  # -1 where there is none.
    marked: np.ndarray  # True for the images that are marked as of no class.
    classes: int
    space: EmbeddingSpace
    named: np.ndarray | None = None  # With --names, the class probabilities that those give.
    tags: np.ndarray | None = None  # With --tags, (images, tags): 1, 0, or -1 for not known.
    groups: np.ndarray | None = None  # If they are named, a number for each image's group.
    # With --learn_from, it gives that run's class probabilities, and its space of the images.
    taught: Callable[[], tuple[np.ndarray, EmbeddingSpace]] | None = None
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
        labels = self._with_marks()
        fitted = fit_classes(self.space, labels, self.classes + 1)
        found = shifted(fitted.probabilities, labels, labels == UNLABELED)
        return self.marked | ((found[:, -1] > _SURELY_JUNK) & (labels == UNLABELED))

    def strays(self, neighbors: int = NEIGHBORS) -> np.ndarray:
        """True for outliers: junk, and images far from every label, as a class with none is."""
        return self.junk | (self.reach(neighbors) < LEAST_REACH)

    def can_guess(self) -> bool:
        """Whether there are labels of two classes."""
        return len(np.unique(self.labels[self.labels != UNLABELED])) > 1

    def guess(self, neighbors: int = NEIGHBORS, alpha: float = ALPHA) -> PileFit:
        """The default model's fit, on graphs of that many `neighbors`, spread by `alpha`.

        In its `probabilities`, a label is certain, and an outlier has all classes equal.
        """
        known = self.labels != UNLABELED
        named = None if self.named is None else np.pad(self.named, [(0, 0), (0, 1)])
        by_names = named is not None and len(np.unique(self.labels[known])) < self.classes
        labels = self._with_marks() if by_names else self.labels
        fitted = fit_classes(self.space, labels, self.classes + 1, named, neighbors, alpha)
        if by_names:
            every, outliers = fitted.with_outliers(), self.marked
            found = every[:, :-1] + every[:, -1:] / self.classes
        else:
            outliers = self.strays(neighbors)
            found = shifted(fitted.probabilities[:, :-1], labels, ~known & ~outliers)
        found[outliers] = 1 / self.classes
        found[known] = self.labels[known, None] == np.arange(self.classes)
        return fitted._replace(probabilities=found)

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
        return Pool(self.index, labels, self.marked, self.classes, self.space, groups=self.groups)

    def _with_marks(self) -> np.ndarray:
        """The labels, with one further class for the marked images."""
        return np.where(self.marked, self.classes, self.labels)
