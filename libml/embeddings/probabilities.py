"""From a last layer to class probabilities."""

from typing import NamedTuple

import numpy as np

NEVER = -30.0  # The logit of a class that no image has.


class Head(NamedTuple):
    """A last layer, from features to logits."""

    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def through(
        cls, mean: np.ndarray, axes: np.ndarray, kernel: np.ndarray, bias: np.ndarray
    ) -> "Head":
        """From one that reads the points (features - mean) @ axes."""
        kernel = axes @ kernel
        return cls(kernel.astype(np.float32), (bias - mean @ kernel).astype(np.float32))


def softmax(logits: np.ndarray, kind: type = np.float64) -> np.ndarray:
    """By default in float64, which still tells the most confident images apart."""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=kind)
    powers /= powers.sum(axis=1, keepdims=True)
    return powers


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """The chance of each tag, whatever the others."""
    return np.exp(-np.logaddexp(0, -logits))


def offsets_for(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each tag, the one with which about as many images are expected to have it as do."""
    wanted, offsets = (truth.sum(axis=0) + 0.5) / (len(truth) + 1), np.zeros(logits.shape[1:])
    for step in 10 / 2 ** np.arange(20):
        offsets = offsets - step * np.sign(sigmoid(logits + offsets).mean(axis=0) - wanted)
    return offsets
