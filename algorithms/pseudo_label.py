"""Pseudo-Label: The Simple and Efficient Semi-Supervised Learning Method for Deep Neural Networks.

Dong-Hyun Lee, ICML 2013 workshop on Challenges in Representation Learning. The threshold is not in
the paper; it follows google-research/fixmatch.
"""

from typing import Annotated

from libml import Batch, Loss, Model, Monitor, Range, Terms, Views, launch, tf
from libml.losses import cross_entropy, guess, harden


class PseudoLabel(Model):
    """Train on the network's own confident predictions."""

    consistency_weight: Annotated[float, "Weight of the pseudo-label loss.", Range(0)] = 1.0
    threshold: Annotated[float, "Use predictions more confident than this.", Range(0, 1)] = 0.95
    mask_per_example: Annotated[
        bool, "Off, as in the original, every image counts, scaled by the share that pass."
    ] = True

    views = Views(unlabeled=(1,))

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled = self.forward(x.views[0], update_stats=True)
        unlabeled = self.forward(u.views[0], update_stats=False)
        target = guess(unlabeled)
        mask = tf.cast(tf.reduce_max(target, axis=1) > self.threshold, tf.float32)
        trust = mask if self.mask_per_example else tf.reduce_mean(mask)
        pseudo = trust * cross_entropy(harden(target), unlabeled)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "pl": Loss(pseudo, self.consistency_weight * self.ramp()),
            "mask": Monitor(mask),
        }


if __name__ == "__main__":
    launch(PseudoLabel)
