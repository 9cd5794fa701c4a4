"""The Pi-model of Temporal Ensembling for Semi-Supervised Learning.

Samuli Laine and Timo Aila, ICLR 2017, arXiv:1610.02242. The defaults are those of
google-research/fixmatch, and `--preset=laine2017` is the paper.
"""

from typing import Annotated

from libml import Batch, Guesses, Loss, Model, Range, Terms, Views, launch, tf
from libml.losses import cross_entropy, guess, squared_error


class PiModel(Model):
    """Predict the same for two random views of an image."""

    consistency_weight: Annotated[float, "Weight of the consistency loss.", Range(0)] = 10.0
    joint_batch: Annotated[
        bool, "Labelled images share the unlabelled ones' passes and consistency loss."
    ] = False
    stop_gradient: Annotated[bool, "Train only one of the two passes toward the other."] = True

    augment = "d.d.d"
    # The paper scales both terms by M/N, the labelled share of its batches. Adam ignores a common
    # factor, so with a mean over the labelled rows the weight is w_max itself.
    presets = {
        "laine2017": {"consistency_weight": 100, "joint_batch": True, "stop_gradient": False}
        | {"batch": 8, "uratio": 12, "report_kimg": 4}
    }

    @property
    def views(self) -> Views:
        return Views(labeled=(0, 0) if self.joint_batch else (0,), unlabeled=(1, 2))

    def loss(self, x: Batch, u: Batch) -> Terms:
        joint = self.joint_batch
        u = x.joined(u) if joint else u
        first = self.forward(u.views[0], update_stats=False)
        second = self.forward(u.views[1], update_stats=joint)
        labeled = first[: self.batch] if joint else self.forward(x.views[0], update_stats=True)
        target = guess(first) if self.stop_gradient else tf.nn.softmax(first)
        return {
            "xe": Loss(cross_entropy(self.targets(x), labeled)),
            "pm": Loss(squared_error(target, second), self.consistency_weight * self.ramp()),
            "guesses": Guesses(target),
        }


if __name__ == "__main__":
    launch(PiModel)
