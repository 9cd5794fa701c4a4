"""AdaMatch: A Unified Approach to Semi-Supervised Learning and Domain Adaptation.

David Berthelot, Rebecca Roelofs, Kihyuk Sohn, Nicholas Carlini and Alex Kurakin, ICLR 2022,
arXiv:2106.04732. As in USB, there is one domain, and no interpolation of logits between two passes.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.fixmatch import FixMatch
from libml import Batch, Range, launch, tf
from libml.losses import align, track


class AdaMatch(FixMatch):
    """FixMatch with aligned guesses, and a threshold relative to labelled images' confidence.

    Example:
        >>> model = AdaMatch(dataset="digits.1@40-0", preset="quick")
    """

    ema_p: Annotated[float, "Decay of the running means.", Range(0, below=1)] = 0.999

    augment = "d.d.rac"
    presets = {
        "quick": {"ema_p": 0.99, "augment": augment},
        "scratch": {"augment": "ra.d.ra", "ema_teacher": "inference"},
    }

    def create_state(self) -> None:
        uniform = tf.fill([self.sizes.classes], 1 / self.sizes.classes)
        self.p_model = tf.Variable(uniform, trainable=False)
        self.p_wanted = tf.Variable(uniform, trainable=False)

    def refine_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        return self._aligned(guesses, labeled)

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        threshold = self.confidence * tf.reduce_mean(tf.reduce_max(labeled, axis=1))
        return tf.cast(tf.reduce_max(guesses, axis=1) >= threshold, tf.float32)

    def _aligned(self, guesses: tf.Tensor, labeled: tf.Tensor | None) -> tf.Tensor:
        """Aligned to the mean prediction for labelled images, or without them to equal classes."""
        wanted = self.p_wanted
        if labeled is not None:
            wanted = track(wanted, tf.reduce_mean(labeled, axis=0), self.ema_p)
            wanted *= self.sizes.class_weights  # Undoes --balance_classes.
        decay = tf.where(self.seen > 0, self.ema_p, 0.0)  # It starts as the first batch's mean.
        p_model = track(self.p_model, tf.reduce_mean(guesses, axis=0), decay)
        return align(guesses, wanted, p_model)


if __name__ == "__main__":
    launch(AdaMatch)
