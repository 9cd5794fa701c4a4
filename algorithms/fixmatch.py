"""FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence.

Kihyuk Sohn, David Berthelot, Chun-Liang Li, Zizhao Zhang, Nicholas Carlini, Ekin D. Cubuk,
Alex Kurakin, Han Zhang and Colin Raffel, NeurIPS 2020, arXiv:2001.07685.
"""

from typing import Annotated

from libml import Batch, Loss, Model, Monitor, Range, Terms, UserError, Views, launch, tf
from libml.losses import cross_entropy, guess, harden


class FixMatch(Model):
    """Train a strong view on the confident prediction for a weak one."""

    wu: Annotated[float, "Weight of the pseudo-label loss.", Range(0)] = 1.0
    confidence: Annotated[float, "Use predictions at least this confident.", Range(0, 1)] = 0.95

    dataset = "cifar10.3@250-1"
    augment = "d.d.rac"
    uratio = 7
    warmup_pos = 0.0
    views = Views(unlabeled=(1, 2))
    # A short run is slow to get 95% sure, and has no time to unlearn its first wrong guesses.
    presets = {"quick": {"uratio": 3, "confidence": 0.8, "warmup_pos": 0.3}}

    def check(self) -> None:
        if self.augment == "d.d.d":
            raise UserError(
                "To the original's FixMatch, --augment=d.d.d means CTAugment, which fewlabels "
                "does not have. Use --augment=d.d.rac for RandAugment."
            )

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled, weak, strong = self.forward([*x.views, *u.views], update_stats=True)
        target = guess(weak)
        mask = tf.cast(tf.reduce_max(target, axis=1) >= self.confidence, tf.float32)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "xeu": Loss(mask * cross_entropy(harden(target), strong), self.wu * self.ramp()),
            "mask": Monitor(mask),
        }


if __name__ == "__main__":
    launch(FixMatch)
