"""CRMatch: Revisiting Consistency Regularization for Semi-Supervised Learning.

Yue Fan, Anna Kukleva and Bernt Schiele, GCPR 2021, arXiv:2112.05825.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.fixmatch import FixMatch
from algorithms.options.rotation import OptionalTurns
from libml import Batch, Guesses, Loss, Monitor, Range, Terms, launch, tf
from libml.losses import cross_entropy, guess


class CRMatch(FixMatch, OptionalTurns):
    """Two views should get the same class from different features.

    Example:
        >>> model = CRMatch(dataset="digits.1@40-0", preset="quick")
    """

    w_distance: Annotated[float, "Weight of keeping two views' features apart.", Range(0)] = 1.0

    augment, w_rot = "d.d.rac", 1.0
    omitted = ("anchoring", "ema_teacher")
    presets = {"quick": {"augment": "dc.d.rac"}, "frozen": {"w_distance": 0}}

    def create_state(self) -> None:
        self.projection = tf.keras.layers.Dense(self.sizes.embedding)
        if self._turns():
            self.rotation = self._two_layers(4)

    def loss(self, x: Batch, u: Batch) -> Terms:
        (labeled, weak, strong), maps = zip(*self.joint_outputs(x, u, "unpooled"), strict=True)
        guesses, mask = self.assess_guesses(guess(weak), u, guess(labeled))
        pseudo = mask * cross_entropy(self.as_pseudo_labels(guesses), strong)
        first, second = (tf.math.l2_normalize(self.projection(m), axis=1) for m in maps[1:])
        closeness = mask * tf.nn.relu(tf.reduce_sum(first * second, axis=1))
        terms: Terms = {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "xeu": Loss(pseudo, self.wu * self.ramp()),
            "closeness": Loss(closeness, self.w_distance * self.ramp()),
            "mask": Monitor(mask),
            "guesses": Guesses(guesses, mask),
        }
        if self.w_rot:
            each_four_times = tf.concat([u.weak[: self.batch]] * 4, axis=0)
            terms["rot"] = Loss(self._rotation_loss(each_four_times), self.w_rot)
        return terms


if __name__ == "__main__":
    launch(CRMatch)
