"""SimMatch: Semi-supervised Learning with Similarity Matching.

Mingkai Zheng, Shan You, Lang Huang, Fei Wang, Chen Qian and Chang Xu, CVPR 2022, arXiv:2203.06915.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.options.projection import Projected
from libml import Batch, Guesses, Loss, Monitor, Range, Terms, launch, tf
from libml.losses import cross_entropy, guess, normalize

_START = 1 / 1024  # The authors' first epoch, in which the memory is filled but not read.


class SimMatch(Projected):
    """Two views should agree on the class, and on which labelled images they resemble.

    Example:
        >>> model = SimMatch(dataset="digits.1@40-0", preset="quick")
    """

    w_instance: Annotated[float, "Weight of the loss on resemblance.", Range(0)] = 1.0
    memory_decay: Annotated[
        float, "Decay of a labelled image's remembered vector.", Range(0, below=1)
    ] = 0.7

    presets = {"quick": {"augment": "d.d.rac"}}

    def create_state(self) -> None:
        super().create_state()
        count = len(self.sizes.labeled)  # A row is 0 until its image has come up.
        self.vectors = tf.Variable(tf.zeros([count, self.proj_size]), trainable=False)
        self.classes = tf.Variable(tf.zeros([count, self.sizes.classes]), trainable=False)

    def loss(self, x: Batch, u: Batch) -> Terms:
        (labeled, weak, strong), embeddings = zip(*self.joint_outputs(x, u), strict=True)
        z_labeled, z_weak, z_strong = map(self.project, embeddings)
        vectors, classes = tf.identity(self.vectors), tf.identity(self.classes)
        self.remember(x, tf.stop_gradient(z_labeled))
        on = tf.cast(self.seen >= max(round(_START * self.sizes.run), 1), tf.float32)
        unfilled = 1e4 * (tf.reduce_sum(classes, axis=1) - 1)

        aligned, like = (
            self.aligned(guess(weak)),
            guess(self.similarities(z_weak, vectors) + unfilled),
        )
        theirs = on * (1 - self.smoothing_alpha)
        smoothed = (1 - theirs) * aligned + theirs * like @ classes
        guesses, mask = self.assess_guesses(smoothed, u, guess(labeled))
        pseudo = mask * cross_entropy(self.as_pseudo_labels(guesses), strong)
        target = normalize(like * (aligned @ tf.transpose(classes)))
        instance = on * cross_entropy(target, self.similarities(z_strong, vectors) + unfilled)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "xeu": Loss(pseudo, self.wu * self.ramp()),
            "instance": Loss(instance, self.w_instance * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
        }

    def remember(self, x: Batch, vectors: tf.Tensor) -> None:
        """Move the rows of this batch's images toward their new vectors."""
        rows = normalize(tf.cast(tf.constant(self.sizes.labeled)[:, None] == x.index, tf.float32))
        drawn = tf.reduce_max(rows, axis=1, keepdims=True) > 0
        moved = self.memory_decay * self.vectors + (1 - self.memory_decay) * rows @ vectors
        self.vectors.assign(tf.where(drawn, tf.math.l2_normalize(moved, axis=1), self.vectors))
        labels = tf.round(rows @ tf.one_hot(x.labels, self.sizes.classes))
        self.classes.assign(tf.where(drawn, labels, self.classes))


if __name__ == "__main__":
    launch(SimMatch)
