"""CoMatch: Semi-supervised Learning with Contrastive Graph Regularization.

Junnan Li, Caiming Xiong and Steven Hoi, ICCV 2021, arXiv:2011.11183.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.options.projection import Projected
from libml import Batch, Guesses, Loss, Monitor, Queue, Range, Terms, Views, launch, tf
from libml.losses import cross_entropy, guess, normalize


class CoMatch(Projected):
    """Similar images smooth each other's guesses, and images with like guesses are made similar.

    Example:
        >>> model = CoMatch(dataset="digits.1@40-0", preset="quick")
    """

    w_contrast: Annotated[float, "Weight of the contrastive loss.", Range(0)] = 1.0
    link_confidence: Annotated[
        float, "Link two images if their guesses agree with this probability.", Range(0, 1)
    ] = 0.8
    queue_batch: Annotated[int, "Steps whose images are remembered.", Range(1, 1024)] = 5

    proj_size, temperature = 64, 0.2
    views = Views(unlabeled=("weak", "strong", "strong"))
    presets = {"quick": {"augment": "d.d.rac"}}

    def create_state(self) -> None:
        super().create_state()
        size = self.queue_batch * self.batch * (1 + self.uratio)
        self.vectors, self.classes = Queue(size, self.proj_size), Queue(size, self.sizes.classes)

    def loss(self, x: Batch, u: Batch) -> Terms:
        logits, embeddings = zip(*self.joint_outputs(x, u), strict=True)
        z_labeled, z_weak, z_first, z_second = map(self.project, embeddings)
        aligned = self.aligned(guess(logits[1]))
        guesses, mask = self.assess_guesses(self.smoothed(aligned, z_weak), u, guess(logits[0]))
        self.vectors.push(tf.concat([z_weak, z_labeled], axis=0))
        self.classes.push(tf.concat([aligned, self.targets(x)], axis=0))

        pseudo = mask * cross_entropy(self.as_pseudo_labels(guesses), logits[2])
        agreement = tf.maximum(guesses @ tf.transpose(guesses), tf.eye(mask.shape[0]))
        graph = normalize(tf.where(agreement >= self.link_confidence, agreement, 0.0))
        contrast = cross_entropy(graph, self.similarities(z_first, z_second))
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), logits[0])),
            "xeu": Loss(pseudo, self.wu * self.ramp()),
            "contrast": Loss(contrast, self.w_contrast * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
        }

    def smoothed(self, guesses: tf.Tensor, vectors: tf.Tensor) -> tf.Tensor:
        """Blended with the classes of similar images, once the memory has been filled."""
        theirs = guess(self.similarities(vectors, self.vectors.rows)) @ self.classes.rows
        own = tf.where(self.seen > self.queue_batch * self.batch, self.smoothing_alpha, 1.0)
        return own * guesses + (1 - own) * theirs


if __name__ == "__main__":
    launch(CoMatch)
