"""The geometry of embeddings: their main axes, their nearest neighbours, and the graph of those."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from libml.data.dataset import spread_out

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_COMPONENTS, _SAMPLE = 192, 16_384
_MOST_EXACT, _CELLS_SEARCHED = 20_000, 16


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


def unit_vectors(parts: np.ndarray, chosen: tuple[int, ...], whitening: float) -> np.ndarray:
    """Unit vectors to which each of the chosen parts adds equally."""
    from sklearn.preprocessing import normalize

    sample = spread_out(np.arange(len(parts)), _SAMPLE)
    means = parts[sample].mean(axis=0)

    def joined(rows: np.ndarray) -> np.ndarray:
        return np.hstack([normalize(parts[rows, part] - means[part]) for part in chosen])

    axes = principal_axes(joined(sample), whitening)
    chunks = np.array_split(np.arange(len(parts)), math.ceil(len(parts) / _SAMPLE))
    return np.concatenate([normalize(joined(rows) @ axes) for rows in chunks])
