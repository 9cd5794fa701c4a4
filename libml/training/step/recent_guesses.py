"""The last guesses for unlabelled images. A resumed run has them, and reports the same."""

from __future__ import annotations

from libml.backend.tensorflow import tf
from libml.backend.variables import Stateful
from libml.training.step.terms import Guesses

_WINDOW = 4096


class RecentGuesses(Stateful):
    """The last guesses that training made, in the step's own variables."""

    def __init__(self) -> None:
        self.index = tf.Variable(tf.constant(-1, tf.int64, [_WINDOW]), trainable=False)
        self.rows = tf.Variable(tf.zeros([_WINDOW, 3]), trainable=False)  # Class, weight, entropy.

    def add(self, guesses: Guesses, index: tf.Tensor) -> None:
        """Push out the oldest."""
        p, count = guesses.probabilities, index.shape[0]
        entropy = -tf.reduce_sum(p * tf.math.log(tf.maximum(p, 1e-30)), axis=1)
        weights = tf.ones_like(entropy) if guesses.weights is None else guesses.weights
        rows = tf.stack([tf.cast(tf.argmax(p, axis=1), tf.float32), weights, entropy], axis=1)
        for recent, new in (self.index, tf.cast(index, tf.int64)), (self.rows, rows[-count:]):
            recent.assign(tf.concat([recent, new], axis=0)[-_WINDOW:])
