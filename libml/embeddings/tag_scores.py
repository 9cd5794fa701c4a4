"""How well some chances of tags match the truth."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from libml.utils.rows import UNLABELED


class TagScore(NamedTuple):
    """Of one tag, over the images for which it is known. It is given from a chance of a half."""

    tag: str
    known: int
    present: int
    given: int
    right: int
    average_precision: float | None  # In percent. It needs images with the tag and without it.

    def cells(self) -> list[str]:
        """The images that have it, then its average precision, precision and recall in percent."""
        shares = (100 * self.right / n if n else None for n in (self.given, self.present))
        figures = ("" if one is None else f"{one:.1f}" for one in (self.average_precision, *shares))
        return [f"{self.present:,}", *figures]


def scored(tags: Sequence[str], marks: np.ndarray, logits: np.ndarray) -> list[TagScore]:
    """`marks` has 1, 0, and -1 for not known."""
    from sklearn.metrics import average_precision_score  # Slow to import.

    found = []
    for tag, own, scores in zip(tags, marks.T, logits.T, strict=True):
        truth, scores = own[own != UNLABELED] == 1, scores[own != UNLABELED]
        both = truth.any() and not truth.all()
        precision = 100 * float(average_precision_score(truth, scores)) if both else None
        counts = (int(one.sum()) for one in (truth, scores > 0, truth & (scores > 0)))
        found.append(TagScore(tag, len(truth), next(counts), next(counts), next(counts), precision))
    return found


def mean_average_precision(scores: Sequence[TagScore]) -> float | None:
    """Over the tags that have one."""
    every = [one.average_precision for one in scores if one.average_precision is not None]
    return statistics.fmean(every) if every else None


def in_words(scores: Sequence[TagScore]) -> str:
    """The mean, with what it covers."""
    if (mean := mean_average_precision(scores)) is None:
        return "no mean average precision, since no tag is both present and absent"
    covered = sum(one.average_precision is not None for one in scores)
    some = f" over {covered:,} of {len(scores):,} tags" * (covered < len(scores))
    return f"{mean:.1f}% mean average precision{some}"
