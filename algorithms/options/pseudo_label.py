"""Pseudo-Label's options: the original's mask, last epoch's guesses, and pre-training."""

from __future__ import annotations

import math
from typing import Annotated, Any

from algorithms.autoencoder import Autoencoder
from algorithms.options.teacher import OptionalTeacher
from libml import Batch, Model, OnlyWith, Range, tf
from libml.losses import guess


class PseudoLabelOptions(OptionalTeacher):
    """At their defaults, these change nothing."""

    mask_per_example: Annotated[
        bool, "Off, as in the original, every image counts, scaled by the share that pass."
    ] = True
    previous_epoch: Annotated[
        bool, "Use what was predicted for an image in the pass over the data before this one."
    ] = False
    pretrain: Annotated[bool, "Start from a denoising auto-encoder. Needs --arch=mlp."] = False
    pretrain_length: Annotated[
        float, "Its length, as a share of this run's.", Range(0.001), OnlyWith("pretrain")
    ] = 0.1

    def __init__(self, **given: Any) -> None:
        if given.get("preset") == "lee2013" and given.get("pretrain"):  # T1 = 200, T2 = 800.
            end = {} if "warmup_kimg" in given else {"warmup_pos": 0.8}
            given = {"warmup_start": 0.2} | end | given
        super().__init__(**given)

    def pretraining(self) -> Model | None:
        if not self.pretrain:
            return None
        share, batches = self.pretrain_length, {"batch": self.batch, "uratio": self.uratio}
        length = {"epochs": share * self.epochs, "train_kimg": math.ceil(share * self.train_kimg)}
        return self.companion(Autoencoder, **batches, **length, input_dropout=0)

    def create_state(self) -> None:
        if self.previous_epoch:  # Zeros pass no threshold, so the first epoch has no pseudo-labels.
            self.predicted = self.class_table()

    def chosen_guesses(self, u: Batch, student: tf.Tensor, teacher: tf.Tensor | None) -> tf.Tensor:
        """From the student's logits, or the teacher's; now, or an epoch ago."""
        current = guess(student if teacher is None else teacher)
        if not self.previous_epoch:
            return current
        earlier = tf.gather(self.predicted, u.index)
        u.store(self.predicted, current)
        return earlier

    def applied_mask(self, mask: tf.Tensor, guesses: tf.Tensor) -> tf.Tensor:
        """Each image's own, or the batch's mean for every image that has a guess."""
        if self.mask_per_example:
            return mask
        return tf.reduce_mean(mask) * tf.sign(tf.reduce_max(guesses, axis=1))
