"""FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence.

Kihyuk Sohn, David Berthelot, Chun-Liang Li, Zizhao Zhang, Nicholas Carlini, Ekin D. Cubuk,
Alex Kurakin, Han Zhang and Colin Raffel, NeurIPS 2020, arXiv:2001.07685.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.options.fixmatch import FixMatchOptions
from libml import Batch, Guesses, Loss, Monitor, Range, Terms, launch, tf
from libml.losses import cross_entropy, guess


class FixMatch(FixMatchOptions):
    """Train a strong view on the confident prediction for a weak one.

    Example:
        >>> model = FixMatch(dataset="digits.1@40-0", preset="quick")
    """

    wu: Annotated[float, "Weight of the pseudo-label loss.", Range(0)] = 1.0
    confidence: Annotated[float, "Use predictions at least this confident.", Range(0, 1)] = 0.95

    dataset, augment, uratio, warmup_pos = "cifar10.3@250-1", "d.d.ctac", 7, 0.0

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled, weak, strong = self.joint_logits(x, u)
        guesses, mask = self.assess_guesses(guess(weak), u, guess(labeled))
        pseudo = mask * cross_entropy(self.as_pseudo_labels(guesses), strong)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "xeu": Loss(pseudo, self.wu * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
            **self._extra(mask, strong),
        }

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reduce_max(guesses, axis=1) >= self.confidence, tf.float32)


if __name__ == "__main__":
    launch(FixMatch)
