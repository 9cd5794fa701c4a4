"""Kernel ridge regressions on several views of a pile, weighted by their leave-one-out accuracy.

"Tuned" constants, here and in the other modules of this package, were chosen on the piles that
benchmarks/README.md names.
"""

from collections.abc import Sequence

import numpy as np

from libml.embeddings.probabilities import softmax
from libml.embeddings.ridge import Ridge, inverse_root
from libml.utils.rows import in_chunks

# These three limits keep a fit within a tenth of a second or so. Labels beyond the centres are
# fitted through those (Nyström's method).
MOST_CENTRES, MOST_FITTED, MOST_JUDGED = 512, 4096, 400
_PENALTY = 0.1  # Tuned.
_JITTER = 1e-3  # Keeps the kernel between the centres invertible in float32.
_HALF_GAUSSIAN = 40  # Tuned: with this many labels a class, the kernel is half Gaussian.
# Tuned: a Gaussian prior on the weights. They are the mean of their sum, and the relative standard
# deviations of each weight and of that sum.
_USUAL_SUM, _SPREAD_OF_EACH, _SPREAD_OF_SUM = 9.0, 1.2, 0.3


class Ensemble:
    """A view has a unit vector for each image.

    The kernel is linear while there are few labels, which generalises best, and turns Gaussian as
    they grow in number, which follows the classes' borders best. Scattered junk is alike only in
    being far from everything, so the product of two images' outlier scores is added to it.
    """

    def __init__(
        self,
        views: Sequence[np.ndarray],
        outlier_scores: np.ndarray,
        centres: np.ndarray,
        labels_a_class: float,
    ) -> None:
        self._views, self._outlier_scores, self._centres = views, outlier_scores, centres
        self._gaussian_share = labels_a_class / (labels_a_class + _HALF_GAUSSIAN)
        jitter = _JITTER * np.eye(len(centres))
        self._whitenings = [inverse_root(self._kernel(view, centres)[0] + jitter) for view in views]

    def regressions(self, rows: np.ndarray, weights: np.ndarray) -> list[Ridge]:
        """For each view, the regression from those weighted images."""
        return [
            Ridge(self._kernel(view, rows)[0] @ whitening, weights, _PENALTY)
            for view, whitening in zip(self._views, self._whitenings, strict=True)
        ]

    def predict(self, coefficients: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Each image's scores, summed over the views, and in each its nearness to any centre."""
        count = len(self._outlier_scores)
        scores = np.zeros((count, coefficients[0].shape[1]), np.float32)
        nearness = np.zeros((count, len(self._views)), np.float32)
        for number, (view, whitening) in enumerate(zip(self._views, self._whitenings, strict=True)):
            dual = whitening @ coefficients[number]
            for rows in in_chunks(count, 1024):
                kernel, nearness[rows, number] = self._kernel(view, rows)
                scores[rows] += kernel @ dual
        return scores, nearness

    def _kernel(self, view: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel from those images to the centres, and the largest Gaussian part of each."""
        first, second = (view[some].astype(np.float32) for some in (rows, self._centres))
        kernel = first @ second.T
        near, share = np.exp(2 * kernel - 2), np.float32(self._gaussian_share)
        kernel = share * near + (1 - share) * (1 + kernel)
        kernel += np.outer(self._outlier_scores[rows], self._outlier_scores[self._centres])
        return kernel, near.max(axis=1)


def gaussian(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """exp(-distance²) between unit vectors."""
    kernel = first @ (2 * second).T
    kernel -= 2
    return np.exp(kernel, out=kernel)


def ensemble_weights(scores: np.ndarray, labels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The likeliest weights, none negative, for left-out scores of (images, classes, views)."""
    from scipy.optimize import minimize  # Slow to import.

    count, right = scores.shape[-1], (np.arange(len(labels)), labels)
    usual = np.full(count, _USUAL_SUM / count)
    spread = np.eye(count) * _SPREAD_OF_EACH**2 + _SPREAD_OF_SUM**2
    precision = np.linalg.inv(spread * np.outer(usual, usual))

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances, pull = softmax(scores @ weights + offsets), precision @ (weights - usual)
        loss = (weights - usual) @ pull / 2 - np.log(chances[right].clip(1e-300)).sum()
        chances[right] -= 1
        return loss, pull + np.tensordot(chances, scores, 2)

    best = minimize(loss_and_gradient, usual, jac=True, bounds=[(0, None)] * count, tol=1e-6)
    return best.x.astype(np.float32)
