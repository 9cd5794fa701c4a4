"""The sizes of a pile's classes, as its labels and then its unlabelled images show them."""

import numpy as np

from libml.utils.rows import UNLABELED, spread_out

_FEWEST_COUNTED, _MOST_COUNTED = 50, 4096  # Fewer images show no sizes, and more add only time.
_OF_THE_PILE = 0.8  # Tuned: how far the pile's class sizes are believed, where the labels' differ.
# Measured on even piles: the variance of the logarithms of the sizes that are found there, times
# the labels a class, and the most that this variance came to.
_NOISE, _MOST_NOISE = 0.6, 0.21


def prior_logits(counts: np.ndarray) -> np.ndarray:
    """Logits that favour common classes, as far as their labels' counts differ by more than chance.

    They fade as the labels grow in number, and a regression learns the sizes by itself.
    """
    unevenness = max(counts.var() - counts.mean(), 0) / counts.mean() ** 2
    return min(0.5, 2 / counts.mean()) * np.log1p(unevenness * counts)  # The factor is tuned.


def shifted(probabilities: np.ndarray, labels: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The probabilities, moved from the labels' class sizes toward those of the `counted` images.

    This is the expectation-maximisation of Saerens et al. (2002). It takes a class's labelled
    images to be typical of it, which those that a model has asked about are not.
    """
    present, counts = np.unique(labels[labels != UNLABELED], return_counts=True)
    sample = probabilities[spread_out(np.flatnonzero(counted), _MOST_COUNTED)][:, present]
    found = probabilities.copy()
    found[:, present] *= _factors(sample.astype(float) + 1e-30, counts)
    return found / found.sum(axis=1, keepdims=True)


def _factors(probabilities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    def sizes(factors: np.ndarray) -> np.ndarray:
        return 1 + factors * (probabilities.T @ (1 / (probabilities @ factors)))

    labelled, factors = (counts + 1) / (counts + 1).sum(), np.ones(len(counts))
    for _ in range(10):
        found = sizes(factors)
        factors = (found / found.sum() / labelled) ** _OF_THE_PILE
    if len(probabilities) >= _FEWEST_COUNTED:
        wanted = _without_chance(sizes(factors), counts)
        for _ in range(15):
            factors *= wanted / sizes(factors)
    return factors


def _without_chance(sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Equal sizes in place of those that differ no more than so few labels would make them.

    The sizes stay if they vary clearly as a whole, and so does any one that lies far out.
    """
    logs = np.log(sizes) - np.median(np.log(sizes))
    noise = min(_NOISE * np.mean(1 / counts), _MOST_NOISE)
    kept = np.maximum(logs.var() / noise - 1, logs**2 / (3 * noise) - 1).clip(0, 1)
    wanted = np.exp(kept * logs)
    return wanted * sizes.sum() / wanted.sum()
