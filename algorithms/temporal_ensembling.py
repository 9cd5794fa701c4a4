"""Temporal Ensembling for Semi-Supervised Learning.

Samuli Laine and Timo Aila, ICLR 2017, arXiv:1610.02242.
"""

from typing import Annotated

from algorithms.options.temporal_ensembling import EnsembleTable
from libml import Batch, Guesses, Loss, Range, Terms, launch, tf
from libml.losses import normalize, squared_error


class TemporalEnsembling(EnsembleTable):
    """Predict the average of what was predicted for the image in earlier epochs.

    Example:
        >>> model = TemporalEnsembling(dataset="digits.1@40-0", preset="quick")
    """

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 10.0
    prediction_decay: Annotated[
        float, "Decay of an image's average prediction, per epoch.", Range(0, below=1)
    ] = 0.6

    presets = {  # The weight is w_max itself, as in pi_model.
        "laine2017": {"consistency_weight": 30, "joint_batch": True}
        | {"batch": 8, "uratio": 12, "report_kimg": 4},
        "scratch": {"augment": "ra.d.ra", "weak_targets": True, "consistency_weight": 50},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        rows, alpha = self.consistency_batch(x, u), self.prediction_decay
        logits = self.forward(rows.views[-1], update_stats=self.joint_batch)
        past = tf.gather(self.ensemble, rows.index)
        # After t epochs a row sums to 1 - alpha^t, so normalising is the paper's bias correction.
        target, weights = self.assess_guesses(normalize(past), rows)
        weights *= self.has_target(past)
        updated = alpha * past + (1 - alpha) * self.prediction(rows, logits)
        u.store(self.ensemble, updated[-u.index.shape[0] :])
        consistency = weights * squared_error(target, logits)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), self.labeled_logits(x, logits))),
            "te": Loss(consistency, self.consistency_weight * self.ramp()),
            "guesses": Guesses(target, weights),
        }


if __name__ == "__main__":
    launch(TemporalEnsembling)
