"""Virtual Adversarial Training: A Regularization Method for Supervised and Semi-Supervised
Learning.

Takeru Miyato, Shin-ichi Maeda, Masanori Koyama and Shin Ishii, TPAMI 2018, arXiv:1704.03976.
"""

from __future__ import annotations

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch, tf
from libml.losses import divergence, entropy, guess


class VAT(Model):
    """Predict the same after the small change of an image that would matter most.

    Example:
        >>> model = VAT(dataset="digits.1@40-0", preset="quick")
    """

    vat: Annotated[float, "Weight of the adversarial loss.", Range(0)] = 0.3
    vat_eps: Annotated[float, "Length of the change, with pixels in [-1, 1].", Range(0)] = 6.0
    # The paper's 1e-6 is lost to float32 rounding on most pixels.
    vat_xi: Annotated[float, "Length of the probe that finds its direction.", Range(1e-9)] = 0.1
    reverse_kl: Annotated[bool, "Minimise KL(changed || clean), as the original does."] = False
    entmin_weight: Annotated[float, "Weight of the entropy, which has no ramp.", Range(0)] = 0.06

    optimizer, lr, lr_schedule, wd, decoupled_wd = "adam", 0.002, "constant", 0.02, True
    views = Views(unlabeled=("weak",))

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled, images = self.forward(x.weak, update_stats=True), u.weak
        clean = self._logits(images, exact=True)  # 16 bits would round the probe away.
        target = tf.stop_gradient(clean)
        changed = self._logits(images + self._adversary(images, target))
        kl = divergence(changed, target) if self.reverse_kl else divergence(target, changed)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), labeled)),
            "vat": Loss(kl, self.vat * self.ramp()),
            "entmin": Loss(entropy(clean), self.entmin_weight),
            "guesses": Guesses(guess(clean)),
        }

    def _adversary(self, images: tf.Tensor, clean: tf.Tensor) -> tf.Tensor:
        """One power iteration toward the direction in which the prediction changes fastest."""
        probe = self.vat_xi * _unit(self.draws.normal("probe", images.shape))
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(probe)
            kl = tf.reduce_mean(divergence(clean, self._logits(images + probe, exact=True)))
        return tf.stop_gradient(self.vat_eps * _unit(tape.gradient(kl, probe)))

    def _logits(self, images: tf.Tensor, exact: bool = False) -> tf.Tensor:
        """All these passes share their dropout, which would otherwise drown the probe."""
        return self.forward(images, update_stats=False, noise="unlabeled", exact=exact)


def _unit(changes: tf.Tensor) -> tf.Tensor:
    """Length 1 for each image. The first division keeps the squares from underflow."""
    axes = tuple(range(1, changes.shape.rank))
    changes /= 1e-12 + tf.reduce_max(tf.abs(changes), axis=axes, keepdims=True)
    return changes / tf.sqrt(1e-6 + tf.reduce_sum(changes**2, axis=axes, keepdims=True))


if __name__ == "__main__":
    launch(VAT)
