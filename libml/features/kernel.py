"""Class probabilities from answers that were chosen for being hard, quickly enough to ask again.

Such answers lie along the classes' borders, which a linear fit smooths over. So this is a ridge
regression with a Gaussian kernel, on the same spread features as `guesses`. It takes the last class
for "no class". The constants were chosen as docs/results.md describes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from libml.core.rows import UNLABELED, in_chunks, in_turns, spread_out
from libml.features.guesses import trust
from libml.features.probabilities import softmax
from libml.features.space import NEIGHBORS, Space
from libml.features.spreading import ALPHA

_RIDGE, _JITTER = 0.2, 1e-3
_MOST_CENTRES = 512  # Further labels are fitted too, through these (Nyström's method).
_MOST_FITTED = 4096  # More would slow each fit, and hardly better it.
_MOST_JUDGED = 400
# The kernel to the nearest label at which an image is as likely of no known class, and the width.
_STRAY, _STRAY_WIDTH = 0.19, 0.01


class Fit(NamedTuple):
    """What the labels say about each image."""

    probabilities: np.ndarray  # (images, classes), whether or not it has a label.
    left_out: Callable[[], np.ndarray]  # For each labelled image in order, those without its label.
    nearness: np.ndarray  # The kernel to the nearest label, up to 1.

    def with_strays(self) -> np.ndarray:
        """The probabilities, but with "no class" for the images that are far from every label."""
        stray = 1 / (1 + np.exp((self.nearness - _STRAY).clip(max=0.5) / _STRAY_WIDTH))
        found = self.probabilities * (1 - stray[:, None])
        found[:, -1] += stray
        return found


def gaussian(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """exp(-distance²) between unit vectors."""
    kernel = first @ (2 * second).T
    kernel -= 2
    return np.exp(kernel, out=kernel)


def fit(space: Space, labels: np.ndarray, classes: int) -> Fit:
    """`labels` has -1 where there is none. A class with no label gets no probability."""
    probabilities = np.zeros((len(labels), classes), np.float32)
    nearness = np.zeros(len(labels), np.float32)
    if not len(known := np.flatnonzero(labels != UNLABELED)):
        probabilities[:, -1] = 1
        return Fit(probabilities, lambda: probabilities[:0], nearness)
    rows = np.sort(known[in_turns(labels[known])[: max(_MOST_FITTED, classes)]])
    present, own, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    centres = rows[in_turns(own)[: max(_MOST_CENTRES, len(present))]]
    lonely = loneliness(space)
    kernels = [
        _Kernel(space.smoothed(name, NEIGHBORS, ALPHA), lonely, centres)
        for name in space.descriptions
    ]
    solved = [kernel.solve(rows, own, counts) for kernel in kernels]

    def scores(places: np.ndarray) -> np.ndarray:
        return np.stack([left_out(places) for _, left_out in solved], -1)

    judged = spread_out(np.flatnonzero(counts[own] > 1), _MOST_JUDGED)
    weights = trust(scores(judged), own[judged], np.zeros(len(present))).astype(np.float32)
    for some in in_chunks(len(labels), 1024):
        logits = np.zeros((len(some), len(present)), np.float32)
        for weight, kernel, (solution, _) in zip(weights, kernels, solved, strict=True):
            near = kernel.near(some)
            nearness[some] += near.max(axis=1) / len(kernels)
            logits += weight * (near @ solution + lonely[some, None] * (lonely[centres] @ solution))
        probabilities[some[:, None], present] = softmax(logits, np.float32)

    def left_out() -> np.ndarray:
        found, places = probabilities[known], known.searchsorted(rows)[:, None]
        found[places, present] = softmax(scores(np.arange(len(rows))) @ weights, np.float32)
        return found

    return Fit(probabilities, left_out, nearness)


class _Kernel:
    """That of one description, between any images and the centres.

    Scattered junk is alike only in being far from everything, so the product of two images'
    loneliness is added.
    """

    def __init__(self, points: np.ndarray, lonely: np.ndarray, centres: np.ndarray) -> None:
        self._points, self._lonely, self._centres = points, lonely, centres
        self._theirs = points[centres].astype(np.float32)

    def near(self, rows: np.ndarray) -> np.ndarray:
        """Its Gaussian part."""
        return gaussian(self._points[rows].astype(np.float32, copy=False), self._theirs)

    def solve(
        self, rows: np.ndarray, labels: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The centres' weights, and what any of the rows scores in a fit that lacks it."""
        identity = np.eye(len(self._centres), dtype=np.float32)
        whitening = _inverse_root(self._whole(self._centres) + _JITTER * identity)
        roots = ((counts.mean() / counts) ** 0.25).astype(np.float32)[labels, None]
        points = self._whole(rows) @ whitening * roots
        targets = np.eye(len(counts), dtype=np.float32)[labels]
        second = _inverse_root(points.T @ points + _RIDGE * identity)
        solution = second @ (second.T @ (points.T @ (targets * roots)))

        def left_out(places: np.ndarray) -> np.ndarray:
            leverage = np.square((some := points[places]) @ second).sum(axis=1, keepdims=True)
            return (some @ solution / roots[places] - leverage * targets[places]) / (1 - leverage)

        return whitening @ solution, left_out

    def _whole(self, rows: np.ndarray) -> np.ndarray:
        return self.near(rows) + np.outer(self._lonely[rows], self._lonely[self._centres])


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
