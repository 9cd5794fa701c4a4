"""FlexMatch: Boosting Semi-Supervised Learning with Curriculum Pseudo Labeling.

Bowen Zhang, Yidong Wang, Wenxin Hou, Hao Wu, Jindong Wang, Manabu Okumura and Takahiro Shinozaki,
NeurIPS 2021, arXiv:2110.08263.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.fixmatch import FixMatch
from libml import Batch, launch, tf


class FlexMatch(FixMatch):
    """FixMatch with a lower threshold for the classes that have few confident images so far.

    Example:
        >>> model = FlexMatch(dataset="digits.1@40-0", preset="quick")
    """

    thresh_warmup: Annotated[bool, "Keep thresholds low while most images are unsure."] = True

    augment = "d.d.rac"
    presets = {"quick": {"augment": augment}}

    def create_state(self) -> None:
        # Each image's last confident class, or -1; and how far each class is learnt.
        self.sure_class = tf.Variable(tf.fill([self.sizes.examples], -1), trainable=False)
        self.learnt = tf.Variable(tf.zeros(self.sizes.classes), trainable=False)

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        confidence, label = tf.reduce_max(guesses, 1), tf.argmax(guesses, 1, output_type=tf.int32)
        learnt = tf.gather(self.learnt, label)
        mask = confidence >= self.confidence * learnt / (2 - learnt)

        before = tf.gather(self.sure_class, u.index)
        u.store(self.sure_class, tf.where(confidence >= self.confidence, label, before))
        ones = tf.ones(self.sizes.examples)
        counts = tf.math.unsorted_segment_sum(ones, self.sure_class, self.sizes.classes)
        most, unsure = tf.reduce_max(counts), self.sizes.pool - tf.reduce_sum(counts)
        shares = counts / (tf.maximum(most, unsure) if self.thresh_warmup else most)
        self.learnt.assign(
            tf.where(tf.maximum(most, unsure) < self.sizes.pool, shares, self.learnt)
        )
        return tf.cast(mask, tf.float32)


if __name__ == "__main__":
    launch(FlexMatch)
