"""Picks some of an array's rows."""

import numpy as np

UNLABELED = -1  # The label of a row that has none.


def spread_out(rows: np.ndarray, most: int) -> np.ndarray:
    """At most that many rows, from all over: a folder's images are sorted by class."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // max(most, 1)]


def each_class(labels: np.ndarray, most: int) -> np.ndarray:
    """The positions of the first rows of each class, up to that many."""
    return np.concatenate([np.flatnonzero(labels == label)[:most] for label in np.unique(labels)])


def in_turns(labels: np.ndarray) -> np.ndarray:
    """All positions: the first of each class, then the second of each, and so on."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")]


def in_chunks(count: int, size: int) -> list[np.ndarray]:
    """The positions below `count`, in pieces of at most that size."""
    return np.split(np.arange(count), range(size, count, size))


def unit(vectors: np.ndarray) -> np.ndarray:
    """With length 1 along the last axis. Zeros stay zeros."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return vectors / lengths.clip(1e-12)[..., None]
