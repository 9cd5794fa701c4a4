"""Distilling the Knowledge in a Neural Network, with the hints of FitNets.

Geoffrey Hinton, Oriol Vinyals and Jeff Dean, 2015, arXiv:1503.02531.
Adriana Romero and others, ICLR 2015, arXiv:1412.6550.
"""

from __future__ import annotations

from typing import Annotated

import numpy as np

from libml import Batch, Guesses, Loss, Model, Pool, Range, Terms, Views, launch, tf
from libml.losses import cross_entropy, normalize

_HINT = 128  # The main axes of the teacher's embedding that are learnt.


class Distill(Model):
    """Learn a teacher's class probabilities and its embedding. `fewlabels distill` runs this.

    The teacher is the run of `learn_from`, or else label spreading on the network's own features.

    Example:
        >>> model = Distill(dataset="digits.1@40-0", preset="quick")
    """

    temperature: Annotated[float, "Below 1, it sharpens the teacher's guesses.", Range(0.01)] = 0.5
    hint_weight: Annotated[float, "Weight of the embedding's loss.", Range(0)] = 4.0

    views = Views(unlabeled=("weak",))
    omitted = ("warmup_start", "warmup_pos", "warmup_kimg", "warmup_shape")
    presets = {"small": {"augment": "ra.ra", "zoom": 0.3}}

    def create_state(self) -> None:
        self.guesses = self.class_table()
        self.hints = tf.Variable(tf.zeros([self.sizes.examples, _HINT]), trainable=False)
        self.projection = tf.keras.layers.Dense(_HINT)

    def guess_pool(self, pool: Pool) -> np.ndarray:
        guesses, space = pool.taught() if pool.taught else (pool.guess().probabilities, pool.space)
        hints = space.points()[:, -_HINT:]
        hints = np.pad(hints, [(0, 0), (0, _HINT - hints.shape[1])])
        self.guesses.scatter_nd_update(pool.index[:, None], guesses.astype(np.float32))
        self.hints.scatter_nd_update(pool.index[:, None], hints.astype(np.float32))
        return guesses

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor | None) -> tf.Tensor:
        """By how sure each is. An outlier has all classes equal, and so is left out."""
        return tf.reduce_max(guesses, axis=1) - tf.reduce_min(guesses, axis=1)

    def loss(self, x: Batch, u: Batch) -> Terms:
        (labeled, _), (logits, embedding) = self.forward(
            [x.weak, u.weak], update_stats=True, with_embedding=True
        )
        sharpened = normalize(tf.gather(self.guesses, u.index) ** (1 / self.temperature))
        target, weights = self.assess_guesses(sharpened, u)
        hint = tf.math.l2_normalize(self.projection(embedding), axis=1)
        cosine = tf.reduce_sum(hint * tf.gather(self.hints, u.index), axis=1)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled), 1 / self.uratio),
            "xeu": Loss(weights * cross_entropy(target, logits)),
            "hint": Loss(1 - cosine, self.hint_weight),
            "guesses": Guesses(target, weights),
        }


if __name__ == "__main__":
    launch(Distill)
