"""The training images as a network sees them before the first step, and who neighbours whom."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from libml.core.console import counted
from libml.data.dataset import Dataset, spread_out
from libml.data.source import UNLABELED
from libml.networks.classifier import Classifier
from libml.run.evaluation import batch_size
from libml.run.features import embedder

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_COMPONENTS, _SAMPLE = 192, 16_384
_WHITENING = 0.2  # It helps all descriptions but the first, and costs that one accuracy on photos.
_MOST_EXACT, _CELLS_SEARCHED = 20_000, 16


class Pool:
    """What `Model.guess_pool` gets: the labelled and the unlabelled images, in one order."""

    def __init__(self, classifier: Classifier, data: Dataset) -> None:
        self._classifier, self._examples = classifier, data.source.train_images
        # Positions in the training set, as in a batch.
        self.index = data.in_order(np.union1d(data.labeled, data.unlabeled))
        known = np.isin(self.index, data.labeled)
        self.labels = np.where(known, data.source.train_labels[self.index], UNLABELED)

    @functools.cached_property
    def embeddings(self) -> np.ndarray:
        """(images, features)."""
        return embeddings_of(self._classifier, self._examples, self.index)

    def graphs(self, neighbors: int) -> dict[str, csr_array]:
        """For each of the network's descriptions, the symmetric weights of links between images."""
        network = self._classifier.description
        parts = self.embeddings.reshape(len(self.index), network.parts, -1)
        return {
            name: neighbor_graph(_described(parts, chosen, _WHITENING * bool(number)), neighbors)
            for number, (name, chosen) in enumerate(network.descriptions.items())
        }


def embeddings_of(classifier: Classifier, examples: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of some stored examples, which may be embeddings already."""
    if examples.shape[1:] == (classifier.embedding_size,):
        return examples[rows]
    embed, size = embedder(classifier), batch_size(examples.shape[1:], xla=False)
    batches = (embed(examples[rows[start : start + size]]) for start in range(0, len(rows), size))
    return np.stack(list(counted((row for one in batches for row in one), len(rows), "features")))


def principal_axes(centred: np.ndarray, whitening: float) -> np.ndarray:
    """A matrix onto the main axes of the rows, each divided by its variance to that power."""
    from scipy.linalg import eigh

    width = centred.shape[1]
    kept = max(width - _COMPONENTS, 0), width - 1
    variances, axes = eigh(centred.T @ centred, subset_by_index=kept)
    shares = variances / max(variances[-1], 1e-30)
    return axes * np.where(shares > 1e-5, np.maximum(shares, 1e-5) ** -whitening, 0)


def neighbor_graph(points: np.ndarray, neighbors: int) -> csr_array:
    """Links each unit vector with its nearest, by their cosine cubed (Iscen et al., 2019)."""
    import faiss
    from scipy.sparse import csr_array

    count, width = points.shape
    index: Any = faiss.IndexFlatIP(width)
    if count > _MOST_EXACT:
        index = faiss.index_factory(width, f"IVF{2 * math.isqrt(count)},Flat", index.metric_type)
        index.cp.max_points_per_centroid, index.nprobe = 64, _CELLS_SEARCHED
        index.train(points)
    index.add(points)
    cosines, others = index.search(points, min(neighbors + 1, count))
    own = np.broadcast_to(np.arange(count)[:, None], others.shape)
    found = (others >= 0) & (others != own)
    weights = np.maximum(cosines[found], 1e-3) ** 3
    graph = csr_array((weights, (own[found], others[found])), shape=(count, count))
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
