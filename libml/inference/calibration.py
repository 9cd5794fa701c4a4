"""`predict --calibrate`: a temperature that makes confidence match accuracy (Guo et al., 2017)."""

import math

import numpy as np


def temperature(logits: np.ndarray, truth: np.ndarray) -> float:
    """What to divide the logits by."""
    from scipy.optimize import minimize_scalar  # Slow to import.
    from scipy.special import log_softmax

    known, classes = truth < logits.shape[1], logits.shape[1]
    doubt = 1 / (len(truth) + 2)  # As Platt's: a sample with no mistake does not prove certainty.
    # An image of no known class should be as unsure as can be.
    targets = np.where(known[:, None], (1 - doubt) * (truth[:, None] == np.arange(classes)), 0)
    targets += (1 - targets.sum(axis=1, keepdims=True)) / classes

    def loss(log: float) -> float:
        return -(targets * log_softmax(logits.astype(float) / math.exp(log), axis=1)).sum()

    return math.exp(minimize_scalar(loss, bounds=(-4, 4), method="bounded").x)
