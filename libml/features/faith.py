"""How far the labels bear out what the classes' names say.

Names tell flowers apart nearly without fault, and satellite images hardly at all. So they must
first prove right on the labelled images, and then count as far as they tell something new. The
constants were chosen as benchmarks/README.md describes.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# Of the share of images on which the names are right, beyond chance: where they begin to count,
# where they count fully, and the chance that the share is below the value that is judged.
_LEAST, _ENOUGH, _DOUBT = 0.45, 0.8, 0.15
_BETTER_THAN_NOTHING, _PROVEN = 0.45, 0.9
# Names that are this sure of the whole pile, and right so far, get credit for further labels.
_DECISIVE, _CREDIT = (0.8, 0.95), 6
_USUAL, _WORTH = 0.5, 0.3  # Their factor before any label, and how much that weighs.
_MOST = 0.5  # Their factor with many labels a class. With one it is twice that.


class Faith(NamedTuple):
    """In the names."""

    factor: float  # On their probabilities, where those are the start of a regression.
    proven: bool
    plausible: bool  # Whether they are better than no guess, for a class that has no label.

    @classmethod
    def of(
        cls, named: np.ndarray, rows: np.ndarray, labels: np.ndarray, rests: np.ndarray
    ) -> Faith:
        """For the labelled rows, `rests` has what a regression on them misses of `named`.

        The factor is by generalised least squares, so it needs no second label of any class.
        """
        hits, chance = named[rows, labels], 1 / named.any(axis=0).sum()
        shares, count = np.linspace(0.01, 0.99, 50), max(len(labels), 1)
        logs = np.log(np.outer(shares, hits) + chance * (1 - shares[:, None])).sum(axis=1)
        credit = np.interp(named.max(axis=1).mean(), _DECISIVE, [0, _CREDIT]) * hits.sum() / count
        logs += credit * np.log(shares)
        belief = (likely := np.exp(logs - logs.max())) / likely.sum()
        proof = np.interp(np.interp(_DOUBT, belief.cumsum(), shares), [_LEAST, _ENOUGH], [0, 1])
        rests = rests - rests.mean(axis=1, keepdims=True)
        along = rests[np.arange(len(labels)), labels].sum() + _WORTH * _USUAL
        factor = along / ((rests * named[rows]).sum() + _WORTH)
        factor = proof * np.clip(factor, 0, _MOST * (1 + len(np.unique(labels)) / count))
        plausible = bool(belief @ shares > _BETTER_THAN_NOTHING)
        return cls(float(factor), bool(proof > _PROVEN), plausible)
