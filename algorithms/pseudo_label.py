"""Pseudo-Label: The Simple and Efficient Semi-Supervised Learning Method for Deep Neural Networks.

Dong-Hyun Lee, ICML 2013 workshop on Challenges in Representation Learning. The threshold is not in
the paper; it follows google-research/fixmatch.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.options.pseudo_label import PseudoLabelOptions
from libml import Batch, Guesses, Loss, Monitor, Range, Terms, Views, launch, tf
from libml.losses import cross_entropy, harden


class PseudoLabel(PseudoLabelOptions):
    """Train on the network's own confident predictions.

    Example:
        >>> model = PseudoLabel(dataset="digits.1@40-0", preset="quick")
    """

    consistency_weight: Annotated[float, "Weight of the pseudo-label loss.", Range(0)] = 1.0
    threshold: Annotated[float, "Use predictions more confident than this.", Range(0, 1)] = 0.95

    views = Views(unlabeled=("weak",))
    # The preset has no average, so its teacher is the network itself, without dropout.
    presets = {
        "lee2013": {"consistency_weight": 3, "threshold": 0, "ema_teacher": "inference"},
        "scratch": {"augment": "ra.ra", "ema_teacher": "inference", "threshold": 0.7},
        "adapt": {"threshold": 0.8, "warmup_pos": 0.1},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        teacher = self.teacher_logits(u.weak)
        labeled = self.forward(x.weak, update_stats=True)
        unlabeled = self.forward(u.weak, update_stats=False)
        guesses, mask = self.assess_guesses(self.chosen_guesses(u, unlabeled, teacher), u)
        weights = self.applied_mask(mask, guesses)
        pseudo = weights * cross_entropy(harden(guesses), unlabeled)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "pl": Loss(pseudo, self.consistency_weight * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, tf.sign(weights)),
        }

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reduce_max(guesses, axis=1) > self.threshold, tf.float32)


if __name__ == "__main__":
    launch(PseudoLabel)
