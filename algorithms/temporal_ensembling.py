"""Temporal Ensembling for Semi-Supervised Learning.

Samuli Laine and Timo Aila, ICLR 2017, arXiv:1610.02242. An image's row of the ensemble is updated
when the image comes up in the unlabelled pool, once an epoch, rather than at the epoch's end.
"""

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch, note, tf
from libml.losses import cross_entropy, guess, normalize, squared_error


class TemporalEnsembling(Model):
    """Predict the average of what was predicted for the image in earlier epochs."""

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 10.0
    prediction_decay: Annotated[
        float, "Decay of an image's average prediction, per epoch.", Range(0, below=1)
    ] = 0.6
    joint_batch: Annotated[
        bool, "Labelled images share the unlabelled ones' pass and consistency loss."
    ] = False

    views = Views(unlabeled=(1,))
    presets = {  # The weight is w_max itself, as in pi_model.
        "laine2017": {"consistency_weight": 30, "joint_batch": True}
        | {"batch": 8, "uratio": 12, "report_kimg": 4}
    }

    def create_state(self) -> None:
        sizes, self.ensemble = self.sizes, self.class_table()
        if (epochs := sizes.run * self.uratio / sizes.pool) < 2:
            note(
                f"This run is {epochs:.1f} epochs of unlabelled images, and the first has no "
                "targets, so they will do little or nothing. Raise --train_kimg or --uratio."
            )

    def loss(self, x: Batch, u: Batch) -> Terms:
        joint = self.joint_batch
        rows = x.joined(u) if joint else u
        logits = self.forward(rows.views[0], update_stats=joint)
        labeled = logits[: self.batch] if joint else self.forward(x.views[0], update_stats=True)

        # After t epochs a row sums to 1 - alpha^t, so normalising is the paper's bias correction.
        past = tf.gather(self.ensemble, rows.index)
        ready = tf.reduce_any(past > 0, axis=1) & (self.seen * self.uratio >= self.sizes.pool)
        consistency = tf.cast(ready, tf.float32) * squared_error(normalize(past), logits)

        alpha = self.prediction_decay
        u.store(self.ensemble, (alpha * past + (1 - alpha) * guess(logits))[-u.index.shape[0] :])
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "te": Loss(consistency, self.consistency_weight * self.ramp()),
            "guesses": Guesses(normalize(past), tf.cast(ready, tf.float32)),
        }


if __name__ == "__main__":
    launch(TemporalEnsembling)
