"""What a random sample proves about the mistakes in a pile, however often it is looked at.

The evidence against some number of mistakes is how much likelier smaller numbers make the sample.
For the true number it is a martingale, so the chance that it ever reaches 1 / risk is at most the
risk (Waudby-Smith and Ramdas, "Confidence sequences for sampling without replacement", 2020).
"""

import math

import numpy as np

RISK = 0.05
# A number is compared with those up to this share of it. With a few hundred images checked, nearer
# ones cannot be told from it, and would only dilute the evidence.
_SMALLER = 0.6


def rules_out(mistakes: int, size: int, checked: int, wrong: int, risk: float) -> bool:
    """Whether `wrong` among `checked` show that a pile of that size has fewer mistakes."""
    if mistakes > size - checked + wrong:
        return True
    return mistakes > wrong and _evidence(size, checked, wrong, mistakes)[-1] >= -math.log(risk)


def most_mistakes(size: int, sample: np.ndarray, risk: float) -> int:
    """The largest number of mistakes that was never ruled out, the sample's own included.

    The sample is in the order of its drawing, and true for a mistake.
    """
    most = size
    for wrong, checked in enumerate([*np.flatnonzero(sample).tolist(), len(sample)]):
        evidence = _evidence(size, checked, wrong, max(min(most, size - checked + wrong), wrong))
        most = wrong + int(np.flatnonzero(evidence < -math.log(risk))[-1])
    return most


def _evidence(size: int, checked: int, wrong: int, last: int) -> np.ndarray:
    """Its logarithm, for each number of mistakes from `wrong` to `last`."""
    numbers = np.arange(wrong, last + 1)
    more, right = numbers[1:], size - numbers[:-1]
    ratios = np.log(more / (more - wrong) * (right - checked + wrong) / right)
    likelihoods = np.append(0, np.cumsum(ratios))  # Hypergeometric, but for a constant.
    compared = np.ceil(_SMALLER * numbers).astype(int)
    sums = np.append(-np.inf, np.logaddexp.accumulate(likelihoods))
    return sums[(compared - wrong).clip(0)] - np.log(compared.clip(1)) - likelihoods
