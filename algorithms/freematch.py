"""FreeMatch: Self-adaptive Thresholding for Semi-supervised Learning.

Yidong Wang, Hao Chen, Qiang Heng, Wenxin Hou, Yue Fan, Zhen Wu, Jindong Wang, Marios Savvides,
Takahiro Shinozaki, Bhiksha Raj, Bernt Schiele and Xing Xie, ICLR 2023, arXiv:2205.07246.
"""

from __future__ import annotations

from typing import Annotated

from algorithms.fixmatch import FixMatch
from libml import Batch, Loss, Monitor, Range, Terms, launch, tf
from libml.losses import harden, normalize, track


class FreeMatch(FixMatch):
    """FixMatch with thresholds that follow the network's own confidence, overall and by class.

    Example:
        >>> model = FreeMatch(dataset="digits.1@40-0", preset="quick")
    """

    ema_p: Annotated[float, "Decay of the running means.", Range(0, below=1)] = 0.999
    ent_loss_ratio: Annotated[float, "Weight of the fairness term.", Range(0)] = 0.01
    use_quantile: Annotated[bool, "Follow the 0.8 quantile of confidence, not its mean."] = False
    clip_thresh: Annotated[bool, "Keep the overall threshold at or below 0.95."] = False

    augment = "d.d.rac"
    omitted = ("confidence",)
    presets = {"quick": {"ema_p": 0.99, "augment": augment}}

    def create_state(self) -> None:
        uniform = tf.fill([self.sizes.classes], 1 / self.sizes.classes)
        self.threshold = tf.Variable(uniform[0], trainable=False)
        self.p_model = tf.Variable(uniform, trainable=False)
        self.histogram = tf.Variable(uniform, trainable=False)

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        confidence = tf.reduce_max(guesses, axis=1)
        level = _quantile(confidence, 0.8) if self.use_quantile else tf.reduce_mean(confidence)
        track(self.threshold, level, self.ema_p)
        if self.clip_thresh:
            self.threshold.assign(tf.minimum(self.threshold, 0.95))
        p_model = track(self.p_model, tf.reduce_mean(guesses, axis=0), self.ema_p)
        track(self.histogram, tf.reduce_mean(harden(guesses), axis=0), self.ema_p)
        relative = tf.gather(p_model / tf.reduce_max(p_model), tf.argmax(guesses, axis=1))
        return tf.cast(confidence >= self.threshold * relative, tf.float32)

    def _extra(self, mask: tf.Tensor, strong: tf.Tensor) -> Terms:
        passed = tf.nn.softmax(strong) * mask[:, None]
        counts = tf.reduce_sum(harden(strong) * mask[:, None], axis=0)
        wanted = normalize(tf.math.divide_no_nan(self.p_model, self.histogram))
        found = normalize(tf.math.divide_no_nan(tf.reduce_sum(passed, axis=0), counts))
        # A negative cross-entropy, as in the authors' code.
        fairness = tf.reduce_max(mask) * tf.reduce_sum(wanted * tf.math.log(found + 1e-12))
        return {
            "fairness": Loss(fairness, self.ent_loss_ratio),
            "threshold": Monitor(self.threshold),
        }


def _quantile(values: tf.Tensor, share: float) -> tf.Tensor:
    ordered, (below, part) = tf.sort(values), divmod(share * (values.shape[0] - 1), 1)
    return (1 - part) * ordered[int(below)] + part * ordered[int(below) + (part > 0)]


if __name__ == "__main__":
    launch(FreeMatch)
