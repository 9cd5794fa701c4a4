"""The Pi-model of Temporal Ensembling for Semi-Supervised Learning.

Samuli Laine and Timo Aila, ICLR 2017, arXiv:1610.02242. The defaults are those of
google-research/fixmatch, and `--preset=laine2017` is the paper.
"""

from typing import Annotated

from algorithms.options.joint_batch import OptionalJointBatch
from libml import Batch, Guesses, Loss, Range, Terms, launch, tf
from libml.losses import guess, squared_error


class PiModel(OptionalJointBatch):
    """Predict the same for two random views of an image.

    Example:
        >>> model = PiModel(dataset="digits.1@40-0", preset="quick")
    """

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 10.0
    stop_gradient: Annotated[bool, "Train only one of the two passes toward the other."] = True

    augment = "d.d.d"
    # The paper scales both terms by M/N, the labelled share of its batches. Adam ignores a common
    # factor, so with a mean over the labelled rows the weight is w_max itself.
    presets = {
        "laine2017": {"consistency_weight": 100, "joint_batch": True, "stop_gradient": False}
        | {"batch": 8, "uratio": 12, "report_kimg": 4},
        "scratch": {"augment": "ra.d.ra", "consistency_weight": 50},
    }

    def loss(self, x: Batch, u: Batch) -> Terms:
        u = self.consistency_batch(x, u)
        first = self.forward(u.weak, update_stats=False)
        second = self.forward(u.strong, update_stats=self.joint_batch)
        target = guess(first) if self.stop_gradient else tf.nn.softmax(first)
        target, weights = self.assess_guesses(target, u)
        consistency = weights * squared_error(target, second)
        return {
            "xe": Loss(self.labeled_loss(self.targets(x), self.labeled_logits(x, first))),
            "pm": Loss(consistency, self.consistency_weight * self.ramp()),
            "guesses": Guesses(target, weights),
        }


if __name__ == "__main__":
    launch(PiModel)
