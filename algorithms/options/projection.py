"""What CoMatch and SimMatch share: unit vectors to compare images by, and aligned soft guesses."""

from __future__ import annotations

from typing import Annotated

from algorithms.fixmatch import FixMatch
from libml import Queue, Range, tf
from libml.losses import align


class Projected(FixMatch):
    """FixMatch with a projection head."""

    proj_size: Annotated[int, "Length of the vectors that are compared.", Range(1, 4096)] = 128
    temperature: Annotated[float, "Divides their cosines before a softmax.", Range(0.01)] = 0.1
    smoothing_alpha: Annotated[
        float, "Share of a guess that is its own, not that of similar images.", Range(0, 1)
    ] = 0.9
    da_len: Annotated[
        int, "Align guesses by their mean over this many steps; 0 does not.", Range(0, 65536)
    ] = 32

    augment, hard_label = "d.d.rac", False
    omitted = ("anchoring", "ema_teacher")

    def create_state(self) -> None:
        self.projection = self._two_layers(self.proj_size)
        self.recent = Queue(max(self.da_len, 1), self.sizes.classes)

    def project(self, embedding: tf.Tensor) -> tf.Tensor:
        """A unit vector for each image."""
        return tf.math.l2_normalize(self.projection(embedding), axis=1)

    def similarities(self, vectors: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
        """Logits over the others, (vectors, others)."""
        return tf.matmul(vectors, others, transpose_b=True) / self.temperature

    def aligned(self, guesses: tf.Tensor) -> tf.Tensor:
        """Scaled so that the classes come out equally often."""
        if not self.da_len:
            return guesses
        self.recent.push(tf.reduce_mean(guesses, axis=0, keepdims=True))
        return align(guesses, 1 / self.sizes.classes, tf.reduce_mean(self.recent.rows, axis=0))
