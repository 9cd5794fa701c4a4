"""How far the labels bear out the zero-shot probabilities that the classes' names give.

Names tell flowers apart nearly without fault, and satellite images hardly at all. So they must
first prove right on the labelled images, and then count as far as they tell something new.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# All are tuned. The first three are about the share of images on which the names are right, beyond
# chance: where they begin to count, where they count fully, and the quantile that is judged.
_LEAST, _ENOUGH, _DOUBT = 0.45, 0.8, 0.15
_BETTER_THAN_NOTHING, _PROVEN = 0.45, 0.9
# Names that are this sure of the whole pile, and right so far, get credit for further labels.
_DECISIVE, _CREDIT = (0.8, 0.95), 6
_USUAL, _WORTH = 0.5, 0.3  # Their weight before any label, and how much that counts.
_MOST = 0.5  # Their weight with many labels a class. With one it is twice that.
_JUNK = (
    0.15  # Above this outlier score, an image is more likely junk than of a class with no label.
)


class ZeroShotPrior(NamedTuple):
    """The trust that the names have earned."""

    weight: float  # On their probabilities, where those are the start of a regression.
    proven: bool
    plausible: bool  # Whether they are better than no guess, for a class that has no label.

    @classmethod
    def of(
        cls, named: np.ndarray, rows: np.ndarray, labels: np.ndarray, residuals: np.ndarray
    ) -> ZeroShotPrior:
        """`residuals` are those of a ridge regression from the labelled rows to `named`.

        The weight is by generalised least squares, so it needs no second label of any class.
        """
        hits, chance = named[rows, labels], 1 / named.any(axis=0).sum()
        shares, count = np.linspace(0.01, 0.99, 50), max(len(labels), 1)
        logs = np.log(np.outer(shares, hits) + chance * (1 - shares[:, None])).sum(axis=1)
        credit = np.interp(named.max(axis=1).mean(), _DECISIVE, [0, _CREDIT]) * hits.sum() / count
        logs += credit * np.log(shares)
        belief = (likely := np.exp(logs - logs.max())) / likely.sum()
        proof = np.interp(np.interp(_DOUBT, belief.cumsum(), shares), [_LEAST, _ENOUGH], [0, 1])
        residuals = residuals - residuals.mean(axis=1, keepdims=True)
        along = residuals[np.arange(len(labels)), labels].sum() + _WORTH * _USUAL
        weight = along / ((residuals * named[rows]).sum() + _WORTH)
        weight = proof * np.clip(weight, 0, _MOST * (1 + len(np.unique(labels)) / count))
        plausible = bool(belief @ shares > _BETTER_THAN_NOTHING)
        return cls(float(weight), bool(proof > _PROVEN), plausible)

    def for_far_images(
        self, named: np.ndarray, outlier_scores: np.ndarray, has_junk: bool, classes_wait: bool
    ) -> np.ndarray | None:
        """The probabilities for an image far from every label, if the names may give them."""
        if self.proven and not has_junk:
            return named
        if self.proven or (self.plausible and classes_wait and not has_junk):
            no_class = np.eye(named.shape[1], dtype=np.float32)[-1]
            return np.where(outlier_scores[:, None] > _JUNK, no_class, named)
        return None
