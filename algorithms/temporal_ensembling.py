"""Temporal Ensembling for Semi-Supervised Learning.

Samuli Laine and Timo Aila, ICLR 2017, arXiv:1610.02242. An image's row of the ensemble is updated
when the image is seen, which is once an epoch, rather than at the epoch's end.
"""

from typing import Annotated

from libml import Batch, Loss, Model, Range, Terms, Views, launch, note, tf
from libml.losses import cross_entropy, guess, squared_error


class TemporalEnsembling(Model):
    """Predict the average of what was predicted for the image in earlier epochs."""

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 10.0
    prediction_decay: Annotated[
        float, "Decay of an image's average prediction, per epoch.", Range(0, below=1)
    ] = 0.6

    views = Views(unlabeled=(1,))

    def create_state(self, examples: int, classes: int) -> None:
        self.ensemble = tf.Variable(tf.zeros([examples, classes]), trainable=False)
        if (epochs := self.train_kimg * 1024 * self.uratio / examples) < 2:
            note(
                f"This run is {epochs:.1f} epochs of unlabelled images, and the first has no "
                "targets, so they will do little or nothing. Raise --train_kimg or --uratio."
            )

    def loss(self, x: Batch, u: Batch) -> Terms:
        labeled = self.forward(x.views[0], update_stats=True)
        unlabeled = self.forward(u.views[0], update_stats=False)

        past = tf.gather(self.ensemble, u.index)
        # After t epochs a row sums to 1 - alpha^t: the paper's bias correction, and 0 at first.
        mass = tf.reduce_sum(past, axis=1)
        target = tf.math.divide_no_nan(past, mass[:, None])
        consistency = tf.sign(mass) * squared_error(target, unlabeled)

        alpha = self.prediction_decay
        u.store(self.ensemble, alpha * past + (1 - alpha) * guess(unlabeled))
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "te": Loss(consistency, self.consistency_weight * self.ramp()),
        }


if __name__ == "__main__":
    launch(TemporalEnsembling)
