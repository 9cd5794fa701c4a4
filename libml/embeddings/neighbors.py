"""The geometry of embeddings: their main axes, their nearest neighbours, and the graph of those."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from libml.utils.rows import in_chunks, unit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# An exact search is quadratic. Beyond that many images, k-means runs for that many rounds, and each
# image searches the nearest cells, as in an inverted file index (Jégou et al., 2011).
_MOST_EXACT, _CELLS_SEARCHED, _ROUNDS = 20_000, 16, 10
_AT_ONCE = 1 << 22  # Cosines, which take 16 MB.


class Neighbors(NamedTuple):
    """For each image, its nearest others, the nearest first."""

    cosines: np.ndarray
    others: np.ndarray  # Their positions, or -1 for none.


def principal_axes(scatter: np.ndarray, count: int, whitening: float) -> np.ndarray:
    """A matrix onto a scatter matrix's main axes, each divided by its variance to that power."""
    from scipy.linalg import eigh

    width = len(scatter)
    variances, axes = eigh(scatter, subset_by_index=(max(width - count, 0), width - 1))
    shares = variances / max(variances[-1], 1e-30)
    return axes * np.where(shares > 1e-5, np.maximum(shares, 1e-5) ** -whitening, 0)


def nearest(points: np.ndarray, neighbors: int) -> Neighbors:
    """The links of unit vectors. Among very many, a few of the nearest are missed."""
    count, every = len(points), np.arange(len(points), dtype=np.int32)
    shape = count, min(neighbors, count - 1)
    links = Neighbors(np.full(shape, -2, np.float32), np.full(shape, -1, np.int32))
    for seekers, members in _cells(points) if count > _MOST_EXACT else [(every, every)]:
        found = points[members].T
        for some in in_chunks(len(seekers), max(_AT_ONCE // len(members), 1)) if shape[1] else ():
            rows = seekers[some]
            _keep_nearer(links, rows, members, points[rows] @ found)
    order = np.lexsort([links.others, -links.cosines])
    both = links.cosines.clip(-1), links.others
    return Neighbors(*(np.take_along_axis(one, order, 1) for one in both))


def _keep_nearer(
    links: Neighbors, rows: np.ndarray, members: np.ndarray, cosines: np.ndarray
) -> None:
    """Put into those rows of the links any of the members, which are sorted, that lie nearer."""
    own = members.searchsorted(rows).clip(max=len(members) - 1)
    cosines[members[own] == rows, own[members[own] == rows]] = -3
    gains = cosines.max(axis=1) > links.cosines[rows].min(axis=1)
    if not gains.all():
        rows, cosines = rows[gains], cosines[gains]
    best = _largest(cosines, count := links.others.shape[1])
    cosines = np.hstack([links.cosines[rows], np.take_along_axis(cosines, best, 1)])
    others, kept = np.hstack([links.others[rows], members[best]]), _largest(cosines, count)
    links.cosines[rows] = np.take_along_axis(cosines, kept, 1)
    links.others[rows] = np.take_along_axis(others, kept, 1)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of that many in each row, in any order. The rows have more, or all are taken."""
    if values.shape[1] <= count:
        return np.broadcast_to(np.arange(values.shape[1]), values.shape)
    return np.argpartition(values, -count, axis=1)[:, -count:]


def _cells(points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each cell of a k-means: the points that it is among the nearest to, and its own."""
    from scipy.sparse import csr_array

    def closest(some: np.ndarray, count: int) -> np.ndarray:
        chunks = (some[rows] @ centres.T for rows in in_chunks(len(some), _AT_ONCE // len(centres)))
        return np.concatenate(
            [one.argmax(axis=1) if count == 1 else _largest(one, count).copy() for one in chunks]
        )

    cells = 2 * math.isqrt(len(points))
    sample = points[np.random.default_rng(0).permutation(len(points))[: 64 * cells]]
    centres = sample[:cells]
    for _ in range(_ROUNDS):
        ones, ends = np.ones(len(sample), np.float32), (closest(sample, 1), np.arange(len(sample)))
        centres = unit(csr_array((ones, ends), (cells, len(sample))) @ sample + 1e-6 * centres)
    homes, near = closest(points, 1), closest(points, _CELLS_SEARCHED)
    ends = near.ravel(), np.arange(len(points)).repeat(near.shape[1])
    seekers = csr_array((np.ones(near.size, bool), ends), (cells, len(points)))
    for cell in np.unique(homes):
        if len(rows := seekers.indices[seekers.indptr[cell] : seekers.indptr[cell + 1]]):
            yield rows, np.flatnonzero(homes == cell)


def neighbor_graph(links: Neighbors) -> csr_array:
    """Symmetric weights for the links: their cosines cubed (Iscen et al., 2019)."""
    from scipy.sparse import csr_array

    found, weights = links.others >= 0, np.maximum(links.cosines, 1e-3) ** 3
    ends = np.nonzero(found)[0].astype(np.int32), links.others[found]
    graph = csr_array((weights[found], ends), (len(found),) * 2)
    return graph + graph.T
