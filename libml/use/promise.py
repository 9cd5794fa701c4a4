"""How much of a pile can be labelled at a given accuracy, by what a checked random sample shows.

This is Learn then Test (Angelopoulos et al., arXiv:2110.01052). Each share of the pile, surest
first, gets an exact binomial test. Wiens's fallback procedure keeps the chance of any false pass
at 5%: three shares get a part of that, and a test that passes hands its part on to the next.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from scipy.stats import binom

_RISK = 0.05
_SHARES = np.arange(1, 41) / 40
_PARTS = 0.2, 0.4, 0.4
_MOST_TO_CHECK = 100_000


def threshold(pile: np.ndarray, checked: np.ndarray, right: np.ndarray, accuracy: float) -> float:
    """The least confidence to label at, or infinity. `pile` and `checked` hold confidences."""
    levels, counts, errors = _tests(pile, checked, right)
    passed = _passed(counts, errors, len(checked), accuracy)
    return float(levels[passed].min(initial=math.inf))


def more_needed(
    pile: np.ndarray, checked: np.ndarray, right: np.ndarray, accuracy: float
) -> int | None:
    """About how many more to check for a promise, if mistakes stay as rare. None if no number."""
    _, counts, errors = _tests(pile, checked, right)
    rates, size = np.where(counts > 0, errors / np.maximum(counts, 1), 1), len(checked)
    while (size := math.ceil(1.05 * size)) <= _MOST_TO_CHECK:
        expected = np.floor(_SHARES * size)
        if _passed(expected, np.ceil(expected * rates), size, accuracy).any():
            return size - len(checked)
    return None


def short_classes(
    predicted: np.ndarray, right: np.ndarray, accuracy: float
) -> Iterator[tuple[int, int, int]]:
    """Each class whose checked labels are right less often: its number, those right, and all."""
    for label in np.unique(predicted).tolist():
        if (own := right[predicted == label]).mean() < accuracy:
            yield label, int(own.sum()), len(own)


def temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """What to divide the logits by, so that confidence matches accuracy (Guo et al., 2017)."""
    known, classes = truth < logits.shape[1], logits.shape[1]
    doubt = 1 / (len(truth) + 2)  # As Platt's: a sample with no mistake does not prove certainty.
    # An image of no known class should be as unsure as can be.
    targets = np.where(known[:, None], (1 - doubt) * (truth[:, None] == np.arange(classes)), 0)
    targets += (1 - targets.sum(axis=1, keepdims=True)) / classes

    def loss(log: float) -> float:
        return -(targets * log_softmax(logits.astype(float) / math.exp(log), axis=1)).sum()

    return math.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)


def _tests(pile: np.ndarray, checked: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each share: its least confidence, and the checked images and mistakes from there up."""
    levels = np.quantile(pile, 1 - _SHARES, method="lower")
    above = checked >= levels[:, None]
    return levels, above.sum(axis=1), (above & ~right).sum(axis=1)


def _passed(counts: np.ndarray, errors: np.ndarray, size: int, accuracy: float) -> np.ndarray:
    """Where the tests start depends only on the sample's size, never on its answers."""
    least = math.log(_RISK * _PARTS[0]) / math.log(accuracy) / size  # The share for no mistake.
    starts = [1.1 * least, 1.7 * least, (1.7 * least + 1) / 2]
    budget = np.bincount(
        np.searchsorted(_SHARES, starts).clip(max=len(_SHARES) - 1), _PARTS, len(_SHARES)
    )
    passed, risk = np.zeros(len(_SHARES), bool), 0.0
    for number, chance in enumerate(binom.cdf(errors, counts, 1 - accuracy)):
        risk += _RISK * budget[number]
        passed[number] = 0 < risk >= chance
        risk *= passed[number]
    return passed
