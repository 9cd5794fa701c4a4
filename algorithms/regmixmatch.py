"""RegMixMatch: Optimizing Mixup Utilization in Semi-Supervised Learning.

Haorong Han, Jidong Yuan, Chixuan Wei and Zhongyang Yu, AAAI 2025, arXiv:2412.10741.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.freematch import FreeMatch
from algorithms.options.resize_mix import drawn_among, resize_mix, shuffled_among
from libml import Batch, Guesses, Loss, Range, Terms, UserError, launch, tf
from libml.losses import cross_entropy, harden, squared_error

_MANY_LABELS = 100  # A class. With as many, labelled images are mixed too.


class RegMixMatch(FreeMatch):
    """FreeMatch, and mixed images beside the clean ones: sure with sure, and sure into unsure.

    Example:
        >>> model = RegMixMatch(dataset="digits.1@40-0", preset="quick")
    """

    mix_confidence: Annotated[float, "A guess this confident is sure.", Range(0, 1)] = 0.999
    w_mix: Annotated[float, "Weight of the mixes of sure images.", Range(0)] = 1.0
    w_cam: Annotated[float, "Weight of the unsure images with a sure one in them.", Range(0)] = 1.0

    presets = {"quick": {"mix_confidence": 0.9}, "frozen": {"w_mix": 0, "w_cam": 0}}

    def create_state(self) -> None:
        super().create_state()
        if (self.w_mix or self.w_cam) and len(self.sizes.image) < 3:
            raise UserError("Features cannot be pasted into each other. Pass --w_mix=0 --w_cam=0.")

    def loss(self, x: Batch, u: Batch) -> Terms:
        guessed = (terms := super().loss(x, u))["guesses"]
        assert isinstance(guessed, Guesses)
        return terms | (self.mixed(x, u, guessed.probabilities) if self.w_mix or self.w_cam else {})

    def mixed(self, x: Batch, u: Batch, guesses: tf.Tensor) -> Terms:
        confidence, draws, (count, _) = tf.reduce_max(guesses, axis=1), self.draws, guesses.shape
        unsure = confidence < self.mix_confidence
        images = tf.concat([x.weak, u.strong], axis=0)
        labels = tf.concat([self.targets(x), _where(unsure, guesses, harden(guesses))], axis=0)
        sure = tf.concat([tf.ones(self.batch, tf.bool), ~unsure], axis=0)

        # Semi-supervised RegMixup: the sure images among themselves.
        first = self.batch * (sum(self.sizes.class_counts) < _MANY_LABELS * self.sizes.classes)
        partners = first + shuffled_among(sure[first:], draws.uniform("order", sure[first:].shape))
        high = resize_mix(images, labels, partners, draws, "sure", 1.0)

        # Class-aware Mixup: in half of the steps, a partner must be of the likeliest class.
        classes, any_class = tf.argmax(labels, axis=1), draws.uniform("any class", [1]) >= 0.5
        allowed = sure & (any_class | (classes[-count:, None] == classes))
        partners = drawn_among(allowed, draws.uniform("partners", [count]))
        pasted = resize_mix(images, labels, partners, draws, "unsure", 16.0)
        pairs = zip(pasted, (u.strong, guesses), strict=True)
        low = [_where(tf.reduce_any(allowed, axis=1), *pair) for pair in pairs]

        blends, targets = (
            _where(sure[first:], one, tf.concat([one[:-count], other], axis=0))
            for one, other in zip(high, low, strict=True)
        )
        logits = self.forward(blends, update_stats=False)
        weights = tf.cast(sure[first:], tf.float32)
        mix = tf.reduce_sum(weights * cross_entropy(targets, logits)) / count
        shares = tf.math.divide_no_nan(1 - weights, tf.reduce_sum(1 - weights))[-count:]
        cam = tf.reduce_sum(shares * squared_error(targets, logits)[-count:])
        return {
            "mix": Loss(mix, self.w_mix * self.ramp()),
            "cam": Loss(cam * tf.reduce_sum(shares * confidence**3), self.w_cam * self.ramp()),
        }


def _where(rows: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.reshape(rows, [-1] + [1] * (len(first.shape) - 1)), first, second)


if __name__ == "__main__":
    launch(RegMixMatch)
