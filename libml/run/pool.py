"""The training images as a network sees them before the first step, and who neighbours whom."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from libml.core.console import counted
from libml.data.dataset import Dataset, spread_out
from libml.data.source import UNLABELED
from libml.networks.classifier import Classifier
from libml.networks.network import Descriptions, part_count
from libml.run.features import embedded, embedder

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_COMPONENTS, _SAMPLE = 192, 16_384
_WHITENING = 0.2  # It helps all descriptions but the first, and costs that one accuracy on photos.
_MOST_EXACT, _CELLS_SEARCHED = 20_000, 16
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
        return _described(self._parts(), self._descriptions[name], 0 if first else _WHITENING)

    def _once(self, key: Any, compute: Callable[[], Result]) -> Result:
        if key not in self._found:
            self._found[key] = compute()
        return self._found[key]


def embeddings_of(
    classifier: Classifier, examples: np.ndarray, rows: np.ndarray, exact: bool = True
) -> np.ndarray:
    """Those of some stored examples, which may be embeddings already."""
    if examples.shape[1:] == (classifier.embedding_size,):
        return examples[rows]
    embeddings = embedded(
        embedder(classifier, exact), examples.shape[1:], (examples[row] for row in rows)
    )
    return np.stack(list(counted(embeddings, len(rows), "features")))


def principal_axes(centred: np.ndarray, whitening: float) -> np.ndarray:
    """A matrix onto the main axes of the rows, each divided by its variance to that power."""
    from scipy.linalg import eigh

    width = centred.shape[1]
    kept = max(width - _COMPONENTS, 0), width - 1
    variances, axes = eigh(centred.T @ centred, subset_by_index=kept)
    shares = variances / max(variances[-1], 1e-30)
    return axes * np.where(shares > 1e-5, np.maximum(shares, 1e-5) ** -whitening, 0)


def nearest(points: np.ndarray, neighbors: int) -> tuple[np.ndarray, np.ndarray]:
    """Each unit vector's cosines with its nearest others, and their positions, or -1 for none."""
    import faiss

    count, width = points.shape
    index: Any = faiss.IndexFlatIP(width)
    if count > _MOST_EXACT:
        index = faiss.index_factory(width, f"IVF{2 * math.isqrt(count)},Flat", index.metric_type)
        index.cp.max_points_per_centroid, index.nprobe = 64, _CELLS_SEARCHED
        index.train(points)
    index.add(points)
    cosines, others = index.search(points, min(neighbors + 1, count))
    order = np.argsort(others == np.arange(count)[:, None], axis=1, kind="stable")[:, :-1]
    return np.take_along_axis(cosines.clip(-1), order, 1), np.take_along_axis(others, order, 1)


def neighbor_graph(points: np.ndarray, neighbors: int) -> csr_array:
    """Links each unit vector with its nearest, by their cosine cubed (Iscen et al., 2019)."""
    from scipy.sparse import csr_array

    cosines, others = nearest(points, neighbors)
    found, weights = others >= 0, np.maximum(cosines, 1e-3) ** 3
    graph = csr_array((weights[found], (np.nonzero(found)[0], others[found])), (len(points),) * 2)
    return graph + graph.T


def _described(parts: np.ndarray, chosen: tuple[int, ...], whitening: float) -> np.ndarray:
    """Unit vectors to which each of the chosen parts adds equally."""
    from sklearn.preprocessing import normalize

    sample = spread_out(np.arange(len(parts)), _SAMPLE)
    means = parts[sample].mean(axis=0)

    def joined(rows: np.ndarray) -> np.ndarray:
        return np.hstack([normalize(parts[rows, part] - means[part]) for part in chosen])

    axes = principal_axes(joined(sample), whitening)
    chunks = np.array_split(np.arange(len(parts)), math.ceil(len(parts) / _SAMPLE))
    return np.concatenate([normalize(joined(rows) @ axes) for rows in chunks])
