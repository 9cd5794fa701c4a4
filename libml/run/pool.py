"""The training images as a network sees them before the first step, and who neighbours whom."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from libml.data.dataset import Dataset
from libml.data.source import UNLABELED
from libml.networks.classifier import Classifier
from libml.networks.network import Descriptions, part_count
from libml.run.embedding import embeddings_of
from libml.run.neighbors import (
    neighbor_graph,
    unit_vectors,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_WHITENING = 0.2  # It helps all descriptions but the first, and costs that one accuracy on photos.
# Pictures from another data set had a reach below 0.04, and 99.5% of a set's own above 0.25.
STRAY, _ONWARD, _STEPS = 0.1, 0.95, 60

Result = TypeVar("Result")


@dataclass(frozen=True)
class Pool:
    """What `Model.guess_pool` gets: the labelled and the unlabelled images, in one order."""

    index: np.ndarray  # Positions in the training set, as in a batch.
    labels: np.ndarray  # -1 where there is none.
    _descriptions: Descriptions
    _embed: Callable[[], np.ndarray]
    _found: dict[Any, Any] = field(default_factory=dict)  # What does not depend on the labels.

    @classmethod
    def of(cls, classifier: Classifier, data: Dataset, found: dict[Any, Any]) -> Pool:
        """Pools of the same images may share `found`."""
        index = data.in_order(np.union1d(data.labeled, data.unlabeled))
        labels = np.where(np.isin(index, data.labeled), data.source.train_labels[index], UNLABELED)
        embed = functools.partial(embeddings_of, classifier, data.source.train_images, index)
        return cls(index, labels, classifier.description.descriptions, embed, found)

    @property
    def embeddings(self) -> np.ndarray:
        """(images, features)."""
        return self._once("embeddings", self._embed)

    def graphs(self, neighbors: int) -> dict[str, csr_array]:
        """For each of the network's descriptions, the symmetric weights of links between images."""

        def graphs() -> dict[str, csr_array]:
            return {n: neighbor_graph(self._points(n), neighbors) for n in self._descriptions}

        return self._once(neighbors, graphs)

    def reach(self, neighbors: int) -> np.ndarray:
        """How well links join each image to the labelled ones. The median is 1."""
        known = self.labels != UNLABELED
        sources = np.where(known, 1 / np.bincount(self.labels + 1)[self.labels + 1], 0)
        reach = np.zeros(len(known))
        for graph in self.graphs(neighbors).values():
            scale = graph.sum(axis=1).clip(1e-12) ** -0.5
            step, mass = (_ONWARD * graph * scale * scale[:, None]).tocsr(), sources
            for _ in range(_STEPS):
                mass = step @ mass + sources
            reach += mass
        return reach / max(np.median(reach), 1e-30)

    def strays(self, neighbors: int) -> np.ndarray:
        """Whether each image is one that labels barely reach: junk, or a class with no label."""
        return self.reach(neighbors) < STRAY

    def _parts(self) -> np.ndarray:
        return self.embeddings.reshape(len(self.index), part_count(self._descriptions), -1)

    def _points(self, name: str) -> np.ndarray:
        first = name == next(iter(self._descriptions))
        return unit_vectors(self._parts(), self._descriptions[name], 0 if first else _WHITENING)

    def _once(self, key: Any, compute: Callable[[], Result]) -> Result:
        if key not in self._found:
            self._found[key] = compute()
        return self._found[key]
