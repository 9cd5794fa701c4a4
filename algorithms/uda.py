"""Unsupervised Data Augmentation for Consistency Training.

Qizhe Xie, Zihang Dai, Eduard Hovy, Minh-Thang Luong and Quoc V. Le, NeurIPS 2020, arXiv:1904.12848.
"""

from __future__ import annotations

from typing import Annotated, Literal

from libml import Batch, Guesses, Loss, Model, Monitor, OnlyWith, Range, Terms, Views, launch, tf
from libml.losses import divergence, entropy, guess


class UDA(Model):
    """Match a strong view to a weak one's soft prediction, and hold back labels learnt early.

    Example:
        >>> model = UDA(dataset="digits.1@40-0", preset="quick")
    """

    wu: Annotated[float, "Weight of the consistency loss.", Range(0)] = 1.0
    we: Annotated[float, "Weight of the weak view's entropy.", Range(0)] = 0.0
    confidence: Annotated[float, "Use predictions at least this confident.", Range(0, 1)] = 0.95
    temperature: Annotated[float, "Sharpens the targets when below 1.", Range(0.01)] = 1.0
    tsa: Annotated[
        Literal["no", "linear", "exp", "log"], "How the bar for holding back a label rises."
    ] = "no"
    tsa_pos: Annotated[
        int,
        "It rises over 2^tsa_pos / 1024 of the run, or of 16384 kimg if that is less.",
        Range(0, 20),
        OnlyWith("tsa", ("linear", "exp", "log")),
    ] = 8

    dataset, augment, uratio, warmup_pos = "cifar10.3@250-1", "d.d.rac", 7, 0.0
    views = Views(unlabeled=("weak", "strong"))
    presets = {
        "quick": {"uratio": 3, "confidence": 0.8, "warmup_pos": 0.3, "augment": "dc.d.rac"}
        | {"temperature": 0.4, "wu": 2, "we": 0.1},
        "finetune": {"uratio": 1},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled, weak, strong = self.forward([*x.views, *u.views], update_stats=True)
        guesses, mask = self.assess_guesses(raw := guess(weak), u, guess(labeled))
        target = tf.stop_gradient(weak) if guesses is raw else tf.math.log(guesses + 1e-30)
        consistency = mask * divergence(target / self.temperature, strong)
        kept = tf.cast(tf.gather(guess(labeled), x.labels, batch_dims=1) <= self._bar(), tf.float32)
        share = tf.math.divide_no_nan(kept, tf.reduce_mean(kept))  # For a mean over those kept.
        return {
            "xe": Loss(share * self.labeled_loss(self.targets(x), labeled)),
            "xeu": Loss(consistency, self.wu * self.ramp()),
            "entropy": Loss(entropy(weak), self.we),
            "guesses": Guesses(guesses, mask),
            "mask": Monitor(mask),
            "mask_sup": Monitor(kept),
            "conf_weak": Monitor(tf.reduce_max(raw, axis=1)),
            "conf_strong": Monitor(tf.reduce_max(guess(strong), axis=1)),
        }

    def weigh_guesses(self, guesses: tf.Tensor, u: Batch, labeled: tf.Tensor) -> tf.Tensor:
        return tf.cast(tf.reduce_max(guesses, axis=1) >= self.confidence, tf.float32)

    def _bar(self) -> tf.Tensor | float:
        """Training signal annealing: a label counts while its probability is at most this."""
        if self.tsa == "no":
            return 1.0
        t = tf.cast(self.seen, tf.float32) / (min(self.sizes.run / 1024, 16384) * 2**self.tsa_pos)
        risen = {"linear": t, "exp": tf.exp(5 * (t - 1)), "log": 1 - tf.exp(-5 * t)}[self.tsa]
        return 1 - (1 - 1 / self.sizes.classes) * (1 - tf.minimum(risen, 1.0))


if __name__ == "__main__":
    launch(UDA)
