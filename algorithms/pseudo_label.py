"""Pseudo-Label: The Simple and Efficient Semi-Supervised Learning Method for Deep Neural Networks.

Dong-Hyun Lee, ICML 2013 workshop on Challenges in Representation Learning. The threshold is not in
the paper; it follows google-research/fixmatch.
"""

import math
from typing import Annotated, Any

from algorithms.autoencoder import Autoencoder
from libml import Batch, Guesses, Loss, Model, Monitor, OnlyWith, Range, Terms, Views, launch, tf
from libml.losses import cross_entropy, guess, harden
from libml.teacher import OptionalTeacher


class PseudoLabel(OptionalTeacher):
    """Train on the network's own confident predictions."""

    consistency_weight: Annotated[float, "Weight of the pseudo-label loss.", Range(0)] = 1.0
    threshold: Annotated[float, "Use predictions more confident than this.", Range(0, 1)] = 0.95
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

    views = Views(unlabeled=(1,))
    # The preset has no average, so its teacher is the network itself, without dropout.
    presets = {"lee2013": {"consistency_weight": 3, "threshold": 0, "ema_teacher": "inference"}}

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

    def loss(self, x: Batch, u: Batch) -> Terms:
        taught = self.taught(u.views[0])
        labeled = self.forward(x.views[0], update_stats=True)
        unlabeled = self.forward(u.views[0], update_stats=False)
        target = guess(unlabeled if taught is None else taught)
        if self.previous_epoch:
            current, target = target, tf.gather(self.predicted, u.index)
            u.store(self.predicted, current)
        confidence = tf.reduce_max(target, axis=1)
        mask = tf.cast(confidence > self.threshold, tf.float32)
        trust = mask if self.mask_per_example else tf.reduce_mean(mask) * tf.sign(confidence)
        pseudo = trust * cross_entropy(harden(target), unlabeled)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "pl": Loss(pseudo, self.consistency_weight * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(target, tf.sign(trust)),
        }


if __name__ == "__main__":
    launch(PseudoLabel)
