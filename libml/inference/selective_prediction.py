"""How much of a pile can be labelled at a given accuracy, by what a checked random sample shows.

This is Learn then Test (Angelopoulos et al., arXiv:2110.01052), with tests that stay valid as the
sample grows. Each share of the pile, surest first, gets one. In Wiens's fallback procedure, a few
shares start with a part of the risk, and a test that passes hands its part on to the next.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from libml.stats.confidence_sequences import RISK, rules_out

_STEPS = 40
# The parts of the risk, by step. They must not depend on the sample. The second are for a model
# that takes itself to be well above the accuracy on the whole pile.
_STARTS, _IF_SURE = {10: 0.2, 18: 0.5, 28: 0.2, 40: 0.1}, {10: 0.05, 18: 0.25, 28: 0.1, 40: 0.6}


class Ranked(NamedTuple):
    """Of each image that the sample could have had, from the surest to the least sure."""

    checked: np.ndarray  # Whether it is in the sample,
    wrong: np.ndarray  # and a mistake there.
    open: np.ndarray  # Whether it would get the model's label.
    doubt: float = 1.0  # The share of them all that the model takes to be wrong.

    def promised(self, accuracy: float) -> int:
        """How many of the first can be taken, so that their open ones are that often right."""
        return self._passed(self._counts(), accuracy)

    def best(self, below: float) -> tuple[int, int] | None:
        """The highest whole percentage that can be promised for any images, and `promised`."""
        counts = self._counts()
        for percent in range(math.ceil(100 * below) - 1, 49, -1):
            if self.open[: (taken := self._passed(counts, percent / 100))].any():
                return percent, taken
        return None

    def more_needed(self, accuracy: float) -> int | None:
        """About how many more to check, if mistakes stay as rare. None if no number would do."""
        sizes, checked, wrong, opened = self._counts()
        rates, share = wrong / checked.clip(1), max(self.checked.mean(), 1e-3)
        while (share := 1.05 * share) < 0.9:
            more = np.floor(share * sizes - checked).astype(int).clip(0, opened)
            expected = wrong + np.ceil(more * rates).astype(int)
            if self._passed(np.stack([sizes, checked + more, expected, opened - more]), accuracy):
                return int(more[-1])
        return None

    def _counts(self) -> np.ndarray:
        """For each share: its images, and those that are checked, wrong and open."""
        sizes = len(self.checked) * np.arange(1, _STEPS + 1) // _STEPS
        return np.stack([sizes, *(np.append(0, np.cumsum(one))[sizes] for one in self[:3])])

    def _passed(self, counts: np.ndarray, accuracy: float) -> int:
        taken, risk, starts = 0, 0.0, _IF_SURE if self.doubt < (1 - accuracy) / 2 else _STARTS
        for step, (size, checked, wrong, opened) in enumerate(counts.T.tolist(), 1):
            risk += RISK * starts.get(step, 0)
            too_many = wrong + math.floor((1 - accuracy) * opened + 1e-9) + 1
            if risk and rules_out(too_many, size, checked, wrong, risk):
                taken = size if opened else taken
            else:
                risk = 0
        return taken


def short_classes(
    predicted: np.ndarray, right: np.ndarray, accuracy: float
) -> Iterator[tuple[int, int, int]]:
    """Each class whose checked labels are right less often: its number, those right, and all."""
    for label in np.unique(predicted).tolist():
        if (own := right[predicted == label]).mean() < accuracy:
            yield label, int(own.sum()), len(own)
