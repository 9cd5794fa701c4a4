"""`--turn` for a last layer: the directions that a turn moves features in count for less.

A pretrained network gives a turned image other features, so the graphs split up its class. The
remedy is within-class covariance normalisation (Hatch et al., 2006), with an image and its turned
copies as a class. It is linear and folds into the last layer, so a new image still takes one pass.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from libml.embeddings.cache import ImageLoader
from libml.utils.rows import spread_out

_MOST_COPIES = 1024  # Enough for a covariance of 384 features. Each costs a pass.
_HARMLESS = 0.1  # Tuned: a variance that is this share of the mean one halves a direction's weight.

Keyed = Callable[
    [np.ndarray], tuple[np.ndarray, ImageLoader]
]  # From rows, as `DecodedData.keyed` is.


@dataclass(frozen=True)
class TurnNormalizer:
    """For each part of the embedding, a symmetric matrix that shrinks those directions."""

    matrices: np.ndarray
    keys: np.ndarray  # Of the copies that it was found from.

    @classmethod
    def of(
        cls,
        keyed: Keyed,
        rows: np.ndarray,
        shape: tuple[int, ...],
        embed: Callable[[np.ndarray, ImageLoader], np.ndarray],
        parts: int,
    ) -> TurnNormalizer:
        """From some of those rows. An image that is not square only takes a half turn."""
        turns, rows = (1, 2, 3) if shape[0] == shape[1] else (2,), spread_out(rows, _MOST_COPIES)
        keys, images = keyed(rows)
        originals = np.repeat(np.arange(len(rows)), min(len(turns), _MOST_COPIES // len(rows)))
        quarters = np.resize(turns, len(originals))
        own = keys[originals] ^ quarters.astype(keys.dtype)
        copies = embed(own, lambda some: map(np.rot90, images(originals[some]), quarters[some]))
        moves = (copies - embed(keys, images)[originals]).reshape(len(own), parts, -1)
        variances, axes = np.linalg.eigh(moves.transpose(1, 2, 0) @ moves.swapaxes(0, 1))
        harmless = _HARMLESS * variances.mean(axis=1, keepdims=True).clip(1e-12)
        return cls((axes * (1 + variances.clip(0) / harmless)[:, None] ** -0.5) @ axes.mT, own)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Of whole embeddings, or of their parts. A kernel's transpose folds in the same way."""
        parts = features.reshape(len(features), *self.matrices.shape[:2]).swapaxes(0, 1)
        return (parts @ self.matrices).swapaxes(0, 1).reshape(features.shape)
