"""Weighted ridge regression with leave-one-out predictions. Every fit on embeddings uses it."""

import numpy as np

from libml.utils.rows import in_chunks


class Ridge:
    """A regression from some weighted points to any targets, which have a row for each point."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, penalty: float) -> None:
        self._points, self._weights = points, weights.astype(np.float32)[:, None]
        self._chunks = in_chunks(len(points), 8192)  # A large pile's points are in 16 bits.
        gram = penalty * np.eye(points.shape[1])
        for rows in self._chunks:
            scaled = points[rows] * np.sqrt(self._weights[rows])
            gram += scaled.T @ scaled
        self._root = inverse_root(gram)

    def solve(self, targets: np.ndarray) -> np.ndarray:
        """The coefficients, (features, targets)."""
        weighted = (targets * self._weights).astype(np.float32)
        products = sum(self._points[rows].T @ weighted[rows] for rows in self._chunks)
        return self._root @ (self._root.T @ products)

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        """What the fit misses of its own targets."""
        return targets - self._points @ self.solve(targets)

    def left_out(
        self, targets: np.ndarray, rows: np.ndarray, share: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """What each of those points would score in a fit that lacked that share of its leverage."""
        points = self._points[rows].astype(np.float32)
        leverage = np.square(points @ self._root).sum(axis=1, keepdims=True)
        leverage *= share * self._weights[rows]
        return (points @ self.solve(targets) - leverage * targets[rows]) / (1 - leverage)


def inverse_root(matrix: np.ndarray) -> np.ndarray:
    """R, such that R.T @ matrix @ R is the identity."""
    return _inverse_of_lower(np.linalg.cholesky(matrix.astype(float)).astype(np.float32)).T


def _inverse_of_lower(matrix: np.ndarray) -> np.ndarray:
    """By halves. NumPy has nothing for a triangle, and SciPy's threads would fight with NumPy's."""
    if (half := len(matrix) // 2) < 32:
        return np.linalg.inv(matrix)
    first, last = map(_inverse_of_lower, (matrix[:half, :half], matrix[half:, half:]))
    corner = -last @ matrix[half:, :half] @ first
    return np.block([[first, np.zeros_like(corner.T)], [corner, last]])
