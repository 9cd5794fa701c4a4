"""Class probabilities from answers that were chosen for being hard, quickly enough to ask again.

Such answers lie along the classes' borders, which a linear fit smooths over. So this is a ridge
regression with a Gaussian kernel, on the same spread features as `guesses`. It takes the last class
for "no class". The constants were chosen as benchmarks/README.md describes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from libml.core.rows import UNLABELED, in_chunks, in_turns, spread_out
from libml.features.faith import Faith
from libml.features.guesses import trust
from libml.features.probabilities import softmax
from libml.features.space import NEIGHBORS, Space
from libml.features.spreading import ALPHA

_RIDGE, _JITTER = 0.2, 1e-3
MOST_CENTRES = 512  # Further labels are fitted too, through these (Nyström's method).
MOST_FITTED = 4096  # More would slow each fit, and hardly better it.
_MOST_JUDGED = 400
# The kernel to the nearest label at which an image is as likely of no known class, and the width.
_STRAY, _STRAY_WIDTH = 0.19, 0.01
_LONELY = 0.15  # A stray that is lonelier is more likely junk than of a class that has no label.


class Fit(NamedTuple):
    """What the labels say about each image."""

    probabilities: np.ndarray  # (images, classes), whether or not it has a label.
    left_out: Callable[[], np.ndarray]  # For each labelled image in order, those without its label.
    nearness: np.ndarray  # The kernel to the nearest label, up to 1.
    named: np.ndarray | None = None  # What the names say of strays, if they may be believed.

    def with_strays(self) -> np.ndarray:
        """The probabilities, but "no class" or by name for images far from every label."""
        stray = 1 / (1 + np.exp((self.nearness - _STRAY).clip(max=0.5) / _STRAY_WIDTH))
        found = self.probabilities * (1 - stray[:, None])
        if self.named is not None:
            return found + self.named * stray[:, None]
        found[:, -1] += stray
        return found


def gaussian(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """exp(-distance²) between unit vectors."""
    kernel = first @ (2 * second).T
    kernel -= 2
    return np.exp(kernel, out=kernel)


def fit(space: Space, labels: np.ndarray, classes: int, named: np.ndarray | None = None) -> Fit:
    """`labels` has -1 where there is none. Unless it is `named`, a class needs a label.

    `named` has the probabilities that the classes' names give. As far as the labels bear those
    out, the regression starts from them, and learns only their mistakes.
    """
    probabilities = np.zeros((len(labels), classes), np.float32)
    nearness = np.zeros(len(labels), np.float32)
    if not len(known := np.flatnonzero(labels != UNLABELED)):
        probabilities[:, -1] = 1
        probabilities = probabilities if named is None else named
        return Fit(probabilities, lambda: probabilities[:0], nearness, named)
    rows = np.sort(known[in_turns(labels[known])[: max(MOST_FITTED, classes)]])
    present, own, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    kernels = kernels_to(space, rows[in_turns(own)[: max(MOST_CENTRES, len(present))]])
    ridges = [kernel.ridge(rows, ((counts.mean() / counts) ** 0.5)[own]) for kernel in kernels]
    targets = np.eye(len(counts), dtype=np.float32)[own]

    def scores(places: np.ndarray) -> np.ndarray:
        return np.stack([ridge.left_out(targets, places) for ridge in ridges], -1)

    judged = spread_out(np.flatnonzero(counts[own] > 1), _MOST_JUDGED)
    weights = trust(scores(judged), own[judged], np.zeros(len(present))).astype(np.float32)
    start = np.zeros((len(labels), 1), np.float32)
    if named is not None:
        real, theirs = labels[rows] != classes - 1, named[rows]
        rests = np.average([theirs - one.fitted(theirs) for one in ridges], 0, weights + 1e-6)
        faith = Faith.of(named, rows[real], labels[rows[real]], rests[real])
        waiting = np.setdiff1d(np.flatnonzero(named.any(axis=0)), present)
        if faith.factor:
            present = np.union1d(present, waiting)
            start = faith.factor * named[:, present] * (1 - loneliness(space)[:, None])
            targets = (labels[rows, None] == present) - start[rows]
        named = _for_strays(space, named, faith, not real.all(), bool(len(waiting)))
    solutions = [ridge.solution(targets) for ridge in ridges]
    for some in in_chunks(len(labels), 1024):
        logits = weights.sum() * start[some]
        for weight, kernel, solution in zip(weights, kernels, solutions, strict=True):
            found, nearest = kernel.applied(solution, some)
            nearness[some] += nearest / len(kernels)
            logits = logits + weight * found
        probabilities[some[:, None], present] = softmax(logits, np.float32)

    def left_out() -> np.ndarray:
        found, places = probabilities[known], known.searchsorted(rows)[:, None]
        logits = scores(np.arange(len(rows))) @ weights + weights.sum() * start[rows]
        found[places, present] = softmax(logits, np.float32)
        return found

    return Fit(probabilities, left_out, nearness, named)


def _for_strays(
    space: Space, named: np.ndarray, faith: Faith, has_junk: bool, classes_wait: bool
) -> np.ndarray | None:
    """A stray may be junk, the more so if it is lonely, or if there is junk among the labels."""
    if faith.proven and not has_junk:
        return named
    if faith.proven or (faith.plausible and classes_wait and not has_junk):
        none = np.eye(named.shape[1], dtype=np.float32)[-1]
        return np.where(loneliness(space)[:, None] > _LONELY, none, named)
    return None


def kernels_to(space: Space, centres: np.ndarray) -> list[Kernel]:
    """One for each description."""
    lonely, names = loneliness(space), space.descriptions
    return [Kernel(space.smoothed(name, NEIGHBORS, ALPHA), lonely, centres) for name in names]


class Kernel:
    """That of one description, between any images and the centres.

    Scattered junk is alike only in being far from everything, so the product of two images'
    loneliness is added.
    """

    def __init__(self, points: np.ndarray, lonely: np.ndarray, centres: np.ndarray) -> None:
        self._points, self._lonely, self._centres = points, lonely, centres
        self._theirs = points[centres].astype(np.float32)

    def ridge(self, rows: np.ndarray, weights: np.ndarray) -> Ridge:
        """A regression from those images, to any targets."""
        identity = np.eye(len(self._centres), dtype=np.float32)
        whitening = _inverse_root(self._whole(self._centres) + _JITTER * identity)
        roots = np.sqrt(weights).astype(np.float32)[:, None]
        points = self._whole(rows) @ whitening * roots
        return Ridge(whitening, points, roots, _inverse_root(points.T @ points + _RIDGE * identity))

    def applied(self, solution: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scores of some images, and the Gaussian kernel of each to its nearest centre."""
        near, lonely = self._near(rows), self._lonely
        return near @ solution + lonely[rows, None] * (lonely[self._centres] @ solution), near.max(
            1
        )

    def _near(self, rows: np.ndarray) -> np.ndarray:
        return gaussian(self._points[rows].astype(np.float32, copy=False), self._theirs)

    def _whole(self, rows: np.ndarray) -> np.ndarray:
        return self._near(rows) + np.outer(self._lonely[rows], self._lonely[self._centres])


class Ridge(NamedTuple):
    """Targets have a row for each of its images."""

    whitening: np.ndarray
    points: np.ndarray
    roots: np.ndarray  # Of the images' weights.
    second: np.ndarray

    def solution(self, targets: np.ndarray) -> np.ndarray:
        """The centres' weights."""
        return self.whitening @ self._solved(targets)

    def fitted(self, targets: np.ndarray) -> np.ndarray:
        """What its own images score."""
        return self.points @ self._solved(targets) / self.roots

    def left_out(self, targets: np.ndarray, places: np.ndarray) -> np.ndarray:
        """What each of those scores in a fit that lacks it."""
        leverage = np.square((some := self.points[places]) @ self.second).sum(axis=1, keepdims=True)
        own = some @ self._solved(targets) / self.roots[places]
        return (own - leverage * targets[places]) / (1 - leverage)

    def _solved(self, targets: np.ndarray) -> np.ndarray:
        return self.second @ (self.second.T @ (self.points.T @ (targets * self.roots)))


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """R, such that R.T @ matrix @ R is the identity."""
    return _inverse_of_lower(np.linalg.cholesky(matrix.astype(float)).astype(np.float32)).T


def _inverse_of_lower(matrix: np.ndarray) -> np.ndarray:
    """By halves. NumPy has nothing for a triangle, and SciPy's threads would fight with NumPy's."""
    if (half := len(matrix) // 2) < 32:
        return np.linalg.inv(matrix)
    first, last = map(_inverse_of_lower, (matrix[:half, :half], matrix[half:, half:]))
    corner = -last @ matrix[half:, :half] @ first
    return np.block([[first, np.zeros_like(corner.T)], [corner, last]])


def loneliness(space: Space) -> np.ndarray:
    """From 0 for an image whose neighbours are as near as usual, to 1 for three deviations more."""

    def compute() -> list[np.ndarray]:
        cosines = np.hstack([space.links(name).cosines for name in list(space.descriptions)[:3]])
        distances = np.log(1.001 - cosines.sum(axis=1) / max(cosines.shape[1], 1))
        excess = distances - np.median(distances)
        return [
            (excess / max(3 * 1.4826 * np.median(np.abs(excess)), 1e-3)).clip(0, 1).astype("f4")
        ]

    return space.kept("far from neighbours", compute)[0]
