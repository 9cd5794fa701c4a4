"""Dash: Semi-Supervised Learning with Dynamic Thresholding.

Yi Xu, Lei Shang, Jinxing Ye, Qi Qian, Yu-Feng Li, Baigui Sun, Hao Li and Rong Jin, ICML 2021,
arXiv:2109.00650.
"""

from __future__ import annotations

import math
from typing import Annotated

from algorithms.fixmatch import FixMatch
from libml import Batch, Monitor, Range, Terms, launch, tf
from libml.losses import harden, sharpen, track


class Dash(FixMatch):
    """FixMatch that uses the images whose loss is under a falling threshold, rho.

    Example:
        >>> model = Dash(dataset="digits.1@40-0", preset="quick")
    """

    rho_start: Annotated[
        float, "First share of the run, with no threshold. Its last loss starts rho.", Range(0, 1)
    ] = 10 / 1024
    rho_period: Annotated[float, "Share of the run between two falls.", Range(1e-6, 1)] = 9 / 1024
    gamma: Annotated[float, "A fall divides rho by this.", Range(1)] = 1.27
    rho_min: Annotated[float, "Where rho stays. The labels are then hard.", Range(0)] = 0.05

    augment, hard_label, T = "d.d.rac", False, 0.5
    omitted = ("confidence", "hard_label")
    presets = {"quick": {"augment": "dc.d.rac", "rho_min": 0.2}}

    def create_state(self) -> None:
        self.first_rho = tf.Variable(math.log(self.sizes.classes), trainable=False)

    def loss(self, x: Batch, u: Batch) -> Terms:
        terms = super().loss(x, u)
        loss = tf.reduce_mean(terms["xeu"].values)  # type: ignore[union-attr]
        track(self.first_rho, loss, tf.where(self.falls() < 0, 0.9, 1.0))
        return terms | {"rho": Monitor(self.rho())}

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        losses = -tf.reduce_sum(self.as_pseudo_labels(guesses) * tf.math.log(guesses + 1e-30), 1)
        return tf.cast((losses <= self.rho()) | (self.falls() < 0), tf.float32)

    def as_pseudo_labels(self, guesses: tf.Tensor) -> tf.Tensor:
        soft = (self.rho() > self.rho_min) | (self.falls() < 0)
        return tf.where(soft, sharpen(guesses, self.T), harden(guesses))

    def rho(self) -> tf.Tensor:
        """The threshold."""
        return tf.maximum(self.first_rho * self.gamma ** -tf.nn.relu(self.falls()), self.rho_min)

    def falls(self) -> tf.Tensor:
        """How often it has fallen. Negative before it starts."""
        start, period = (round(p * self.sizes.run) for p in (self.rho_start, self.rho_period))
        return tf.cast((self.seen - start) // max(period, 1), tf.float32)


if __name__ == "__main__":
    launch(Dash)
