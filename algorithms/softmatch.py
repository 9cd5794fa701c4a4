"""SoftMatch: Addressing the Quantity-Quality Trade-off in Semi-supervised Learning.

Hao Chen, Ran Tao, Yue Fan, Yidong Wang, Jindong Wang, Bernt Schiele, Xing Xie, Bhiksha Raj and
Marios Savvides, ICLR 2023, arXiv:2301.10921.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.adamatch import AdaMatch
from libml import Batch, OnlyWith, Range, launch, tf
from libml.losses import track


class SoftMatch(AdaMatch):
    """FixMatch with a weight in place of the threshold: a Gaussian below the mean confidence.

    Example:
        >>> model = SoftMatch(dataset="digits.1@40-0", preset="quick")
    """

    n_sigma: Annotated[float, "Narrows the Gaussian by this factor.", Range(0)] = 2.0
    dist_align: Annotated[bool, "Align the guesses before reading their confidence."] = True
    dist_uniform: Annotated[
        bool, "To equal classes, not to the labelled images' predictions.", OnlyWith("dist_align")
    ] = True

    omitted = ("confidence",)

    def create_state(self) -> None:
        super().create_state()
        self.mean = tf.Variable(1 / self.sizes.classes, trainable=False)
        self.variance = tf.Variable(1.0, trainable=False)

    def refine_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        return guesses  # Only their weights are read off the aligned ones.

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        aligned = guesses
        if self.dist_align:
            aligned = self._aligned(guesses, None if self.dist_uniform else labeled)
        confidence, rows = tf.reduce_max(aligned, axis=1), guesses.shape[0]
        mean = track(self.mean, tf.reduce_mean(confidence), self.ema_p)
        unbiased = tf.math.reduce_variance(confidence) * rows / max(rows - 1, 1)
        variance = tf.maximum(track(self.variance, unbiased, self.ema_p), 1e-12)
        shortfall = self.n_sigma * tf.minimum(confidence - mean, 0.0)
        return tf.exp(-(shortfall**2) / (2 * variance))


if __name__ == "__main__":
    launch(SoftMatch)
